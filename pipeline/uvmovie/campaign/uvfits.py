"""Reading a UVFITS file, chunk by chunk, into visibilities."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from uvmovie.campaign import antennas, layout
from uvmovie.campaign.averaging import outer_square
from uvmovie.campaign.container import open_fits
from uvmovie.campaign.correlations import LINEAR, REVERSED, Products, total_intensity
from uvmovie.campaign.flag_table import FlagTable
from uvmovie.campaign.layout import LayoutError
from uvmovie.campaign.sources import read_sources
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.units import JD_OF_MJD_ZERO, SECONDS_PER_DAY

Array = NDArray[np.float64]
Index = NDArray[np.int64]
# Channels are averaged over at most this fraction of their frequency, which smears 1% at 15 beams from the centre.
BAND_WIDTH = 0.01
COARSEST_DATE_S = 20
# An amplitude or a weight this far above the 99th percentile of its neighbours is corrupt.
ABSURD_AMPLITUDE, ABSURD_WEIGHT, HIGHEST_AMPLITUDE = 1e3, 1e7, 1e15


class Rows(NamedTuple):
    """The cross-correlations of the chosen source in one chunk.

    `stamp_mjd` is in the file's own time system. `numbers`, `subarray`, `source` and `setup_number` are as the file
    has them; `pairs` and `setup` index the stations and frequencies of the UvFile.
    """

    time_mjd: Array
    stamp_mjd: Array
    integration_s: Array
    uvw_s: Array
    pairs: Index
    numbers: Index
    subarray: Index
    source: Index
    setup: Index
    setup_number: Index
    compression: Array
    data: NDArray[Any]


class UvFile:
    """One source of an open UVFITS file, in J2000 and UTC, about the phase centre of its first row.

    A band is a group of channels of one IF and frequency setup. `frequencies` and `widths` are (setup, IF, channel).
    """

    def __init__(self, hdus: fits.HDUList, wanted: Sequence[str], renames: Mapping[str, str]) -> None:
        self.groups = layout.Groups(hdus)
        self.polarisations = self.groups.polarisations
        self._entries, self._by_source = read_sources(hdus, self.groups, wanted)
        versions, setups = antennas.antenna_tables(hdus), layout.read_frequencies(hdus, self.groups)
        self._setups, self._one_table = np.array(sorted(setups)), len(versions) == 1
        self._lacks_uv = False
        self._first = self._first_rows()
        entry = self._entries[int(self._first.source[0]) if self._first else min(self._entries)]
        self.source = entry.source
        if any(np.abs(other.offsets_hz - entry.offsets_hz).max() > 1e6 for other in self._entries.values()):
            raise LayoutError(
                f"its SU table gives {self.source.name} several frequencies. Split it into a file for each"
            )
        self.frequencies, self.widths = np.stack([setups[number] for number in self._setups], 1)
        self.frequencies = self.frequencies + entry.offsets_hz[:, None]
        width = (np.ptp(self.frequencies, axis=2) / self.frequencies.mean(2)).max()
        parts = min(self.groups.channels, int(width / BAND_WIDTH) + 1)
        self.channel_edges = np.arange(parts) * self.groups.channels // parts
        self.band_width_hz = np.add.reduceat(self.widths, self.channel_edges, 2).ravel()
        self.band_hz = np.stack([f.mean(2) for f in np.split(self.frequencies, self.channel_edges[1:], 2)], 2).ravel()
        self._read_antennas(versions, renames)
        self._flags = FlagTable(hdus, self.polarisations, self._by_source)

    def _first_rows(self) -> Rows | None:
        for most in (500, self.groups.rows_per_chunk):
            if rows := next(filter(None, (self._parse(*chunk) for chunk in self.groups.chunks(most=most))), None):
                return rows
        if self._lacks_uv:
            raise LayoutError(
                "its u and v are all zero or not numbers. Compute them, as UVFIX does, and export it again"
            )
        return None

    def _read_antennas(self, versions: dict[int, layout.Table], renames: Mapping[str, str]) -> None:
        first, none = self._first, np.zeros((0, 2), int)
        some = (first.stamp_mjd, first.uvw_s[:, :2], first.numbers, self._table_of(first)) if first else None
        sample = antennas.Sample(self.source, *(some or (np.zeros(0), 1.0 * none, none, none[:, 0])))
        history = str(self.groups.header.get("HISTORY", ""))
        numbered, odd = antennas.read_antennas(versions, sample, self.polarisations[0] in LINEAR, history)
        numbered = {key: replace(s, name=renames.get(s.name, s.name)) for key, s in sorted(numbered.items())}
        self.stations = sorted({s.name: s for s in numbered.values()}.values(), key=lambda station: station.name)
        self.odd_feeds = {numbered[key].name: feeds for key, feeds in odd.items() if self.polarisations[0] != "I"}
        names = [station.name for station in self.stations]
        self._station_codes = np.array([subarray * 2**16 + number for subarray, number in numbered])
        self._station_index = np.array([names.index(station.name) for station in numbered.values()])
        self._ahead_days = np.zeros(max(versions) + 1)
        for subarray, table in versions.items() if first else ():
            ahead_s = antennas.seconds_ahead_of_utc(table.header, sample.time_mjd[0])
            self._ahead_days[subarray] = ahead_s / SECONDS_PER_DAY

    @property
    def file_order(self) -> Index:
        """The indices of `stations`, in the order of their numbers in the file."""
        return np.array(list(dict.fromkeys(self._station_index)))

    def _table_of(self, rows: Rows) -> Index:
        return np.ones_like(rows.subarray) if self._one_table else rows.subarray

    def _parse(self, parameters: dict[str, Array], data: NDArray[Any]) -> Rows | None:
        """The usable rows, before their stations and time system are looked up."""
        ones = np.ones(len(data))
        if "ANTENNA1" in parameters:
            numbers = np.c_[parameters["ANTENNA1"], parameters["ANTENNA2"]].round()
            subarray = parameters.get("SUBARRAY", ones).round().clip(1)
        else:
            code, hundredths = np.divmod((parameters["BASELINE"] * 100).round(), 100)
            numbers = np.where(code > 65535, np.divmod(code - 65536, 2048), np.divmod(code, 256)).T
            subarray = hundredths + 1
        uvw_s = np.c_[parameters["UU"], parameters["VV"], np.nan_to_num(parameters.get("WW", 0 * ones))]
        time_mjd = parameters["DATE"] - JD_OF_MJD_ZERO
        source = parameters["SOURCE"].round() if self._by_source else ones * min(self._entries)
        keep = (numbers[:, 0] != numbers[:, 1]) & np.isin(source, list(self._entries))
        placed = np.isfinite(uvw_s.sum(1)) & uvw_s[:, :2].any(1)
        self._lacks_uv |= bool((keep & ~placed).any())
        keep &= placed
        if not keep.any():
            return None
        if np.abs(uvw_s[keep, :2]).max() > 10:
            raise LayoutError("its u and v are not in seconds. Mend their PSCAL, or export it again")
        # A few rows with a date of zero turn up in sound files.
        dated = keep & (time_mjd > 30000) & (time_mjd < 100000)
        if dated.sum() <= 0.9 * keep.sum():
            raise LayoutError("its DATE parameters are not Julian dates. Mend their PZERO, or export it again")
        keep = dated
        self._check_times(time_mjd[keep], uvw_s[keep], numbers[keep])
        setup = parameters.get("FREQSEL", ones).round() if len(self._setups) > 1 else ones * self._setups[0]
        whole = (column[keep].astype(int) for column in (numbers, numbers, subarray, source, setup, setup))
        compression = np.c_[parameters.get("WEIGHT", ones), parameters.get("SCALE", ones)]
        where = (column[keep] for column in (time_mjd, time_mjd, parameters.get("INTTIM", 0 * ones), uvw_s))
        return Rows._make([*where, *whole, compression[keep], data if keep.all() else data[keep]])

    def _check_times(self, time_mjd: Array, uvw_s: Array, numbers: Array) -> None:
        step_s = self.groups.date_step_days(time_mjd.max() + JD_OF_MJD_ZERO) * SECONDS_PER_DAY
        if step_s > COARSEST_DATE_S:
            raise LayoutError(
                f"its one DATE parameter is too coarse: it gives times in steps of {step_s:.0f} s. "
                "Export it again with two DATE parameters"
            )
        if not (time_mjd % 0.25).any():
            stamps, places = (len(np.unique(np.c_[time_mjd, numbers, more], axis=0)) for more in (time_mjd, uvw_s))
            if stamps < places:
                raise LayoutError("its DATE parameters give no time of day. Export it again")

    def rows(self, every: int = 1) -> Iterator[Rows]:
        for rows in filter(None, (self._parse(*chunk) for chunk in self.groups.chunks(every))):
            table, uvw_s = self._table_of(rows), rows.uvw_s
            index = _look_up(self._station_codes, rows.numbers + table[:, None] * 2**16, "stations", "AN")
            for number, entry in self._entries.items():
                if entry.north_rad:
                    own, cos, sin = rows.source == number, np.cos(entry.north_rad), np.sin(entry.north_rad)
                    uvw_s[own, :2] = uvw_s[own, :2] @ [[cos, -sin], [sin, cos]]
            yield rows._replace(
                time_mjd=rows.stamp_mjd - self._ahead_days[table],
                pairs=self._station_index[index],
                setup=_look_up(self._setups, rows.setup_number, "frequency setups", "FQ"),
            )

    def chunks(self, every: int = 1, hands: Callable[..., Products] | None = None) -> Iterator[Visibilities]:
        """Unflagged visibilities with their channels averaged: what `hands` makes of the products, or else I."""
        for rows in self.rows(every):
            yield self.visibilities(rows, self.unflagged(rows), hands)[0]

    def visibilities(
        self, rows: Rows, products: Products, hands: Callable[..., Products] | None = None
    ) -> tuple[Visibilities, Index]:
        """One visibility for each unflagged row and band, and the row that each came from."""
        values, weights = hands(rows, *products) if hands else total_intensity(self.polarisations, *products)
        sums, totals = (self._sum_channels(array) for array in (values * weights, weights))
        row, band = np.nonzero((totals[..., 0] > 0) & (rows.pairs[:, :1] != rows.pairs[:, 1:]))
        total, pairs = totals[row, band].astype(float), rows.pairs[row]
        mean = sums[row, band].astype(complex) / total.clip(1e-300)
        frequency_hz = self.band_hz.reshape(len(self._setups), -1)[rows.setup[row], band]
        spread = np.zeros((0, 3))
        if self.groups.channels > len(self.channel_edges):
            detuning = self.frequencies - self.by_channel(self.band_hz.reshape(len(self._setups), -1))
            detuning = detuning.astype(np.float32)[rows.setup if len(self._setups) > 1 else [0]]
            scaled = weights[..., 0] / weights.max().clip(1e-30)
            zeroth, first, second = (self._sum_channels(scaled * detuning**k)[row, band] for k in range(3))
            offset = first / zeroth.astype(float).clip(1e-300)
            frequency_hz = frequency_hz + offset
            variance = (second / zeroth.astype(float).clip(1e-300) - offset**2).clip(0)
            spread = outer_square(rows.uvw_s[row]) * variance[:, None]
        uv, turned = rows.uvw_s[row, :2] * frequency_hz[:, None], pairs[:, 0] > pairs[:, 1]
        uv[turned], mean[turned] = -uv[turned], mean[turned].conj()
        if mean.shape[1] > 1:
            mean[turned], total[turned] = mean[turned][:, REVERSED], total[turned][:, REVERSED]
        return Visibilities(
            source=self.source,
            stations=self.stations,
            time_mjd=rows.time_mjd[row],
            uv=uv,
            pairs=np.sort(pairs, 1),
            band=band + rows.setup[row] * totals.shape[1],
            frequency_hz=frequency_hz,
            correlations=mean,
            weights=total,
            frame=np.zeros_like(row),
            epoch=np.zeros_like(row),
            uv_spread=spread,
        ), row

    def _sum_channels(self, array: NDArray[Any]) -> NDArray[Any]:
        """(rows, IF, channel, ...) -> (rows, band, ...)."""
        return np.add.reduceat(array, self.channel_edges, 2).reshape(len(array), -1, *array.shape[3:])

    def by_channel(self, array: NDArray[Any]) -> NDArray[Any]:
        """(rows, band) -> (rows, IF, channel)."""
        counts = np.diff(self.channel_edges, append=self.groups.channels)
        return np.repeat(array.reshape(len(array), self.groups.ifs, -1), counts, 2)

    def unflagged(self, rows: Rows) -> Products:
        """Values and weights (rows, IF, channel, product) about the file's one phase centre; both are 0 if flagged."""
        values, weights = self.groups.decode(rows.data, rows.compression)
        sizes = np.abs(values)
        good = (weights > 0) & np.isfinite(weights) & np.isfinite(sizes) & (sizes > 0)
        self._flags.apply(rows, good)
        # A regular step through the rows could meet one baseline only.
        some = np.random.default_rng(0).permutation(len(good))[: max(100, 20_000 // good[0].size)]
        if (seen := good[some]).any():
            usual_size, usual_weight = (np.quantile(a[some][seen], 0.99, method="lower") for a in (sizes, weights))
            if np.median(sizes[some][seen]) > HIGHEST_AMPLITUDE:
                raise LayoutError(f"its amplitudes, of up to {usual_size:.0e}, make no sense. Export it again in Jy")
            good &= (sizes / ABSURD_AMPLITUDE < usual_size) & (weights / ABSURD_WEIGHT < usual_weight)
        values = np.where(good & (sizes < HIGHEST_AMPLITUDE), values, 0)
        for number, entry in self._entries.items():
            if (offset := entry.source.offset_of(self.source)).any():
                own = rows.source == number
                values[own] *= self.phase_factors(rows, (rows.uvw_s[:, :2] @ offset)[:, None, None])[own]
        return values, np.where(values != 0, weights, 0)

    def phase_factors(self, rows: Rows, delay_s: Array) -> NDArray[np.complex64]:
        """(rows, IF, channel, 1): what takes out a delay, such as that of a new phase centre."""
        return np.exp(-2j * np.pi * delay_s * self.frequencies[rows.setup]).astype(np.complex64)[..., None]


def _look_up(known: NDArray[Any], values: NDArray[Any], what: str, table: str) -> Index:
    index = np.searchsorted(known, values).clip(max=len(known) - 1)
    if (known[index] != values).any():
        raise LayoutError(f"its rows name {what} that its {table} table lacks. Export it again")
    return index


@contextmanager
def open_uvfits(path: Path, wanted: Sequence[str] = (), renames: Mapping[str, str] = {}) -> Iterator[UvFile]:
    """Open a file. Whatever a damaged one raises while it is open becomes an InputError that names it."""
    with open_fits(path) as hdus:
        yield UvFile(hdus, wanted, renames)
