"""The movie's change as a linear Gaussian model about the current fit, whose evidence can be had exactly."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from uvmovie.campaign.observation import Array
from uvmovie.imaging.picture import Picture
from uvmovie.model.flow import Flow, carried
from uvmovie.model.posterior import Posterior
from uvmovie.solvers.kalman import compressed, log_evidence

CLOSEST_BEAMS, LIT_SHARE, MOST_FRAMES = 0.3, 0.93, 170
NUDGE = 0.01


class LinearisedChange:
    """image_t = still + scale * (a steady field + one that changes), both Gaussian processes on a few points.

    Places are in beams from `centre_rad`, the middle of the light.
    """

    def __init__(self, picture: Picture, posterior: Posterior, points: int) -> None:
        data, mesh = posterior.array.observation, picture.mesh
        self.beam_rad, images = data.beam_rad, picture.images
        soft, spread = (
            gaussian_filter(v.numpy(force=True), 0.15 * picture.beam_nodes, axes=(1, 2)).astype(float)
            for v in (images.mean(1), images.std(1))
        )
        scale = np.hypot(spread, soft * max(0.05, (spread * mesh.area).sum() / (soft * mesh.area).sum())) / 2**0.5
        lit = _brightest(scale.sum(0), mesh.area)
        self.centre_rad = np.average(mesh.places_rad[lit], 0, mesh.area[lit] * scale.sum(0)[lit] ** 0.25)
        places = (mesh.places_rad - self.centre_rad) / self.beam_rad
        self._points, self.spacing = _spread_out(places[lit], points)
        self.radius = float(self._points.square().sum(1).mean().sqrt()) + 0.1
        kernel = self._kernel(self._points)
        self._whiten = torch.linalg.inv(torch.linalg.cholesky(kernel + 1e-3 * torch.eye(len(kernel))))
        modes = (self._kernel(torch.from_numpy(places.reshape(-1, 2))) @ self._whiten.T).T.unflatten(1, mesh.area.shape)
        first = max(0, (len(data.times) - MOST_FRAMES) // 2)
        self.times = data.times[first : first + MOST_FRAMES]
        frames, now, offsets = _residuals(posterior, images)

        still = images.mean(1, keepdim=True)

        def slope(change: Tensor) -> Tensor:
            change = change.to(images)
            if posterior.solver is not None:
                # Gains take up any change of scale, so a sky that shrank to nothing would seem to fit all data.
                change = change - still * (posterior.fluxes(change) / posterior.fluxes(still))[..., None, None]
            return (_residuals(posterior, images + NUDGE * change)[1] - now).double().cpu() / NUDGE

        design = torch.stack([slope((torch.from_numpy(scale) * mode)[:, None]) for mode in modes], 1)
        values = slope(images - still) - (now - offsets).cpu()
        self._measurements = [
            compressed(design[frames == k], values[frames == k], 0.05) for k in range(first, first + len(self.times))
        ]
        self._unchanging = self._evidence(np.zeros((1, 2, 3)), np.zeros(1), np.ones(1))[0]

    def _kernel(self, places: Tensor) -> Tensor:
        """(..., P, K): the correlation of places (..., P, 2) with the points."""
        squares = places.square().sum(-1, keepdim=True) + self._points.square().sum(1) - 2 * places @ self._points.T
        return torch.exp(-0.5 * squares / self.spacing**2)

    def in_beams(self, flow: Flow) -> Array:
        """A flow's matrix (2, 3), for places in beams from the centre."""
        return np.c_[flow.matrix[:, :2], flow.velocity(self.centre_rad) / self.beam_rad]

    def log_evidence(self, flows: Array, amplitudes: Array, lifetimes_days: Array) -> Array:
        """(C,) for flows (C, 2, 3) in beams and days, relative to a source that does not change."""
        return self._evidence(flows, amplitudes, lifetimes_days) - self._unchanging

    def _evidence(self, flows: Array, amplitudes: Array, lifetimes_days: Array) -> Array:
        steps = np.diff(self.times)
        # Steps that differ by under 3% share one transition.
        _, first, which = np.unique(np.log(steps) // 0.03, return_index=True, return_inverse=True)
        maps = torch.from_numpy(carried(flows, -steps[first, None]))
        memory = torch.from_numpy(np.exp(-steps[first, None] / lifetimes_days))
        rigid = torch.from_numpy((flows[..., :2] + flows[..., :2].swapaxes(1, 2) == 0).all((1, 2)))
        made: dict[int, Tensor] = {}

        def transition(step: int) -> Tensor:
            if (k := which[step - 1]) not in made:
                sources = self._points @ maps[k, ..., :2].mT + maps[k, :, None, :, 2]
                forward = self._whiten @ self._kernel(sources) @ self._whiten.T
                if not rigid.all():
                    # A flow that squeezes the pattern must not add to its variance.
                    squeezed = forward[~rigid]
                    squares, axes = torch.linalg.eigh(squeezed.mT @ squeezed)
                    forward[~rigid] = squeezed @ (axes * squares.clamp(min=1).rsqrt()[:, None]) @ axes.mT
                made[k] = forward * memory[k, :, None, None]
            return made[k]

        return log_evidence(self._measurements, torch.from_numpy(amplitudes), transition).numpy()


def _residuals(posterior: Posterior, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The frame of each residual that belongs to one, those residuals, and the part of them that is a gain offset.

    Offsets tie frames together, so they are held as they are, and any change in them counts as scatter.
    """
    blocks, data, network = posterior.blocks(images), posterior.array.observation, posterior.array.network
    cells = data.frame[network.first_rows]
    owners = {"visibilities": data.frame, "gain scatter": cells, "gain phases": cells}
    offsets = {name: torch.zeros_like(blocks[name]) for name in owners if name in blocks}
    if (gains := posterior.model.instrument.gains) is not None:
        ratio = posterior.array.tensor(gains.prior.offset / gains.prior.scatter)
        offsets["gain scatter"] = (blocks["gain offsets"] * ratio)[network.track]
    frames = np.concatenate([owners[name].repeat(blocks[name].shape[1]) for name in offsets])
    held = torch.cat([part.reshape(-1) for part in offsets.values()])
    return torch.from_numpy(frames), torch.cat([blocks[name].reshape(-1) for name in offsets]) + held, held


def _brightest(image: Array, area: Array) -> np.ndarray:
    """The nodes that hold most of the flux, counted on a softened scale so that a core does not take it all."""
    order = np.argsort(-image.ravel())
    sums = np.cumsum((image.clip(max=np.quantile(image, 0.98)) * area).ravel()[order])
    return image >= image.ravel()[order[np.searchsorted(sums, LIT_SHARE * sums[-1])]]


def _spread_out(places: Array, count: int) -> tuple[Tensor, float]:
    """Up to `count` of the places (P, 2), each as far as can be from those before; and about their spacing."""
    chosen: list[Array] = []
    apart = np.hypot(*places.T) + 1e3
    while len(chosen) < count and (len(chosen) < 4 or apart.max() > 0.75 * CLOSEST_BEAMS):
        chosen.append(places[apart.argmax()])
        apart = np.minimum(apart, np.hypot(*(places - chosen[-1]).T))
    return torch.tensor(np.array(chosen)), max(float(apart.max()), 0.75 * CLOSEST_BEAMS)
