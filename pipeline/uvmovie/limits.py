"""The largest job that uvmovie takes on. Anything larger is refused before the work starts."""

from collections.abc import Sequence

from uvmovie.errors import InputError
from uvmovie.units import format_angle

FILE_BYTES = 50 * 10**9
MANIFEST_BYTES, MANIFEST_DEPTH = 10**6, 12
PIXELS = 1024
FRAMES = 2000
FIELDS_OF_REACH = 5
MOVIE_PIXELS = 150 * 10**6
VISIBILITIES = 3 * 10**6
EQUIVARIANT_FRAME, EQUIVARIANT_SQUARES = 3000, 200 * 10**6
BYTES_PER_MOVIE_PIXEL = 80
BYTES_PER_VISIBILITY = 1000


def check_movie(name: str, frames: int, pixels: int, stokes: int = 1) -> None:
    if frames > FRAMES or pixels > PIXELS or stokes * frames * pixels**2 > MOVIE_PIXELS:
        raise InputError(
            f"{name}: {frames} frames of {pixels} pixels a side would need up to "
            f"{stokes * frames * pixels**2 * BYTES_PER_MOVIE_PIXEL / 1e9:.1f} GB; the limits are {FRAMES} frames, "
            f"{PIXELS} pixels a side and {MOVIE_PIXELS // 10**6} million pixels in all. "
            "Lengthen frames or lower image.pixels."
        )


def check_places(name: str, places_rad: Sequence[tuple[float, float] | None], fov_rad: float) -> None:
    """A path is sampled at the pixel's size all along, so one in the wrong unit would have no end of samples."""
    reach = max((abs(offset) for place in places_rad if place for offset in place), default=0)
    if reach > FIELDS_OF_REACH * fov_rad:
        raise InputError(
            f"{name}: path or core reaches {format_angle(reach)} from the centre, and the field is "
            f"{format_angle(fov_rad)} across. Check the unit."
        )


def check_visibilities(name: str, count: int) -> None:
    if count > VISIBILITIES:
        raise InputError(
            f"{name}: about {count:,} visibilities after averaging would need {count * BYTES_PER_VISIBILITY / 1e9:.0f}"
            f" GB; the limit is {VISIBILITIES:,}. Set averaging to a longer time, or image fewer files."
        )


def check_equivariant(name: str, counts: Sequence[int]) -> None:
    """Each frame's pseudo-inverse is a dense matrix."""
    if max(counts) > EQUIVARIANT_FRAME or sum(int(count) ** 2 for count in counts) > EQUIVARIANT_SQUARES:
        raise InputError(
            f"{name}: method: equivariant takes at most {EQUIVARIANT_FRAME} visibilities in a frame, and "
            f"{EQUIVARIANT_SQUARES:,} for their squares summed over frames; the largest frame has {max(counts)}. "
            "Set averaging to a longer time, or leave method out."
        )
