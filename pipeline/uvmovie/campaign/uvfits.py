"""Reading a UVFITS file, chunk by chunk, into visibilities."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from uvmovie import limits
from uvmovie.campaign import layout
from uvmovie.campaign.correlations import LINEAR, REVERSED, Products, total_intensity
from uvmovie.campaign.layout import LayoutError
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.errors import InputError
from uvmovie.units import JD_OF_MJD_ZERO, parse_mjd

# Channels are averaged over at most this fraction of their frequency, which smears 1% at 15 beams from the centre.
BAND_WIDTH = 0.01


def source_key(name: str) -> str:
    """'M 87', 'm87' and 'M_87' are one name."""
    return re.sub(r"[\s_*]", "", name).casefold()


class Rows(NamedTuple):
    """The cross-correlations of the chosen source in one chunk."""

    time_mjd: NDArray[np.float64]
    uv_s: NDArray[np.float64]
    pairs: NDArray[np.int64]
    numbers: NDArray[np.int64]
    subarray: NDArray[np.int64]
    setup: NDArray[np.int64]
    data: NDArray[Any]


class UvFile:
    """One source of an open UVFITS file. A band is a group of channels of one IF and frequency setup."""

    def __init__(self, hdus: fits.HDUList, wanted: Sequence[str], renames: Mapping[str, str]) -> None:
        self.groups = layout.Groups(hdus)
        self.polarisations = self.groups.polarisations
        numbered = {
            key: replace(s, name=renames.get(s.name, s.name), linear_feeds=self.polarisations[0] in LINEAR)
            for key, s in layout.read_stations(hdus).items()
        }
        self.stations = sorted({s.name: s for s in numbered.values()}.values(), key=lambda station: station.name)
        names = [station.name for station in self.stations]
        self._station_codes = np.array([subarray * 2**16 + number for subarray, number in sorted(numbered)])
        self._station_index = np.array([names.index(numbered[key].name) for key in sorted(numbered)])
        sources = layout.read_sources(hdus, self.groups)
        self._source_numbers = self._pick({n: source.name for n, (source, _) in sources.items()}, wanted)
        self._many_sources = len(sources) > 1
        self.source, offsets = sources[self._source_numbers[0]]
        if not (np.isfinite(self.source.ra_deg) and abs(self.source.dec_deg) <= 90):
            raise LayoutError("its source position makes no sense. Export it again")
        setups = layout.read_frequencies(hdus, self.groups)
        self._setups = np.array(sorted(setups))
        self.frequencies = np.stack([setups[number] for number in self._setups]) + offsets[:, None]
        width = (np.ptp(self.frequencies, axis=2) / self.frequencies.mean(2)).max()
        parts = min(self.groups.channels, int(width / BAND_WIDTH) + 1)
        self._channel_edges = np.arange(parts) * self.groups.channels // parts
        self.band_hz = np.stack([f.mean(2) for f in np.split(self.frequencies, self._channel_edges[1:], 2)], 2).ravel()
        flag_tables = layout.tables(hdus, "FG")
        self._flags = flag_tables[max(flag_tables)] if flag_tables else ()
        if len(self._flags):
            date = str(hdus["AIPS AN"].header.get("RDATE") or self.groups.header["DATE-OBS"])
            self._flag_origin_mjd = parse_mjd(date[:10])

    @staticmethod
    def _pick(names: dict[int, str], wanted: Sequence[str]) -> list[int]:
        keys = {source_key(name) for name in wanted or names.values()}
        numbers = [number for number, name in names.items() if source_key(name) in keys]
        if not numbers or (not wanted and len(keys) > 1):
            raise LayoutError(f"it holds {', '.join(names.values())}. Name the one to image as source in a manifest")
        return numbers

    def rows(self, every: int = 1) -> Iterator[Rows]:
        for parameters, data in self.groups.chunks(every):
            ones = np.ones(len(data))
            if "ANTENNA1" in parameters:
                numbers = np.c_[parameters["ANTENNA1"], parameters["ANTENNA2"]].round()
                subarray = parameters.get("SUBARRAY", ones).round().clip(1)
            else:
                code, hundredths = np.divmod((parameters["BASELINE"] * 100).round(), 100)
                numbers = np.where(code > 65535, np.divmod(code - 65536, 2048), np.divmod(code, 256)).T
                subarray = hundredths + 1
            uv_s, time_mjd = np.c_[parameters["UU"], parameters["VV"]], parameters["DATE"] - JD_OF_MJD_ZERO
            keep = (numbers[:, 0] != numbers[:, 1]) & np.isfinite(uv_s.sum(1) + time_mjd) & uv_s.any(1)
            if self._many_sources:
                keep &= np.isin(parameters["SOURCE"].round(), self._source_numbers)
            if not keep.any():
                continue
            if np.abs(uv_s[keep]).max() > 10:
                raise LayoutError("its u and v are not in seconds. Mend their PSCAL, or export it again")
            if not (time_mjd[keep].min() > 30000 and time_mjd[keep].max() < 100000):
                raise LayoutError("its DATE parameters are not Julian dates. Mend their PZERO, or export it again")
            if not (time_mjd[keep] % 0.5).any() and len(np.unique(np.c_[time_mjd, numbers][keep], axis=0)) < keep.sum():
                raise LayoutError("its DATE parameters give no time of day. Export it again")
            one_table = self._station_codes.max() < 2 * 2**16
            codes = numbers + (ones if one_table else subarray)[:, None] * 2**16
            pairs = self._station_index[_look_up(self._station_codes, codes[keep], "stations", "AN")]
            setup = parameters.get("FREQSEL", ones).round() if len(self._setups) > 1 else ones * self._setups[0]
            setup = _look_up(self._setups, setup[keep], "frequency setups", "FQ")
            numbers, subarray = numbers[keep].astype(int), subarray[keep].astype(int)
            yield Rows(time_mjd[keep], uv_s[keep], pairs, numbers, subarray, setup, data if keep.all() else data[keep])

    def chunks(self, every: int = 1, hands: Callable[..., Products] | None = None) -> Iterator[Visibilities]:
        """Unflagged visibilities with their channels averaged: what `hands` makes of the products, or else I."""
        for rows in self.rows(every):
            products = self.unflagged(rows)
            values, weights = hands(rows, *products) if hands else total_intensity(self.polarisations, *products)
            frequencies = self.frequencies[rows.setup if len(self._setups) > 1 else [0]]
            sums, totals, moments = (
                np.add.reduceat(array, self._channel_edges, 2).reshape(len(values), -1, array.shape[3])
                for array in (values * weights, weights, weights[..., :1] * frequencies[..., None])
            )
            row, band = np.nonzero((totals[..., 0] > 0) & (rows.pairs[:, :1] != rows.pairs[:, 1:]))
            total = totals[row, band].astype(float)
            mean = sums[row, band].astype(complex) / total.clip(1e-300)
            frequency_hz, pairs = moments[row, band, 0] / total[:, 0], rows.pairs[row]
            uv, turned = rows.uv_s[row] * frequency_hz[:, None], pairs[:, 0] > pairs[:, 1]
            uv[turned], mean[turned] = -uv[turned], mean[turned].conj()
            if mean.shape[1] > 1:
                mean[turned], total[turned] = mean[turned][:, REVERSED], total[turned][:, REVERSED]
            yield Visibilities(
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
            )

    def unflagged(self, rows: Rows) -> Products:
        data = self.groups.scaled(rows.data)
        values = np.ascontiguousarray(data[..., :2]).view(np.complex64)[..., 0]
        weights = data[..., 2] if data.shape[-1] > 2 else np.ones(values.shape, np.float32)
        good = (weights > 0) & np.isfinite(weights) & np.isfinite(values) & (values != 0)
        for flag in self._flags:
            self._apply_flag(flag, rows, good)
        return np.where(good, values, 0), np.where(good, weights, 0)

    def _apply_flag(self, flag: Any, rows: Rows, good: NDArray[np.bool_]) -> None:
        """One row of the FG table, in which 0 stands for every value."""
        if flag["SOURCE"] > 0 and self._many_sources and flag["SOURCE"] not in self._source_numbers:
            return
        hit, days = np.ones(len(good), bool), rows.time_mjd - self._flag_origin_mjd
        if flag["TIME RANGE"].any():
            hit &= (days >= flag["TIME RANGE"][0]) & (days <= flag["TIME RANGE"][1])
        for number in flag["ANTS"][flag["ANTS"] > 0]:
            hit &= (rows.numbers == number).any(1)
        if flag["SUBARRAY"] > 0:
            hit &= rows.subarray == flag["SUBARRAY"]
        if flag["FREQ ID"] > 0:
            hit &= self._setups[rows.setup] == flag["FREQ ID"]
        ifs, channels = (slice(max(flag[key][0], 1) - 1, flag[key][1] or None) for key in ("IFS", "CHANS"))
        good[hit, ifs, channels] &= ~np.unpackbits(np.ravel(flag["PFLAGS"]).view("u1"))[: good.shape[3]].astype(bool)


def _look_up(known: NDArray[Any], values: NDArray[Any], what: str, table: str) -> NDArray[np.int64]:
    index = np.searchsorted(known, values).clip(max=len(known) - 1)
    if (known[index] != values).any():
        raise LayoutError(f"its rows name {what} that its {table} table lacks. Export it again")
    return index


@contextmanager
def open_uvfits(path: Path, wanted: Sequence[str] = (), renames: Mapping[str, str] = {}) -> Iterator[UvFile]:
    """Open a file. Whatever a damaged one raises while it is open becomes an InputError that names it."""
    try:
        if (size := path.stat().st_size) > limits.FILE_BYTES:
            raise LayoutError(
                f"it has {size / 1e9:.0f} GB, and the limit is {limits.FILE_BYTES / 1e9:.0f}. Average it first"
            )
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")
            with fits.open(file, memmap=False) as hdus:
                _check_whole(hdus)
                yield UvFile(hdus, wanted, renames)
    except InputError:
        raise
    except LayoutError as error:
        raise InputError(f"{path}: {error}.") from None
    except OSError as error:
        cause = (
            f"{error.strerror}. Check the path" if error.errno else "this is not a whole FITS file. Give a UVFITS file"
        )
        raise InputError(f"{path}: {cause}.") from None
    except Exception as error:
        # astropy answers a damaged header with almost any exception.
        cause = " ".join(str(error).split())[:100]
        raise InputError(f"{path}: it is damaged or not UVFITS ({cause}). Copy or export it again.") from error


def _check_whole(hdus: fits.HDUList) -> None:
    for hdu in hdus:
        info = hdu.fileinfo()
        if hdu.size < 0 or 0 < info["file"].size < info["datLoc"] + hdu.size:
            raise LayoutError("it is truncated: it is shorter than its header says. Copy or download it again")
    if info["file"].size > info["datLoc"] + info["datSpan"]:
        info["file"].seek(info["datLoc"] + info["datSpan"])
        if info["file"].read(8) == b"XTENSION":
            raise LayoutError("it is truncated or damaged in one of its tables. Copy or download it again")
