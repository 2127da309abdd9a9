"""Reading frames between their pixels, and blurring them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.analysis.beam import Beam
from uvops.grid import Grid
from uvops.scattering import gaussian_response

Array = NDArray[Any]


def sample(frames: Array, grid: Grid, places: Array) -> Array:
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


def restore(frames: Array, grid: Grid, beam: Beam) -> Array:
    """Jy per pixel -> Jy per beam."""
    return blur(frames, grid, beam) * beam.pixels(grid.pixel_rad)
