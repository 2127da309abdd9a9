"""Optimisers on flat tensors. torch.optim is avoided: its first use imports a compiler, which takes seconds."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor


def lbfgs(
    objective: Callable[[Tensor], Tensor], start: Tensor, evaluations: int, tolerance: float, memory: int = 12
) -> tuple[Tensor, float]:
    """Minimise a positive function whose curvature is near 1, until five steps together gain under `tolerance`.

    Also returns the share of the function that the last five steps gained.
    """

    def evaluate(point: Tensor) -> tuple[float, Tensor]:
        point = point.detach().requires_grad_()
        value = objective(point)
        return value.item(), torch.autograd.grad(value, point)[0]

    point = start
    value, gradient = evaluate(point)
    pairs: list[tuple[Tensor, Tensor, float]] = []
    values, step, direction = [value], 1.0, -gradient
    for _ in range(evaluations):
        slope = float(gradient @ direction)
        trial = torch.add(point, direction, alpha=step)
        new_value, new_gradient = evaluate(trial)
        if not new_value <= value + 1e-4 * step * slope:
            parabola = -slope * step / (2 * (new_value - value - slope * step) + 1e-30)
            step *= min(max(parabola, 0.1), 0.5) if math.isfinite(new_value) else 0.1
            if -slope * step < 1e-3 * tolerance:
                break
            continue
        move, change = trial - point, new_gradient - gradient
        curvature = float(move @ change)
        if curvature > 0:
            pairs = [*pairs[1 - memory :], (move, change, curvature)]
        point, value, gradient = trial, new_value, new_gradient
        values.append(value)
        if len(values) > 5 and values[-6] - value < tolerance:
            break
        step, direction = 1.0, _descent(gradient, pairs)
    return point, 1 - value / (values[-6:][0] + 1e-30)


def _descent(gradient: Tensor, pairs: list[tuple[Tensor, Tensor, float]]) -> Tensor:
    direction, shares = -gradient, []
    for move, change, curvature in reversed(pairs):
        shares.append(float(move @ direction) / curvature)
        direction.sub_(change, alpha=shares[-1])
    if pairs:
        direction.mul_(pairs[-1][2] / float(pairs[-1][1] @ pairs[-1][1]))
    for move, change, curvature in pairs:
        direction.add_(move, alpha=shares.pop() - float(change @ direction) / curvature)
    return direction


def conjugate_gradients(product: Callable[[Tensor], Tensor], target: Tensor, steps: int, tolerance: float) -> Tensor:
    """Solve A x = target for a positive definite A, until the residual has shrunk by `tolerance`."""
    solution, residual, direction = torch.zeros_like(target), target.clone(), target.clone()
    first = size = float(residual @ residual)
    for _ in range(steps):
        if size <= tolerance**2 * first:
            break
        image = product(direction)
        step = size / float(direction @ image)
        solution.add_(direction, alpha=step)
        residual.sub_(image, alpha=step)
        previous, size = size, float(residual @ residual)
        direction = torch.add(residual, direction, alpha=size / previous)
    return solution


class Adam:
    """Adam (Kingma and Ba 2015) on a list of parameters. `paces` multiply their rates; the last serves the rest."""

    def __init__(
        self, parameters: Iterable[Tensor], decay: tuple[float, float] = (0.9, 0.99), paces: Sequence[float] = (1.0,)
    ) -> None:
        self._parameters, self._decay, self._steps = list(parameters), decay, 0
        self._paces = [paces[min(k, len(paces) - 1)] for k in range(len(self._parameters))]
        self._sizes = [p.numel() for p in self._parameters]
        self._mean, self._square = self._parameters[0].new_zeros(2, sum(self._sizes))

    def step(self, loss: Tensor, rate: float) -> None:
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradient, (fast, slow) = torch.cat([g.reshape(-1) for g in gradients]), self._decay
        self._steps += 1
        self._mean.lerp_(gradient, 1 - fast)
        self._square.lerp_(gradient * gradient, 1 - slow)
        update = self._mean / ((self._square / (1 - slow**self._steps)).sqrt_() + 1e-12)
        with torch.no_grad():
            for parameter, part, pace in zip(self._parameters, update.split(self._sizes), self._paces, strict=True):
                parameter.sub_(part.view_as(parameter), alpha=pace * rate / (1 - fast**self._steps))
