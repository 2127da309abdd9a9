"""Losses for a reconstruction network. Each is a sum of squares over a batch, so that any of them add up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from uvmovie.inverse.equivariant.sure import sure
from uvmovie.solvers.latents import Batch
from uvops.noise import Noise
from uvops.operators import Invertible
from uvops.symmetries import Group, transform_randomly


@dataclass(frozen=True)
class Attempt:
    """The network f = network(pseudo-inverse) on the measurements of one batch of images."""

    network: Callable[[Tensor], Tensor]
    operator: Invertible
    measured: Tensor
    batch: Batch

    def invert(self, measured: Tensor) -> Tensor:
        return self.network(self.operator.pseudo_inverse(measured))

    @cached_property
    def images(self) -> Tensor:
        return self.invert(self.measured)


Loss = Callable[[Attempt], Tensor]


@dataclass(frozen=True)
class Consistency:
    """|A f(y) - y|^2; given the `noise`, SURE's estimate of the same against the clean measurements."""

    noise: Noise | None = None

    def __call__(self, attempt: Attempt) -> Tensor:
        operator, measured = attempt.operator, attempt.measured
        predicted = operator(attempt.images)
        if self.noise is None:
            return (predicted - measured).square().sum()
        noise = self.noise.for_batch(attempt.batch)
        return sure(measured, predicted, lambda values: operator(attempt.invert(values)), noise).sum()


@dataclass(frozen=True)
class Equivariance:
    """weight |f(A T f(y)) - T f(y)|^2 for a random T; given the `noise`, the new measurements have it too."""

    groups: tuple[Group, ...]
    noise: Noise | None = None
    weight: float = 1.0

    def __call__(self, attempt: Attempt) -> Tensor:
        moved = transform_randomly(attempt.images, self.groups)
        measured = attempt.operator(moved)
        if self.noise is not None:
            measured = self.noise.for_batch(attempt.batch)(measured)
        return self.weight * (attempt.invert(measured) - moved).square().sum()


@dataclass(frozen=True)
class Supervision:
    """|f(y) - x|^2, for the true images."""

    truth: Tensor

    def __call__(self, attempt: Attempt) -> Tensor:
        return (attempt.images - self.truth[attempt.batch]).square().sum()


def robust_ei(noise: Noise, *groups: Group, weight: float = 1.0) -> list[Loss]:
    return [Consistency(noise), Equivariance(groups, noise, weight)]
