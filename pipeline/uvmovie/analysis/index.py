"""The spectral index of a movie in several bands, and its error."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from uvmovie.analysis.beam import Beam
from uvops.grid import Grid

Frames = NDArray[np.float32]
# The bands are compared at this share of the lowest band's beam, where that band still has a say.
RESOLUTION = 0.4


class IndexSpread:
    """`value` (T, N, N) is the slope of log brightness against log frequency, for a movie (B, T, N, N)."""

    def __init__(self, movie: Frames, grid: Grid, bands_hz: NDArray[np.float64], widest: Beam) -> None:
        logs = np.log(bands_hz) - np.log(bands_hz).mean()
        self._slope, self._sigma = (
            (logs / (logs @ logs)).astype("f4"),
            RESOLUTION * widest.mean_rad / grid.pixel_rad / 2.355,
        )
        self.value = self._index(movie)
        self._squares, self._count = np.zeros_like(self.value), 0

    def _index(self, movie: Frames) -> Frames:
        return np.tensordot(
            self._slope, np.log(gaussian_filter(movie, self._sigma, axes=(2, 3)) + np.float32(1e-30)), 1
        )

    def add(self, sample: Frames) -> None:
        self._squares += (self._index(sample) - self.value) ** 2
        self._count += 1

    def std(self, scale_errors: NDArray[np.float64]) -> Frames:
        """From the samples, and from each band's fractional error of flux scale, which no sample holds."""
        pooled = gaussian_filter(self._squares / self._count, self._sigma / 2, axes=(1, 2))
        return np.sqrt(pooled + np.float32(((self._slope * scale_errors) ** 2).sum()))
