"""The Gaussian fields of the model: field_t = mean + still + moved[G(z_t) + residual_t]."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uvmovie.model.flow import Advection
from uvmovie.model.part import Part
from uvmovie.model.power import FINE, SPACE_KNOTS, TIME_KNOTS, Spectrum, space_frequencies, time_modes
from uvmovie.model.spectrum import BandMixing
from uvmovie.model.structure import RidgeFilter
from uvops.grid import cosine_basis
from uvops.linear import apply_linear

# Cosine modes for each beam across the field: detail to 4 and to 2.5 times the longest baseline.
STILL_MODES, RESIDUAL_MODES = 8, 6
# In log variance for each e-fold beyond half the longest baseline. The prior's mean holds each core's profile, as
# fitted to the picture, and samples must be free to change it.
STILL_ROOM = 4.0
# The mean follows the picture at the scale of the beam too, which makes the still seem better known than it is.
COARSE_ROOM = 2.0
# In log variance: at all scales, and for each e-fold beyond half the longest baseline.
PATTERN_ROOM = (0.7, 2.0)


@dataclass(frozen=True)
class FieldPrior:
    """Maps one flat vector of unit normal numbers to fields (C, T, N, N).

    still   = mean + a field with the spectrum `still` + one with `ridge`, smoothed by `ridge_filter`
    pattern = activity * a field with the spectrum `space` times `time`
    field   = still + the pattern, moved by `advection`, less its mean over time

    `mean` is (C, 1, N, N), and `beams` is the field's width in beams if all nodes were as close as the closest.
    `unguided` is the still's spectrum from before there were ridges. Without `mixing`, the C fields are independent.
    `core_weight`, from 0 to 1, is how much of the mean lies in cores.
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
    advection: Advection | None = None
    mixing: BandMixing | None = None
    core_weight: float = 0.0

    @classmethod
    def generic(
        cls,
        beams: float,
        times: NDArray[np.float64],
        mean: Tensor,
        still_rms: float,
        residual_rms: float,
        broadest: float = np.inf,
    ) -> FieldPrior:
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
        field = parts if self.ridge_filter is None else parts[:, :1] + apply_linear(self.ridge_filter, parts[:, 1:])
        return field if self.mixing is None else self.mixing.mixed(field, 0)

    def pattern(self, numbers: Tensor) -> Tensor:
        return self.draw_modes((self._time_matrix @ numbers).unflatten(-1, self.space_scale.shape) * self.space_scale)

    def draw_modes(self, modes: Tensor) -> Tensor:
        """The pattern of the first spatial modes (C, T, K, K)."""
        basis = self.residual_basis[:, : modes.shape[-1]]
        field = basis @ (modes @ basis.T)
        return field if self.activity is None else field * self.activity

    def moved(self, pattern: Tensor) -> Tensor:
        """The changing part of the fields. The still holds what all frames share."""
        frames = pattern if self.advection is None else apply_linear(self.advection.map, pattern)
        frames = frames if self.mixing is None else self.mixing.mixed(frames, 1)
        return frames - frames.mean(1, keepdim=True)

    def __call__(self, white: Tensor) -> Tensor:
        still, residual = self.split(white)
        return (self.mean + self.still_field(still)) + self.moved(self.pattern(residual))

    @property
    def coupled(self) -> bool:
        return self.mixing is not None

    @property
    def scales(self) -> tuple[Tensor, Tensor]:
        """The scale in time of each row of the two blocks that `split` gives."""
        return self.mean.new_ones(1), self.time_scale

    def pull_back(self, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's gradient (C, T, N, N) with respect to the still's numbers and to its own spatial modes."""
        parts = (gradients if self.mixing is None else self.mixing.adjoint(gradients, 0))[:, :, None]
        gradients = gradients if self.mixing is None else self.mixing.adjoint(gradients, 1)
        if self.ridge_filter is not None:
            parts = torch.cat([parts, self.ridge_filter.adjoint(parts)], 2)
        active = gradients if self.advection is None else self.advection.map.adjoint(gradients)
        active = active if self.activity is None else active * self.activity
        return (
            (self.still_basis.T @ parts @ self.still_basis * self.still_scale).flatten(2),
            (self.residual_basis.T @ active @ self.residual_basis * self.space_scale).flatten(2),
        )

    def encode(self, fields: Tensor, pattern: Tensor | None = None, ridge_modes: Tensor | None = None) -> Tensor:
        """The numbers that draw `fields` as nearly as the modes allow, given the ridge part's scaled modes.

        `pattern` is the changing part before it was moved, if that is known.
        """
        still = fields.new_zeros(len(fields), *self.still_scale.shape)
        if ridge_modes is not None:
            still[:, 1] = ridge_modes / self.still_scale[1]
        left = fields - self.mean - self.still_field(still)
        weights = 1 / self.activity if self.activity is not None else torch.ones_like(left[:1, :, :1, :1])
        guessed = pattern is None and self.advection is not None
        change = left if self.mixing is None else self.mixing.terms(left, 1)
        if self.advection is None:
            # This level is the one about which the pattern, once divided by the activity, has zero time mean.
            pattern = change - (change * weights).sum(1, keepdim=True) / weights.sum(-3, keepdim=True)
        elif pattern is None:
            pattern = self.advection.undo(change - change.mean(1, keepdim=True))
        modes = self.residual_basis.T @ (pattern * weights) @ self.residual_basis / self.pixels**2
        residual = self.time_basis.T @ (modes / self.space_scale).flatten(2) / self.frames / self.time_scale[:, None]
        # A movie that was fitted under another flow holds much that this prior would never draw.
        residual = residual.clamp(-2, 2) if guessed else residual
        level = left.mean(1, keepdim=True)
        level = (level if self.mixing is None else self.mixing.terms(level, 0))[:, 0]
        still[:, 0] = self.still_basis.T @ level @ self.still_basis / self.pixels**2 / self.still_scale[0]
        return self.join(still, residual)

    def with_flow(self, advection: Advection | None, times: NDArray[np.float64], lifetime_days: float) -> FieldPrior:
        """With a pattern of the same variance that is moved so, and forgets itself in about this time."""
        basis, frequencies = time_modes(times, steady=advection is not None)
        corner, rms = float(np.median(np.diff(times)) / lifetime_days), float(self.time_scale.norm())
        time = Spectrum.power_law(frequencies, TIME_KNOTS, 1.2, corner, rms, spatial=False)
        return replace(
            self,
            time_basis=self.tensor(basis),
            time_frequencies=frequencies,
            time=time,
            advection=advection,
            activity=None,
        )

    def describe(self) -> list[Part]:
        def rms(*scales: Tensor) -> str:
            return f"{float(np.prod([float(scale.norm()) for scale in scales])):.2g} in the log"

        nodes = f"{self.pixels} x {self.pixels}"
        parts = [
            Part(
                "sky",
                "movie",
                "log I(t) = mean + still + moved by the flow [activity (G(z_t) + residual_t)]",
                {"nodes": nodes},
            ),
            Part("sky", "prior mean", "the picture so far, blurred to the beam, with a Gaussian for each core"),
            Part(
                "sky",
                "still",
                "a Gaussian field with a learned spectrum, and one that is smooth along ridges",
                {"rms": rms(self.still_scale[0])},
            ),
        ]
        settings = {"rms": rms(self.space_scale, self.time_scale)}
        parts += self.mixing.describe() if self.mixing else []
        return parts + [
            Part("sky", "residual", "a Gaussian field with learned spectra in space and time", settings)
        ] * (self.frames > 1)

    def inflated(self) -> FieldPrior:
        """The prior for error bars, with room for what fitting the prior to one picture has shut out.

        Activity may add room to vary but not take it away, the still keeps some of the freedom that it had
        before there were ridges, and ridges and motion have more detail beyond the beam than was seen.
        """
        still, ridge, fineness = self.still, self.ridge, (self.space.knots - FINE).clip(0)
        if ridge is not None and self.unguided is not None:
            still = replace(still, values=np.maximum(still.values, self.unguided.values - 2.5))
            ridge = replace(ridge, values=ridge.values + 1.5)
        still = replace(still, values=still.values + COARSE_ROOM * (FINE + 0.5 - still.knots).clip(0, 1))
        still = replace(still, values=still.values + STILL_ROOM * self.core_weight * (still.knots - FINE).clip(0, 1.5))
        space = replace(self.space, values=self.space.values + PATTERN_ROOM[0] + PATTERN_ROOM[1] * fineness)
        activity = None if self.activity is None else self.activity.clamp(min=1)
        return replace(self, still=still, ridge=ridge, space=space, activity=activity)


@dataclass(frozen=True)
class Estimate:
    """A prior, and the white numbers of the current picture."""

    prior: FieldPrior
    white: Tensor

    @cached_property
    def fields(self) -> Tensor:
        return self.prior(self.white)

    @property
    def pattern(self) -> Tensor:
        return self.prior.pattern(self.prior.split(self.white)[1])

    def rescaled(self, prior: FieldPrior) -> Estimate:
        """Exactly the same picture under a prior that differs only in its spectra."""
        old, (still, residual) = self.prior, self.prior.split(self.white)
        residual = (
            residual * (old.space_scale / prior.space_scale).view(-1) * (old.time_scale / prior.time_scale)[:, None]
        )
        return Estimate(prior, prior.join(still * (old.still_scale / prior.still_scale).view(-1), residual))

    def under(self, prior: FieldPrior, fields: Tensor | None = None, keep_pattern: bool = True) -> Estimate:
        """The same picture, or `fields`, as numbers of another prior."""
        ridge_modes = None
        if self.prior.ridge is not None:
            still = self.prior.split(self.white)[0].view(-1, *self.prior.still_scale.shape)
            ridge_modes = still[:, 1] * self.prior.still_scale[1]
        alike = fields is None and (prior.advection is None) == (self.prior.advection is None) and keep_pattern
        fields = self.fields if fields is None else fields
        return Estimate(prior, prior.encode(fields, self.pattern if alike else None, ridge_modes))

    def with_learned_spectra(self, recovered: Tensor, still_pull: float = 0) -> FieldPrior:
        """Empirical Bayes: the prior with its spectra moved towards the most probable ones.

        `recovered` is what the same fit finds of a sky that was drawn from the prior.
        """
        prior = self.prior
        (still, residual), (still_norm, residual_norm) = (
            [part.double().square().sum(0).numpy(force=True) for part in prior.split(white)]
            for white in (self.white, recovered)
        )
        frequencies = prior.still_frequencies.ravel()
        count = len(frequencies)
        learned = replace(
            prior, still=prior.still.learn(frequencies, still[0, :count], still_norm[0, :count], still_pull)[0]
        )
        if len(residual):
            space, growth = prior.space.learn(prior.residual_frequencies.ravel(), residual.sum(0), residual_norm.sum(0))
            time, _ = prior.time.learn(prior.time_frequencies, residual @ (1 / growth), residual_norm.sum(1))
            learned = replace(learned, space=space, time=time)
        return learned

    def with_learned_mixing(self, recovered: Tensor) -> BandMixing | None:
        """Empirical Bayes for the size of each term of the spectrum, as for the spectra."""
        fitted, expected = (
            np.array([part.square().sum((1, 2)).tolist() for part in self.prior.split(white)])
            for white in (self.white, recovered)
        )
        return self.prior.mixing and self.prior.mixing.learned(fitted, expected)
