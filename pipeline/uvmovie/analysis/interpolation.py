"""Frames between the frames."""

from functools import cached_property, reduce
from typing import Any

import numpy as np

from uvmovie.analysis.movie import Movie
from uvmovie.analysis.sampling import Array, place_of, sample

MOST_STEPS = 24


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
    """A movie at any time. With a flow, whatever lies above each pixel's faintest is carried along it from the
    frames on either side, so that features move while a steady core and jet stay put. With none, frames fade."""

    def __init__(self, movie: Movie) -> None:
        self._movie, self._stacks, times = movie, [movie.dataset("I")], [movie.times_mjd]
        if "between" in movie:
            self._stacks.append(movie.dataset("between/I"))
            times.append(movie.mjd_of_hours(movie.read("between/times")))
        places = [(stack, index) for stack, own in enumerate(times) for index in range(len(own))]
        self._times, first = np.unique(np.concatenate(times).round(8), return_index=True)
        self._places = [places[k] for k in first]

    def _frame(self, number: int) -> Array:
        stack, index = self._places[number]
        return self._stacks[stack][index]

    @cached_property
    def _steady(self) -> Array:
        return reduce(np.minimum, map(self._frame, range(len(self._times))))

    def _carried(self, frame: Array, flow: Array, days: float) -> Array:
        """Each pixel takes the light from where the flow would have brought it, by the midpoint rule."""
        from scipy.ndimage import map_coordinates

        grid = self._movie.grid
        places = place_of(grid, *np.indices(frame.shape))
        steps = int(np.clip(np.abs(flow).max() * abs(days) / (self._movie.resolution_rad / 2), 1, MOST_STEPS))
        for _ in range(steps):
            halfway = places - sample(flow, grid, places) * (days / steps / 2)
            places = places - sample(flow, grid, halfway) * (days / steps)
        moved = map_coordinates(frame - self._steady, [grid.index(places.real), grid.index(places.imag)], order=3)
        return self._steady + moved.clip(0)

    def at(self, mjd: float) -> Array:
        times, movie = self._times, self._movie
        if np.abs(times - mjd).min() < 1e-7 or len(times) == 1:
            return self._frame(int(np.abs(times - mjd).argmin()))
        after = int(np.clip(np.searchsorted(times, mjd), 1, len(times) - 1))
        flow = movie.velocity(int(np.abs(movie.times_mjd - mjd).argmin()))
        # Over a gap in which the flow would cross the field several times, it says nothing of where things are.
        if flow is None or np.abs(flow).max() * (times[after] - times[after - 1]) > 3 * movie.grid.fov_rad:
            near = range(max(after - 2, 0), min(after + 2, len(times)))
            return at_time(np.array([self._frame(k) for k in near]), times[near], mjd)
        early, late = (self._carried(self._frame(k), flow, mjd - times[k]) for k in (after - 1, after))
        return early + (late - early) * float((mjd - times[after - 1]) / (times[after] - times[after - 1]))
