"""Finding measurements that were given twice, which would otherwise count twice."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.timing import LONGEST_CADENCE_S
from uvmovie.campaign.uvfits import UvFile
from uvmovie.campaign.visibilities import Visibilities, labels
from uvmovie.units import SECONDS_PER_DAY

# Baselines are this many seconds apart on the one axis along which samples are matched.
STRIDE_S = 2.0**34


def exact_copies(data: Visibilities) -> NDArray[np.bool_]:
    """The rows that equal an earlier one in time, baseline, band and value."""
    copies, order = np.zeros(len(data), bool), np.argsort(data.vis.real)
    same = np.diff(data.vis.real[order]) == 0
    rows = np.unique(np.r_[order[1:][same], order[:-1][same]])
    if len(rows):
        part = data.select(rows)
        group = labels(part.time_mjd, part.band, *part.pairs.T, part.vis.real, part.vis.imag)
        copies[np.delete(rows, np.unique(group, return_index=True)[1])] = True
    return copies


def shared_bands(first: UvFile, second: UvFile) -> NDArray[np.bool_]:
    """(first's bands, second's bands): where one lies within the other, and the two files have a hand in common."""
    hands = [{"RR", "LL", "XX", "YY"} & set(file.polarisations) for file in (first, second)]
    a, b = first.band_width_hz[:, None], second.band_width_hz
    slack_hz = np.abs(a - b) / 2 + 0.01 * np.minimum(a, b) + 1e-6 * second.band_hz
    within = np.abs(first.band_hz[:, None] - second.band_hz) <= slack_hz
    return within & bool(hands[0] & hands[1] or max(map(len, hands)) != 1 or not all(hands))


class Coverage:
    """The baselines and times that one file has measured in the bands of another.

    A sample there is the same measurement whatever its value, since a copy may have been calibrated or averaged.
    """

    def __init__(self, chunks: Iterable[Visibilities], shared: NDArray[np.bool_], cadence_s: float) -> None:
        self._reach_s = 0.45 * cadence_s if cadence_s <= LONGEST_CADENCE_S else 1.0
        self._baselines: dict[tuple[str, str], int] = {}
        found: list[list[NDArray[np.float64]]] = [[np.array([-np.inf, np.inf])] for _ in shared.T]
        for chunk in chunks:
            keys = self._keys(chunk)
            for band, own in enumerate(found):
                own.append(keys[shared[chunk.band, band]])
        self._taken = [np.unique(np.concatenate(own)) for own in found]

    def _keys(self, data: Visibilities) -> NDArray[np.float64]:
        pairs, index = np.unique(data.pairs, axis=0, return_inverse=True)
        numbers = [self._baselines.setdefault((data.names[a], data.names[b]), len(self._baselines)) for a, b in pairs]
        return np.array(numbers)[index.ravel()] * STRIDE_S + data.time_mjd * SECONDS_PER_DAY

    def holds(self, data: Visibilities) -> NDArray[np.bool_]:
        keys, held = self._keys(data) if len(data) else np.zeros(0), np.zeros(len(data), bool)
        for band, taken in enumerate(self._taken):
            rows = data.band == band
            held[rows] = taken[np.searchsorted(taken, keys[rows] - self._reach_s)] <= keys[rows] + self._reach_s
        return held
