"""Conversions, and angles, places and times as Python callers give them: text, astropy values or numpy scalars."""

from typing import Any

import numpy as np

from uvmovie import units
from uvmovie.errors import InputError

UAS, MAS, DAYS_PER_YEAR, BOLTZMANN = units.ANGLE["uas"], units.ANGLE["mas"], 365.25, 1.380649e-23


def decimal_year(mjd: Any) -> Any:
    return 2000 + (mjd - 51544.5) / DAYS_PER_YEAR


def round_down(number: float) -> float:
    """To 1, 2 or 5 times a power of ten, for a scale bar or a key."""
    decade = 10 ** np.floor(np.log10(number))
    return float(decade * max(step for step in (1, 2, 5) if step == 1 or step * decade <= number))


def kelvin_per_jy(solid_angle_sr: Any, frequency_hz: float) -> Any:
    return 1e-26 * (units.LIGHT_M_PER_S / frequency_hz) ** 2 / (2 * BOLTZMANN * solid_angle_sr)


def _converted(quantity: Any, unit: str, example: str) -> float:
    try:
        value = np.asarray(quantity.to_value(unit), float)
    except ValueError, TypeError:
        value = np.array(np.nan)
    if value.size != 1 or not np.isfinite(value).all():
        raise InputError(f"{' '.join(str(quantity).split())} is not one angle. Write it like {example}.")
    return value.item()


def angle_rad(angle: Any) -> float:
    """From text such as '20 uas', or an astropy quantity."""
    if hasattr(angle, "to_value"):
        return _converted(angle, "rad", "20 * u.uas")
    try:
        return units.quantity(angle, units.ANGLE, "20 uas")
    except ValueError as error:
        raise InputError(f"{error}.") from None


def size_rad(size: Any) -> float:
    if (value := angle_rad(size)) <= 0:
        raise InputError(f"{size} has no size. Give an angle above zero.")
    return value


def degrees(angle: Any) -> float:
    """A plain number is in degrees already."""
    return float(angle) if isinstance(angle, int | float | np.number) else float(np.degrees(angle_rad(angle)))


def offset_rad(place: Any) -> tuple[float, float]:
    """East and north, from a pair of angles."""
    try:
        east, north = [place] if isinstance(place, str) else place
    except TypeError, ValueError:
        raise InputError(f"{place} is not a place. Give east and north, like ('1 mas', '-2 mas').") from None
    return angle_rad(east), angle_rad(north)


def mjd_of(time: Any) -> float:
    """From an astropy time, a datetime, a numpy date, an ISO date or an MJD."""
    if np.size(time) != 1:
        raise InputError(f"{np.size(time)} times were given. Give one at a time.")
    if hasattr(time, "mjd"):
        return np.asarray(time.utc.mjd, float).item()
    if hasattr(time, "to_value"):
        time = time.to_value("d") if time.unit.is_equivalent("d") else str(time)
    value = np.ravel(time)[0]
    try:
        return units.parse_mjd(value.astype("datetime64[us]") if isinstance(value, np.datetime64) else value)
    except ValueError as error:
        raise InputError(f"{error}.") from None


def redshift_of(redshift: Any) -> float:
    try:
        value = float(getattr(redshift, "value", redshift))
    except TypeError, ValueError:
        value = np.nan
    if not 0 < value < 20:
        raise InputError(f"{redshift} is not a redshift. Give a number above 0 and under 20, like 0.3365.")
    return value
