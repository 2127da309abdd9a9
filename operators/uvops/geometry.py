"""Where a source stands over the turning Earth. Precession is left out: it moves these angles by under a degree."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
DEGREES_PER_DAY = 360.98564736629
# The codes of MNTSTA in an AIPS antenna table.
MOUNTS = {"alt-az": 0, "equatorial": 1, "x-y": 3, "nasmyth-right": 4, "nasmyth-left": 5}
MOUNTS |= {"waveguide-right": 6, "waveguide-left": 7}


def hour_angle(time_mjd: Array, ra_deg: float) -> Array:
    """At Greenwich, in radians."""
    return np.radians((280.46061837 + DEGREES_PER_DAY * (time_mjd - 51544.5) - ra_deg) % 360)


def baseline_uv(baselines_m: Array, hours: Array, dec: float) -> Array:
    return baseline_uvw(baselines_m, hours, dec)[:, :2]


def baseline_uvw(baselines_m: Array, hours: Array, dec: float) -> Array:
    """Geocentric baselines (M, 3) projected east, north and towards the source, (M, 3) in metres."""
    x, y, z = baselines_m.T
    towards = x * np.cos(hours) - y * np.sin(hours)
    east = x * np.sin(hours) + y * np.cos(hours)
    return np.c_[east, z * np.cos(dec) - towards * np.sin(dec), z * np.sin(dec) + towards * np.cos(dec)]


def elevation_and_parallactic_angle(positions_m: Array, hours: Array, dec: float) -> tuple[Array, Array]:
    """In radians, for geocentric positions (..., 3) and Greenwich hour angles that broadcast against them."""
    x, y, z = np.moveaxis(positions_m, -1, 0)
    latitude, local = np.arctan2(z, np.hypot(x, y)), hours + np.arctan2(y, x)
    elevation = np.arcsin(np.sin(latitude) * np.sin(dec) + np.cos(latitude) * np.cos(dec) * np.cos(local))
    north = np.sin(latitude) * np.cos(dec) - np.cos(latitude) * np.sin(dec) * np.cos(local)
    return elevation, np.arctan2(np.cos(latitude) * np.sin(local), north)


def feed_rotation(positions_m: Array, mounts: NDArray[np.int64], hours: Array, dec: float) -> Array:
    """How far each feed is turned on the sky, from north through east, in radians. `mounts` are in MOUNTS."""
    elevation, parallactic = elevation_and_parallactic_angle(positions_m, hours, dec)
    local = hours + np.arctan2(positions_m[..., 1], positions_m[..., 0])
    latitude = np.arctan2(positions_m[..., 2], np.hypot(positions_m[..., 0], positions_m[..., 1]))
    north = np.cos(latitude) * np.sin(dec) - np.sin(latitude) * np.cos(dec) * np.cos(local)
    azimuth = np.arctan2(-np.cos(dec) * np.sin(local), north)
    angles = {
        "alt-az": parallactic,
        "x-y": np.arctan2(-np.cos(local), -np.sin(local) * np.sin(dec)),
        "nasmyth-right": parallactic + elevation,
        "nasmyth-left": parallactic - elevation,
        "waveguide-right": parallactic + elevation - azimuth,
        "waveguide-left": parallactic - elevation + azimuth,
    }
    return np.select([mounts == MOUNTS[name] for name in angles], list(angles.values()), 0.0)
