"""Which frequencies count as one observing band, in which the source has one picture."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

WIDEST_GAP, WIDEST_SPAN = 1.15, 1.25


def observing_bands(frequency_hz: ArrayLike) -> NDArray[np.int64]:
    """Label frequencies (K,) from the lowest band up, whatever their order.

    A set is split at its widest gap for as long as that gap is over 15% or the set spans over 25%. So 8.4, 15.4 and
    23.8 GHz are three bands, and the EHT's 213 to 229 GHz are one.
    """
    distinct, index = np.unique(frequency_hz, return_inverse=True)
    starts, pending = np.zeros(len(distinct), np.int64), [(0, len(distinct))]
    while pending:
        first, end = pending.pop()
        own = distinct[first:end]
        gaps = own[1:] / own[:-1]
        if len(gaps) and (gaps.max() > WIDEST_GAP or own[-1] > WIDEST_SPAN * own[0]):
            # Between gaps that are all alike, as in a run of IFs, the split goes to the middle.
            off_centre = np.abs(np.log(own[1:] * own[:-1] / (own[0] * own[-1])))
            cut = first + 1 + int(np.argmax(np.log(gaps) - 0.2 * off_centre * (gaps <= WIDEST_GAP)))
            starts[cut] = 1
            pending += [(first, cut), (cut, end)]
    return np.cumsum(starts)[index]
