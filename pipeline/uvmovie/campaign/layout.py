"""Where things are in a UVFITS file: the random groups and the AN, FQ and SU tables of AIPS Memo 117."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from uvmovie.campaign.visibilities import Source, Station

CHUNK_BYTES = 8 * 2**20
STOKES_NAMES = dict(enumerate("IQUV", 1)) | dict(enumerate(["YX", "XY", "YY", "XX", "LR", "RL", "LL", "RR"], -8))
_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_AXES = ("IF", "FREQ", "STOKES", "COMPLEX")


class LayoutError(ValueError):
    """What is wrong with a file and the cure; the reader adds the file's name."""


def clean_text(text: Any) -> str:
    """A name without its padding, or the junk that some writers leave after a NUL."""
    text = text.decode("ascii", "replace") if isinstance(text, bytes) else str(text)
    return text.split("\0")[0].strip()


class Groups:
    """The primary HDU. astropy parses the header; groups are read in chunks, because a map would stay in memory."""

    def __init__(self, hdus: fits.HDUList) -> None:
        header = hdus[0].header
        if not isinstance(hdus[0], fits.GroupsHDU):
            raise LayoutError("this is FITS but not UVFITS (it has no random groups). Export the data as UVFITS")
        self.header, self.count = header, int(header["GCOUNT"])
        info = hdus[0].fileinfo()
        self._file, self._start, self._type = info["file"], info["datLoc"], np.dtype(_TYPES[header["BITPIX"]])
        numbers = range(int(header["NAXIS"]), 1, -1)
        self._shape = [int(header[f"NAXIS{n}"]) for n in numbers]
        names = [clean_text(header.get(f"CTYPE{n}", "")).upper().split("-")[0] for n in numbers]
        if "IF" not in names and "" in names:
            names[len(names) - 1 - names[::-1].index("")] = "IF"
        self._axes = dict(zip(names, numbers, strict=True))
        for name in _AXES[1:]:
            if name not in names:
                raise LayoutError(f"it has no {name} axis. Export it again as UVFITS")
        self._order = [names.index(name) + 1 for name in _AXES if name in names]
        self.ifs, self.channels, self.products, self._parts = (self.length(name) for name in _AXES)
        if self.ifs * self.channels * self.products * self._parts != np.prod(self._shape) or self._parts < 2:
            raise LayoutError("its axes are not those of UVFITS. Export it again, with one phase centre")
        self._parameters = [
            (
                re.sub("-.*", "", name),
                name.endswith("-L"),
                float(header.get(f"PSCAL{n}", 1)),
                header.get(f"PZERO{n}", 0),
            )
            for n in range(1, int(header["PCOUNT"]) + 1)
            for name in [clean_text(header[f"PTYPE{n}"]).upper().lstrip("_")]
        ]
        self._width = len(self._parameters) + int(np.prod(self._shape))
        self.rows_per_chunk = max(1, CHUNK_BYTES // (self._width * self._type.itemsize))

    def length(self, axis: str) -> int:
        return int(self.header[f"NAXIS{self._axes[axis]}"]) if axis in self._axes else 1

    def keyword(self, key: str, axis: str, default: float | None = None) -> float:
        name = f"{key}{self._axes.get(axis, '_' + axis)}"
        return float(self.header[name] if default is None else self.header.get(name, default))

    def steps(self, axis: str) -> NDArray[np.float64]:
        """Each pixel's distance from the reference pixel, which counts from 1."""
        return np.arange(1, self.length(axis) + 1, dtype=np.float64) - self.keyword("CRPIX", axis, 1)

    @property
    def polarisations(self) -> list[str]:
        step = self.keyword("CDELT", "STOKES", 1 if self.products == 1 else None)
        codes = self.keyword("CRVAL", "STOKES") + step * self.steps("STOKES")
        return [STOKES_NAMES[round(code)] for code in codes]

    def chunks(self, every: int = 1) -> Iterator[tuple[dict[str, NDArray[np.float64]], NDArray[Any]]]:
        """Scaled parameters by name (repeated ones summed), and raw data (rows, IF, channel, product, part)."""
        for first in range(0, self.count, self.rows_per_chunk * every):
            rows, size = min(self.rows_per_chunk, self.count - first), self._width * self._type.itemsize
            self._file.seek(self._start + first * size)
            table = np.frombuffer(self._file.read(rows * size), self._type).reshape(rows, self._width)
            parameters: dict[str, NDArray[np.float64]] = {}
            for column, (name, in_wavelengths, scale, zero) in enumerate(self._parameters):
                values = table[:, column].astype(float) * scale + zero
                values /= self.keyword("CRVAL", "FREQ") if in_wavelengths else 1
                parameters[name] = parameters.get(name, 0) + values
            data = table[:, len(self._parameters) :].reshape(rows, *self._shape)
            data = np.moveaxis(data, self._order, range(1, len(self._order) + 1))
            yield parameters, data.reshape(rows, self.ifs, self.channels, self.products, self._parts)

    def scaled(self, data: NDArray[Any]) -> NDArray[np.float32]:
        scale, zero = np.float32(self.header.get("BSCALE", 1)), np.float32(self.header.get("BZERO", 0))
        return data.astype(np.float32) if (scale, zero) == (1, 0) else data.astype(np.float32) * scale + zero


def tables(hdus: fits.HDUList, name: str) -> dict[int, NDArray[Any]]:
    """Every version of an AIPS table, as plain records."""
    return {int(hdu.header.get("EXTVER", 1)): np.asarray(hdu.data) for hdu in hdus[1:] if hdu.name == f"AIPS {name}"}


def read_stations(hdus: fits.HDUList) -> dict[tuple[int, int], Station]:
    """Stations by subarray and number. A lone AN table is that of subarray 1, whatever its version."""
    versions, stations = tables(hdus, "AN"), {}
    if not versions:
        raise LayoutError("it has no antenna table, so it may be cut short. Copy or export it again")
    headers = {int(hdu.header.get("EXTVER", 1)): hdu.header for hdu in hdus[1:] if hdu.name == "AIPS AN"}
    for subarray, table in versions.items():
        columns = table.dtype.names or ()
        centre = np.array([headers[subarray].get(f"ARRAY{axis}", 0) for axis in "XYZ"], float)
        for row in table:
            stations[subarray if len(versions) > 1 else 1, int(row["NOSTA"])] = Station(
                clean_text(row["ANNAME"]).upper() or str(row["NOSTA"]),
                _geocentric(np.nan_to_num(row["STABXYZ"]), centre),
                int(row["MNTSTA"]) if "MNTSTA" in columns else 0,
                float(np.nan_to_num(row["POLAA"])) if "POLAA" in columns else 0.0,
            )
    return stations


def _geocentric(offset: NDArray[Any], centre: NDArray[np.float64]) -> list[float]:
    """A connected array gives offsets from its centre, with x in the centre's meridian."""
    x, y, z = map(float, np.resize(offset, 3))
    if np.linalg.norm([x, y, z]) > 1e6:
        return [x, y, z]
    turned = complex(x, y) * np.exp(1j * np.arctan2(centre[1], centre[0]))
    return (centre + [turned.real, turned.imag, z]).tolist()


def read_frequencies(hdus: fits.HDUList, groups: Groups) -> dict[int, NDArray[np.float64]]:
    """The frequency (IF, channel) in Hz of each frequency setup."""
    reference, steps = groups.keyword("CRVAL", "FREQ"), groups.steps("FREQ")
    width = groups.keyword("CDELT", "FREQ", 0 if groups.channels == 1 else None)
    setups = {1: reference + width * steps[None]}
    for table in tables(hdus, "FQ").values():
        setups = {}
        for row in table:
            offsets, widths = (np.ravel(row[key]).astype(float)[: groups.ifs] for key in ("IF FREQ", "CH WIDTH"))
            widths = np.where(np.ravel(row["SIDEBAND"])[: groups.ifs] < 0, -np.abs(widths), widths)
            setups[int(row["FRQSEL"])] = reference + offsets[:, None] + widths[:, None] * steps
    if not setups or any(len(setup) != groups.ifs for setup in setups.values()):
        raise LayoutError(
            "no FQ table gives the frequencies of its IFs, so it may be cut short. Copy or export it again"
        )
    if not all(((setup > 1e6) & (setup < 1e16)).all() for setup in setups.values()):
        raise LayoutError("its frequencies make no sense. Export it again")
    return setups


def read_sources(hdus: fits.HDUList, groups: Groups) -> dict[int, tuple[Source, NDArray[np.float64]]]:
    """Sources by number, each with its offset in Hz for every IF."""
    for table in tables(hdus, "SU").values():
        return {
            int(row["ID. NO."]): (
                Source(clean_text(row["SOURCE"]), float(row["RAEPO"]) % 360, float(row["DECEPO"]), float(row["EPOCH"])),
                np.resize(row["FREQOFF"] if "FREQOFF" in (table.dtype.names or ()) else 0.0, groups.ifs),
            )
            for row in table
        }
    header = groups.header
    ra, dec = (groups.keyword("CRVAL", axis, header.get(f"OBS{axis}")) for axis in ("RA", "DEC"))
    equinox = 1950.0 if "1950" in str(header.get("EQUINOX", header.get("EPOCH"))) else 2000.0
    return {
        1: (Source(clean_text(header.get("OBJECT", "")) or "unnamed", ra % 360, dec, equinox), np.zeros(groups.ifs))
    }
