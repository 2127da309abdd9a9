"""Writing visibilities of one band as UVFITS."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from uvmovie.campaign.visibilities import Visibilities
from uvmovie.storage import atomic, header_text
from uvmovie.units import JD_OF_MJD_ZERO, to_datetime


def write_uvfits(path: Path, data: Visibilities, history: str) -> None:
    """Total intensity alone goes into both hands with half the weight each, as in the EHT's releases."""
    data = data.select(np.lexsort((*data.pairs.T[::-1], data.time_mjd)))
    frequency, day, zeros = float(data.frequency_hz.mean()), np.floor(data.time_mjd), np.zeros(len(data))
    cube = np.zeros((len(data), 1, 1, 1, 1, 4, 3), np.float32)
    cube[:, 0, 0, 0, 0, :2] = np.c_[data.vis.real, data.vis.imag, data.weights[:, 0] / 2][:, None]
    if data.weights.shape[1] > 1:
        total, right_left, left_right, circular = data.correlations.T
        hands = np.c_[total + circular, total - circular, right_left, left_right]
        cube[:, 0, 0, 0, 0] = np.dstack([hands.real, hands.imag, data.weights[:, [0, 0, 1, 2]] * [0.5, 0.5, 1, 1]])
    first, second = data.pairs.T + 1
    baseline = 256 * first + second if len(data.stations) < 256 else 2048 * first + second + 65536
    names = ["UU---SIN", "VV---SIN", "WW---SIN", "BASELINE", "DATE", "DATE", "INTTIM"]
    values = [*(data.uv.T / frequency), zeros, baseline, day + JD_OF_MJD_ZERO, data.time_mjd - day, zeros + 1]
    primary = fits.GroupsHDU(fits.GroupData(cube, parnames=names, pardata=values, bitpix=-32))
    source, date = data.source, to_datetime(data.time_mjd.min()).date().isoformat()
    axes = [("COMPLEX", 1, 1), ("STOKES", -1, -1), ("FREQ", frequency, 1), ("IF", 1, 1)]
    cards: dict[str, object] = {}
    for number, axis in enumerate([*axes, ("RA", source.ra_deg, 1), ("DEC", source.dec_deg, 1)], 2):
        cards |= {f"CTYPE{number}": axis[0], f"CRVAL{number}": float(axis[1])}
        cards |= {f"CDELT{number}": float(axis[2]), f"CRPIX{number}": 1.0}
    cards |= {"OBJECT": header_text(source.name), "OBSRA": source.ra_deg, "OBSDEC": source.dec_deg, "BUNIT": "JY"}
    cards |= {"EQUINOX": source.equinox, "DATE-OBS": date, "TELESCOP": "VLBI", "HISTORY": history}
    primary.header.extend(cards.items())

    stations, count = data.stations, len(data.stations)
    angles = np.array([station.feed_angle_deg for station in stations])
    antennas = _table(
        "AIPS AN",
        ANNAME=np.array([header_text(station.name) for station in stations], "S8"),
        STABXYZ=np.array([station.position_m for station in stations], float),
        NOSTA=np.arange(1, count + 1, dtype="i4"),
        MNTSTA=np.array([station.mount for station in stations], "i4"),
        STAXOF=np.zeros(count, "f4"),
        POLTYA=np.full(count, "R", "S1"),
        POLAA=angles.astype("f4"),
        POLTYB=np.full(count, "L", "S1"),
        POLAB=angles.astype("f4"),
    )
    antennas.header.extend({"ARRAYX": 0.0, "ARRAYY": 0.0, "ARRAYZ": 0.0, "FREQ": frequency, "RDATE": date}.items())
    one = np.ones(1, "i4")
    widths = {"CH WIDTH": one.astype("f4"), "TOTAL BANDWIDTH": one.astype("f4")}
    setups = _table("AIPS FQ", FRQSEL=one, **{"IF FREQ": np.zeros(1)}, **widths, SIDEBAND=one)
    setups.header["NO_IF"] = 1
    with atomic(path) as scratch:
        fits.HDUList([primary, antennas, setups]).writeto(scratch, output_verify="ignore")


def _table(name: str, /, **columns: np.ndarray) -> fits.BinTableHDU:
    types = [(key, column.dtype, column.shape[1:]) for key, column in columns.items()]
    return fits.BinTableHDU(np.rec.fromarrays(list(columns.values()), dtype=types), name=name, ver=1)
