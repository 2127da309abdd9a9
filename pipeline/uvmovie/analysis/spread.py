"""Posterior samples -> each pixel's error, and the map of variability."""

import numpy as np
from scipy.ndimage import gaussian_filter

from uvmovie.analysis.sampling import Array, low_pass
from uvops.grid import Grid

# These were chosen on the simulated campaigns of benchmarks/skies.py.
USUAL_DETAIL, SCALES, EVENING = 0.065, (0.75, 1.15), 0.2
BRIGHT, MOST_EVENING = 0.1, 1.25


class Spread:
    """Gathers samples about a movie, one at a time."""

    def __init__(self, movie: Array, grid: Grid, resolution_rad: float) -> None:
        self._movie, self._grid, self._resolution_rad, self._count = movie, grid, resolution_rad, 0
        self._squares, self._motion_squares = np.zeros_like(movie), np.zeros_like(movie[0])
        self._coarse_motion = 0.0

    def add(self, sample: Array) -> None:
        error = sample - self._movie
        self._motion_squares += error.var(0)
        self._coarse_motion += self._coarse_variance(error)
        self._squares += np.square(error, error)
        self._count += 1

    def std(self) -> Array:
        """The rms about the movie. A dozen samples give a noisy one, so it is pooled with its nearest neighbours
        and drawn a little towards its mean."""
        width, sizes = 0.06 * self._resolution_rad / self._grid.pixel_rad, np.abs(self._movie)
        rms = np.sqrt(gaussian_filter(self._squares / self._count, (0.5, width, width))) + np.float32(1e-30)
        bright = sizes >= BRIGHT * sizes.max((1, 2), keepdims=True)
        level = rms[bright].mean()
        rms *= ((level / rms) ** EVENING).clip(max=MOST_EVENING)
        return rms * np.float32(level / rms[bright].mean() * self._scale(bright))

    def _scale(self, bright: Array) -> float:
        """Samples have much the same unseen detail whatever the sky. A movie with more such detail than usual has
        also missed more, and a smooth one less."""
        some = slice(None, None, len(bright) // 50 + 1)
        movie, bright = self._movie[some], bright[some]
        fine = (movie - low_pass(movie, self._grid, 2 / self._resolution_rad))[bright]
        detail = np.linalg.norm(fine) / (np.linalg.norm(movie[bright]) + 1e-30)
        return float(np.clip(np.sqrt(detail / USUAL_DETAIL), *SCALES))

    def variability(self) -> Array:
        """(N, N): how much each pixel changes, over the error of that change."""
        return self._movie.std(0) / np.sqrt(gaussian_filter(self._motion_squares / self._count, 1) + 1e-30)

    def motion_fixed(self) -> float:
        """The share of the source's variance in time, at half the beam, that the data fix and not the prior."""
        seen = self._coarse_variance(self._movie)
        return seen / (seen + self._coarse_motion / self._count + 1e-30)

    def _coarse_variance(self, frames: Array) -> float:
        starts = np.arange(0, self._grid.pixels, max(1, round(self._resolution_rad / 2 / self._grid.pixel_rad)))
        return float(np.add.reduceat(np.add.reduceat(frames, starts, 2), starts, 1).var(0).sum())
