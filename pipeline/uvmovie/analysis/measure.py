"""The numbers that people quote, each with its 95% interval from the posterior samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from uvmovie.analysis import paths, polarised
from uvmovie.analysis import ring as rings
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.sampling import Array, blur, low_pass
from uvmovie.units import ANGLE

UAS, MAS, DAYS_PER_YEAR = ANGLE["uas"], ANGLE["mas"], 365.25
Corners = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Measurements:
    """`corners` are (east, north) offsets in radians of a path to use in place of the ring or ridge."""

    result: Movie
    corners: Corners | None = None

    @cached_property
    def frames(self) -> Array:
        return self.result.read("I")

    @cached_property
    def ring(self) -> rings.Ring | None:
        return rings.find_ring(self.frames.mean(0), self.result.grid, self.result.resolution_rad)

    @cached_property
    def track(self) -> paths.Track | None:
        if self.corners is not None:
            return paths.Track.through(np.array([north + 1j * east for east, north in self.corners]), self.result.grid)
        return (
            None if self.ring else paths.find_ridge(self.frames.mean(0), self.result.grid, self.result.resolution_rad)
        )

    def spacetime(self, frames: Array) -> tuple[Array, Array]:
        """Positions (degrees east of north round a ring, or radians along a path), and brightness (T, positions)."""
        if self.track is not None:
            return self.track.distance_rad, self.track.profiles(frames, self.result.grid)
        assert self.ring is not None
        return np.degrees(rings.ANGLES), rings.unwrap(self.ring, frames, self.result.grid)

    def _trusted_profiles(self, frames: Array) -> tuple[Array, Array]:
        """In a wide field, bumps finer than the beam would pass for knots."""
        result = self.result
        return self.spacetime(blur(frames, result.grid, result.beam) if result.is_wide else frames)

    def _numbers(self, frames: Array, sample: int | None = None) -> dict[str, Any]:
        grid, times = self.result.grid, self.result.times_mjd
        numbers: dict[str, Any] = {"flux_jy": frames.sum((1, 2), dtype=float)}
        speed, ring = None, None
        if self.ring is not None:
            ring = rings.recentred(self.ring, frames.mean(0), grid)
            found = rings.measure_ring(ring, frames, grid)
            numbers |= {
                "diameter_uas": found["diameter"] / UAS,
                "width_uas": found["width"] / UAS,
                "angle_deg": found["side"],
            }
            speed = paths.pattern_speed(rings.unwrap(ring, frames, grid), times, 360 / len(rings.ANGLES), periodic=True)
        if "Q" in self.result:
            numbers |= polarised.measure(self.result, frames, ring.centre if ring else None, sample)
        numbers |= {f"mean_{name}": values.mean() for name, values in numbers.items()}
        if speed is not None:
            numbers["rotation_deg_per_day"] = speed
        if self.track is not None:
            distance, profiles = self._trusted_profiles(frames)
            relative = profiles / (profiles.mean(0) + 0.01 * profiles.max())
            speed = paths.pattern_speed(relative, times, distance[1], periodic=False)
            numbers |= {} if speed is None else {"speed_mas_per_year": speed / MAS * DAYS_PER_YEAR}
        return numbers

    @cached_property
    def numbers(self) -> dict[str, dict[str, Any]]:
        """name -> value, and with samples also low and high. Names that start with mean_ are over all frames."""
        from scipy.special import stdtrit

        count = self.result.sample_count
        drawn = [self._numbers(self.result.read("samples", k), k) for k in range(count)]
        if count:
            # Samples share the movie's guess at detail finer than the beam, so intervals also span half of that.
            seen = low_pass(self.frames, self.result.grid, 1 / self.result.resolution_rad)
            drawn.append(self._numbers((self.frames + seen) / 2))
        entries = {}
        for name, value in self._numbers(self.frames).items():
            errors = np.array([numbers[name] - value for numbers in drawn])
            if np.iscomplexobj(value):
                fold = polarised.FOLDS.get(name, 1)
                errors = np.angle([numbers[name] * np.conj(value) for numbers in drawn], deg=True) / fold
                value = np.angle(value, deg=True) % 360 / fold
            entries[name] = {"value": value}
            if count:
                half = np.hypot(stdtrit(count, 0.975) * np.sqrt((errors[:-1] ** 2).mean(0)), errors[-1])
                entries[name] |= {"low": value - half, "high": value + half}
        return entries

    @cached_property
    def knots(self) -> list[paths.Knot]:
        if "speed_mas_per_year" not in self.numbers:
            return []
        distance, profiles = self._trusted_profiles(self.frames)
        speed = self.numbers["speed_mas_per_year"]["value"] * MAS / DAYS_PER_YEAR
        return paths.follow_knots(profiles, self.result.times_mjd, distance, self.result.resolution_rad, speed)

    def columns(self, *names: str) -> dict[str, Any]:
        """A table with a row for each frame; empty if these were not measured."""
        parts = ("value", "low", "high") if self.result.sample_count else ("value",)
        measured = all(name in self.numbers for name in names)
        table = {"mjd": self.result.times_mjd.round(6).tolist() if measured else []}
        for name in names:
            for part in parts:
                values = np.round(self.numbers[name][part], 5).tolist() if measured else []
                table[name if part == "value" else f"{name}_{part}"] = values
        return table

    def polarisation_columns(self) -> dict[str, Any]:
        return self.columns(*(name for name in polarised.COLUMNS if name in self.numbers))

    def summary(self) -> dict[str, Any]:
        ring, scale = self.ring, DAYS_PER_YEAR / MAS
        knots = [
            {
                "first_mjd": knot.times[0],
                "last_mjd": knot.times[-1],
                "mean_distance_mas": knot.distances_rad.mean() / MAS,
            }
            | dict(zip(("speed_mas_per_year", "standard_error"), np.multiply(knot.line(), scale), strict=True))
            for knot in self.knots
        ]
        centre = None if ring is None else {"east_uas": ring.centre.imag / UAS, "north_uas": ring.centre.real / UAS}
        return {"mjd": self.result.times_mjd, "ring_centre": centre, **self.numbers, "knots": knots}


RING_COLUMNS = ("diameter_uas", "width_uas", "angle_deg", "flux_jy")
