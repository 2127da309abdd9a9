"""Writing UVFITS, chunk by chunk, with everything that AIPS, CASA, DIFMAP, ehtim or pyuvdata asks of it."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import erfa
import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from uvmovie.campaign.layout import STOKES_NAMES
from uvmovie.campaign.visibilities import Source, Station
from uvmovie.storage import header_text
from uvmovie.units import JD_OF_MJD_ZERO, LIGHT_M_PER_S, to_datetime
from uvops.geometry import DEGREES_PER_DAY, baseline_uvw, hour_angle

Array = NDArray[np.float64]
BLOCK_BYTES, NOMINAL_INTEGRATION_S = 2880, 300.0
PARAMETERS = ("UU---SIN", "VV---SIN", "WW---SIN", "BASELINE", "DATE", "DATE", "INTTIM")


@dataclass(frozen=True)
class Contents:
    """`products` run in FITS's order from RR or XX. `frequencies` and `widths` are (IF, channel), in Hz."""

    source: Source
    stations: Sequence[Station]
    products: Sequence[str]
    frequencies: Array
    widths: Array
    first_mjd: float
    history: str
    telescope: str = "VLBI"

    @property
    def channel_steps_hz(self) -> Array:
        """(IF,), negative for a lower sideband."""
        return self.widths[:, 0] * np.where(self.frequencies[:, -1] < self.frequencies[:, 0], -1, 1)

    @property
    def date(self) -> str:
        return to_datetime(np.floor(self.first_mjd)).date().isoformat()


def integration_times(given_s: Array, cadence_s: float) -> Array:
    """Those that are given, where they can be true. AIPS and DIFMAP often leave sums of millions of seconds."""
    plausible = (given_s > 0) & (given_s <= min(2 * cadence_s, 3600))
    return np.where(plausible, given_s, min(cadence_s, NOMINAL_INTEGRATION_S))


class Writer:
    """One source and one frequency setup. The file is whole once `finish` has been called."""

    def __init__(self, path: Path, contents: Contents) -> None:
        self._path, self._contents, self._count = path, contents, 0
        path.write_bytes(_primary_header(contents, 0))

    def append(
        self,
        time_mjd: Array,
        integration_s: Array,
        uvw_s: Array,
        pairs: NDArray[np.int64],
        values: NDArray[Any],
        weights: NDArray[Any],
    ) -> None:
        """`pairs` index the stations, lower first. `values` and `weights` are (rows, IF, channel, product)."""
        if not uvw_s[:, 2].any():
            uvw_s = np.c_[uvw_s[:, :2], self._w_s(time_mjd, uvw_s[:, :2], pairs)]
        first, second = pairs.T + 1
        baseline = 256 * first + second if len(self._contents.stations) < 256 else 2048 * first + second + 65536
        table, day = np.empty((len(pairs), len(PARAMETERS) + 3 * values[0].size), ">f4"), np.floor(time_mjd)
        # ehtim ignores the PZERO of a date, so the first holds the whole Julian day, which is exact.
        table[:, : len(PARAMETERS)] = np.c_[uvw_s, baseline, day + JD_OF_MJD_ZERO, time_mjd - day, integration_s]
        for k, part in enumerate((values.real, values.imag, weights)):
            table[:, len(PARAMETERS) + k :: 3] = part.reshape(len(pairs), -1)
        with self._path.open("ab") as file:
            file.write(table.data)
        self._count += len(pairs)

    def _w_s(self, time_mjd: Array, uv_s: Array, pairs: NDArray[np.int64]) -> Array:
        """From the stations' places, for data that have none, and with the sign that u and v have."""
        source, places = self._contents.source, np.array([s.position_m for s in self._contents.stations], float)
        hours, dec = hour_angle(time_mjd, source.ra_deg), np.radians(source.dec_deg)
        expected_s = baseline_uvw(places[pairs[:, 0]] - places[pairs[:, 1]], hours, dec) / LIGHT_M_PER_S
        return expected_s[:, 2] * np.copysign(1, np.sum(expected_s[:, :2] * uv_s))

    def finish(self) -> None:
        tables = io.BytesIO()
        fits.HDUList([fits.PrimaryHDU(), _antennas(self._contents), _frequencies(self._contents)]).writeto(tables)
        with self._path.open("r+b") as file:
            file.write(_primary_header(self._contents, self._count))
            file.write(bytes(-file.seek(0, io.SEEK_END) % BLOCK_BYTES) + tables.getvalue()[BLOCK_BYTES:])


def _primary_header(contents: Contents, count: int) -> bytes:
    source, (ifs, channels) = contents.source, contents.frequencies.shape
    code = next(code for code, name in STOKES_NAMES.items() if name == contents.products[0])
    axes = [
        ("COMPLEX", 3, 1, 1),
        ("STOKES", len(contents.products), code, -1),
        ("FREQ", channels, contents.frequencies[0, 0], contents.channel_steps_hz[0]),
        ("IF", ifs, 1, 1),
        ("RA", 1, source.ra_deg, 1),
        ("DEC", 1, source.dec_deg, 1),
    ]
    cards: dict[str, object] = {"SIMPLE": True, "BITPIX": -32, "NAXIS": 7, "NAXIS1": 0}
    cards |= {f"NAXIS{number}": axis[1] for number, axis in enumerate(axes, 2)}
    cards |= {"EXTEND": True, "GROUPS": True, "PCOUNT": len(PARAMETERS), "GCOUNT": count}
    cards |= {"OBJECT": header_text(source.name)[:32], "DATE-OBS": contents.date, "OBSERVER": "", "ORIGIN": "uvmovie"}
    cards |= dict.fromkeys(("TELESCOP", "INSTRUME"), contents.telescope)
    cards |= {"BSCALE": 1.0, "BZERO": 0.0, "BUNIT": "JY", "OBSRA": source.ra_deg, "OBSDEC": source.dec_deg}
    cards |= dict.fromkeys(("EPOCH", "EQUINOX"), float(source.equinox))
    for number, (name, _, value, step) in enumerate(axes, 2):
        cards |= {f"CTYPE{number}": name, f"CRVAL{number}": float(value), f"CDELT{number}": float(step)}
        cards |= {f"CRPIX{number}": 1.0, f"CROTA{number}": 0.0}
    for number, name in enumerate(PARAMETERS, 1):
        cards |= {f"PTYPE{number}": name, f"PSCAL{number}": 1.0, f"PZERO{number}": 0.0}
    header = fits.Header(cards)
    header.add_history(contents.history)
    return header.tostring().encode("ascii")


def _antennas(contents: Contents) -> fits.BinTableHDU:
    stations, ifs, day = contents.stations, len(contents.frequencies), np.floor(contents.first_mjd)
    zeros, linear = np.zeros(len(stations)), contents.products[0] == "XX"
    angles, no_leakage = zeros + [station.feed_angle_deg for station in stations], np.zeros((len(stations), 2 * ifs))
    columns = {
        "ANNAME": ("8A", _short_names(stations)),
        "STABXYZ": ("3D", [station.position_m for station in stations]),
        "ORBPARM": ("1D", zeros),
        "NOSTA": ("1J", np.arange(1, len(stations) + 1)),
        "MNTSTA": ("1J", [station.mount for station in stations]),
        "STAXOF": ("1E", zeros),
        "POLTYA": ("1A", ["X" if linear else "R"] * len(stations)),
        "POLAA": ("1E", angles),
        "POLCALA": (f"{2 * ifs}E", no_leakage),
        "POLTYB": ("1A", ["Y" if linear else "L"] * len(stations)),
        "POLAB": ("1E", angles + 90 * linear),
        "POLCALB": (f"{2 * ifs}E", no_leakage),
    }
    cards: dict[str, object] = dict.fromkeys(
        ("ARRAYX", "ARRAYY", "ARRAYZ", "POLARX", "POLARY", "UT1UTC", "DATUTC"), 0.0
    )
    cards |= {"GSTIA0": float(np.degrees(hour_angle(day, 0))), "DEGPDY": DEGREES_PER_DAY, "RDATE": contents.date}
    cards |= {"TIMSYS": "UTC", "TIMESYS": "UTC", "IATUTC": float(erfa.ufunc.dat(*erfa.jd2cal(JD_OF_MJD_ZERO, day))[0])}
    cards |= {"FREQ": float(contents.frequencies[0, 0]), "FREQID": 1, "NO_IF": ifs, "NUMORB": 0, "NOPCAL": 2}
    cards |= {"ARRNAM": contents.telescope, "XYZHAND": "RIGHT", "FRAME": "ITRF", "POLTYPE": "APPROX"}
    return _table("AIPS AN", columns, cards)


def _short_names(stations: Sequence[Station]) -> list[str]:
    """Eight letters, with the station's number in place of the last few where two would be alike."""
    names = [header_text(station.name)[:8] for station in stations]
    return [name if names.count(name) == 1 else f"{name[:5]}{number:03}" for number, name in enumerate(names, 1)]


def _frequencies(contents: Contents) -> fits.BinTableHDU:
    (ifs, channels), steps = contents.frequencies.shape, contents.channel_steps_hz
    per_if = {
        "IF FREQ": ("D", contents.frequencies[:, 0] - contents.frequencies[0, 0]),
        "CH WIDTH": ("E", steps),
        "TOTAL BANDWIDTH": ("E", np.abs(steps) * channels),
        "SIDEBAND": ("J", np.sign(steps)),
    }
    columns = {name: (f"{ifs}{kind}", row[None] if ifs > 1 else row) for name, (kind, row) in per_if.items()}
    return _table("AIPS FQ", {"FRQSEL": ("1J", [1]), **columns}, {"NO_IF": ifs})


def _table(name: str, columns: dict[str, Any], cards: dict[str, object]) -> fits.BinTableHDU:
    """DIFMAP needs a count in every format, even a count of one."""
    made = [fits.Column(key, form, array=np.asarray(values)) for key, (form, values) in columns.items()]
    table = fits.BinTableHDU.from_columns(made, name=name, ver=1)
    table.header.update(cards)
    return table
