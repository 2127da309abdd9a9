"""Writing visibilities that came from no file, such as simulated ones, as UVFITS."""

from pathlib import Path

import numpy as np

from uvmovie.campaign.timing import cadence_s
from uvmovie.campaign.visibilities import Visibilities, labels
from uvmovie.campaign.writing import Contents, Writer
from uvmovie.storage import atomic
from uvmovie.units import LIGHT_M_PER_S
from uvops.geometry import baseline_uvw, hour_angle

NOMINAL_BANDWIDTH, LONGEST_INTEGRATION_S = 0.004, 300.0


def write_uvfits(path: Path, data: Visibilities, history: str) -> None:
    """One band, as one IF. Total intensity alone goes into both hands with half the weight each, as in the EHT's
    releases. The bandwidth and the integration time are nominal, and w comes from the stations' places."""
    data = data.select(np.lexsort((*data.pairs.T[::-1], data.time_mjd)))
    absent = ((0, 0), (0, 4 - data.weights.shape[1]))
    total, right_left, left_right, circular = np.pad(data.correlations, absent).T
    values = np.c_[total + circular, total - circular, right_left, left_right]
    weights = np.pad(data.weights, absent)[:, [0, 0, 1, 2]] * [0.5, 0.5, 1, 1]
    places, frequency = (
        np.array([s.position_m for s in data.stations], float),
        np.full((1, 1), data.frequency_hz.mean()),
    )
    hours, dec = hour_angle(data.time_mjd, data.source.ra_deg), np.radians(data.source.dec_deg)
    expected_s = baseline_uvw(places[data.pairs[:, 0]] - places[data.pairs[:, 1]], hours, dec) / LIGHT_M_PER_S
    uvw_s = np.c_[data.uv / frequency, expected_s[:, 2] * np.copysign(1, np.sum(expected_s[:, :2] * data.uv))]
    integration_s = np.full(len(data), min(cadence_s(data.time_mjd, labels(*data.pairs.T)), LONGEST_INTEGRATION_S))
    tuning = ("RR", "LL", "RL", "LR"), frequency, NOMINAL_BANDWIDTH * frequency
    with atomic(path) as scratch:
        writer = Writer(scratch, Contents(data.source, data.stations, *tuning, data.time_mjd.min(), history))
        writer.append(data.time_mjd, integration_s, uvw_s, data.pairs, values[:, None, None], weights[:, None, None])
        writer.finish()
