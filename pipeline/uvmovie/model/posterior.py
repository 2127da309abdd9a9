"""The model as one value, and its posterior for an observation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uvmovie.campaign.observation import Array, Mask, Observation
from uvmovie.model.instrument import Instrument
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.noise import Noise
from uvmovie.model.part import Part
from uvmovie.model.sky import Sky
from uvops.gains import GainSolver, Solution
from uvops.mesh import Mesh

# The mean gain defines the flux scale. Left to their priors, all gains would rise to make the sky cheaper to draw.
SCALE_TOLERANCE = 0.003


@dataclass(frozen=True)
class Model:
    sky: Sky
    instrument: Instrument
    noise: Noise

    def with_sky(self, **changes: Any) -> Model:
        return replace(self, sky=replace(self.sky, **changes))

    def with_instrument(self, **changes: Any) -> Model:
        return replace(self, instrument=replace(self.instrument, **changes))

    def with_noise(self, **changes: Any) -> Model:
        return replace(self, noise=replace(self.noise, **changes))

    def on(self, mesh: Mesh) -> Model:
        """For judging a finished movie on another mesh, where nothing need be held in place."""
        return self.with_sky(mesh=mesh, anchor=None, emptiness=None)

    def describe(self, stations: list[str]) -> list[Part]:
        return [*self.sky.describe(), *self.instrument.describe(stations), *self.noise.describe()]

    def select(self, data: Observation, rows: NDArray[Any], merge_frames: bool = False) -> Model:
        """The model of `data.select(rows, merge_frames)`."""
        return Model(self.sky.select(data, rows, merge_frames), self.instrument.select(rows), self.noise.select(rows))


class Posterior:
    """-log p(images | data) = |blocks(images)|^2 / 2, beside the prior of the fields that draw the images.

    Images are (B, T, n, n) on the sky's mesh. Gains are solved for each. `floor` (Jy) is added to the noise,
    which smooths the way while a fit is still far off. `scale_tracks` (tracks, 1) marks those that set the flux scale.
    """

    def __init__(
        self, model: Model, array: Interferometer, floor: Array | float = 0.0, scale_tracks: Mask | bool = True
    ) -> None:
        self.model, self.array = model, array
        data, instrument = array.observation, model.instrument
        self.operator = array.fourier(model.sky.mesh)
        self.vis = array.tensor(data.vis - instrument.leaked)
        self.sigma = array.tensor(model.noise.sigma(data, np.hypot(floor, instrument.refractive_jy)))
        self._area, self._penalties = array.tensor(model.sky.mesh.area).view(-1), model.sky.penalties(array)
        self._blur, self._smearing = (
            array.tensor(v) if np.ndim(v) else None for v in (instrument.blur, instrument.smearing)
        )
        self._total = (
            array.tensor(data.zero_spacing) if model.sky.flux.extended and data.zero_spacing is not None else None
        )
        self._scale = None
        if instrument.gains is not None and model.sky.flux.held_jy is None:
            weights = instrument.gains.scale_weights(data) * scale_tracks
            totals = weights.sum((1, 2)) + 1e-12
            self._scale = array.tensor(weights / totals[:, None, None] / SCALE_TOLERANCE)
            self._scale_noise = array.tensor((totals > 1e-6) * totals**-0.5 / SCALE_TOLERANCE)
        self._intra_site = array.tensor(data.intra_site * model.sky.flux.extended)

    @cached_property
    def solver(self) -> GainSolver | None:
        gains = self.model.instrument.gains
        return None if gains is None else gains.solver(self.array, self.vis, self.sigma)

    def fluxes(self, images: Tensor) -> Tensor:
        return images.flatten(2) @ self._area

    def sky(self, images: Tensor, fluxes: Tensor | None = None) -> Tensor:
        """The visibilities that perfect stations would measure."""
        vis = self.operator(images.flatten(0, 1))
        vis = vis if self._blur is None else vis * self._blur
        if self._total is not None:
            outside = self._total - (self.fluxes(images) if fluxes is None else fluxes)
            vis = vis + self._intra_site * outside.view(-1).index_select(0, self.operator.frame)
        return vis if self._smearing is None else vis + self._smearing

    def gains(self, sky: Tensor) -> tuple[Tensor, Solution | None]:
        """The factor (M,) that carries these visibilities onto the data, and its station gains."""
        if self.solver is None:
            return torch.ones_like(sky), None
        solution = self.solver(sky)
        return self.solver.baseline_gains(solution), solution

    def blocks(self, images: Tensor) -> dict[str, Tensor]:
        """Residuals in sigmas, by name. Those of the `visibilities` are (M, 2), real and imaginary."""
        fluxes = self.fluxes(images)
        sky, blocks = self.sky(images, fluxes), {}
        predicted = sky
        if self.solver is not None:
            solution = self.solver(sky)
            predicted, blocks = sky * self.solver.baseline_gains(solution), self.solver.prior_residuals(solution)
            if self._scale is not None:
                blocks["flux scale"] = (self._scale * solution.offset).sum((1, 2))
        blocks = {"visibilities": torch.view_as_real(self.vis - predicted) / self.sigma[:, None]} | blocks
        for penalty in self._penalties:
            blocks |= penalty(images, fluxes, sky)
        self._shapes = {name: block.shape for name, block in blocks.items()}
        return blocks

    def __call__(self, fields: Tensor) -> Tensor:
        """All the residuals of log images, in one vector for the solvers."""
        return torch.cat([block.reshape(-1) for block in self.blocks(fields.exp()).values()])

    def named(self, vector: Tensor) -> dict[str, Tensor]:
        """The blocks of a vector that is laid out as the last residuals were."""
        parts = vector.split([shape.numel() for shape in self._shapes.values()])
        return {name: part.view(shape) for (name, shape), part in zip(self._shapes.items(), parts, strict=True)}

    def sample_noise(self, fields: Tensor) -> Tensor:
        """The size of the noise that a posterior sample adds to each residual. Holds and bounds get none, since they
        measure nothing, and the flux scale gets the error that the gains' priors give it."""
        sizes = torch.ones_like(self(fields))
        for name, block in self.named(sizes).items():
            if name in ("centroid", "registration", "unseen flux", "faint flux"):
                block.zero_()
            elif name == "flux scale":
                block *= self._scale_noise
        return sizes

    def squares(self, images: Tensor) -> Array:
        """(M,): the squared size of each visibility's residual, in sigmas."""
        return self.blocks(images)["visibilities"].square().sum(1).double().numpy(force=True)

    def freedom(self) -> Array:
        """(M,): what is left of each visibility's two degrees of freedom once the gains are solved."""
        taken = 0 if self.solver is None else self.solver.leverage().double().numpy(force=True)
        return (np.full(len(self.vis), 2.0) - taken).clip(0)
