"""Splitting an epoch's times into instants, scans, frames and averaging bins."""

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.visibilities import group_sum, labels
from uvmovie.units import SECONDS_PER_DAY

SCAN_GAP_S = 60.0
LONGEST_CADENCE_S = 130.0
LONGEST_EPOCH_S = 30 * 3600.0
NIGHT_GAP_S = 12 * 3600.0


def cadence_s(time_mjd: NDArray[np.float64], series: NDArray[np.int64]) -> float:
    """The usual time between two samples of one series (baseline); infinite where each has just one."""
    order = np.lexsort((time_mjd, series))
    steps = np.diff(time_mjd[order])[np.diff(series[order]) == 0] * SECONDS_PER_DAY
    steps = steps[steps > 0.02]
    return float(np.quantile(steps, 0.25)) if len(steps) else np.inf


class Timeline:
    """The distinct times of one epoch. `scan`, `night` and `frame` label each instant.

    Some writers stamp each baseline of one integration differently, so an instant gathers
    the times that lie within half a cadence of its first.
    """

    def __init__(self, time_mjd: NDArray[np.float64], cadence: float, frames: str | float) -> None:
        times = np.unique(time_mjd)
        seconds = (times - times[0]) * SECONDS_PER_DAY
        self._reach = min(cadence, 2 * LONGEST_CADENCE_S) / 2
        if not isinstance(frames, str):
            self._reach = min(self._reach, frames / 2)
        starts = [0]
        while (following := int(np.searchsorted(seconds, seconds[starts[-1]] + self._reach))) < len(seconds):
            starts.append(following)
        self._starts_mjd, self._seconds = times[starts], seconds[starts]
        self._times_mjd = (times[starts] + times[np.r_[starts[1:], 0].astype(int) - 1]) / 2
        gaps = np.diff(self._seconds, prepend=0)
        self.scan = np.cumsum(gaps > max(SCAN_GAP_S, 2.5 * cadence if cadence <= LONGEST_CADENCE_S else 0))
        self.night = np.cumsum((gaps > NIGHT_GAP_S) & (seconds[-1] > LONGEST_EPOCH_S))
        if isinstance(frames, str):
            self.frame = self.night if frames == "epoch" else self.scan
        else:
            self.frame = labels(self.night, (self._seconds + self._reach / 2) // frames)

    def instant(self, time_mjd: NDArray[np.float64]) -> NDArray[np.int64]:
        return np.searchsorted(self._starts_mjd, time_mjd, "right") - 1

    def bin_times(self, duration_s: float) -> NDArray[np.float64]:
        """Each instant's bin, as its mean time. Bins share out a scan evenly, and never span two frames."""
        if duration_s <= 2 * self._reach:
            return self._times_mjd
        part = labels(self.scan, self.frame)
        first = np.flatnonzero(np.diff(part, prepend=-1))
        elapsed = self._seconds - self._seconds[first][part] + self._reach
        length = (np.maximum.reduceat(elapsed, first) + self._reach)[part]
        bins = labels(part, (elapsed / length * np.ceil(length / duration_s - 1e-3)).astype(int))
        start = self._times_mjd[0]
        return (start + group_sum(bins, self._times_mjd - start) / np.bincount(bins))[bins]
