"""Closure phases and log closure amplitudes: what station gains cannot change."""

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.visibilities import Visibilities, group_sum

Rows = NDArray[np.int64]


def closure_rows(data: Visibilities) -> tuple[Rows, Rows, Rows]:
    """Triangles and quadrangles through each cell's most sensitive stations; never across bands.

    Returns the rows (K, 3) of triangles a-b, b-c, c-a; the sign (K, 3) of each row's phase in its triangle;
    and the rows (Q, 4) of quadrangles, the first two above the line and the last two below.
    """
    cell, size = data.cell, len(data.stations)
    table = np.full((cell.max() + 1, size, size), -1, np.int32)
    first, second = data.pairs.T
    table[cell, first, second] = table[cell, second, first] = np.arange(len(data))
    strength = np.where(data.intra_site, 0, np.abs(data.vis) / data.sigma)
    score = np.zeros(table.shape[:2])
    for ends in (first, second):
        sums = group_sum(cell * size + ends, 1 + strength / strength.max())
        score.ravel()[: len(sums)] += sums
    a, b = np.argsort(-score, 1)[cell, :2].T
    rows = np.arange(len(data))
    triangles = np.c_[table[cell, a, first], rows, table[cell, second, a]]
    signs = np.c_[np.sign(first - a), np.ones_like(a), np.sign(a - second)]
    closed = (triangles >= 0).all(1)
    quadrangles = np.c_[table[cell, a, b], rows, table[cell, a, first], table[cell, b, second]]
    whole = (quadrangles >= 0).all(1) & (first != b) & (second != a)
    return triangles[closed], signs[closed], quadrangles[whole]
