"""From the products that a file holds to total intensity."""

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.layout import LayoutError

HANDS = ("I", "RR", "LL", "XX", "YY")


def total_intensity(
    names: list[str], values: NDArray[np.complex64], weights: NDArray[np.float32]
) -> tuple[NDArray[np.complex64], NDArray[np.float32]]:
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
