"""The exact evidence of linear Gaussian models that change in time, for many such models at once."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Measurement = tuple[Tensor, Tensor]


def compressed(design: Tensor, values: Tensor, weakest: float) -> Measurement:
    """values (m,) = design (m, K) x + unit noise, as the few independent rows that say something of x."""
    strengths, axes = torch.linalg.eigh(design.T @ design)
    roots, axes = strengths[strengths > weakest].sqrt(), axes[:, strengths > weakest]
    return (axes * roots).T, axes.T @ (design.T @ values) / roots


def log_evidence(
    measurements: Sequence[Measurement], amplitudes: Tensor, transition: Callable[[int], Tensor]
) -> Tensor:
    """(C,): log p(values) of C models, less a constant that they share, by a Kalman filter.

    Step t measures steady + amplitude * changing_t. Both parts are unit normal vectors (K,), and
    `transition(t)` (C, K, K) gives the mean of changing_t from the step before.
    """
    count, size = len(amplitudes), measurements[0][0].shape[1]
    # `known` is the prior's covariance less the posterior's, which a transition carries without any added noise.
    mean, known = amplitudes.new_zeros(count, 2 * size, 1), amplitudes.new_zeros(count, 2 * size, 2 * size)
    total = amplitudes.new_zeros(count)
    for step, (design, values) in enumerate(measurements):
        if step:
            forward = transition(step)
            mean[:, size:], known[:, size:] = forward @ mean[:, size:], forward @ known[:, size:]
            known[:, :, size:] = known[:, :, size:] @ forward.mT
        rows = torch.cat([design.expand(count, -1, -1), amplitudes[:, None, None] * design], 2)
        cross = torch.baddbmm(rows, rows, known, alpha=-1)
        root = torch.linalg.cholesky_ex(cross @ rows.mT + torch.eye(len(design), dtype=rows.dtype))[0]
        solved = torch.linalg.solve_triangular(root, torch.cat([cross, values[:, None] - rows @ mean], 2), upper=False)
        gain, surprise = solved[..., :-1], solved[..., -1:]
        total -= surprise.square().sum((1, 2)) / 2 + root.diagonal(0, 1, 2).log().sum(1)
        mean.baddbmm_(gain.mT, surprise)
        known.baddbmm_(gain.mT, gain)
    return total.nan_to_num(-torch.inf)
