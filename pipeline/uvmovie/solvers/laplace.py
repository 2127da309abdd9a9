"""A posterior over white numbers near one point: its MAP, its Laplace approximation and samples from it."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from uvmovie.solvers.optimise import conjugate_gradients, lbfgs

Residuals = Callable[[Tensor], Tensor]
SKETCH_NUMBERS, MOST_PASSES = 30_000_000, 128


class WhitePrior(Protocol):
    """An affine map from unit normal numbers to fields (C, T, ...). The numbers come in blocks (C, rows, modes),
    whose rows differ only by their `scales`. If it is `coupled`, each field draws on the numbers of all C channels."""

    @property
    def coupled(self) -> bool: ...
    @property
    def frames(self) -> int: ...
    @property
    def scales(self) -> tuple[Tensor, ...]: ...
    def __call__(self, white: Tensor) -> Tensor: ...
    def split(self, white: Tensor) -> tuple[Tensor, ...]: ...
    def pull_back(self, gradients: Tensor) -> tuple[Tensor, ...]: ...


def normal_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """Drawn on the CPU, so that a seed means the same on every device."""
    return torch.randn(tensor.shape, generator=generator, dtype=tensor.dtype).to(tensor.device)


def _pulled(values: Tensor, inputs: Tensor, weights: Tensor, create_graph: bool = False) -> Tensor:
    """J' weights. Given to torch as `grad_outputs`, the weights would make it import sympy, which takes a second."""
    return torch.autograd.grad(values @ weights, inputs, retain_graph=True, create_graph=create_graph)[0]


class Laplace:
    """-log p(white) = (|residuals(prior(white))|^2 + |white - centre|^2) / 2, with a preconditioner made at `white`.

    The curvature is 1 + J'J, whose largest values can pass 1e8. Gradients of randomly weighted residuals
    sketch the mean frame's J'J; its leading eigenvectors, times the prior's modes in time, undo most of that.
    """

    def __init__(
        self, prior: WhitePrior, white: Tensor, residuals: Residuals, sketches: int, generator: torch.Generator
    ) -> None:
        self.prior, self.white, self.residuals, self._generator = prior, white, residuals, generator
        fields = prior(white).detach().requires_grad_()
        values = residuals(fields)
        self._blank = torch.zeros_like(values)
        sketches = min(sketches, SKETCH_NUMBERS // prior.split(white)[0].numel())
        passes, fold = min(-(-sketches // prior.frames), MOST_PASSES), max(1, prior.frames // sketches)
        # Each coupled field has data of its own, and so gives a row of its own that spans all the channels.
        masks = torch.eye(len(fields)).to(fields)[..., None, None, None] if prior.coupled else [1]
        gradients = (_pulled(values, fields, normal_like(values, generator)) for _ in range(passes))
        parts = [[self._joined(x) for x in prior.pull_back(mask * own)] for own in gradients for mask in masks]
        self._blocks = [
            _shrinkage(torch.cat(rows, 1) / passes**0.5, scale, fold)
            for rows, scale in zip(zip(*parts, strict=True), prior.scales, strict=True)
        ]

    def _precondition(self, vector: Tensor) -> Tensor:
        """About (1 + J'J)^(-1/2), which is symmetric."""
        parts = []
        for block, (axes, shrink) in zip(self.prior.split(vector), self._blocks, strict=True):
            rows = self._joined(block)
            rows = torch.baddbmm(rows, (rows @ axes.mT) * shrink, axes)
            parts.append(rows.unflatten(2, block.shape[::2])[0].transpose(0, 1) if self.prior.coupled else rows)
        return torch.cat([part.reshape(-1) for part in parts])

    def _joined(self, block: Tensor) -> Tensor:
        """(C, rows, modes), or (1, rows, C modes) if the channels are coupled."""
        return block.transpose(0, 1).flatten(1)[None] if self.prior.coupled else block

    def energy(self, white: Tensor, noise: Tensor | float = 0, centre: Tensor | float = 0) -> Tensor:
        misfit = (self.residuals(self.prior(white)) + noise).square().sum(dtype=torch.float64)
        return (misfit + (white - centre).square().sum(dtype=torch.float64)) / 2

    def maximise(
        self, evaluations: int, start: Tensor | None = None, noise: Tensor | float = 0, centre: Tensor | float = 0
    ) -> Tensor:
        """The nearest MAP; `noise` moves the data and `centre` the prior's mean.

        `last_gain` is then the share of the energy that the last few steps took off.
        """
        origin = self.white if start is None else start
        step, self.last_gain = lbfgs(
            lambda step: self.energy(origin + self._precondition(step), noise, centre),
            torch.zeros_like(origin),
            evaluations,
            tolerance=0.1,
        )
        return origin + self._precondition(step)

    def draw(self) -> tuple[Tensor, Tensor]:
        """Noise for the residuals, and white numbers from the prior."""
        return normal_like(self._blank, self._generator), normal_like(self.white, self._generator)

    def recover(self, white: Tensor, noise: Tensor, truth: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """What the fit, linearised at `white`, recovers of a `truth` seen with `noise`; and the residuals it leaves.

        truth - recovered is a draw from the Laplace approximation, about its mean.
        """
        white, weights = white.detach().requires_grad_(), self._blank.clone().requires_grad_()
        values = self.residuals(self.prior(white))
        pulled = _pulled(values, white, weights, create_graph=True)

        def jacobian(vector: Tensor) -> Tensor:
            return _pulled(pulled, weights, vector)

        def transposed(vector: Tensor) -> Tensor:
            return _pulled(values, white, vector)

        def curvature(vector: Tensor) -> Tensor:
            vector = self._precondition(vector)
            return self._precondition(transposed(jacobian(vector)) + vector)

        guess = truth - self._precondition(self._precondition(truth))
        target = self._precondition(transposed(noise + jacobian(truth - guess)) - guess)
        recovered = guess + self._precondition(conjugate_gradients(curvature, target, steps, 1e-3))
        return recovered, noise + jacobian(truth - recovered)


def draw_sample(
    prior: WhitePrior,
    white: Tensor,
    residuals: Residuals,
    sketches: int,
    evaluations: int,
    generator: torch.Generator,
    centre: Tensor | float = 0,
    noise_sizes: Tensor | float = 1,
) -> Tensor:
    """Randomise, then optimise: the MAP for data with fresh noise and a prior centred on one of its own draws.

    For a linear model this is an exact posterior sample. It is reached in two strides, each with its own curvature.
    """
    laplace = Laplace(prior, white, residuals, sketches, generator)
    noise, drawn = laplace.draw()
    noise *= noise_sizes
    white = laplace.maximise(evaluations // 3, noise=0.6 * noise, centre=centre + 0.6 * drawn)
    return Laplace(prior, white, residuals, sketches, generator).maximise(evaluations, None, noise, centre + drawn)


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
