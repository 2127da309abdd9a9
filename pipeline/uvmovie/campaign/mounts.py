"""How each station's feeds turn on the sky."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.visibilities import Source, Station
from uvops.geometry import MOUNTS, feed_rotation, hour_angle

# The EHT's Nasmyth receivers, with their feeds' angles in degrees (EHT Collaboration 2021, Paper VII).
# Files that ehtim or CASA wrote call every mount alt-az.
EHT_MOUNTS = {
    **dict.fromkeys(("AP", "AX", "APEX", "AZ", "MG", "SMT"), ("nasmyth-right", 0.0)),
    **dict.fromkeys(("LM", "LMT", "PV"), ("nasmyth-left", 0.0)),
    **dict.fromkeys(("SM", "SR", "SW", "SMA"), ("nasmyth-left", 45.0)),
}


def candidate_mounts(stations: Sequence[Station], given: Mapping[str, str]) -> dict[str, list[Station]]:
    """The stations as they are known to be and, if that differs, as the file has them. The manifest overrides both."""

    def mounted(station: Station, known: bool) -> Station:
        name, angle = EHT_MOUNTS.get(station.name, (None, 0.0)) if known else (None, 0.0)
        name = given.get(station.name, name)
        return replace(
            station, mount=MOUNTS[name] if name else station.mount, feed_angle_deg=station.feed_angle_deg or angle
        )

    known, filed = ([mounted(station, flag) for station in stations] for flag in (True, False))
    return (
        {"the antenna table": filed}
        if known == filed
        else {"the EHT's known mounts": known, "the antenna table": filed}
    )


def feed_angles(
    stations: Sequence[Station], source: Source, time_mjd: NDArray[np.float64], pairs: NDArray[np.int64]
) -> NDArray[np.float64]:
    """(M, 2) in radians."""
    positions = np.array([station.position_m for station in stations])[pairs]
    hours, dec = hour_angle(time_mjd, source.ra_deg)[:, None], np.radians(source.dec_deg)
    mounts, offsets = np.array([[station.mount, station.feed_angle_deg] for station in stations]).T
    return feed_rotation(positions, mounts[pairs], hours, dec) + np.radians(offsets)[pairs]
