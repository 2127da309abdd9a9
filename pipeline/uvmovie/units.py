"""Quantities as people type them. astropy.units is case-sensitive, and too slow to import for a re-run."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

_ARCSEC = math.pi / 180 / 3600
_MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)
_DATES = ["%Y %m %d", *(form.format(m) for form in ("%d {} %Y", "{} %d %Y", "%Y {} %d") for m in ("%b", "%B"))]
JD_OF_MJD_ZERO = 2400000.5
LIGHT_M_PER_S = 299792458.0
SECONDS_PER_DAY = 86400.0


def _table(spellings: dict[str, float]) -> dict[str, float]:
    return {word.casefold(): size for words, size in spellings.items() for word in words.split()}


ANGLE = _table(
    {
        "uas µas muas microarcsec microarcsecond microarcseconds": 1e-6 * _ARCSEC,
        "mas milliarcsec milliarcsecond milliarcseconds": 1e-3 * _ARCSEC,
        "arcsec arcsecond arcseconds": _ARCSEC,
        "arcmin": 60 * _ARCSEC,
        "deg degree degrees": 3600 * _ARCSEC,
        "rad": 1,
    }
)
DURATION = _table(
    {
        "min mins minute minutes": 60,
        "s sec secs second seconds": 1,
        "h hr hrs hour hours": 3600,
        "d day days": SECONDS_PER_DAY,
    }
)
FLUX = _table({"Jy": 1, "mJy": 1e-3, "uJy µJy": 1e-6})
BASELINE = _table({"Glambda Gλ": 1e9, "Mlambda Mλ": 1e6, "klambda kλ": 1e3, "lambda λ": 1})


def quantity(text: object, units: dict[str, float], example: str) -> float:
    """A number and its unit, in radians, seconds, Jy or wavelengths."""
    match = re.fullmatch(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(\S*)\s*", str(text).casefold())
    if match and not match[2]:
        raise ValueError(f"{text} has no unit. Write it like '{example}'")
    if not match or match[2] not in units or not math.isfinite(float(match[1])):
        raise ValueError(f"{text!r} is not a number with a known unit. Write it like '{example}'")
    return float(match[1]) * units[match[2]]


def angle_unit(scale_rad: float) -> tuple[str, float]:
    """The unit in which angles of about this size read best, and its size in radians."""
    name = next((n for n in ("deg", "arcsec", "mas") if scale_rad >= ANGLE[n]), "uas")
    return name, ANGLE[name]


def format_angle(angle_rad: float) -> str:
    name, size = angle_unit(angle_rad)
    return f"{angle_rad / size:.4g} {name}"


def format_baseline(wavelengths: float) -> str:
    prefix, size = next(((p, s) for p, s in (("G", 1e9), ("M", 1e6), ("k", 1e3)) if wavelengths >= s), ("", 1))
    return f"{wavelengths / size:.3g} {prefix}lambda"


def _calendar_day(text: str) -> datetime | None:
    words = " ".join(re.findall(r"[A-Z]+|\d+", re.sub(r"(?<=\d)(ST|ND|RD|TH)\b", "", text)))
    for layout in _DATES:
        with suppress(ValueError):
            return datetime.strptime(words, layout)
    return None


def names_a_day(text: object) -> bool:
    """Whether this is a date or a whole MJD, with no time of day."""
    return parse_mjd(text) % 1 == 0 and ":" not in str(text)


def parse_mjd(text: object) -> float:
    """An MJD, from itself, a Julian date, or a date and time, which is UTC unless it has an offset.

    A date in numbers alone must start with the year, since 10/04/2017 has two readings.
    """
    typed = re.sub(r"\s*(?<![A-Z])\(?(UTC?|GMT)\)?$", "", str(text).strip().upper())
    if match := re.fullmatch(r"(?:MJD\s*)?(\d{5}(?:\.\d*)?)|(?:JD\s*)?(24\d{5}(?:\.\d*)?)", typed):
        return float(match[1]) if match[1] else float(match[2]) - JD_OF_MJD_ZERO
    moment = None
    match = re.fullmatch(r"([^:]+?)(?:(?:[\s,]+|T)([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?", typed)
    if match and (day := _calendar_day(match[1])):
        hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
        moment = day + timedelta(hours=hours, minutes=minutes, seconds=seconds)
    elif not re.search(r"[ T]\d\d[.,]", typed):  # Python would take 02.30 for 0.3 s after two.
        with suppress(ValueError):
            moment = datetime.fromisoformat(typed)
    if moment is None:
        raise ValueError(f"{text!r} is not a time that has one reading. Write it like '2017-04-11 03:30', or as an MJD")
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _MJD_ZERO) / timedelta(days=1)


def to_datetime(mjd: float) -> datetime:
    return _MJD_ZERO + timedelta(seconds=round(float(mjd) * SECONDS_PER_DAY))
