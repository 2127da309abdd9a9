"""The pixel grid, which owns every convention that links pixels to the sky."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

RAD_PER_UAS = np.pi / 180 / 3600e6


@dataclass(frozen=True)
class Grid:
    """A square image. Row 0 is north, column 0 is east, and the phase centre is at pixel (N - 1) / 2.

    V(u, v) = sum of I(x, y) exp(+2 pi i (u x + v y)), with x east and y north.
    """

    pixels: int
    fov_rad: float

    @property
    def pixel_rad(self) -> float:
        return self.fov_rad / self.pixels

    @property
    def centre(self) -> float:
        return (self.pixels - 1) / 2

    @property
    def offsets_rad(self) -> NDArray[np.float64]:
        """The eastward offset of each column, which is also the northward offset of each row."""
        return self.offset_rad(np.arange(self.pixels))

    def offset_rad(self, index: ArrayLike) -> NDArray[np.float64]:
        return (self.centre - np.asarray(index, float)) * self.pixel_rad

    def index(self, offset_rad: ArrayLike) -> NDArray[np.float64]:
        """The fractional column of an eastward offset, or row of a northward one."""
        return self.centre - np.asarray(offset_rad, float) / self.pixel_rad

    def pixels_needed(self, max_uv: float) -> int:
        """The fewest pixels that sample a baseline of `max_uv` wavelengths twice in each fringe."""
        return int(np.ceil(2 * max_uv * self.fov_rad))


def cosine_basis(pixels: int, modes: int, shift: float = 0.0) -> NDArray[np.float64]:
    """(pixels, modes) cosines of mean square 1; mode k has k / 2 cycles across the field.

    They are sampled so that what they draw moves by `shift`, a fraction of the field, towards higher indices.
    """
    basis = np.sqrt(2) * np.cos(np.pi * np.outer((np.arange(pixels) + 0.5) / pixels - shift, np.arange(modes)))
    basis[:, 0] = 1
    return basis


def resampler(old: int, new: int, shift: float = 0.0) -> NDArray[np.float64]:
    """(new, old): smooth interpolation along one axis onto another pixel count for the same field."""
    modes = min(old, new)
    return cosine_basis(new, modes, shift) @ cosine_basis(old, modes).T / old
