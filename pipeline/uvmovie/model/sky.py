"""The sky's mesh, and its priors that are not Gaussian fields: on its flux, its faint emission and its place."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uvmovie.campaign.observation import Array, Observation
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.part import Part
from uvops.mesh import Mesh

# Named residuals, from the images (B, T, n, n), their fluxes (B, T) and their visibilities (M,).
Penalty = Callable[[Tensor, Tensor, Tensor], dict[str, Tensor]]
FLUX_TOLERANCE = 0.02
# Flux that only intra-site baselines see could lie anywhere, and is left out of the image unless the rest ask for it.
COMPACT_SHARE_SIGMA, EXTENDED_STEADINESS = 1 / 22, 0.05
# A broad glow that no baseline sees makes every feature a small ripple in the log, and so cheap to draw.
UNSEEN_PENALTY, MOST_UNSEEN = 30.0, 3.0
# A positive image fits noise peaks and never troughs, so faint flux builds up unless it has this many sigmas to pass.
FAINT_SIGMAS = 0.3
# In beams. A start whose centroid is held tightly falls into wrong minima.
LOOSELY, TIGHTLY = 1.0, 0.015
CORE_REACH, CORE_WANDER = 0.8, 0.03


@dataclass(frozen=True)
class Flux:
    """`held_jy` (B, T) is the images' flux, where it is known. `extended`, from 0 to 1, is how far the intra-site
    baselines may also see emission from outside the field. `rough_jy` sets the scale of the fit, and `most_unseen`
    (B,) bounds the flux in units of what the shortest baselines see."""

    rough_jy: float
    held_jy: Array | None = None
    extended: float = 0.0
    most_unseen: Array | float = MOST_UNSEEN

    def penalty(self, array: Interferometer, sky: "Sky") -> Penalty:
        data = array.observation
        if self.held_jy is not None:
            held = array.tensor(self.held_jy)
            return lambda images, fluxes, vis: {"flux": (fluxes / held - 1) / FLUX_TOLERANCE}
        if self.extended and data.zero_spacing is not None:
            total = array.tensor(data.zero_spacing)

            def compact(images: Tensor, fluxes: Tensor, vis: Tensor) -> dict[str, Tensor]:
                shares = self.extended * fluxes / total
                usual = shares.mean(1, keepdim=True)
                return {"flux": usual / COMPACT_SHARE_SIGMA, "extended flux": (shares - usual) / EXTENDED_STEADINESS}

            return compact
        return _unseen_and_faint(array, sky)


def _unseen_and_faint(array: Interferometer, sky: "Sky") -> Penalty:
    """Both are on shares of the flux that the shortest baselines see, so that no gain can lower them."""
    data = array.observation
    nearest, most = data.shortest_rows, array.tensor(sky.flux.most_unseen)
    rows = np.concatenate(nearest)
    shortest, planes = array.tensor(rows), array.tensor(data.plane[rows])
    averaging = array.tensor([(data.band[rows] == band) / len(own) for band, own in enumerate(nearest)])
    rate = array.tensor(FAINT_SIGMAS * sky.flux.rough_jy / data.image_noise)
    empty = None if sky.emptiness is None else array.tensor(sky.emptiness * sky.mesh.area).view(-1)

    def penalty(images: Tensor, fluxes: Tensor, vis: Tensor) -> dict[str, Tensor]:
        shares = torch.view_as_real(vis.index_select(0, shortest)) / fluxes.view(-1).index_select(0, planes)[:, None]
        excess = (averaging @ shares.square().sum(1) + 1e-12).rsqrt()
        gentle, firm = (1 + 2 * UNSEEN_PENALTY * excess.log().relu()).sqrt(), (excess / most - 1).relu()
        blocks = {"unseen flux": torch.cat([gentle, firm / FLUX_TOLERANCE])}
        if empty is not None:
            blocks["faint flux"] = (1 + 2 * rate * (images.flatten(2) @ empty) / fluxes * excess[:, None]).sqrt()
        return blocks

    return penalty


@dataclass(frozen=True)
class Anchor:
    """Holds what the gains leave free: the centroid of the squared movie stays at `centre_rad`, within `beams`.

    A core at `core_rad` also keeps its place from frame to frame, as firmly as its `core_weight`, from 0 to 1, says.
    Left free, it would hop between copies of itself in the still, which draws change more cheaply.
    """

    centre_rad: Array
    beams: float = TIGHTLY
    core_rad: Array | None = None
    core_weight: float = 0.0

    def penalty(self, array: Interferometer, sky: "Sky") -> Penalty:
        mesh, beam = sky.mesh, array.observation.beam_rad
        places, area, scale = mesh.places_rad.reshape(-1, 2), mesh.area.reshape(-1, 1), 1 / sky.flux.rough_jy
        lever = array.tensor(np.c_[(places - self.centre_rad) / beam / self.beams, np.ones(len(places))] * area)
        apart = (places - (0 if self.core_rad is None else self.core_rad)) / beam
        window = np.exp(-0.5 * (apart**2).sum(1, keepdims=True) / CORE_REACH**2) * area
        near = np.flatnonzero(window > 1e-3)
        moments = array.tensor(np.c_[apart * self.core_weight / CORE_WANDER, np.ones(len(apart))] * window)[near]
        close = array.tensor(near)

        def penalty(images: Tensor, fluxes: Tensor, vis: Tensor) -> dict[str, Tensor]:
            sums = (images.sum((0, 1)).view(-1) * scale).square() @ lever
            blocks = {"centroid": sums[:2] / sums[2]}
            if self.core_weight and images.shape[1] > 1:
                sums = (images.flatten(2).index_select(2, close) * scale).square() @ moments
                offsets = sums[..., :2] / (sums[..., 2:] + 1e-20)
                blocks["core"] = offsets - offsets.mean(1, keepdim=True)
            return blocks

        return penalty


@dataclass(frozen=True)
class Sky:
    """`emptiness` (n, n) is near 1 where neither the picture so far nor the residual image shows anything."""

    mesh: Mesh
    flux: Flux
    anchor: Anchor | None = None
    emptiness: Array | None = None

    def penalties(self, array: Interferometer) -> list[Penalty]:
        return [part.penalty(array, self) for part in (self.flux, self.anchor) if part is not None]

    def select(self, data: Observation, rows: NDArray[Any], merge_frames: bool) -> "Sky":
        if self.flux.held_jy is None:
            return self
        held = self.flux.held_jy[np.ix_(np.unique(data.band[rows]), np.unique(data.frame[rows]))]
        return replace(self, flux=replace(self.flux, held_jy=held.mean(1, keepdims=True) if merge_frames else held))

    def describe(self) -> list[Part]:
        flux = self.flux
        if flux.held_jy is not None:
            parts = [Part("sky", "known flux", f"flux = {flux.held_jy.mean():.3g} Jy +- {FLUX_TOLERANCE:.0%}")]
        elif flux.extended:
            parts = [Part("sky", "least compact flux", f"flux / zero spacing ~ N(0, {COMPACT_SHARE_SIGMA:.2g}^2)")]
        else:
            equation = f"-log p = {UNSEEN_PENALTY:g} log(flux / flux seen) + {FAINT_SIGMAS} faint flux / image noise"
            parts = [Part("sky", "penalties on unseen and faint flux", equation)]
        if flux.extended:
            parts.append(
                Part(
                    "sky",
                    "extended flux",
                    "intra-site V = sky + w (zero spacing - flux)",
                    {"w": f"{flux.extended:.2f}"},
                )
            )
        if self.anchor is not None:
            settings = {"weight of the core": f"{self.anchor.core_weight:.2f}"}
            parts.append(Part("sky", "position", "the centroid and any core are held in place", settings))
        return parts
