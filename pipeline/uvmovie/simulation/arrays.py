"""Named arrays, and the uv coverage that the turning Earth gives them."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.visibilities import Source, Station, Visibilities, concatenate
from uvmovie.units import LIGHT_M_PER_S
from uvops.geometry import baseline_uv, elevation_and_parallactic_angle, hour_angle

FIRST_MJD, LOWEST_ELEVATION_DEG, SCAN_INTERVAL_DAYS = 60400, 12.0, 25 / 1440

# Geocentric metres, and the system-equivalent flux density in Jy.
_EHT_2017 = {
    "AA": (2225061, -5440062, -2481681, 90),
    "AP": (2225040, -5441198, -2479303, 4000),
    "AZ": (-1828796, -5054407, 3427865, 12000),
    "JC": (-5464585, -2493001, 2150654, 10000),
    "LM": (-768716, -5988507, 2063355, 3000),
    "PV": (5088968, -301681, 3825012, 1900),
    "SM": (-5464555, -2492928, 2150797, 6000),
    "SP": (810, -817, -6359569, 15000),
}
_EHT_LATER = {
    "GL": (541647, -1388536, 6180829, 7000),
    "KT": (-1995954, -5037389, 3357044, 10000),
    "NN": (4523998, 468045, 4460310, 700),
}
_VLBA = {
    "BR": (-2112065, -3705357, 4726814, 1200),
    "FD": (-1324009, -5332182, 3231962, 1200),
    "HN": (1446375, -4447940, 4322306, 1200),
    "KP": (-1995679, -5037318, 3357328, 1200),
    "LA": (-1449753, -4975299, 3709124, 1200),
    "MK": (-5464075, -2495248, 2148297, 1200),
    "NL": (-130872, -4762317, 4226851, 1200),
    "OV": (-2409150, -4478573, 3838617, 1200),
    "PT": (-1640954, -5014816, 3575412, 1200),
    "SC": (2607849, -5488070, 1932740, 1200),
}


@dataclass(frozen=True)
class Array:
    """`samples` is twice the bandwidth times a scan's length, and `cadence_days` the time between epochs.

    `bands_hz` are the frequencies of a campaign in several bands, in each of which the noise is taken to be the same.
    """

    sites: dict[str, tuple[int, int, int, int]]
    frequency_hz: float
    samples: float
    cadence_days: float
    source: Source
    flux_jy: float
    bands_hz: tuple[float, ...]

    def coverage(self, days: NDArray[np.number], scan_interval_days: float = SCAN_INTERVAL_DAYS) -> Visibilities:
        """One epoch after each of these days, with empty visibilities."""
        return concatenate([self._night(FIRST_MJD + day, k, scan_interval_days) for k, day in enumerate(days)])

    def coverage_in_bands(self, days: NDArray[np.number], interval_days: float = SCAN_INTERVAL_DAYS) -> Visibilities:
        """The same scans in each of `bands_hz`."""
        bands = [replace(self, frequency_hz=hz).coverage(days, interval_days) for hz in self.bands_hz]
        return concatenate([replace(data, band=data.band + k) for k, data in enumerate(bands)])

    def _night(self, day: float, number: int, interval: float) -> Visibilities:
        names = sorted(self.sites)
        table, source = np.array([self.sites[name] for name in names], float), self.source
        positions, sefd, dec = table[:, :3], table[:, 3], np.radians(source.dec_deg)
        middle = np.arctan2(*positions.mean(0)[1::-1])
        transit = day + (-(hour_angle(np.array(day), source.ra_deg) + middle) / (2 * np.pi)) % 1
        times = transit + np.arange(-0.22, 0.22, interval)
        hours = hour_angle(times, source.ra_deg)
        up = elevation_and_parallactic_angle(positions, hours[:, None], dec)[0] > np.radians(LOWEST_ELEVATION_DEG)
        pairs = np.array(list(combinations(range(len(names)), 2)))
        instant, baseline = np.nonzero(up[:, pairs].all(2) & (up.sum(1) >= 3)[:, None])
        pairs, ones = pairs[baseline], np.ones(len(instant), int)
        uv = baseline_uv(positions[pairs[:, 0]] - positions[pairs[:, 1]], hours[instant], dec)
        return Visibilities(
            source,
            [Station(name, position.tolist()) for name, position in zip(names, positions, strict=True)],
            times[instant],
            uv * self.frequency_hz / LIGHT_M_PER_S,
            pairs,
            0 * ones,
            self.frequency_hz * ones,
            np.zeros((len(ones), 1), complex),
            (0.88**2 * self.samples / sefd[pairs].prod(1))[:, None],
            number * ones,
            number * ones,
        )


_VIRGO, _LACERTA = Source("simulated", 187.7059, 12.3911), Source("simulated", 330.6804, 42.2778)
ARRAYS = {
    "eht2017": Array(_EHT_2017, 228e9, 2 * 4e9 * 240, 3, _VIRGO, 0.6, (86e9, 228e9, 345e9)),
    "eht2022": Array(_EHT_2017 | _EHT_LATER, 228e9, 2 * 4e9 * 240, 3, _VIRGO, 0.6, (86e9, 228e9, 345e9)),
    "vlba": Array(_VLBA, 43e9, 2 * 256e6 * 180, 30, _LACERTA, 2.0, (8.4e9, 15.4e9, 23.8e9)),
}
