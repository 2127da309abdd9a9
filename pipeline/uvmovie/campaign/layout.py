"""Where things are in a UVFITS file: the random groups, the tables and the frequencies of AIPS Memo 117."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

CHUNK_BYTES = 8 * 2**20
STOKES_NAMES = dict(enumerate("IQUV", 1)) | dict(enumerate(["YX", "XY", "YY", "XX", "LR", "RL", "LL", "RR"], -8))
_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_COLUMN_TYPES = {"A": "u1", "L": "u1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
_COLUMN_TYPES |= {"C": ">c8", "M": ">c16", "P": ">i8", "Q": ">c16"}
# What AIPS puts in place of a flagged value when it compresses data.
COMPRESSED_BLANK = -32768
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
        if any("NCP" in str(header[f"PTYPE{n + 1}"]) for n in range(len(self._parameters))):
            raise LayoutError("its u and v are in the NCP projection. Export it again with the SIN projection")
        for name in ("UU", "VV", "DATE"):
            if name not in self.names:
                raise LayoutError(f"its rows have no {name} parameter. Export it again as UVFITS")
        history = "\n".join(map(str, header.get("HISTORY", ())))
        scales = re.findall(r"^\s*AIPS +WTSCAL *= *([-+]?[\d.]+(?:[Ee][-+]?\d+)?)", history, re.MULTILINE)
        self._weight_scale = float(scales[-1]) or 1.0 if scales else 1.0
        self._width = len(self._parameters) + int(np.prod(self._shape))
        self.rows_per_chunk = max(1, CHUNK_BYTES // (self._width * self._type.itemsize))

    @property
    def names(self) -> list[str]:
        return [parameter[0] for parameter in self._parameters]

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

    def chunks(
        self, every: int = 1, most: int = 2**31
    ) -> Iterator[tuple[dict[str, NDArray[np.float64]], NDArray[Any]]]:
        """Scaled parameters by name (repeated ones summed), and raw data (rows, IF, channel, product, part)."""
        for first in range(0, self.count, self.rows_per_chunk * every):
            rows, size = min(self.rows_per_chunk, self.count - first, most), self._width * self._type.itemsize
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

    def date_step_days(self, julian_date: float) -> float:
        """The step between the times that a lone DATE parameter can hold near this date; 0 if there are several."""
        dates = [parameter[2:] for parameter in self._parameters if parameter[0] == "DATE"]
        if len(dates) > 1:
            return 0.0
        scale, zero = dates[0]
        stored = np.array(abs((julian_date - zero) / scale), self._type if self._type.kind == "f" else float)
        return abs(scale) * (float(np.spacing(stored)) if self._type.kind == "f" else 1)

    def decode(
        self, data: NDArray[Any], compression: NDArray[np.float64]
    ) -> tuple[NDArray[np.complex64], NDArray[np.float32]]:
        """Values and weights, with NaN for blanks. Data without weights take each row's WEIGHT and SCALE, (rows, 2)."""
        scale, zero = np.float32(self.header.get("BSCALE", 1)), np.float32(self.header.get("BZERO", 0))
        parts = data.astype(np.float32) if (scale, zero) == (1, 0) else data.astype(np.float32) * scale + zero
        if self._type.kind != "f":
            parts[data == self.header.get("BLANK", COMPRESSED_BLANK if self._type.itemsize == 2 else np.nan)] = np.nan
        values = np.ascontiguousarray(parts[..., :2]).view(np.complex64)[..., 0]
        if self._parts > 2:
            return values, parts[..., 2] if self._weight_scale == 1 else parts[..., 2] * np.float32(self._weight_scale)
        weight, factor = compression.T.astype(np.float32)[..., None, None, None]
        return values * factor, np.broadcast_to(weight, values.shape)


class Table(NamedTuple):
    header: fits.Header
    columns: dict[str, NDArray[Any]]

    def texts(self, name: str) -> list[str]:
        """A column of names in capitals, which are empty if the column is absent."""
        return [clean_text(text).upper() for text in self.columns.get(name, [""] * self.header["NAXIS2"])]


def tables(hdus: fits.HDUList, name: str) -> dict[int, Table]:
    """Every version of an AIPS table, in rising order."""
    found = {int(hdu.header.get("EXTVER", 1)): hdu for hdu in hdus[1:] if hdu.name == f"AIPS {name}"}
    return {version: Table(found[version].header, _columns(found[version])) for version in sorted(found)}


def _columns(hdu: fits.BinTableHDU) -> dict[str, NDArray[Any]]:
    """Numbers are scaled, and text stays bytes, since it can hold junk. astropy's own columns cost half of the time
    that it takes to read a small file."""
    header, info = hdu.header, hdu.fileinfo()
    if header["XTENSION"] == "TABLE":
        raise LayoutError(f"its {hdu.name} table is an old one in ASCII. Load it into AIPS and export it again")
    rows, width, start, columns = int(header["NAXIS2"]), int(header["NAXIS1"]), 0, {}
    info["file"].seek(info["datLoc"])
    table = np.frombuffer(info["file"].read(rows * width), "u1").reshape(rows, width)
    for n in range(1, int(header["TFIELDS"]) + 1):
        digits, kind = re.findall(r"^\s*(\d*)([A-Z])", header[f"TFORM{n}"])[0]
        count = int(digits or 1)
        size = -(-count // 8) if kind == "X" else count * np.dtype(_COLUMN_TYPES[kind]).itemsize
        cells, start = np.ascontiguousarray(table[:, start : start + size]), start + size
        if not count:
            continue
        if kind in "XL":
            column = np.unpackbits(cells, 1, count) > 0 if kind == "X" else cells == ord("T")
        else:
            column = cells.view(f"S{count}" if kind == "A" else _COLUMN_TYPES[kind])
        if kind != "A" and (f"TSCAL{n}" in header or f"TZERO{n}" in header):
            column = column * header.get(f"TSCAL{n}", 1) + header.get(f"TZERO{n}", 0)
        columns[clean_text(header[f"TTYPE{n}"]).upper()] = column[:, 0] if column.shape[1] == 1 else column
    if start != width:
        raise LayoutError(f"the columns of its {hdu.name} table do not fill its rows. Copy or export it again")
    return columns


def read_frequencies(hdus: fits.HDUList, groups: Groups) -> dict[int, NDArray[np.float64]]:
    """For each frequency setup, the channels' frequencies and widths (2, IF, channel) in Hz."""
    reference, steps = groups.keyword("CRVAL", "FREQ"), groups.steps("FREQ")
    width = groups.keyword("CDELT", "FREQ", 0 if groups.channels == 1 else None)
    tunings = {1: (np.zeros(1), np.full(1, width))}
    for _, columns in tables(hdus, "FQ").values():
        tunings = {}
        for row, number in enumerate(columns["FRQSEL"]):
            offsets, widths = (np.ravel(columns[k][row]).astype(float)[: groups.ifs] for k in ("IF FREQ", "CH WIDTH"))
            widths = np.where(widths == 0, width, widths)
            lower = np.ravel(columns["SIDEBAND"][row])[: groups.ifs] < 0 if "SIDEBAND" in columns else False
            tunings[int(number)] = offsets, np.where(lower, -np.abs(widths), widths)
    if not tunings or any(len(offsets) != groups.ifs for offsets, _ in tunings.values()):
        raise LayoutError(
            "no FQ table gives the frequencies of its IFs, so it may be cut short. Copy or export it again"
        )
    setups = {
        number: np.array([reference + offsets[:, None] + widths[:, None] * steps, np.abs(widths)[:, None] + 0 * steps])
        for number, (offsets, widths) in tunings.items()
    }
    if not all(((setup[0] > 1e6) & (setup[0] < 1e16)).all() for setup in setups.values()):
        raise LayoutError("its frequencies make no sense. Export it again")
    return setups
