"""From the products that a file holds to total intensity, or to I, RL, LR and V in the sky's frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.layout import LayoutError
from uvops.jones import CIRCULAR_FROM_LINEAR, HANDS_FROM_STOKES, baseline_matrix

Products = tuple[NDArray[np.complex64], NDArray[np.float32]]
HANDS = ("I", "RR", "LL", "XX", "YY")
CIRCULAR, LINEAR, STOKES = ("RR", "RL", "LR", "LL"), ("XX", "XY", "YX", "YY"), ("I", "Q", "U", "V")
REVERSED = [0, 2, 1, 3]


def total_intensity(names: list[str], values: NDArray[np.complex64], weights: NDArray[np.float32]) -> Products:
    """(..., products) -> (..., 1). Flagged values and weights are 0.

    Of two hands it is the plain mean, in which V or Q cancels, or the one hand that is unflagged.
    """
    columns = [[k] for k, name in enumerate(names) if name in HANDS]
    if not columns:
        raise LayoutError(
            f"it holds only {', '.join(names)}, and so no total intensity. Export I, RR and LL, or XX and YY"
        )
    if len(columns) == 1:
        return values[..., columns[0]], weights[..., columns[0]]
    first, second = weights[..., columns[0]], weights[..., columns[1]]
    both, summed = (first > 0) & (second > 0), values[..., columns[0]] + values[..., columns[1]]
    harmonic = 4 * first * np.divide(second, first + second, np.zeros_like(first), where=both)
    return np.where(both, summed / 2, summed), np.where(both, harmonic, first + second)


def basis_of(names: list[str]) -> tuple[str, ...]:
    return next(basis for basis in (CIRCULAR, LINEAR, STOKES) if names[0] in basis)


def four_products(names: list[str], values: NDArray[np.complex64], weights: NDArray[np.float32]) -> Products:
    """(..., 4) in the order of the file's basis. What the file lacks is flagged."""
    order = [names.index(name) if name in names else 0 for name in basis_of(names)]
    present = np.isin(basis_of(names), names)
    return values[..., order] * present, weights[..., order] * present


def scale_hands(values: NDArray[np.complex64], phases: NDArray[Any]) -> NDArray[np.complex64]:
    """Four products with each station's first hand advanced by its phase (..., 2), and its second held back."""
    first, second = phases[..., 0], phases[..., 1]
    turns = np.stack([first - second, first + second, -first - second, second - first], -1)
    return values * np.exp(1j * turns).astype(np.complex64)


def to_circular(basis: tuple[str, ...], values: NDArray[np.complex64], weights: NDArray[np.float32]) -> Products:
    """A hand is flagged if any product that it is made of is; a missing Stokes V is taken as zero."""
    if basis == CIRCULAR:
        return values, weights
    matrix = HANDS_FROM_STOKES if basis == STOKES else baseline_matrix(CIRCULAR_FROM_LINEAR, CIRCULAR_FROM_LINEAR)
    variance = np.divide(1, weights, np.full_like(weights, 1e30), where=weights > 0)
    if basis == STOKES:
        variance[..., 3] = np.where(weights[..., 3] > 0, variance[..., 3], variance[..., 0])
    variance = variance @ (np.abs(matrix.T) ** 2).astype(np.float32)
    good = variance < 1e25
    return values @ matrix.T.astype(np.complex64) * good, (good / variance).astype(np.float32)


def polarised_products(values: NDArray[np.complex64], weights: NDArray[np.float32]) -> Products:
    """RR, RL, LR, LL -> I, RL, LR, V."""
    total, total_weight = total_intensity(list(CIRCULAR), values, weights)
    both = (weights[..., :1] > 0) & (weights[..., 3:] > 0)
    return (
        np.concatenate([total, values[..., 1:3], both * (values[..., :1] - values[..., 3:]) / 2], -1),
        np.concatenate([total_weight, weights[..., 1:3], both * total_weight], -1),
    )
