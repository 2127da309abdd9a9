"""The source of a UVFITS file, from its SU table or its header, in J2000."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from uvmovie.campaign.centres import Source
from uvmovie.campaign.layout import Groups, LayoutError, clean_text, tables


class Entry(NamedTuple):
    """`north_rad` is the position angle, in J2000, of the north to which the file's v points. `offsets_hz` is (IF,)."""

    source: Source
    north_rad: float
    offsets_hz: NDArray[np.float64]


def source_key(name: str) -> str:
    """'M 87', 'm87' and 'M_87' are one name."""
    return re.sub(r"[\s_*]", "", name).casefold()


def read_sources(hdus: fits.HDUList, groups: Groups, wanted: Sequence[str]) -> tuple[dict[int, Entry], bool]:
    """The wanted source's entries by number, and whether the rows' SOURCE parameter must be heeded."""
    header, versions = groups.header, list(tables(hdus, "SU").values())
    columns: dict[str, Any] = versions[-1].columns if versions else {}
    listed = len(columns.get("ID. NO.", ()))
    # A file that was split to one source may still carry the table of all.
    if listed == 0 or (listed > 1 and "SOURCE" not in groups.names):
        ra, dec = (groups.keyword("CRVAL", axis, header.get(f"OBS{axis}")) for axis in ("RA", "DEC"))
        if ra == dec == 0:
            ra, dec = (float(header.get(f"OBS{axis}", 0)) for axis in ("RA", "DEC"))
        year = re.search(r"-?\d+\.?\d*", str(header.get("EQUINOX", header.get("EPOCH"))))
        columns = {"ID. NO.": [1], "SOURCE": [header.get("OBJECT") or ""], "RAEPO": [ra], "DECEPO": [dec]}
        columns["EPOCH"] = np.array([float(year[0]) if year else 2000.0])
    names = [clean_text(name) or "unnamed" for name in columns["SOURCE"]]
    keys = {source_key(name) for name in wanted or names}
    rows = [row for row, name in enumerate(names) if source_key(name) in keys]
    if not rows or (not wanted and len(keys) > 1):
        raise LayoutError(f"it holds {', '.join(dict.fromkeys(names))}. Name the one to image as source in a manifest")
    entries = {
        int(columns["ID. NO."][row]): Entry(
            *_in_j2000(names[row], *(columns[key][row] for key in ("RAEPO", "DECEPO", "EPOCH"))),
            np.resize(np.nan_to_num(columns["FREQOFF"][row]) if "FREQOFF" in columns else 0.0, groups.ifs),
        )
        for row in rows
    }
    return entries, len(names) > 1


def _in_j2000(name: str, ra_deg: Any, dec_deg: Any, equinox: Any) -> tuple[Source, float]:
    if not (np.isfinite(ra_deg) and abs(dec_deg) <= 90):
        raise LayoutError("its source position makes no sense. Export it again")
    if equinox in (0, 2000) or np.isnan(equinox):
        return Source(name, float(ra_deg) % 360, float(dec_deg)), 0.0
    if not 1800 < equinox < 2500:
        raise LayoutError(f"its source position has the equinox {equinox:g}. Export it again in J2000")
    # Imported here because it is slow, and few files need it.
    from astropy.coordinates import FK4, FK5, SkyCoord

    # FITS takes equinoxes before 1984 to be Besselian.
    frame = FK4(equinox=f"B{equinox}") if equinox < 1984 else FK5(equinox=f"J{equinox}")
    step = -1e-4 if dec_deg > 0 else 1e-4
    given = SkyCoord([float(ra_deg)] * 2, [float(dec_deg), dec_deg + step], unit="deg", frame=frame)
    here, near = given.transform_to(FK5(equinox="J2000"), merge_attributes=False)
    source, beside = (Source(name, float(place.ra.deg), float(place.dec.deg)) for place in (here, near))
    return source, float(np.arctan2(*source.offset_of(beside) / step))
