"""Writing visibilities that came from no file, such as simulated ones, as UVFITS."""

from pathlib import Path

import numpy as np

from uvmovie.campaign.timing import cadence_s
from uvmovie.campaign.visibilities import Visibilities, labels
from uvmovie.campaign.writing import Contents, Writer, integration_times
from uvmovie.storage import atomic

NOMINAL_BANDWIDTH = 0.004


def write_uvfits(path: Path, data: Visibilities, history: str) -> None:
    """One band, as one IF. Total intensity alone goes into both hands with half the weight each, as in the EHT's
    releases. The bandwidth and the integration time are nominal."""
    data = data.select(np.lexsort((*data.pairs.T[::-1], data.time_mjd)))
    absent = ((0, 0), (0, 4 - data.weights.shape[1]))
    total, right_left, left_right, circular = np.pad(data.correlations, absent).T
    values = np.c_[total + circular, total - circular, right_left, left_right]
    weights = np.pad(data.weights, absent)[:, [0, 0, 1, 2]] * [0.5, 0.5, 1, 1]
    frequency = np.full((1, 1), data.frequency_hz.mean())
    uvw_s = np.c_[data.uv / frequency, np.zeros(len(data))]
    integration_s = integration_times(np.zeros(len(data)), cadence_s(data.time_mjd, labels(*data.pairs.T)))
    tuning = ("RR", "LL", "RL", "LR"), frequency, NOMINAL_BANDWIDTH * frequency
    with atomic(path) as scratch:
        writer = Writer(scratch, Contents(data.source, data.stations, *tuning, data.time_mjd.min(), history))
        writer.append(data.time_mjd, integration_s, uvw_s, data.pairs, values[:, None, None], weights[:, None, None])
        writer.finish()
