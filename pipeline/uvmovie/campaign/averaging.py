"""Coherent averaging, and how much amplitude it would lose."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.visibilities import Visibilities, group_sum, labels

SPIKE_SIGMAS, FEWEST_TO_CLIP = 3.5, 6


def average(data: Visibilities) -> Visibilities:
    """Merge the rows that share a time, band and baseline. Averaging parts and then the whole is exact."""
    group = labels(data.time_mjd, data.band, *data.pairs.T)
    rows = np.zeros(group.max(initial=-1) + 1, int)
    rows[group] = np.arange(len(group))
    weights = group_sum(group, data.weights)
    sums = group_sum(group, data.weights * data.correlations)
    where = group_sum(group, data.weights[:, :1] * np.c_[data.uv, data.frequency_hz]) / weights[:, :1]
    values = np.divide(sums, weights, np.zeros_like(sums), where=weights > 0)
    spread = group_sum(group, data.weights[:, :1] * (data.uv_spread + outer_square(data.uv - where[group, :2])))
    data = replace(data.select(rows), uv=where[:, :2], frequency_hz=where[:, 2], uv_spread=spread / weights[:, :1])
    return replace(data, correlations=values, weights=weights)


def outer_square(uv: NDArray[np.float64]) -> NDArray[np.float64]:
    """(M, 2) -> (M, 3): uu, uv and vv."""
    return uv[:, [0, 0, 1]] * uv[:, [0, 1, 1]]


def without_spikes(data: Visibilities) -> Visibilities:
    """Flag cross hands that lie far from the others of their average. Files are edited on the parallel hands,
    and one spike that is left in these can outweigh a weakly polarised source."""
    # Imported here because a run of total intensity ingests without scipy.
    from scipy import ndimage

    group, weights = labels(data.time_mjd, data.band, *data.pairs.T), data.weights.copy()
    for column in (1, 2):
        rows = np.flatnonzero((weights[:, column] > 0) & (np.bincount(group)[group] >= FEWEST_TO_CLIP))
        if len(rows):
            values, own = data.correlations[rows, column], labels(group[rows])
            real, imaginary = (ndimage.median(part, own, range(own.max() + 1)) for part in (values.real, values.imag))
            centre = (np.asarray(real) + 1j * np.asarray(imaginary))[own]
            # Phases that wander a little move a strong signal by more than the noise.
            sigmas = (np.abs(values - centre) - 0.2 * np.abs(centre)) * np.sqrt(weights[rows, column])
            usual = max(1.0, np.median(sigmas) / np.sqrt(2 * np.log(2)))
            weights[rows[sigmas > SPIKE_SIGMAS * usual], column] = 0
    return replace(data, weights=weights)


def amplitude_loss(data: Visibilities, time_mjd: NDArray[np.float64], band: NDArray[np.int64]) -> float:
    """The share of amplitude that averaging into these times and bands loses on the worse baselines.

    Only what stands clear of the noise is counted, so the weights must be on their true scale.
    """
    group, weights = labels(time_mjd, band, *data.pairs.T), data.weights[:, 0]
    count = np.bincount(group)
    power = group_sum(group, weights * np.abs(data.vis) ** 2)
    kept = np.abs(group_sum(group, weights * data.vis)) ** 2 / group_sum(group, weights)
    baseline = np.zeros(len(count), int)
    baseline[group] = labels(*data.pairs.T)
    noise = group_sum(baseline, 2.0 * (count - 1))
    signal = group_sum(baseline, (power - 2 * count) * (count > 1))
    lost = group_sum(baseline, power - kept) - noise
    # The noise level is itself known to about 10% in variance.
    doubt = np.hypot(2 * np.sqrt(2 * noise), 0.1 * noise)
    seen = signal > 3 * doubt
    return float(np.quantile(np.maximum(lost - doubt, 0)[seen] / signal[seen], 0.8) / 2) if seen.any() else 0.0
