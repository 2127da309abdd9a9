"""Frames between the frames."""

from functools import cached_property, reduce
from typing import Any

import numpy as np

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.sampling import Array, blur, place_of, sample

# A feature is matched at this resolution, and may brighten or fade by this factor from one frame to the next.
MATCHED_BEAMS, MOST_CHANGE = 0.1, 3.0
MOST_STEPS, CORE_BEAMS, CORE_GRIP = 24, 0.5, 2.5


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


class Inbetweener:
    """A movie at any time. With a flow, features are carried along it from the frames on either side.

    Only light above a pixel's faintest can move, and none on the core. It moves if the flow finds it again in the
    other frame, or if it outshines the steady light, as a new knot does. So a steady jet and a flickering core stay.
    With no flow, one frame fades into the next.
    """

    def __init__(self, movie: Movie) -> None:
        self._movie, self._times, self._frames = movie, movie.times_mjd, movie.dataset("I")
        self._parts: tuple[int, list[Array]] = 0, []

    @cached_property
    def _steady(self) -> Array:
        return reduce(np.minimum, (self._frames[k] for k in range(len(self._times))))

    @cached_property
    def _free(self) -> Array:
        """0 on the core and 1 away from it. The brightest steady point is a core as far as it stands alone."""
        grid, reach = self._movie.grid, 1.5 * self._movie.resolution_rad
        beam = Beam.circular(CORE_BEAMS * self._movie.resolution_rad)
        smooth = blur(self._steady, grid, beam)
        smooth /= max(smooth.max(), 0.3 * blur(self._frames[0], grid, beam).max(), 1e-30)
        peak = place_of(grid, *np.unravel_index(smooth.argmax(), smooth.shape))
        around = sample(smooth, grid, peak + reach * np.exp(2j * np.pi * np.arange(24) / 24)).max()
        near = np.abs(place_of(grid, *np.indices(smooth.shape)) - peak) < reach
        return 1 - np.clip((0.6 - around) / 0.2, 0, 1) * near * (CORE_GRIP * smooth - 0.5).clip(0, 1)

    def _origins(self, flow: Array, days: float) -> list[Array]:
        """The row and column from which the flow brings light to each pixel in that time, by the midpoint rule."""
        grid = self._movie.grid
        places = place_of(grid, *np.indices(flow.shape))
        steps = int(np.clip(np.abs(flow).max() * abs(days) / (self._movie.resolution_rad / 2), 1, MOST_STEPS))
        for _ in range(steps):
            halfway = places - sample(flow, grid, places) * (days / steps / 2)
            places = places - sample(flow, grid, halfway) * (days / steps)
        return [grid.index(places.real), grid.index(places.imag)]

    def _carried(self, frame: Array, flow: Array, days: float) -> Array:
        """Flux is kept, so light thins out where the flow spreads, and a point that it streams from feeds nothing."""
        from scipy.ndimage import map_coordinates

        origins = self._origins(flow, days)
        (a, b), (c, d) = map(np.gradient, origins)
        return map_coordinates(frame, origins, order=3).clip(0) * (a * d - b * c).clip(0, MOST_CHANGE).astype(
            frame.dtype
        )

    def _split(self, after: int, flow: Array) -> list[Array]:
        """The moving light of the frames before and at `after`, and how far each pixel belongs to what stands."""
        if self._parts[0] == after:
            return self._parts[1]
        movie, gap = self._movie, self._times[after] - self._times[after - 1]
        early, late = (self._frames[k] - self._steady for k in (after - 1, after))
        stack = np.array([self._steady, early, late, self._carried(late, flow, -gap), self._carried(early, flow, gap)])
        smooth = blur(stack, movie.grid, Beam.circular(MATCHED_BEAMS * movie.resolution_rad))
        steady, here, there = np.split(smooth.clip(1e-6 * smooth.max() + 1e-30), [1, 3])
        shares = np.maximum(MOST_CHANGE * there / here, here / steady - 1).clip(0, 1) * self._free
        self._parts = after, [early * shares[0], late * shares[1], 1 - shares.max(0)]
        return self._parts[1]

    def at(self, mjd: float) -> Array:
        times, movie = self._times, self._movie
        if np.abs(times - mjd).min() < 1e-7 or len(times) == 1:
            return self._frames[np.abs(times - mjd).argmin()]
        after = int(np.clip(np.searchsorted(times, mjd), 1, len(times) - 1))
        faded = at_time(self._frames, times, mjd)
        flow, gap = movie.velocity(int(np.abs(movie.times_mjd - mjd).argmin())), times[after] - times[after - 1]
        # Over a gap in which the flow would cross the field several times, it says nothing of where things are.
        if flow is None or not 0 < np.abs(flow).max() * gap < 3 * movie.grid.fov_rad:
            return faded
        *moving, standing = self._split(after, flow)
        straight, moved = np.zeros_like(faded), np.zeros_like(faded)
        for k, part in zip((after - 1, after), moving, strict=True):
            weight = float(1 - abs(mjd - times[k]) / gap)
            straight += weight * self._frames[k]
            moved += weight * (self._carried(part, flow, mjd - times[k]) - part)
        return (straight + moved + standing * (faded - straight)).clip(0).astype(faded.dtype)
