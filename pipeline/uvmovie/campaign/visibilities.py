"""Visibilities in memory, and in the HDF5 files that pass between stages."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from uvmovie.storage import atomic

# Baselines this much shorter than the longest join telescopes of one site.
INTRA_SITE = 2e-3


@dataclass(frozen=True)
class Source:
    name: str
    ra_deg: float
    dec_deg: float
    equinox: float = 2000.0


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
        return self.uv_distance < INTRA_SITE * self.uv_distance.max()

    def sees_a_point(self, fov_rad: float) -> NDArray[np.bool_]:
        """The intra-site rows to which the whole field is a point."""
        return self.intra_site & (self.uv_distance * fov_rad < 0.1)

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

    def save(self, path: Path, notes: Any = None) -> None:
        header = {"source": asdict(self.source), "stations": [asdict(s) for s in self.stations]}
        with atomic(path) as scratch, h5py.File(scratch, "w") as file:
            file["header"] = json.dumps({**header, "notes": notes})
            for name in _COLUMNS:
                file[name] = getattr(self, name)


_COLUMNS = [field.name for field in fields(Visibilities)][2:]


def load(path: Path) -> tuple[Visibilities, Any]:
    """The visibilities, and the notes that were saved with them."""
    with h5py.File(path) as file:
        header = json.loads(file["header"][()])
        columns = {name: file[name][()] for name in _COLUMNS}
    stations = [Station(**station) for station in header["stations"]]
    return Visibilities(Source(**header["source"]), stations, **columns), header["notes"]


def concatenate(parts: Sequence[Visibilities], stations: Sequence[Station] = ()) -> Visibilities:
    """Join rows, matching stations by name. Unless `stations` are given, only those with data are kept."""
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
