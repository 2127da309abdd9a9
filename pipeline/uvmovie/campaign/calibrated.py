"""The input files again, with their own rows, IFs, channels and products, and with the solved instrument taken out."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign import correlations
from uvmovie.campaign.correlations import CIRCULAR, LINEAR, REVERSED, Products
from uvmovie.campaign.ingest import Reduction, plan_epoch
from uvmovie.campaign.layout import clean_text
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.mounts import feed_angles
from uvmovie.campaign.uvfits import Rows, UvFile
from uvmovie.campaign.visibilities import Station, Visibilities
from uvmovie.campaign.writing import Contents, Writer, integration_times
from uvmovie.storage import atomic, header_text
from uvmovie.units import to_datetime
from uvops.jones import Complex, baseline_matrix, jones

Index = NDArray[np.int64]
# From the order of a flattened coherency to that of a STOKES axis.
AXIS_ORDER = [0, 3, 1, 2]


class Leakage(NamedTuple):
    """`terms` (tracks, S, 3) are uvops.jones.TERMS, for the stations as `mounted`."""

    terms: Complex
    mounted: Sequence[Station]


def write_calibrated(
    folder: Path,
    epochs: Sequence[Sequence[Path]],
    manifest: Manifest,
    data: Visibilities,
    gains: Complex | None,
    leakage: Leakage | None = None,
    shifts: NDArray[np.float64] | None = None,
) -> list[str]:
    """Write a file for each input file, night and frequency setup, and return their names.

    `data` are the averages that were made of `epochs`, and `gains` (cells, S) go with `data.cell` and `data.stations`.
    With `shifts` (tracks, 2) east and north in radians, data = g1 conj(g2) exp(2 pi i uv . shift) sky. A row takes the
    gains of the average that it went into, and is flagged if there is none. The files hold the sky.
    """
    solution = _Solution(data, gains, shifts)
    names: list[str] = []
    for paths in epochs:
        for reduction in plan_epoch(paths, manifest):
            with ExitStack() as finished, reduction.look.open() as file:
                _Export(folder, file, reduction, solution, leakage, names).write(finished)
    return names


class _Solution:
    def __init__(self, data: Visibilities, gains: Complex | None, shifts: NDArray[np.float64] | None) -> None:
        self.data, self.cell, self.track = data, data.cell, data.track
        self.gains = np.ones((self.cell.max() + 1, len(data.stations)), complex) if gains is None else gains
        self.shift_rad = data.shift_rad + (0 if shifts is None else shifts[self.track])
        self._keys, self._rows = np.unique(self._key(data, np.arange(len(data.stations))), return_index=True)

    def _key(self, data: Visibilities, index: Index) -> Complex:
        """Complex numbers sort by their real part first, so one holds a time, and a band and baseline."""
        size, pairs = len(self.data.stations) + 1, index[data.pairs]
        return data.time_mjd + 1j * ((data.band * size + pairs[:, 0]) * size + pairs[:, 1])

    def rows_of(self, binned: Visibilities) -> Index:
        """The average that each row went into, or -1."""
        names = self.data.names
        keys = self._key(binned, np.array([names.index(n) if n in names else len(names) for n in binned.names]))
        found = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[found] == keys, self._rows[found], -1)


@dataclass
class _Export:
    folder: Path
    file: UvFile
    reduction: Reduction
    solution: _Solution
    leakage: Leakage | None
    names: list[str]

    def __post_init__(self) -> None:
        names, look = self.file.polarisations, self.reduction.look
        # CASA refuses Stokes parameters, so they become circular hands.
        self._circular = look.hands.polarised or names[0] not in LINEAR
        # ehtim needs the axis to start at RR, so a product that the file lacks may be written, and flagged.
        crossed = look.hands.polarised or {"RL", "LR", "XY", "YX", "Q", "U"} & set(names)
        self._order = AXIS_ORDER[: 4 if crossed else 1 if names in (["RR"], ["XX"]) else 2]
        self._products = [(CIRCULAR if self._circular else LINEAR)[k] for k in self._order]
        self._number = np.argsort(self.file.file_order)

    def write(self, finished: ExitStack) -> None:
        writers: dict[tuple[int, int], Writer | None] = {}
        for rows in self.file.rows():
            values, weights = self._calibrated(rows)
            pairs, uvw_s = self._number[rows.pairs], rows.uvw_s
            turned = pairs[:, 0] > pairs[:, 1]
            values[turned], weights[turned] = (part[turned][..., REVERSED] for part in (values, weights))
            values[turned], uvw_s[turned] = values[turned].conj(), -uvw_s[turned]
            integration_s = integration_times(rows.integration_s, self.reduction.look.cadence)
            columns = rows.time_mjd, integration_s, uvw_s, np.sort(pairs)
            night, crossed = self.reduction.night_of(rows.time_mjd), pairs[:, 0] != pairs[:, 1]
            for key in set(zip(night[crossed].tolist(), rows.setup[crossed].tolist(), strict=True)):
                own = crossed & (night == key[0]) & (rows.setup == key[1])
                if key not in writers:
                    writers[key] = self._start(finished, float(rows.time_mjd[own].min()), *key)
                if writer := writers[key]:
                    products = (part[own][..., self._order] for part in (values, weights))
                    writer.append(*(column[own] for column in columns), *products)
        for writer in filter(None, writers.values()):
            writer.finish()

    def _calibrated(self, rows: Rows) -> Products:
        """Four products (rows, IF, channel, 4), with a weight that is negative where the fit did not use them."""
        file, look, solution = self.file, self.reduction.look, self.solution
        products = file.unflagged(rows)
        chunk, row = file.visibilities(rows, products, look.hands)
        wanted = np.flatnonzero(look.wanted(chunk))
        chunk, row = chunk.select(wanted), row[wanted]
        binned = self.reduction.binned(chunk)
        average = solution.rows_of(binned)
        solved = np.flatnonzero(average >= 0)
        chunk, binned, row, average = chunk.select(solved), binned.select(solved), row[solved], average[solved]
        # The file's rows keep their own order of stations, which the averages do not.
        ends = np.where(
            rows.pairs[row, :1] > rows.pairs[row, 1:], solution.data.pairs[average, ::-1], solution.data.pairs[average]
        )
        first, second = solution.gains[solution.cell[average, None], ends].T
        bands = len(file.band_hz) // len(file.frequencies)
        slot, shape = (row, chunk.band % bands), (len(rows.pairs), bands)
        factors, reweighting = np.ones(shape, np.complex64), -np.ones(shape, np.float32)
        factors[slot] = 1 / (first * second.conj())
        reweighting[slot] = binned.weights[:, 0] / chunk.weights[:, 0] * np.abs(first * second) ** 2
        if self._circular:
            values, weights = look.hands.circular(rows, *products)
        else:
            values, weights = correlations.four_products(file.polarisations, *products)
        values, weights = (
            values * file.by_channel(factors)[..., None],
            weights * file.by_channel(reweighting)[..., None],
        )
        if solution.shift_rad[average].any():
            delay_s = np.zeros(shape)
            delay_s[slot] = (rows.uvw_s[row, :2] * solution.shift_rad[average]).sum(1)
            values *= file.phase_factors(rows, file.by_channel(delay_s))
        if self.leakage is not None and len(row):
            matrices = np.tile(np.eye(4, dtype=np.complex64), (*shape, 1, 1))
            matrices[slot] = self._inverse_leakage(self.leakage, rows.time_mjd[row], solution.track[average], ends)
            return _unmixed(
                matrices[np.arange(shape[0])[:, None, None], file.by_channel(np.arange(bands)[None])], values, weights
            )
        return values, weights

    def _inverse_leakage(self, leakage: Leakage, time_mjd: NDArray[np.float64], track: Index, ends: Index) -> Complex:
        data = self.solution.data
        linear = np.array([station.linear_feeds for station in data.stations])[ends]
        angles = feed_angles(leakage.mounted, data.source, time_mjd, ends)
        inverse = np.linalg.inv(jones(leakage.terms[track[:, None], ends], angles, linear))
        return baseline_matrix(inverse[:, 0], inverse[:, 1])

    def _start(self, finished: ExitStack, first_mjd: float, night: int, setup: int) -> Writer | None:
        """None where the fit used nothing of this night and setup."""
        file, look, data = self.file, self.reduction.look, self.solution.data
        bands = self.reduction.band_of.reshape(len(file.frequencies), -1)[setup]
        times = self.reduction.bin_times_of(night)
        used = np.isin(data.band, bands) & (data.time_mjd >= times.min()) & (data.time_mjd <= times.max())
        if not used.any():
            return None
        start, band = data.time_mjd[used].min(), data.band[used].min()
        while (name := f"{to_datetime(start):%Y%m%dT%H%M}_band{band}.uvfits") in self.names:
            band += 1
        self.names.append(name)
        known = {s.name: s for part in (look.hands.turning, self.leakage and self.leakage.mounted) for s in part or ()}
        stations = [known.get(file.stations[k].name, file.stations[k]) for k in file.file_order]
        # DIFMAP and CASA move the stations of arrays with these names into frames of their own.
        telescope = header_text(clean_text(file.groups.header.get("TELESCOP") or ""))[:16]
        telescope = "VLBI" if telescope in ("", "VLA", "ACTA") else telescope
        removed = ["gains", "feed rotation" * bool(look.hands.turning), "leakage" * bool(self.leakage)]
        history = f"Self-calibrated by uvmovie: {', '.join(filter(None, removed))} removed"
        tuning = self._products, file.frequencies[setup], file.widths[setup].clip(1)
        contents = Contents(data.source, stations, *tuning, min(start, first_mjd), history, telescope)
        return Writer(finished.enter_context(atomic(self.folder / name)), contents)


def _unmixed(matrices: NDArray[Any], values: NDArray[np.complex64], weights: NDArray[np.float32]) -> Products:
    """A cross hand cannot be corrected without both parallel hands, so it is then flagged."""
    values = np.einsum("...ij,...j->...i", matrices, values) * (weights != 0)
    weights = weights / np.abs(np.einsum("...ii->...i", matrices)) ** 2
    weights[..., 1:3] = (
        np.where((weights[..., ::3] > 0).all(-1, keepdims=True), 1, -np.sign(weights[..., 1:3])) * weights[..., 1:3]
    )
    return values, weights
