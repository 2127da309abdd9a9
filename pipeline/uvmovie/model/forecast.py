"""The prior of frames that join a fitted movie, given the frames that it has."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from uvmovie.campaign.observation import Array, Labels
from uvmovie.model.fields import FieldPrior
from uvmovie.model.power import time_modes

# The still takes up whatever all frames share, so that level has this many times the pattern's variance.
FREE_LEVEL = 1e4


def nearest(times: Array, others: Array) -> Labels:
    """The index of the nearest of the `others` to each time."""
    return np.abs(times[:, None] - others).argmin(1)


def with_times(prior: FieldPrior, old: Array, times: Array) -> FieldPrior:
    """The prior that was learned at the `old` times, with the same variance and pace in days, at other times."""
    basis, frequencies = time_modes(times, steady=prior.advection is not None)
    time, variance = prior.time, float(prior.time_scale.square().sum()) or 1.0
    if len(old) > 1:
        time = replace(time, knots=time.knots + np.log(np.median(np.diff(times)) / np.median(np.diff(old))))
    level = np.log(variance / (time.amplitude(frequencies) ** 2).sum())
    activity = prior.activity
    if activity is not None and len(activity) == len(old):
        # Change moves on, so a new frame has at least the room that is usual for its place.
        near, new = activity[nearest(times, old)], np.flatnonzero(~np.isclose(times[:, None], old, 0, 1e-6).any(1))
        near[new] = torch.maximum(near[new], activity.mean(0))
        activity = near
    return replace(
        prior,
        activity=activity,
        time_basis=prior.tensor(basis),
        time_frequencies=frequencies,
        time=replace(time, values=time.values + level, start=time.start + level),
        advection=prior.advection and prior.advection.later(old[0], times),
    )


def _mixed(prior: FieldPrior, pattern: Tensor) -> Tensor:
    return pattern if prior.mixing is None else prior.mixing.mixed(pattern, 1)


def _terms(prior: FieldPrior, change: Tensor) -> Tensor:
    return change if prior.mixing is None else prior.mixing.terms(change, 1)


@dataclass(frozen=True)
class Surprise:
    """fields = expected + activity * a field with the pattern's spectrum in space and `time_basis` (T, modes) in time.

    It is a prior for the solvers, with one block of white numbers (C, modes, K K).
    """

    expected: Tensor
    activity: Tensor
    time_basis: Tensor
    time_scale: Tensor
    pattern_prior: FieldPrior

    @property
    def frames(self) -> int:
        return len(self.time_basis)

    @property
    def coupled(self) -> bool:
        return self.pattern_prior.coupled

    @property
    def scales(self) -> tuple[Tensor]:
        return (self.time_scale,)

    def blank(self) -> Tensor:
        return self.expected.new_zeros(
            len(self.expected) * len(self.time_scale) * self.pattern_prior.space_scale.numel()
        )

    def split(self, white: Tensor) -> tuple[Tensor]:
        return (white.view(len(self.expected), len(self.time_scale), -1),)

    def __call__(self, white: Tensor) -> Tensor:
        basis, scale = self.pattern_prior.residual_basis, self.pattern_prior.space_scale
        modes = ((self.time_basis * self.time_scale) @ self.split(white)[0]).unflatten(-1, scale.shape) * scale
        return self.expected + _mixed(self.pattern_prior, self.activity * (basis @ modes @ basis.T))

    def encode(self, change: Tensor) -> Tensor:
        """The white numbers that draw this change of the fields, as nearly as the modes allow."""
        basis, scale = self.pattern_prior.residual_basis, self.pattern_prior.space_scale
        modes = (
            basis.T @ (_terms(self.pattern_prior, change) / self.activity) @ basis / len(basis) ** 2 / scale
        ).flatten(2)
        return (self.time_basis.T @ modes / len(self.time_scale) / self.time_scale[:, None]).reshape(-1)

    def pull_back(self, gradients: Tensor) -> tuple[Tensor]:
        basis, scale = self.pattern_prior.residual_basis, self.pattern_prior.space_scale
        if (mixing := self.pattern_prior.mixing) is not None:
            gradients = mixing.adjoint(gradients, 1)
        return ((basis.T @ (gradients * self.activity) @ basis * scale).flatten(2),)


class Forecast:
    """Kriging in time: the pattern in the `new` frames is a weighted sum of that in the `old`, and a surprise.

    `prior` is that of all frames. Fields and patterns are (C, T, n, n), of all frames unless they are called old.
    """

    def __init__(self, prior: FieldPrior, old: Labels, new: Labels) -> None:
        self._prior, self._old, self._new = prior, old, new
        root = (prior.time_basis * prior.time_scale).double().numpy(force=True)
        covariance = root @ root.T + FREE_LEVEL * (root**2).sum(1).mean()
        weights = np.linalg.solve(covariance[np.ix_(old, old)], covariance[np.ix_(old, new)]).T
        variances, modes = np.linalg.eigh(covariance[np.ix_(new, new)] - weights @ covariance[np.ix_(old, new)])
        self._weights = prior.tensor(weights)
        self._modes, self._scales = modes * len(new) ** 0.5, np.sqrt(variances.clip(1e-12) / len(new))

    def _carried(self, pattern: Tensor) -> Tensor:
        return pattern if self._prior.advection is None else self._prior.advection.map.forward(pattern)

    def pattern_of(self, change: Tensor) -> Tensor:
        terms = _terms(self._prior, change)
        return terms if self._prior.advection is None else self._prior.advection.undo(terms)

    def placed(self, old_values: Tensor) -> Tensor:
        """With zeros in the new frames."""
        values = old_values.new_zeros(len(old_values), self._prior.frames, *old_values.shape[2:])
        values[:, self._old] = old_values
        return values

    def expected(self, old_fields: Tensor, old_pattern: Tensor) -> tuple[Tensor, Tensor]:
        """The fields and their pattern, if the new frames bring no surprise."""
        pattern = self.placed(old_pattern)
        pattern[:, self._new] = torch.einsum("no,coyx->cnyx", self._weights, old_pattern)
        moved = _mixed(self._prior, self._carried(pattern))
        fields = (old_fields - moved[:, self._old]).mean(1, keepdim=True) + moved
        fields[:, self._old] = old_fields
        return fields, pattern

    def expected_error(self, old_error: Tensor) -> Tensor:
        """How the expected fields change if the old ones change by this."""
        change = self.placed(old_error - old_error.mean(1, keepdim=True))
        return self.expected(old_error, self.pattern_of(change)[:, self._old])[0]

    @cached_property
    def _activity(self) -> Tensor:
        ones = torch.ones_like(self._prior.mean[0]).expand(self._prior.frames, -1, -1)
        return ones if self._prior.activity is None else self._prior.activity * ones

    def surprise(self, expected: Tensor, frames: Labels) -> Surprise:
        """The prior of some `frames`, which include the new ones. The others stay as they are."""
        basis, prior = np.zeros((self._prior.frames, len(self._new))), self._prior
        basis[self._new] = self._modes
        return Surprise(
            expected[:, frames], self._activity[frames], prior.tensor(basis[frames]), prior.tensor(self._scales), prior
        )
