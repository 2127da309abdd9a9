"""Frames between the frames."""

from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.sampling import Array, blur, place_of, sample

# A feature is matched at this resolution, and may brighten or fade by this factor from one frame to the next.
MATCHED_BEAMS, MOST_CHANGE = 0.1, 3.0
# A knot within the first of the core is still inside it, and it comes out over the second.
LEAD_BEAMS, EDGE_BEAMS = 0.1, 0.3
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


class Core(NamedTuple):
    """The brightest steady point, its steady light (N, N), and how far it is a core: 1 if it stands alone."""

    place_rad: complex
    light: Array
    strength: float


class Inbetweener:
    """A movie at any time. With a flow, features are carried along it from the frames on either side.

    Only light above a pixel's faintest, and beyond the core's own flicker, can move. It moves if the flow finds it
    again in the other frame, if it outshines the steady light, or if the flow brought it out of the core. So a steady
    jet and a flickering core stay put. With no flow, one frame fades into the next.
    """

    def __init__(self, movie: Movie) -> None:
        self._movie, self._times, self._frames = movie, movie.times_mjd, movie.dataset("I")
        self._parts: tuple[int, list[Array]] = 0, []

    @cached_property
    def _places(self) -> Array:
        return place_of(self._movie.grid, *np.indices(self._frames.shape[1:]))

    @cached_property
    def _steady(self) -> Array:
        return reduce(np.minimum, (self._frames[k] for k in range(len(self._times))))

    @cached_property
    def _core(self) -> Core:
        grid, beam_rad = self._movie.grid, self._movie.resolution_rad
        smooth, first = blur(np.array([self._steady, self._frames[0]]), grid, Beam.circular(beam_rad / 2))
        peak, height = self._places.flat[smooth.argmax()], max(smooth.max(), 1e-30)
        around = sample(smooth, grid, peak + 1.5 * beam_rad * np.exp(2j * np.pi * np.arange(24) / 24)).max()
        strength = float(
            np.clip((0.6 - around / height) / 0.2, 0, 1) * np.clip(10 * height / max(first.max(), height) - 1, 0, 1)
        )
        near = (2 - 2 * np.abs(self._places - peak) / beam_rad).clip(0, 1)
        return Core(peak, (strength * near * self._steady).astype(np.float32), strength)

    def _behind(self, places: Array, flow: Array, lead_beams: float = 0) -> Array:
        """1 for places on the core's streamline that are upstream of it, or up to `lead_beams` beyond it."""
        heading = np.exp(1j * np.angle(sample(flow, self._movie.grid, places)))
        offsets = (places - self._core.place_rad) / heading / self._movie.resolution_rad
        return (
            self._core.strength
            * (np.abs(offsets.imag) < 1)
            * (0.5 + (lead_beams - offsets.real) / EDGE_BEAMS).clip(0, 1)
        )

    def _flicker(self, index: int, flow: Array) -> float:
        """How much brighter than at its faintest the core is, judged on the side where no knot can be."""
        light, lit = self._core.light, self._core.light > 0
        weights = light[lit].astype(float) * self._behind(self._places[lit], flow)
        return float(weights @ (self._frames[index] - self._steady)[lit] / (weights @ light[lit] + 1e-60))

    def _origins(self, flow: Array, days: float) -> Array:
        """The place from which the flow brings light to each pixel in that time, by the midpoint rule."""
        grid, places = self._movie.grid, self._places
        steps = int(np.clip(np.abs(flow).max() * abs(days) / (self._movie.resolution_rad / 2), 1, MOST_STEPS))
        for _ in range(steps):
            halfway = places - sample(flow, grid, places) * (days / steps / 2)
            places = places - sample(flow, grid, halfway) * (days / steps)
        return places

    def _carried(self, frame: Array, origins: Array) -> Array:
        """Flux is kept, so light thins out where the flow spreads, and a point that it streams from feeds nothing."""
        from scipy.ndimage import map_coordinates

        indices = [self._movie.grid.index(part) for part in (origins.real, origins.imag)]
        (a, b), (c, d) = map(np.gradient, indices)
        return map_coordinates(frame, indices, order=3).clip(0) * (a * d - b * c).clip(0, MOST_CHANGE).astype("f4")

    def _split(self, after: int, flow: Array) -> list[Array]:
        """The moving light of the frames before and at `after`."""
        if self._parts[0] == after:
            return self._parts[1]
        movie, gap, light = self._movie, self._times[after] - self._times[after - 1], self._core.light
        early, late = (
            (self._frames[k] - self._steady - self._flicker(k, flow) * light).clip(0) for k in (after - 1, after)
        )
        origins = self._origins(flow, gap)
        stack = [
            self._steady,
            early,
            late,
            self._carried(late, self._origins(flow, -gap)),
            self._carried(early, origins),
        ]
        smooth = blur(np.array(stack), movie.grid, Beam.circular(MATCHED_BEAMS * movie.resolution_rad))
        steady, here, there = np.split(smooth.clip(1e-6 * smooth.max() + 1e-30), [1, 3])
        shares = np.maximum(MOST_CHANGE * there / here, here / steady - 1).clip(0, 1)
        shares[1] = np.maximum(shares[1], self._behind(origins, flow, LEAD_BEAMS))
        self._parts = after, [early * shares[0], late * shares[1]]
        return self._parts[1]

    def at(self, mjd: float) -> Array:
        times, movie = self._times, self._movie
        if np.abs(times - mjd).min() < 1e-7 or len(times) == 1:
            return self._frames[np.abs(times - mjd).argmin()]
        after = int(np.clip(np.searchsorted(times, mjd), 1, len(times) - 1))
        flow, gap = movie.velocity(int(np.abs(movie.times_mjd - mjd).argmin())), times[after] - times[after - 1]
        # Over a gap in which the flow would cross the field several times, it says nothing of where things are.
        if flow is None or not 0 < np.abs(flow).max() * gap < 3 * movie.grid.fov_rad:
            return at_time(self._frames, times, mjd)
        share, pair = (mjd - times[after - 1]) / gap, (after - 1, after)
        moving, origins = self._split(after, flow), [self._origins(flow, mjd - times[k]) for k in pair]
        early, late = map(self._carried, moving, origins, strict=True)
        # Light that would have to go back through the core had not yet left it, and then it left at full strength.
        late = late * (1 - (self._behind(self._places, flow) - self._behind(origins[1], flow)).clip(0))
        early = early + (late - early).clip(0) * self._behind(origins[0], flow, LEAD_BEAMS)
        still = [self._frames[k] - part for k, part in zip(pair, moving, strict=True)]
        near = range(max(after - 2, 0), min(after + 2, len(times)))
        flickers = np.array([self._flicker(k, flow) for k in near])
        bend = at_time(flickers[:, None, None], times[near], mjd) - np.interp(mjd, times[near], flickers)
        frame = (1 - share) * (still[0] + early) + share * (still[1] + late) + bend * self._core.light
        return frame.clip(0).astype(np.float32)
