"""Polarisation as ticks along the electric vector."""

from typing import Any

import numpy as np

from uvmovie.analysis import polarised
from uvmovie.analysis.beam import Beam
from uvmovie.analysis.interpolation import at_time
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import round_down
from uvmovie.analysis.sampling import Array, blur, place_of

TICKS_ACROSS, FAINTEST, SIGMAS = 28, 0.1, 2.0
TICK_COLOUR = "#35e0ff"


class Ticks:
    """Lengths follow the polarised brightness, on one scale for the whole movie. No tick is drawn where that
    is faint, under two sigma, or under 1% of the total intensity. `compressed` takes its square root."""

    def __init__(self, result: Movie, beam: Beam | None, compressed: bool) -> None:
        self._result, grid = result, result.grid
        beam = beam or Beam(0.25 * result.resolution_rad, 0.25 * result.resolution_rad, 0)
        frames, total = polarised.blur_linear(polarised.linear(result), grid, beam), result.read("I")
        self.frames, variance = frames, np.zeros(frames.shape)
        for k in range(result.sample_count):
            error = polarised.blur_linear(polarised.linear(result, k), grid, beam) - frames
            variance += np.abs(error) ** 2 / (2 * result.sample_count)
        size = np.abs(frames)
        self._power = 0.5 if compressed else 1.0
        self._peak = float(np.quantile(size.max((1, 2)), 0.95)) or 1.0
        faintest = self._peak * FAINTEST ** (1 / self._power)
        self.shown = (size > faintest) & (size**2 > SIGMAS**2 * variance) & (size > 0.01 * blur(total, grid, beam))
        self._step = max(1, round(min(grid.pixels / TICKS_ACROSS, 0.6 * result.resolution_rad / grid.pixel_rad)))
        self._some = np.s_[..., self._step // 2 :: self._step, self._step // 2 :: self._step]
        self._places = place_of(grid, *np.indices(frames.shape[1:]))[self._some]
        self._kept = (frames * self.shown)[self._some]

    def _half_length_rad(self, polarised_jy: Any) -> Any:
        return 0.9 * self._step * self._result.grid.pixel_rad * (polarised_jy / self._peak) ** self._power

    def key(self, scale: float, unit: str) -> tuple[float, str]:
        """The length of a tick and what it stands for, in the `unit` that `scale` makes of Jy per pixel."""
        value = round_down(self._peak * scale)
        words = f"P = {value:g} {'× ' if unit.endswith('K') else ''}{unit}{', length ∝ √P' if self._power < 1 else ''}"
        return 2 * self._half_length_rad(value / scale), words

    def at(self, mjd: float | None) -> Array:
        """(K, 2): the two ends of each tick, as north + i east in radians, at a time or for the mean frame."""
        parts, times = (self._kept.real, self._kept.imag), self._result.times_mjd
        q, u = (part.mean(0) if mjd is None else at_time(part, times, mjd) for part in parts)
        lengths = (np.hypot(q, u) / self._peak) ** self._power
        half = self._half_length_rad(np.hypot(q, u)) * np.exp(0.5j * np.arctan2(u, q))
        return np.stack([self._places - half, self._places + half], -1)[lengths > FAINTEST]
