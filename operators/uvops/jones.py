"""What imperfect feeds do to polarised light. Coherencies are 2 x 2, in the circular basis and the sky's frame:

    [[RR, RL], [LR, LL]] = [[I + V, Q + iU], [Q - iU, I - V]]

with the IAU's angle, atan2(U, Q) / 2 from north through east.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Complex = NDArray[np.complex128]
# (R, L) from (X, Y), with X to the north.
CIRCULAR_FROM_LINEAR = np.array([[1, 1j], [1, -1j]]) / np.sqrt(2)
# (RR, RL, LR, LL) from (I, Q, U, V), and the products (I, RL, LR, V) that are kept from those four.
HANDS_FROM_STOKES = np.array([[1, 0, 0, 1], [0, 1, 1j, 0], [0, 1, -1j, 0], [1, 0, 0, -1]])
PRODUCTS_FROM_HANDS = np.array([[0.5, 0, 0, 0.5], [0, 1, 0, 0], [0, 0, 1, 0], [0.5, 0, 0, -0.5]])
# D_R, D_L (or D_X, D_Y) and the log of the ratio of the gains, by their names in leakage.csv.
TERMS = ("first_leakage", "second_leakage", "log_ratio")


def jones(terms: Complex, rotation: NDArray[np.float64], linear: NDArray[np.bool_]) -> Complex:
    """(..., 2, 2) for TERMS (..., 3), without the gain that both hands share.

    In its own frame and basis a feed is diag(sqrt(ratio), 1 / sqrt(ratio)) [[1, D_R], [D_L, 1]]. It is turned by
    `rotation` on the sky, and the data have been turned back.
    """
    d_right, d_left, log_ratio = np.moveaxis(terms, -1, 0)
    up, down = np.exp(log_ratio / 2), np.exp(-log_ratio / 2)
    own = np.stack([up, up * d_right, down * d_left, down], -1).reshape(*up.shape, 2, 2)
    own[linear] = CIRCULAR_FROM_LINEAR @ own[linear] @ CIRCULAR_FROM_LINEAR.conj().T
    turn = np.exp(2j * rotation)
    own[..., 0, 1] *= turn
    own[..., 1, 0] /= turn
    return own


def baseline_matrix(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """(..., 4, 4): the map from a flattened coherency C to first C second^H."""
    product = first[..., :, None, :, None] * second.conj()[..., None, :, None, :]
    return product.reshape(*product.shape[:-4], 4, 4)


def response(terms: Complex, rotation: NDArray[np.float64], linear: NDArray[np.bool_]) -> Complex:
    """(M, 4, 4): the products I, RL, LR and V from the Stokes parameters, for the TERMS (M, 2, 3) of both feeds."""
    matrices = jones(terms, rotation, linear)
    return PRODUCTS_FROM_HANDS @ baseline_matrix(matrices[:, 0], matrices[:, 1]) @ HANDS_FROM_STOKES
