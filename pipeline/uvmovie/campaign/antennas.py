"""The AN tables of a UVFITS file: stations, their places and feeds, and the time system."""

from collections import Counter
from typing import NamedTuple

import erfa
import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from uvmovie.campaign.layout import LayoutError, Table, clean_text, tables
from uvmovie.campaign.visibilities import Source, Station
from uvmovie.units import JD_OF_MJD_ZERO, LIGHT_M_PER_S
from uvops.geometry import baseline_uv, elevation_and_parallactic_angle, hour_angle

Array = NDArray[np.float64]
EARTH_RADII_M = (6.3e6, 6.4e6)


class Sample(NamedTuple):
    """Some rows, with the numbers (M, 2) of their stations."""

    source: Source
    time_mjd: Array
    uv_s: Array
    numbers: NDArray[np.int64]
    subarray: NDArray[np.int64]


class Antennas(NamedTuple):
    """`stations` are keyed by subarray and number. `odd_feeds` describes those whose feeds are unlike the others'."""

    stations: dict[tuple[int, int], Station]
    odd_feeds: dict[tuple[int, int], str]


def antenna_tables(hdus: fits.HDUList) -> dict[int, Table]:
    """By subarray. A lone table is that of subarray 1, whatever its version."""
    versions = tables(hdus, "AN")
    if not versions:
        raise LayoutError("it has no antenna table, so it may be cut short. Copy or export it again")
    return versions if len(versions) > 1 else {1: next(iter(versions.values()))}


def seconds_ahead_of_utc(header: fits.Header, time_mjd: float) -> float:
    """AIPS takes a table without a time system for atomic time, but the programs that leave it out mean UTC."""
    system = clean_text(header.get("TIMSYS") or header.get("TIMESYS") or "UTC").upper()
    if system in ("UTC", "UT", "UT1"):
        return 0.0
    atomic = system in ("IAT", "TAI")
    if given := float(header.get("DATUTC") or (atomic and header.get("IATUTC")) or 0):
        return given
    if not atomic and system not in ("TT", "TDT", "GPS"):
        raise LayoutError(f"its time system is {system}, which is unknown. Export it again with times in UTC")
    return float(erfa.dat(*erfa.jd2cal(JD_OF_MJD_ZERO, time_mjd))) + (
        0 if atomic else -19 if system == "GPS" else 32.184
    )


def read_antennas(versions: dict[int, Table], sample: Sample, linear: bool, history: str) -> Antennas:
    found = Antennas({}, {})
    for subarray, table in versions.items():
        numbers = table.columns["NOSTA"].astype(int)
        places = _places(table, sample, sample.subarray == subarray)
        mounts, angles = (np.nan_to_num(table.columns.get(key, 0 * numbers)) for key in ("MNTSTA", "POLAA"))
        if "pyuvdata" in history:
            # To pyuvdata, 6 and 7 are phased and fixed antennas, whose feeds stand still like those of an alt-az mount.
            mounts = np.where(mounts > 5, 0, mounts)
        names = [clean_text(text).upper() or str(n) for text, n in zip(table.columns["ANNAME"], numbers, strict=True)]
        feeds = [a + b for a, b in zip(table.texts("POLTYA"), table.texts("POLTYB"), strict=True)]
        known = {pair for pair in feeds if pair in ("RL", "LR", "XY", "YX")}
        for row, name in enumerate(_distinct(names, places)):
            key = subarray, int(numbers[row])
            found.stations[key] = Station(name, places[row].tolist(), int(mounts[row]), float(angles[row]), linear)
            # Where all agree, the STOKES axis is right: some writers call every feed R and L, or X and Y.
            if len(known) > 1 and feeds[row] in known and feeds[row] != ("XY" if linear else "RL"):
                found.odd_feeds[key] = " and ".join(feeds[row])
    return found


def _distinct(names: list[str], places: Array) -> list[str]:
    """Antennas that share a name are numbered in order of their places, so that every file names them alike."""
    names, count = list(names), Counter[str]()
    for row in np.lexsort((*places.T.round(), ~places.any(1))):
        count[name := names[row]] += 1
        while count[name] > 1 and names.count(names[row]) > 1:
            names[row] = f"{name[:6]}_{count[name]}"
            count[name] += names.count(names[row]) > 1
    return names


def _places(table: Table, sample: Sample, rows: NDArray[np.bool_]) -> Array:
    """Geocentric and right-handed, (S, 3).

    AIPS and pyuvdata give offsets from the array's centre with x in its meridian, CASA gives them unturned, and some
    writers give whole positions beside a centre. Older files count y westwards without saying so. The reading that the
    header implies is kept unless another gives the file's own u and v clearly better.
    """
    given = np.nan_to_num(table.columns["STABXYZ"].astype(float)).reshape(-1, 3)
    centre = np.array([table.header.get(f"ARRAY{axis}") or 0 for axis in "XYZ"], float)
    turned = (given[:, 0] + 1j * given[:, 1]) * np.exp(1j * np.arctan2(centre[1], centre[0]))
    bases = [centre + np.c_[turned.real, turned.imag, given[:, 2]], centre + given, given] if centre.any() else [given]
    radii = np.linalg.norm(bases, axis=2)
    grounded = ((radii > EARTH_RADII_M[0]) & (radii < EARTH_RADII_M[1])).sum(1)
    hand = -1 if clean_text(table.header.get("XYZHAND", "")).upper() == "LEFT" else 1
    readings = [bases[k] * [1, y, 1] for y in (hand, -hand) for k in np.flatnonzero(grounded == grounded.max())]
    order = np.argsort(table.columns["NOSTA"])
    pairs = order[np.searchsorted(table.columns["NOSTA"][order], sample.numbers[rows]).clip(max=len(order) - 1)]
    if not len(pairs):
        return readings[0]
    hours, dec = hour_angle(sample.time_mjd[rows], sample.source.ra_deg), np.radians(sample.source.dec_deg)
    uv_m = sample.uv_s[rows] * LIGHT_M_PER_S

    def misfit(places: Array) -> float:
        expected = baseline_uv(places[pairs[:, 0]] - places[pairs[:, 1]], hours, dec)
        # Some writers take a baseline from its other end.
        return min(np.median(np.hypot(*(uv_m - sign * expected).T) / np.hypot(*uv_m.T)) for sign in (1, -1))

    def share_below_horizon(places: Array) -> float:
        return float(np.mean(elevation_and_parallactic_angle(places[pairs], hours[:, None], dec)[0] < 0))

    errors = np.array([misfit(places) for places in readings])
    if errors.min() < 0.1:
        return readings[int(np.argmax(errors < 2 * errors.min() + 0.01))]
    errors = np.array([share_below_horizon(places) for places in readings])
    return readings[0 if "XYZHAND" in table.header else int(np.argmax(errors < errors.min() + 0.1))]
