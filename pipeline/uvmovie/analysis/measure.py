"""The numbers that people quote, each with its 95% interval from the posterior samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from uvmovie.analysis import paths, polarised, spectra
from uvmovie.analysis import ring as rings
from uvmovie.analysis.components import decompose
from uvmovie.analysis.intervals import Interval, flat, spread, student
from uvmovie.analysis.kinematics import Kinematics
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import DAYS_PER_YEAR, MAS, UAS
from uvmovie.analysis.ridge import measure_ridge, opening_angle
from uvmovie.analysis.sampling import Array, blur, low_pass, restore

MAS_PER_YEAR = DAYS_PER_YEAR / MAS
Corners = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Measurements:
    """Offsets are (east, north) in radians: `corners` of a path to use in place of the ring or ridge, and a place
    `core_rad` near the core."""

    result: Movie
    corners: Corners | None = None
    core_rad: tuple[float, float] | None = None
    redshift: float | None = None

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
        if self.ring is not None:
            return None
        core = complex(self.kinematics.decomposition.core_rad.mean()) if self.kinematics else 0j
        return paths.find_ridge(self.frames.mean(0), self.result.grid, self.result.resolution_rad, core)

    @cached_property
    def kinematics(self) -> Kinematics | None:
        """A ring is not cut into components, unless the user has pointed to a core or a path."""
        if self.ring is not None and self.corners is None and self.core_rad is None:
            return None
        movie, core = self.result, None if self.core_rad is None else complex(*self.core_rad[::-1])
        found = decompose(movie, self.frames, core)
        if found is None:
            return None
        return Kinematics(found, movie.times_mjd, movie.frequency_hz, movie.resolution_rad, self.redshift)

    @cached_property
    def ridge(self) -> list[dict[str, Any]]:
        movie, beam = self.result, self.result.round_beam
        if self.track is None or self.kinematics is None:
            return []
        means = [self.frames.mean(0), *(movie.read("samples", k).mean(0) for k in range(movie.sample_count))]
        stack, *drawn = (restore(mean, movie.grid, beam) for mean in means)
        rows = measure_ridge(self.track, stack, drawn, movie.grid, beam.mean_rad, float(np.median(movie.noise_jy)))
        if scale := self.kinematics.parsec_per_mas:
            rows = [
                row | {"distance_pc": row["distance_mas"] * scale, "width_pc": row["width_mas"].times(scale)}
                for row in rows
            ]
        return rows

    @property
    def opening_angle(self) -> Interval | None:
        return opening_angle(self.ridge)

    def index_spacetime(self) -> tuple[Array, Array, Array]:
        """Positions as for `spacetime`; the spectral index (T, positions) on the ring or ridge; and its one-sigma
        error. Both are NaN where the data do not fix the index."""
        if self.track is not None:
            return self.track.distance_rad, *spectra.index_at(self.result, self.track.places)
        assert self.ring is not None
        return np.degrees(rings.ANGLES), *spectra.index_at(self.result, self.ring.places(np.ones(1))[:, 0])

    @cached_property
    def index_rows(self) -> list[dict[str, Any]]:
        """The same as a table, with a row for every half beam along a ridge."""
        positions, index, sigma = self.index_spacetime()
        name, size = ("distance_mas", MAS) if self.track else ("angle_deg", 1)
        step = max(1, int(self.result.resolution_rad / 2 / positions[1])) if self.track else 2
        return [
            {"mjd": mjd, name: positions[k] / size, "spectral_index": Interval.about(index[t, k], 2 * sigma[t, k])}
            for t, mjd in enumerate(self.result.times_mjd)
            for k in range(0, len(positions), step)
            if np.isfinite(index[t, k])
        ]

    @cached_property
    def core_shift(self) -> list[dict[str, Any]]:
        if self.track is None or self.kinematics is None:
            return []
        inner = np.interp(2 * self.result.resolution_rad, self.track.distance_rad, self.track.places)
        return spectra.core_shift(self.result, np.exp(1j * np.angle(inner - self.track.places[0])))

    def spacetime(self, frames: Array) -> tuple[Array, Array]:
        """Positions (degrees east of north round a ring, or radians along a path), and brightness (T, positions)."""
        if self.track is not None:
            return self.track.distance_rad, self.track.profiles(frames, self.result.grid)
        assert self.ring is not None
        return np.degrees(rings.ANGLES), rings.unwrap(self.ring, frames, self.result.grid)

    def _changing_profiles(self, frames: Array) -> tuple[Array, float]:
        """Brightness along the path over its mean in time, and the step. Detail finer than the beam is left out."""
        result = self.result
        distance, profiles = self.spacetime(blur(frames, result.grid, result.beam) if result.is_wide else frames)
        return profiles / (profiles.mean(0) + 0.01 * profiles.max() + 1e-30), distance[1]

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
        if self.track is not None and len(times) > 2:
            profiles, step = self._changing_profiles(frames)
            numbers["speed_mas_per_year"] = (paths.pattern_speed(profiles, times, step, False) or 0) * MAS_PER_YEAR
        return numbers

    @cached_property
    def numbers(self) -> dict[str, dict[str, Any]]:
        """name -> value, and with samples also low and high. Names that start with mean_ are over all frames."""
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
                half = np.hypot(spread(errors[:-1], 0), errors[-1])
                entries[name] |= {"low": value - half, "high": value + half}
        return entries | self._pattern_speed(entries.get("speed_mas_per_year")) | self._rotation()

    def _pattern_speed(self, entry: dict[str, Any] | None) -> dict[str, Any]:
        """Its interval also spans what one epoch more or less would do to it, which three epochs cannot tell."""
        if entry is None:
            return {}
        if len(self.result) < 4:
            return {"speed_mas_per_year": {"value": entry["value"]}}
        profiles, step = self._changing_profiles(self.frames)
        error, groups = paths.jackknife_speed(profiles, self.result.times_mjd, step)
        half = np.hypot(entry.get("high", entry["value"]) - entry["value"], student(groups - 1) * error * MAS_PER_YEAR)
        return {"speed_mas_per_year": Interval.about(entry["value"], half)._asdict()}

    def _rotation(self) -> dict[str, Any]:
        """A rate that was fitted to the data takes the place of the one that is read off the frames."""
        fitted = (self.result.checks.get("flow") or {}).get("rotation_deg_per_day")
        return {"rotation_deg_per_day": {k: v for k, v in fitted.items() if v is not None}} if fitted else {}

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
        ring, kinematics, opening = self.ring, self.kinematics, self.opening_angle
        motions = [flat(row) for row in kinematics.motions] if kinematics else []
        centre = None if ring is None else {"east_uas": ring.centre.imag / UAS, "north_uas": ring.centre.real / UAS}
        core = kinematics.decomposition.core_rad.mean() / MAS if kinematics else None
        return {
            "mjd": self.result.times_mjd,
            "ring_centre": centre,
            **self.numbers,
            "core": None if core is None else {"east_mas": core.imag, "north_mas": core.real},
            "knots": [row | {"mean_distance_mas": row["distance_mas"]} for row in motions if row["kind"] == "knot"],
            "kinematics": motions,
            "opening_angle_deg": opening and opening._asdict(),
            "core_shift": [flat(row) for row in self.core_shift],
            "spectral_index": [flat(row) for row in self.index_rows] if "spectral_index" in self.result else [],
        }


RING_COLUMNS = ("diameter_uas", "width_uas", "angle_deg", "flux_jy")
