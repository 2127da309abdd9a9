"""Visibilities in memory, and in the HDF5 files that pass between stages."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.bands import observing_bands
from uvmovie.campaign.centres import Source, shift_to_centre
from uvmovie.storage import atomic
from uvmovie.units import LIGHT_M_PER_S

__all__ = ["Source", "Station", "Visibilities", "concatenate", "group_sum", "labels", "load"]

# Baselines this much shorter than the longest join telescopes of one site.
INTRA_SITE = 2e-3


@dataclass(frozen=True)
class Station:
    name: str
    position_m: Sequence[float]
    mount: int = 0
    feed_angle_deg: float = 0.0
    linear_feeds: bool = False


@dataclass(frozen=True)
class Visibilities:
    """M rows. `pairs` (M, 2) indexes `stations`, which are sorted by name, with the lower index first.

    `correlations` and `weights` are (M, P), a column for each product: total intensity alone, or I, RL, LR
    and V in the sky's frame. A weight is 1 / sigma^2. Rows of one `band` and time share their
    gains, and `uv` is in wavelengths at the row's own frequency.

    `uv_spread` (M, 3) is the weighted covariance (uu, uv, vv) of the samples that were averaged into each row.
    `shift_rad` (M, 2) is how far east and north the row's phase centre was moved from that of its file.
    """

    source: Source
    stations: Sequence[Station]
    time_mjd: NDArray[np.float64]
    uv: NDArray[np.float64]
    pairs: NDArray[np.int64]
    band: NDArray[np.int64]
    frequency_hz: NDArray[np.float64]
    correlations: NDArray[np.complex128]
    weights: NDArray[np.float64]
    frame: NDArray[np.int64]
    epoch: NDArray[np.int64]
    uv_spread: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 3)))
    shift_rad: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 2)))

    def __post_init__(self) -> None:
        for name in ("uv_spread", "shift_rad"):
            if not len(column := getattr(self, name)):
                object.__setattr__(self, name, np.zeros((len(self), column.shape[1])))

    def __len__(self) -> int:
        return len(self.time_mjd)

    @property
    def vis(self) -> NDArray[np.complex128]:
        return self.correlations[:, 0]

    @property
    def sigma(self) -> NDArray[np.float64]:
        return self.weights[:, 0] ** -0.5

    @property
    def uv_distance(self) -> NDArray[np.float64]:
        return np.hypot(self.uv[:, 0], self.uv[:, 1])

    @property
    def intra_site(self) -> NDArray[np.bool_]:
        """Told from the stations' places. Where those are unknown, or at odds with u and v, u and v decide."""
        places = np.array([station.position_m for station in self.stations], float)
        apart = np.linalg.norm(places[:, None] - places, axis=2)
        projected_m, length_m = self.uv_distance * LIGHT_M_PER_S / self.frequency_hz, apart[tuple(self.pairs.T)]
        if np.median(projected_m / (length_m + 1)) > 1.1:
            return projected_m < INTRA_SITE * projected_m.max()
        return np.maximum(length_m, projected_m) < INTRA_SITE * max(apart.max(), projected_m.max())

    @property
    def sites(self) -> NDArray[np.int64]:
        """Each station's site, as the number of the first station there."""
        places = np.array([station.position_m for station in self.stations], float)
        apart = np.linalg.norm(places[:, None] - places, axis=2)
        return ((apart < INTRA_SITE * apart.max()) | np.eye(len(apart), dtype=bool)).argmax(1)

    @property
    def observing_band(self) -> NDArray[np.int64]:
        """Each row's observing band, numbered from the lowest frequency. All rows of a track are in one."""
        track = self.track
        return observing_bands(np.bincount(track, self.frequency_hz) / np.bincount(track))[track]

    @property
    def names(self) -> list[str]:
        return [station.name for station in self.stations]

    @property
    def cell(self) -> NDArray[np.int64]:
        return labels(self.time_mjd, self.band)

    @property
    def track(self) -> NDArray[np.int64]:
        return labels(self.epoch, self.band)

    @property
    def frame_mjd(self) -> NDArray[np.float64]:
        start = self.time_mjd.min()
        return start + np.bincount(self.frame, self.time_mjd - start) / np.bincount(self.frame)

    def select(self, rows: NDArray[Any]) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    def on_stations(self, stations: Sequence[Station]) -> Self:
        """The same rows, indexed into another sorted list that holds every station they use."""
        index = np.searchsorted([station.name for station in stations], self.names)
        return replace(self, stations=stations, pairs=index[self.pairs])

    def centred_like(self, reference: Visibilities) -> Self:
        """The same rows about the phase centre of `reference`."""
        if (self.source.ra_deg, self.source.dec_deg) == (reference.source.ra_deg, reference.source.dec_deg):
            return self
        ours, theirs = ((p.source, p.uv[~p.intra_site], p.vis[~p.intra_site]) for p in (self, reference))
        shift = shift_to_centre(*ours, *theirs)
        turned = self.correlations * np.exp(-2j * np.pi * self.uv @ shift)[:, None]
        return replace(self, source=reference.source, correlations=turned, shift_rad=self.shift_rad + shift)

    def save(self, path: Path, notes: Any = None) -> None:
        header = {"source": asdict(self.source), "stations": [asdict(s) for s in self.stations]}
        with atomic(path) as scratch, h5py.File(scratch, "w") as file:
            file["header"] = json.dumps({**header, "notes": notes})
            for name in _COLUMNS:
                file[name] = getattr(self, name)


_COLUMNS = [column.name for column in fields(Visibilities)][2:]


def load(path: Path) -> tuple[Visibilities, Any]:
    """The visibilities, and the notes that were saved with them."""
    with h5py.File(path) as file:
        header = json.loads(file["header"][()])
        columns = {name: file[name][()] for name in _COLUMNS}
    stations = [Station(**station) for station in header["stations"]]
    return Visibilities(Source(**header["source"]), stations, **columns), header["notes"]


def concatenate(parts: Sequence[Visibilities], stations: Sequence[Station] = ()) -> Visibilities:
    """Join rows about the first part's phase centre, matching stations by name. Unless `stations` are given, only
    those with data are kept."""
    parts = [part.centred_like(parts[0]) for part in parts]
    used = {part.stations[k].name: part.stations[k] for part in parts for k in np.unique(part.pairs)}
    parts = [part.on_stations(stations or [used[name] for name in sorted(used)]) for part in parts]
    columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
    return replace(parts[0], **columns)


def labels(*columns: NDArray[Any]) -> NDArray[np.int64]:
    """Number the distinct rows of some columns from 0, in sorted order."""
    order = np.lexsort(columns[::-1])
    changes = np.zeros(len(order), bool)
    for column in columns:
        ordered = column[order]
        changes[1:] |= ordered[1:] != ordered[:-1]
    result = np.empty(len(order), np.int64)
    result[order] = np.cumsum(changes)
    return result


def group_sum(group: NDArray[np.int64], values: NDArray[Any]) -> NDArray[Any]:
    """Sum the rows of `values` that share a label."""
    totals = np.zeros((group.max(initial=-1) + 1, *values.shape[1:]), np.result_type(values, float))
    for index in np.ndindex(values.shape[1:]):
        np.add.at(totals[(slice(None), *index)], group, values[(slice(None), *index)].astype(totals.dtype))
    return totals
