"""Where a source stands over the turning Earth. Precession is left out: it moves these angles by under a degree."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def hour_angle(time_mjd: Array, ra_deg: float) -> Array:
    """At Greenwich, in radians."""
    return np.radians((280.46061837 + 360.98564736629 * (time_mjd - 51544.5) - ra_deg) % 360)


def baseline_uv(baselines_m: Array, hours: Array, dec: float) -> Array:
    """Geocentric baselines (M, 3) projected on the sky, (M, 2) in metres."""
    x, y, z = baselines_m.T
    towards = x * np.cos(hours) - y * np.sin(hours)
    return np.c_[x * np.sin(hours) + y * np.cos(hours), z * np.cos(dec) - towards * np.sin(dec)]


def elevation_and_parallactic_angle(positions_m: Array, hours: Array, dec: float) -> tuple[Array, Array]:
    """In radians, for geocentric positions (..., 3) and Greenwich hour angles that broadcast against them."""
    x, y, z = np.moveaxis(positions_m, -1, 0)
    latitude, local = np.arctan2(z, np.hypot(x, y)), hours + np.arctan2(y, x)
    elevation = np.arcsin(np.sin(latitude) * np.sin(dec) + np.cos(latitude) * np.cos(dec) * np.cos(local))
    north = np.sin(latitude) * np.cos(dec) - np.cos(latitude) * np.sin(dec) * np.cos(local)
    return elevation, np.arctan2(np.cos(latitude) * np.sin(local), north)
