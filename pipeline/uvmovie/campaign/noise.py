"""The thermal noise, measured from neighbouring samples.

Whatever else changes between samples only adds to their differences. So several kinds of difference are taken, each
blind to something, and the lowest estimate that is well measured stands:

    differences of order 2 to 4 in time     are blind to a source or a gain that changes smoothly
    differences of amplitudes               are blind to the stations' phases
    differences of closure phases           are blind to the gains altogether
    differences between bands               are blind to any change with time

Earlier self-calibration takes noise out of single baselines but not out of closure phases, so these also stand
where they are clearly higher than the rest.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.closures import closure_rows
from uvmovie.campaign.timing import LONGEST_CADENCE_S, Timeline, cadence_s
from uvmovie.campaign.visibilities import Visibilities, labels
from uvmovie.units import SECONDS_PER_DAY

Array = NDArray[np.float64]
Index = NDArray[np.int64]
FEWEST_DIFFERENCES, MOST_DIFFERENCES, HIGHEST_ORDER = 60, 40_000, 4
# Above this signal-to-noise ratio, jitter of the gains would pass for the noise of a single baseline.
STRONG = 10
# How much lower an estimate must be to displace a plainer one: for each order, and for each kind.
ORDER_MARGIN, AMPLITUDE_MARGIN, CLOSURE_MARGIN = 1.015, 1.1, 1.08
CLEAR_PHASE_RAD = 0.3
MEDIAN_OF_NORMAL, MEDIAN_OF_RAYLEIGH = 0.6745, 1.1774


class Estimate(NamedTuple):
    """The noise over the claimed sigma, after a `bound` that it is unlikely to exceed, by which estimates rank."""

    bound: float
    scale: float


class Differences(NamedTuple):
    """Sizes (K,) whose median is the noise over the claimed sigma, and the baseline of each.

    For amplitudes, `level` is their local mean over the claimed sigma.
    """

    sizes: Array
    baseline: Index
    order: int
    margin: float = 1.0
    level: Array | None = None

    def estimate(self, rows: Any) -> Estimate:
        sizes = self.sizes[rows]
        scale = plain = float(np.median(sizes))
        if self.level is not None:
            for _ in range(6):
                scale = float(np.median(sizes / np.interp(self.level[rows] / scale, *_RICE)))
        # A large correction for weak signals is itself uncertain.
        margin = scale / plain * self.margin * ORDER_MARGIN**self.order
        return Estimate(scale * margin * (1 + (3 + self.order / 3) / np.sqrt(len(sizes))), scale)


def _rice_moments() -> tuple[Array, Array]:
    """The mean and standard deviation of the amplitude of a signal in unit complex noise, as the signal grows."""
    nodes = np.linspace(-5, 5, 40)
    noise = (nodes[:, None] + 1j * nodes).ravel()
    density, signals = np.exp(-(np.abs(noise) ** 2) / 2), np.linspace(0, 12, 49)
    mean = np.abs(signals[:, None] + noise) @ density / density.sum()
    return mean, np.sqrt(2 + signals**2 - mean**2)


_RICE = _rice_moments()


def measure_noise(data: Visibilities) -> tuple[float | None, Array]:
    """The true noise over the sigma that the weights claim, or None where no two samples are close enough;
    and a further factor (S, S) for each faint baseline that clearly departs from it."""
    stations = len(data.stations)
    baseline, factors = data.pairs[:, 0] * stations + data.pairs[:, 1], np.ones(stations**2)
    power = np.bincount(baseline, np.abs(data.vis) ** 2 * data.weights[:, 0]) / np.bincount(baseline).clip(1)
    kinds = list(_baseline_differences(data, baseline))
    if not kinds:
        return None, factors.reshape(stations, stations)
    best = min(kind.estimate(_weaker_half(power[kind.baseline])) for kind in kinds)
    closing = min(_closure_estimates(data, baseline, kinds[0].estimate(slice(None)).scale), default=best)
    if closing.bound < best.bound or closing.scale**2 / closing.bound > 1.1 * best.scale:
        # The gains jitter, or were fitted to the noise, so no single baseline shows its own.
        return closing.scale, factors.reshape(stations, stations)
    for name in np.flatnonzero((power > 0) & (power < (STRONG * best.scale) ** 2)):
        own = [(kind, np.flatnonzero(kind.baseline == name)) for kind in kinds]
        found = [(kind.estimate(rows), len(rows)) for kind, rows in own if len(rows) >= FEWEST_DIFFERENCES]
        if found:
            # Earlier calibration can flatten amplitudes, so only the plainest estimate may lower the noise.
            estimate, count = min(found) if min(found)[0].scale > best.scale else found[0]
            ratio = np.clip(estimate.scale / best.scale, 0.5, 3 if min(found)[0].scale > best.scale else 1)
            factors[name] = ratio if abs(np.log(ratio)) > 0.1 + 4 / np.sqrt(count) else 1
    return best.scale, factors.reshape(stations, stations)


def _weaker_half(power: Array) -> NDArray[np.bool_]:
    return power <= np.median(power)


def _stencils(
    series: Index, time_mjd: Array, band: Index, values: NDArray[Any]
) -> Iterator[tuple[Index, Array, Index]]:
    """Runs of neighbouring rows (K, order + 1) of one series, coefficients that cancel any polynomial of a lower
    order along them, and for each run up to seven rows around it."""
    seconds = (time_mjd - time_mjd.min()) * SECONDS_PER_DAY
    for along, across, reach, orders in ((seconds, band, LONGEST_CADENCE_S, HIGHEST_ORDER), (band, seconds, np.inf, 1)):
        rows = np.lexsort((along, across, series))
        steps = np.diff(along[rows])
        linked = (np.diff(series[rows]) == 0) & (np.diff(across[rows]) == 0) & (steps > 0) & (steps <= reach)
        run = np.r_[0, np.cumsum(~(linked & (np.diff(values[rows]) != 0)))]
        for order in range(1, orders + 1):
            starts = np.flatnonzero(run[order:] == run[:-order])
            if len(starts) < 2 * FEWEST_DIFFERENCES:
                break
            starts = starts[:: len(starts) // MOST_DIFFERENCES + 1]
            stencil = rows[starts[:, None] + np.arange(order + 1)]
            gaps = along[stencil][:, :, None] - along[stencil][:, None] + np.eye(order + 1)
            first, end = (np.searchsorted(run, run[starts], side)[:, None] for side in ("left", "right"))
            around = first + (np.maximum(starts[:, None] - 2 - first, 0) + np.arange(7)) % (end - first)
            yield stencil, 1 / gaps.prod(2), rows[around]


def _in_sigmas(values: NDArray[Any], coefficients: Array, variance: Array) -> Array:
    return np.abs((values * coefficients).sum(1)) / np.sqrt((variance * coefficients**2).sum(1))


def _baseline_differences(data: Visibilities, baseline: Index) -> Iterator[Differences]:
    amplitudes, variance = np.abs(data.vis), 1 / data.weights[:, 0]
    levels = amplitudes / np.sqrt(variance)
    for rows, coefficients, around in _stencils(baseline, data.time_mjd, data.band, data.vis):
        order, owner = rows.shape[1] - 1, baseline[rows[:, 0]]
        whole, radial = (_in_sigmas(values[rows], coefficients, variance[rows]) for values in (data.vis, amplitudes))
        # Data without noise are left to the weights.
        if np.median(radial) > 0:
            yield Differences(whole / MEDIAN_OF_RAYLEIGH, owner, order)
            sizes = (radial / MEDIAN_OF_NORMAL).clip(1e-30)
            yield Differences(sizes, owner, order, AMPLITUDE_MARGIN, levels[around].mean(1))


def _closure_estimates(data: Visibilities, baseline: Index, highest_scale: float) -> Iterator[Estimate]:
    """Faint triangles are left out, because their phases wrap."""
    timeline = Timeline(data.time_mjd, cadence_s(data.time_mjd, baseline), "epoch")
    data = replace(data, time_mjd=timeline.bin_times(0)[timeline.instant(data.time_mjd)])
    rows = np.argsort(data.cell, kind="stable")[:MOST_DIFFERENCES]
    data, baseline = data.select(rows), baseline[rows]
    sides, signs, _ = closure_rows(data)
    if not len(sides):
        return
    variance = (data.sigma[sides] ** 2 / (np.abs(data.vis[sides]) ** 2).clip(1e-300)).sum(1)
    closure, middle = (signs * np.angle(data.vis[sides])).sum(1), sides[:, 1]
    triangle = labels(*baseline[sides].T)
    for runs, coefficients, around in _stencils(triangle, data.time_mjd[middle], data.band[middle], closure):
        sizes = _in_sigmas(np.unwrap(closure[runs]), coefficients, variance[runs]) / MEDIAN_OF_NORMAL
        usual, scale = np.median(variance[around], 1), min(highest_scale, float(np.median(sizes)))
        for _ in range(2):
            clear = np.flatnonzero(usual * scale**2 < CLEAR_PHASE_RAD**2)
            scale = float(np.median(sizes[clear])) if len(clear) >= 2 * FEWEST_DIFFERENCES else np.inf
        # A point source without noise closes exactly.
        if 1e-3 * highest_scale < scale < np.inf:
            differences = Differences(sizes, baseline[middle[runs[:, 0]]], runs.shape[1] - 1, CLOSURE_MARGIN)
            yield differences.estimate(clear)
            # A change of the source shows least on the triangles whose phases are noisiest.
            own = triangle[runs[clear, 0]]
            precision = np.bincount(own, 1 / usual[clear])[own] / np.bincount(own)[own]
            yield differences.estimate(clear[_weaker_half(precision)])
