"""The posterior of the fields about the current picture: climbing it, sampling it and learning its prior."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from uvmovie.inference.optimise import conjugate_gradients, lbfgs
from uvmovie.inference.prior import Estimate, FieldPrior

Residuals = Callable[[Tensor], Tensor]
SKETCH_NUMBERS = 30_000_000


def normal_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """Drawn on the CPU, so that a seed means the same on every device."""
    return torch.randn(tensor.shape, generator=generator, dtype=tensor.dtype).to(tensor.device)


class Posterior:
    """-log p(white) = (|residuals(prior(white))|^2 + |white|^2) / 2, with a preconditioner made at `estimate`.

    The curvature is 1 + J'J, whose largest values can pass 1e8. Gradients of randomly weighted residuals
    sketch the mean frame's J'J; its leading eigenvectors, times the prior's modes in time, undo most of that.
    """

    def __init__(self, estimate: Estimate, residuals: Residuals, sketches: int, generator: torch.Generator) -> None:
        self.estimate, self.residuals, self._generator = estimate, residuals, generator
        self.prior = prior = estimate.prior
        fields = estimate.fields.detach().requires_grad_()
        values = residuals(fields)
        self._blank = torch.zeros_like(values)
        sketches = min(sketches, SKETCH_NUMBERS // prior.still_scale.numel())
        passes, fold = -(-sketches // prior.frames), max(1, prior.frames // sketches)
        parts = [
            prior.pull_back(torch.autograd.grad(values, fields, normal_like(values, generator), retain_graph=True)[0])
            for _ in range(passes)
        ]
        scales = torch.ones_like(values[:1]), prior.time_scale
        self._blocks = [
            _shrinkage(torch.cat(rows, 1) / passes**0.5, scale, fold)
            for rows, scale in zip(zip(*parts, strict=True), scales, strict=True)
        ]

    def _precondition(self, vector: Tensor) -> Tensor:
        """About (1 + J'J)^(-1/2), which is symmetric."""
        blocks = zip(self.prior.split(vector), self._blocks, strict=True)
        return self.prior.join(*(torch.baddbmm(x, (x @ axes.mT) * shrink, axes) for x, (axes, shrink) in blocks))

    def energy(self, white: Tensor, noise: Tensor | float = 0, centre: Tensor | float = 0) -> Tensor:
        misfit = (self.residuals(self.prior(white)) + noise).square().sum(dtype=torch.float64)
        return (misfit + (white - centre).square().sum(dtype=torch.float64)) / 2

    def climb(
        self, evaluations: int, start: Tensor | None = None, noise: Tensor | float = 0, centre: Tensor | float = 0
    ) -> Estimate:
        """The nearest optimum; `noise` moves the data and `centre` the prior's mean."""
        origin = self.estimate.white if start is None else start
        step = lbfgs(
            lambda step: self.energy(origin + self._precondition(step), noise, centre),
            torch.zeros_like(origin),
            evaluations,
            tolerance=0.1,
        )
        return Estimate(self.prior, origin + self._precondition(step))

    def draw(self) -> tuple[Tensor, Tensor]:
        """Noise for the residuals, and a sky from the prior."""
        return normal_like(self._blank, self._generator), normal_like(self.estimate.white, self._generator)

    def rehearse(self, white: Tensor, noise: Tensor, sky: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """What the fit, linearised at `white`, recovers of a `sky` seen with `noise`; and the residuals it leaves.

        sky - recovered is a draw from the Laplace approximation, about its mean.
        """
        white, weights = white.detach().requires_grad_(), self._blank.clone().requires_grad_()
        values = self.residuals(self.prior(white))
        pulled = torch.autograd.grad(values, white, weights, create_graph=True)[0]

        def jacobian(vector: Tensor) -> Tensor:
            return torch.autograd.grad(pulled, weights, vector, retain_graph=True)[0]

        def transposed(vector: Tensor) -> Tensor:
            return torch.autograd.grad(values, white, vector, retain_graph=True)[0]

        def curvature(vector: Tensor) -> Tensor:
            vector = self._precondition(vector)
            return self._precondition(transposed(jacobian(vector)) + vector)

        guess = sky - self._precondition(self._precondition(sky))
        target = self._precondition(transposed(noise + jacobian(sky - guess)) - guess)
        recovered = guess + self._precondition(conjugate_gradients(curvature, target, steps, 1e-3))
        return recovered, noise + jacobian(sky - recovered)


def _shrinkage(rows: Tensor, scales: Tensor, fold: int) -> tuple[Tensor, Tensor]:
    """Axes (C, R, modes) of rows' rows, and (1 + scale^2 eigenvalue)^(-1/2) - 1 along each, (C, scales, R)."""
    if fold > 1:
        rows = torch.nn.functional.pad(rows, (0, 0, 0, -rows.shape[1] % fold)).unflatten(1, (fold, -1)).sum(1)
    if not len(scales):
        return rows[:, :0], rows.new_zeros(len(rows), 0, 0)
    rows = rows.double()
    values, vectors = torch.linalg.eigh(rows @ rows.mT)
    keep = (values * scales.max() ** 2 > 0.3).any(0) & (values > 1e-13 * values[:, -1:]).all(0)
    # The weakest quarter of a random sketch is mostly chance.
    keep[: len(keep) // 4] = False
    values = values[:, None, keep]
    axes = (vectors[..., keep] / values.sqrt()).mT @ rows
    return axes.to(scales.dtype), ((1 + scales[:, None] ** 2 * values) ** -0.5 - 1).to(scales.dtype)


def learn_spectra(estimate: Estimate, recovered: Tensor, still_pull: float = 0) -> FieldPrior:
    """The prior with its spectra moved towards the most probable ones, given a rehearsal of the fit."""
    prior = estimate.prior
    (still, residual), (still_norm, residual_norm) = (
        [part.double().square().sum(0).numpy(force=True) for part in prior.split(white)]
        for white in (estimate.white, recovered)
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
