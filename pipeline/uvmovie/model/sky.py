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
UNSEEN_PENALTY, MOST_UNSEEN, UNSEEN_TOLERANCE = 60.0, 2.5, 0.005
# A positive image fits noise peaks and never troughs, so faint flux builds up unless it has this many sigmas to pass.
FAINT_SIGMAS = 0.3
# In beams. A start whose centroid is held tightly falls into wrong minima.
LOOSELY, TIGHTLY, WANDER = 1.0, 0.015, 0.015


@dataclass(frozen=True)
class Flux:
    """`held_jy` (B, T) is the images' flux, where it is known. `extended`, from 0 to 1, is how far the intra-site
    baselines may also see emission from outside the field. `rough_jy` sets the scale of the fit, and `most_unseen`
    (B,) bounds the flux in units of what the shortest baselines see, as `most_jy` (B,) bounds its mean over time."""

    rough_jy: float
    held_jy: Array | None = None
    extended: float = 0.0
    most_unseen: Array | float = MOST_UNSEEN
    most_jy: Array | float = 1e30

    def penalty(self, array: Interferometer, sky: Sky) -> Penalty:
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


def _unseen_and_faint(array: Interferometer, sky: Sky) -> Penalty:
    """Both are on shares of the flux that the shortest baselines see, so that no gain can lower them."""
    data = array.observation
    nearest, most = data.shortest_rows, array.tensor(sky.flux.most_unseen)
    most_jy = array.tensor(sky.flux.most_jy)
    rows = np.concatenate(nearest)
    shortest, planes = array.tensor(rows), array.tensor(data.plane[rows])
    averaging = array.tensor([(data.band[rows] == band) / len(own) for band, own in enumerate(nearest)])
    rate = array.tensor(FAINT_SIGMAS * sky.flux.rough_jy / data.image_noise)
    empty = None if sky.emptiness is None else array.tensor(sky.emptiness * sky.mesh.area).view(-1)

    def penalty(images: Tensor, fluxes: Tensor, vis: Tensor) -> dict[str, Tensor]:
        shares = torch.view_as_real(vis.index_select(0, shortest)) / fluxes.view(-1).index_select(0, planes)[:, None]
        excess = (averaging @ shares.square().sum(1) + 1e-12).rsqrt()
        gentle, firm = (
            (1 + 2 * UNSEEN_PENALTY * excess.log().relu()).sqrt(),
            (torch.cat([excess / most, fluxes.mean(1) / most_jy]) - 1).relu(),
        )
        blocks = {"unseen flux": torch.cat([gentle, firm / UNSEEN_TOLERANCE])}
        if empty is not None:
            blocks["faint flux"] = (1 + 2 * rate * (images.flatten(2) @ empty) / fluxes * excess[:, None]).sqrt()
        return blocks

    return penalty


@dataclass(frozen=True)
class Anchor:
    """Holds what the gains leave free: the centroid of the squared movie stays at `centre_rad`, within `beams`.

    Each frame also keeps its place on its band's `stills` (B, n, n), or frames would wobble or hop wherever that
    made their change cheaper to draw. Square roots are compared, so that an outline counts beside a bright spot.
    """

    centre_rad: Array
    beams: float = TIGHTLY
    stills: Array | None = None

    def penalty(self, array: Interferometer, sky: Sky) -> Penalty:
        mesh, beam, scale = sky.mesh, array.observation.beam_rad, 1 / sky.flux.rough_jy
        apart = (mesh.places_rad.reshape(-1, 2) - self.centre_rad) / beam / self.beams
        lever = array.tensor(np.c_[apart, np.ones(len(apart))] * mesh.area.reshape(-1, 1))
        slopes = None
        if self.stills is not None and len(array.observation.times) > 1:
            slopes = array.tensor(
                np.array([displacement(still, mesh) for still in self.stills]) * mesh.grid.pixel_rad / beam / WANDER
            )

        def penalty(images: Tensor, fluxes: Tensor, vis: Tensor) -> dict[str, Tensor]:
            sums = (images[-1].sum(0).view(-1) * scale).square() @ lever
            blocks = {"centroid": sums[:2] / sums[2]}
            if slopes is not None:
                offsets = (images.flatten(2) + 1e-20).sqrt() @ slopes
                blocks["registration"] = offsets - offsets.mean(1, keepdim=True)
            return blocks

        return penalty


def displacement(still: Array, mesh: Mesh) -> Array:
    """(n n, 2): takes the square root of a frame to its small shift from `still`, in pixels down and across."""
    slopes = np.reshape(np.gradient(np.sqrt(still), mesh.rows, mesh.columns), (2, -1)).T
    weighted = slopes * mesh.area.reshape(-1, 1)
    return -weighted @ np.linalg.inv(weighted.T @ slopes)


@dataclass(frozen=True)
class Sky:
    """`emptiness` (n, n) is near 1 where neither the picture so far nor the residual image shows anything.

    `detail` is how far, in log variance, the still's fine detail may grow beyond its first spectrum. A sharp still
    makes motion cheap to draw, so on sparse coverage the MAP asks for ever more detail, and ends in specks.
    """

    mesh: Mesh
    flux: Flux
    anchor: Anchor | None = None
    emptiness: Array | None = None
    detail: float = 0.5

    def penalties(self, array: Interferometer) -> list[Penalty]:
        return [part.penalty(array, self) for part in (self.flux, self.anchor) if part is not None]

    def select(self, data: Observation, rows: NDArray[Any], merge_frames: bool) -> Sky:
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
            parts.append(Part("sky", "position", f"each frame lies on the still, to within {WANDER} beams"))
        return parts
