"""Reading frames between their pixels and between their times, and blurring them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.products.moviefile import Beam
from uvops.grid import Grid
from uvops.scattering import gaussian_response

Array = NDArray[Any]


def sample(frames: Array, grid: Grid, places: NDArray[np.complex128]) -> Array:
    """Frames (..., N, N) at `places`, given as north + i east in radians so that their angle is east of north.

    Bilinear, and 0 outside the field.
    """
    rows, columns = grid.index(places.real), grid.index(places.imag)
    inside = np.maximum(np.abs(places.real), np.abs(places.imag)) <= grid.fov_rad / 2
    top, left = (np.floor(index).clip(0, grid.pixels - 2).astype(int) for index in (rows, columns))
    down, right = ((part.clip(0, 1)).astype(np.float32) for part in (rows - top, columns - left))
    flat, corner = frames.reshape(*frames.shape[:-2], -1), top * grid.pixels + left
    upper, lower = (
        flat.take(k, -1) * (1 - right) + flat.take(k + 1, -1) * right for k in (corner, corner + grid.pixels)
    )
    return (upper * (1 - down) + lower * down) * inside


def place_of(grid: Grid, row: Any, column: Any) -> Any:
    return grid.offset_rad(row) + 1j * grid.offset_rad(column)


def blur(frames: Array, grid: Grid, beam: Beam) -> Array:
    """Convolve frames (..., N, N) with a beam, keeping their unit."""
    from scipy import fft

    size = fft.next_fast_len(grid.pixels + min(grid.pixels, int(2 * beam.major_rad / grid.pixel_rad) + 1))
    uv = np.stack(np.meshgrid(fft.rfftfreq(size, grid.pixel_rad), fft.fftfreq(size, grid.pixel_rad)), -1)
    response = gaussian_response(uv, beam.major_rad, beam.minor_rad, np.radians(beam.angle_deg)).astype(frames.dtype)
    return fft.irfft2(fft.rfft2(frames, (size, size)) * response, (size, size))[..., : grid.pixels, : grid.pixels]


def low_pass(frames: Array, grid: Grid, max_uv: float) -> Array:
    """Frames without the frequencies beyond the longest baseline: the most that a linear method could see."""
    from scipy import fft

    kept = (
        np.hypot(fft.fftfreq(grid.pixels, grid.pixel_rad)[:, None], fft.rfftfreq(grid.pixels, grid.pixel_rad)) <= max_uv
    )
    return fft.irfft2(fft.rfft2(frames) * kept, frames.shape[-2:])


def at_time(frames: Any, times: Array, time: float) -> Array:
    """A cubic through the nearest frames that never overshoots them; `frames` need only allow slicing."""
    if len(times) == 1:
        return np.asarray(frames[0])
    k = int(np.clip(np.searchsorted(times, time) - 1, 0, len(times) - 2))
    first = max(k - 1, 0)
    near, steps = np.asarray(frames[first : k + 3]), np.diff(times[first : k + 3])
    slopes, k = np.diff(near, axis=0) / steps[:, None, None].astype(near.dtype), k - first

    def tangent(other: int) -> Array:
        a, b = slopes[k], slopes[min(max(other, 0), len(slopes) - 1)]
        return np.divide(2 * a * b, a + b, np.zeros_like(a), where=a * b > 0) * float(steps[k])

    s = float((time - times[first + k]) / steps[k])
    bend = s * (1 - s) * ((1 - s) * tangent(k - 1) - s * tangent(k + 1))
    return near[k] + (near[k + 1] - near[k]) * (s * s * (3 - 2 * s)) + bend
