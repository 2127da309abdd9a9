"""A model with its current picture, and the steps that every stage of a fit takes with them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from uvmovie.campaign.observation import Array
from uvmovie.model.fields import Estimate
from uvmovie.model.posterior import Model, Posterior
from uvmovie.model.prior_mean import core_light, detection, mean_around, shared_light
from uvmovie.solvers.laplace import Laplace
from uvops.mesh import Mesh

# Below this share of the peak, nodes move apart as this power of the brightness.
FINE_SHARE, COARSENING, WIDEST_SPACING = 0.06, 0.3, 10.0
RESIDUAL_SIGMAS = 4.5
# The share of the flux at which cores count in full.
FULL_CORE = 0.15


@dataclass(frozen=True)
class Picture:
    model: Model
    estimate: Estimate

    @property
    def mesh(self) -> Mesh:
        return self.model.sky.mesh

    @property
    def beam_nodes(self) -> float:
        return self.estimate.prior.beam_pixels

    @cached_property
    def images(self) -> Tensor:
        """(B, T, n, n) in Jy for each pixel of the grid."""
        return self.estimate.fields.exp()

    @cached_property
    def stills(self) -> Array:
        """(B, n, n): each band's mean over time."""
        return self.images.mean(1).double().numpy(force=True)

    def laplace(self, posterior: Posterior, sketches: int, generator: torch.Generator) -> Laplace:
        return Laplace(self.estimate.prior, self.estimate.white, posterior, sketches, generator)

    def at(self, white: Tensor) -> Picture:
        return Picture(self.model, Estimate(self.estimate.prior, white))

    def with_fitted_mean(self, posterior: Posterior, trust: float = 1.0) -> Picture:
        """The prior's mean, the penalty on faint flux and the hold on each frame, fitted to the picture.

        Whatever stands out in the residual image counts as light too: left empty, its place would never fill.
        The mean moves the share `trust` of the way, or further if the light is in cores, which a still cannot draw.
        """
        mesh, prior, array = self.mesh, self.estimate.prior, posterior.array
        missing, noise = self._missing(posterior)
        light = self.stills + missing
        seen = np.array(
            [detection(image, mesh, self.beam_nodes, level) for image, level in zip(light, noise, strict=True)]
        )
        if prior.mixing is not None:
            light, seen = shared_light(light, seen, prior.mixing.opaque.numpy(force=True), mesh), seen.max(0) + 0 * seen
        coarseness = array.observation.band_beams_rad / array.observation.beam_rad
        mean = [
            mean_around(image, mesh, self.beam_nodes, *own) for image, *own in zip(light, seen, coarseness, strict=True)
        ]
        core_weight = self._core_weight()
        moved = torch.lerp(prior.mean, array.tensor(mean)[:, None], max(trust, core_weight))
        fields = torch.logaddexp(self.estimate.fields, array.tensor(np.log(missing + 1e-30))[:, None])
        estimate = self.estimate.under(replace(prior, mean=moved, core_weight=core_weight))
        still, pattern = prior.split(estimate.white)
        if missing.any():
            still = prior.split(self.estimate.under(estimate.prior, fields).white)[0]
        model = self.model.with_sky(emptiness=1 - seen.max(0))
        return Picture(model, replace(estimate, white=prior.join(still, pattern))).registered()

    def _core_weight(self) -> float:
        image, area = self.stills[-1], self.mesh.area
        return min(1.0, float((core_light(image, self.beam_nodes) * area).sum() / (image * area).sum()) / FULL_CORE)

    def registered(self) -> Picture:
        """With each frame held on the picture's present still."""
        if (anchor := self.model.sky.anchor) is None:
            return self
        stills = gaussian_filter(self.stills, 0.05 * self.beam_nodes, axes=(1, 2))
        return Picture(self.model.with_sky(anchor=replace(anchor, stills=stills)), self.estimate)

    def centroid_rad(self) -> Array:
        weights = self.stills[-1] ** 2 * self.mesh.area
        return np.tensordot(weights, self.mesh.places_rad, 2) / weights.sum()

    def _missing(self, posterior: Posterior) -> tuple[Array, Array]:
        """The brightness (B, n, n) that the residual image adds beyond doubt, and the noise (B,) of that image."""
        array, sky = posterior.array, posterior.sky(self.images)
        data, factors = array.observation, posterior.gains(sky)[0]
        weights = (factors.abs() / posterior.sigma.clamp(min=posterior.sigma.quantile(0.2))).square()
        weighted = (posterior.vis / factors - sky) * weights * array.tensor(~data.intra_site)
        totals, powers = (np.bincount(data.band, v.numpy(force=True)) for v in (weights, weighted.abs().square() / 2))
        sums = posterior.operator.adjoint(weighted).unflatten(0, data.shape).sum(1).double().numpy(force=True)
        noise = np.sqrt(np.maximum(totals, powers)) / totals
        excess = (sums / self.mesh.area / totals[:, None, None] - RESIDUAL_SIGMAS * noise[:, None, None]).clip(0)
        return excess * (self.mesh.grid.pixel_rad / data.beam_rad) ** 2, noise


def mesh_for(image: Array, old: Mesh, beam_rad: float, oversampling: float, most_nodes: int) -> Mesh:
    """A mesh with up to `oversampling` nodes in a beam where the brightness (n, n) on `old` is high.

    To keep within `most_nodes`, the fine part shrinks towards the peak, and then the faint parts get coarser.
    """
    grid, beam_pixels = old.grid, beam_rad / old.grid.pixel_rad
    frame, finest = old.draw(image), max(1.0, beam_pixels / oversampling)
    soft = gaussian_filter(frame, 0.3 * beam_pixels)
    faintness = soft.max() / (np.array([soft.max(1), soft.max(0)]) + 1e-30)
    origin, share, stretch = divmod(int(frame.argmax()), grid.pixels), FINE_SHARE, 1.0
    while True:
        wanted = finest * ((share * faintness).clip(1) ** (COARSENING * stretch)).clip(max=WIDEST_SPACING * stretch)
        # A source that is large and bright all over needs more nodes, however long that takes.
        if len(mesh := Mesh.graded(grid, wanted, finest, origin)) <= most_nodes * stretch**3:
            return mesh
        share, stretch = (1.7 * share, stretch) if share < 0.5 else (share, 1.07 * stretch)


def beams_across(mesh: Mesh, beam_rad: float) -> float:
    """The mesh's width in beams, were all its nodes as close as the closest."""
    return max(2.0, len(mesh) * mesh.finest * mesh.grid.pixel_rad / beam_rad)
