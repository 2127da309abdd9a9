"""The Gaussian fields of the model: field_t = still + decoded_t + residual_t, from white noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uvmovie.inference.spectra import FINE, SPACE_KNOTS, TIME_KNOTS, Spectrum, space_frequencies, time_modes
from uvmovie.inference.structure import RidgeFilter
from uvops.grid import cosine_basis
from uvops.linear import apply_linear

# Cosine modes for each beam across the field: detail to 4 and to 2.5 times the longest baseline.
STILL_MODES, RESIDUAL_MODES = 8, 6


@dataclass(frozen=True)
class FieldPrior:
    """Maps one flat vector of unit normal numbers to fields (C, T, N, N); for total intensity C is 1.

    still    = mean + a field with the spectrum `still` + one with `ridge`, smoothed by `ridge_filter`
    residual = activity * a field of zero time mean, with the spectrum `space` times `time`

    `mean` is (C, 1, N, N), or (C, T, N, N) once it holds the decoder's frames too. `beams` is the
    field's width times the longest baseline. `unguided` is the still's spectrum from before there were ridges.
    """

    beams: float
    mean: Tensor
    time_basis: Tensor
    time_frequencies: NDArray[np.float64]
    still: Spectrum
    space: Spectrum
    time: Spectrum
    activity: Tensor | None = None
    ridge: Spectrum | None = None
    ridge_filter: RidgeFilter | None = None
    unguided: Spectrum | None = None

    @classmethod
    def generic(
        cls,
        beams: float,
        times: NDArray[np.float64],
        mean: Tensor,
        still_rms: float,
        residual_rms: float,
        broadest: float = np.inf,
    ) -> "FieldPrior":
        """Power laws to start from. The still's flattens at the field's width, or at `broadest` beams."""
        basis, frequencies = time_modes(times)
        space = space_frequencies(int(STILL_MODES * beams), beams)
        return cls(
            beams,
            mean,
            torch.tensor(basis).to(mean),
            frequencies,
            Spectrum.power_law(space, SPACE_KNOTS, 2, 0.5 / min(beams, broadest), still_rms),
            Spectrum.power_law(space, SPACE_KNOTS, 2, 0.3, residual_rms),
            Spectrum.power_law(frequencies if len(frequencies) else np.zeros(1), TIME_KNOTS, 1, 0.3, 1, spatial=False),
        )

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(np.asarray(values), dtype=self.mean.dtype, device=self.mean.device)

    @property
    def pixels(self) -> int:
        return self.mean.shape[-1]

    @property
    def frames(self) -> int:
        return len(self.time_basis)

    @property
    def beam_pixels(self) -> float:
        return self.pixels / self.beams

    @cached_property
    def still_basis(self) -> Tensor:
        return self.tensor(cosine_basis(self.pixels, min(self.pixels, int(STILL_MODES * self.beams))))

    @cached_property
    def residual_basis(self) -> Tensor:
        return self.still_basis[:, : int(RESIDUAL_MODES * self.beams)].contiguous()

    @cached_property
    def still_frequencies(self) -> NDArray[np.float64]:
        return space_frequencies(self.still_basis.shape[1], self.beams)

    @cached_property
    def residual_frequencies(self) -> NDArray[np.float64]:
        return space_frequencies(self.residual_basis.shape[1], self.beams)

    @cached_property
    def still_scale(self) -> Tensor:
        spectra = [self.still] if self.ridge is None else [self.still, self.ridge]
        return self.tensor([spectrum.amplitude(self.still_frequencies) for spectrum in spectra])

    @cached_property
    def space_scale(self) -> Tensor:
        return self.tensor(self.space.amplitude(self.residual_frequencies))

    @cached_property
    def time_scale(self) -> Tensor:
        return self.tensor(self.time.amplitude(self.time_frequencies))

    @cached_property
    def _time_matrix(self) -> Tensor:
        return self.time_basis * self.time_scale

    @property
    def size(self) -> int:
        return len(self.mean) * (self.still_scale.numel() + len(self.time_scale) * self.space_scale.numel())

    def split(self, white: Tensor) -> tuple[Tensor, Tensor]:
        """The still's numbers (C, 1, modes) and the residual's (C, T - 1, modes)."""
        channels, count = len(self.mean), len(self.mean) * self.still_scale.numel()
        still, residual = white.split([count, len(white) - count])
        return still.view(channels, 1, -1), residual.view(channels, len(self.time_scale), self.space_scale.numel())

    @staticmethod
    def join(still: Tensor, residual: Tensor) -> Tensor:
        return torch.cat([still.reshape(-1), residual.reshape(-1)])

    def still_field(self, numbers: Tensor) -> Tensor:
        parts = self.still_basis @ (numbers.view(-1, *self.still_scale.shape) * self.still_scale) @ self.still_basis.T
        return parts if self.ridge_filter is None else parts[:, :1] + apply_linear(self.ridge_filter, parts[:, 1:])

    def residual_field(self, numbers: Tensor) -> Tensor:
        modes = (self._time_matrix @ numbers).unflatten(-1, self.space_scale.shape) * self.space_scale
        field = self.residual_basis @ (modes @ self.residual_basis.T)
        return field if self.activity is None else field * self.activity

    def __call__(self, white: Tensor) -> Tensor:
        still, residual = self.split(white)
        return (self.mean + self.still_field(still)) + self.residual_field(residual)

    def pull_back(self, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's gradient (C, T, N, N) with respect to the still's numbers and to its own spatial modes."""
        parts = gradients[:, :, None]
        if self.ridge_filter is not None:
            parts = torch.cat([parts, self.ridge_filter.adjoint(parts)], 2)
        active = gradients if self.activity is None else gradients * self.activity
        return (
            (self.still_basis.T @ parts @ self.still_basis * self.still_scale).flatten(2),
            (self.residual_basis.T @ active @ self.residual_basis * self.space_scale).flatten(2),
        )

    def encode(self, fields: Tensor, ridge_modes: Tensor | None = None) -> Tensor:
        """The numbers that draw `fields` as nearly as the modes allow, given the ridge part's scaled modes."""
        still = fields.new_zeros(len(fields), *self.still_scale.shape)
        if ridge_modes is not None:
            still[:, 1] = ridge_modes / self.still_scale[1]
        left = fields - self.mean - self.still_field(still)
        weights = 1 / self.activity if self.activity is not None else torch.ones_like(left[:1, :, :1, :1])
        # This level is the one about which the residual, once divided by the activity, has zero time mean.
        level = (left * weights).sum(1, keepdim=True) / weights.sum(-3, keepdim=True)
        modes = self.residual_basis.T @ ((left - level) * weights) @ self.residual_basis / self.pixels**2
        residual = self.time_basis.T @ (modes / self.space_scale).flatten(2) / self.frames / self.time_scale[:, None]
        level = (left - self.residual_field(residual)).mean(1)
        still[:, 0] = self.still_basis.T @ level @ self.still_basis / self.pixels**2 / self.still_scale[0]
        return self.join(still, residual)

    def wary(self) -> "FieldPrior":
        """The prior for error bars, with room for what fitting the prior to one picture has shut out.

        Activity may add room to vary but not take it away, the still keeps some of the freedom that it had
        before there were ridges, and ridges and motion have more detail beyond the beam than was seen.
        """
        still, ridge, fineness = self.still, self.ridge, (self.space.knots - FINE).clip(0)
        if ridge is not None and self.unguided is not None:
            still = replace(still, values=np.maximum(still.values, self.unguided.values - 2.5))
            ridge = replace(ridge, values=ridge.values + 1.5)
        space = replace(self.space, values=self.space.values + 0.7 + 1.5 * fineness)
        activity = None if self.activity is None else self.activity.clamp(min=1)
        return replace(self, still=still, ridge=ridge, space=space, activity=activity)

    def frozen(self) -> "FieldPrior":
        """The same prior for a source that does not change."""
        return replace(
            self,
            mean=self.mean.mean(1, keepdim=True),
            time_basis=self.time_basis[:, :0],
            time_frequencies=np.zeros(0),
            activity=None,
        )


@dataclass(frozen=True)
class Estimate:
    """A prior, and the white numbers of the current picture."""

    prior: FieldPrior
    white: Tensor

    @cached_property
    def fields(self) -> Tensor:
        return self.prior(self.white)

    def rescaled(self, prior: FieldPrior) -> "Estimate":
        """Exactly the same picture under a prior that differs only in its spectra."""
        old, (still, residual) = self.prior, self.prior.split(self.white)
        residual = (
            residual * (old.space_scale / prior.space_scale).view(-1) * (old.time_scale / prior.time_scale)[:, None]
        )
        return Estimate(prior, prior.join(still * (old.still_scale / prior.still_scale).view(-1), residual))

    def under(self, prior: FieldPrior, fields: Tensor | None = None) -> "Estimate":
        """The same picture, or `fields`, as numbers of another prior."""
        ridge_modes = None
        if self.prior.ridge is not None:
            still = self.prior.split(self.white)[0].view(-1, *self.prior.still_scale.shape)
            ridge_modes = still[:, 1] * self.prior.still_scale[1]
        return Estimate(prior, prior.encode(self.fields if fields is None else fields, ridge_modes))
