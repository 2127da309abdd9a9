"""Small UVFITS files in every dialect, written without the product's code."""

from itertools import combinations

import erfa
import numpy as np
from astropy.io import fits

NAMES, FREQUENCY, JD = ("AA", "BB", "CC", "DD"), 15e9, 2458000.5
PAIRS = np.array(list(combinations(range(4), 2)))


def sky(uv_s):
    """What each row holds: a function of its baseline, which conjugates when the baseline is reversed."""
    return (1 + 20 * np.hypot(*uv_s.T)) * np.exp(1j * (uv_s @ [60, -90]))


def rows(times=4):
    """Days from JD (across 0 h UT), stations and uv in seconds."""
    days = np.repeat(0.99 + np.arange(times) * 0.01, len(PAIRS))
    return days, np.tile(PAIRS, (times, 1)), np.random.default_rng(0).uniform(-0.02, 0.02, (len(days), 2))


def table(name, version=1, **columns):
    arrays = {key.replace("_", " "): np.asarray(value) for key, value in columns.items()}
    types = [(key, array.dtype, array.shape[1:]) for key, array in arrays.items()]
    return fits.BinTableHDU(np.rec.fromarrays(list(arrays.values()), dtype=types), name=f"AIPS {name}", ver=version)


def write(
    path,
    *,
    content=None,
    stokes=(-1, -1, 2),
    offsets=(0.0,),
    channels=1,
    reference_pixel=1.0,
    uv_name="UU---SIN",
    uv_scale=1.0,
    one_date=False,
    numbers=(1, 2, 3, 4),
    names=NAMES,
    positions=((1.0, 1.0, 1.0),) * 4,
    coding=256,
    subarray=1,
    if_axis="named",
    edit=None,
    parameters=None,
    tables=(),
    header=None,
    antenna_columns=None,
    antenna_header=None,
    setups=None,
):
    """`stokes` is (first, step, count), and `edit` changes the cube (rows, IF, channel, product, 3) in place."""
    days, pairs, uv_s, *given = content or rows()
    vis = given[0] if given else sky(uv_s)
    cube = np.empty((len(days), len(offsets), channels, stokes[2], 3), np.float32)
    cube[:] = np.c_[vis.real, vis.imag, np.full(len(vis), 100.0)][:, None, None, None]
    if edit:
        edit(cube)
    first, second = np.array(numbers)[pairs].T
    columns = [
        (uv_name.replace("UU", axis), values / uv_scale) for axis, values in zip(("UU", "VV"), uv_s.T, strict=True)
    ]
    columns += [(uv_name.replace("UU", "WW"), 0 * days)]
    columns += [("DATE", days)] if one_date else [("DATE", np.floor(days)), ("DATE", days % 1)]
    if coding:
        columns += [("BASELINE", coding * first + second + 65536 * (coding == 2048) + (subarray - 1) / 100)]
    else:
        columns += [("ANTENNA1", first), ("ANTENNA2", second), ("SUBARRAY", subarray + 0 * days)]
    columns += (parameters or {}).items()
    data = cube[:, None, None, 0] if if_axis == "absent" else cube[:, None, None]
    primary = fits.GroupsHDU(
        fits.GroupData(data, parnames=[c[0] for c in columns], pardata=[c[1] for c in columns], bitpix=-32)
    )
    axes = [("COMPLEX", 1, 1, 1), ("STOKES", *stokes[:2], 1), ("FREQ", FREQUENCY, 1e6, reference_pixel)]
    axes += [] if if_axis == "absent" else [("IF", 1, 1, 1) if if_axis == "named" else None]
    for number, axis in enumerate([*axes, ("RA", 187.7, 1, 1), ("DEC", 12.4, 1, 1)], 2):
        for key, value in zip(("CTYPE", "CRVAL", "CDELT", "CRPIX"), axis or (), strict=False):
            primary.header[f"{key}{number}"] = value
    primary.header.update({"OBJECT": "M87", "DATE-OBS": "2017-09-03", "TELESCOP": "VLBA", **(header or {})})
    antennas = table(
        "AN",
        subarray,
        ANNAME=np.array(names, "S8"),
        STABXYZ=positions,
        NOSTA=np.array(numbers, "i4"),
        **antenna_columns or {},
    )
    antennas.header.update({"FRAME": "?????", "RDATE": "2017-09-04", **(antenna_header or {})})
    each = np.ones((1, len(offsets)))
    setups = setups or table(
        "FQ", FRQSEL=np.ones(1, "i4"), IF_FREQ=[offsets], CH_WIDTH=1e6 * each, SIDEBAND=each.astype("i4")
    )
    # astropy would rescale the parameters if it knew of their scales, so these go in under other names.
    primary.header.update({"XSCAL1": uv_scale, "XSCAL2": uv_scale, "XZERO4": JD})
    fits.HDUList([primary, *([] if if_axis == "absent" else [setups]), *tables, antennas]).writeto(path, overwrite=True)
    path.write_bytes(path.read_bytes().replace(b"XSCAL", b"PSCAL").replace(b"XZERO", b"PZERO"))
    return path


# Four VLBA stations, in geocentric metres.
PLACES = np.array(
    [
        (-2112065, -3705357, 4726814),
        (-1324009, -5332182, 3231962),
        (1446375, -4447940, 4322306),
        (-5464075, -2495248, 2148297),
    ],
    float,
)
MAS = np.pi / 180 / 3.6e6


def angles(days, ra_deg=187.7, dec_deg=12.4):
    """Each station's elevation, azimuth and parallactic angle (M, 4), and u, v, w of its place (M, 4, 3) in seconds.

    They are worked out with vectors and ERFA's sidereal time, and not with the product's trigonometry.
    """
    hour, dec = erfa.gmst82(JD, days) - np.radians(ra_deg), np.radians(dec_deg)
    towards = np.c_[np.cos(dec) * np.cos(hour), -np.cos(dec) * np.sin(hour), np.sin(dec) + 0 * hour][:, None]
    pole, up = np.array([0, 0, 1.0]), PLACES / np.linalg.norm(PLACES, axis=1, keepdims=True)

    def bearing(target, axis):
        east = np.cross(pole, axis) / np.linalg.norm(np.cross(pole, axis), axis=-1, keepdims=True)
        return (target * east).sum(-1), (target * np.cross(axis, east)).sum(-1), (target * axis).sum(-1)

    east, north, height = bearing(towards, up)
    uvw_s = np.stack(bearing(PLACES, towards), -1) / 299792458
    return np.arcsin(height), np.arctan2(east, north), np.arctan2(*bearing(up, towards)[:2]), uvw_s


def track(times=24, start=0.75, step=0.008, **place):
    """Like `rows`, with the u and v that the stations at PLACES really have."""
    days, pairs = np.repeat(start + np.arange(times) * step, len(PAIRS)), np.tile(PAIRS, (times, 1))
    ends = np.take_along_axis(angles(days, **place)[3], pairs[..., None], 1)
    return days, pairs, (ends[:, 0] - ends[:, 1])[:, :2]


def double(uv):
    """1 Jy at the centre, and 0.4 Jy at 2 mas east and 1 mas north, at `uv` in wavelengths."""
    return 1 + 0.4 * np.exp(2j * np.pi * uv @ [2 * MAS, MAS])
