"""Space x time along a path, and the speeds in it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.sampling import Array, blur, sample
from uvops.grid import Grid

FAINTEST, PATTERN_FRAMES, JACKKNIFE_GROUPS = 1e-3, 5, 8


@dataclass(frozen=True)
class Track:
    """Evenly spaced `places` (north + i east, radians), and the half width of the strip at each."""

    places: NDArray[np.complex128]
    half_width_rad: Array

    @classmethod
    def through(
        cls, corners: NDArray[np.complex128], grid: Grid, half_width_rad: float = 0, opening: float = 0
    ) -> Track:
        lengths = np.r_[0, np.cumsum(np.abs(np.diff(corners)))]
        distance = np.linspace(0, lengths[-1], int(np.clip(2 * lengths[-1] / grid.pixel_rad, 8, 4 * grid.pixels)))
        return cls(np.interp(distance, lengths, corners), half_width_rad + opening * distance)

    @property
    def distance_rad(self) -> Array:
        return np.r_[0, np.cumsum(np.abs(np.diff(self.places)))]

    def distance_of(self, places: Array) -> Array:
        """How far along the track each place lies."""
        return self.distance_rad[np.abs(places[:, None] - self.places).argmin(1)]

    def profiles(self, frames: Array, grid: Grid) -> Array:
        """(T, places): the brightest point across the strip."""
        across = 1j * np.exp(1j * np.angle(np.gradient(self.places))) * self.half_width_rad
        return sample(frames, grid, self.places[:, None] + np.outer(across, np.linspace(-1, 1, 15))).max(-1)


def find_ridge(image: Array, grid: Grid, resolution_rad: float, core: complex) -> Track:
    """From the core outwards, along the direction in which most light lies at each distance, and across short gaps."""
    smooth = blur(image, grid, Beam(0.7 * resolution_rad, 0.7 * resolution_rad, 0)).clip(0)
    radii = np.arange(1, 0.9 * grid.fov_rad / resolution_rad, 0.25) * resolution_rad
    turns = np.exp(1j * np.linspace(0, 2 * np.pi, 180, endpoint=False))
    arcs = sample(smooth, grid, core + np.outer(radii, turns))
    heading = turns[(radii @ (arcs - np.median(arcs, 1, keepdims=True))).argmax()]
    headings: list[complex] = []
    lit = 3
    for arc in arcs:
        ahead = arc * ((turns / heading).real > 0.8)
        if len(headings) < lit or ahead.max() > FAINTEST * smooth.max():
            heading = np.exp(1j * np.angle(heading + 0.5 * (ahead**2 @ turns) / ((ahead**2).sum() + 1e-36)))
            lit = max(lit, len(headings) + 1)
        elif len(headings) > 1.5 * lit:
            break
        headings.append(heading)
    even = np.convolve(np.pad(headings[:lit] or [heading], 6, "edge"), np.hanning(13), "valid")
    corners = np.r_[core, core + np.resize(np.r_[radii, resolution_rad], len(even)) * even / np.abs(even)]
    return Track.through(corners, grid, 0.3 * resolution_rad, 0.25)


def pattern_speed(profiles: Array, times: Array, step: float, periodic: bool) -> float | None:
    """The speed, in `step`s for each unit of time, at which one steady and one travelling pattern best
    explain the profiles. Real patterns do not last, so each run of a few frames has its own."""
    if len(times) < 3:
        return None
    size, usual = profiles.shape[1], np.median(np.diff(times))
    length, count = size * (1 if periodic else 2), min(len(times), PATTERN_FRAMES)
    spectra = np.fft.rfft(profiles, length)[:, 1 : min(length // 6, 48) + 1]
    waves = 2j * np.pi * np.arange(1, spectra.shape[1] + 1) / length
    runs = np.unique(np.linspace(0, len(times) - count, 40).round().astype(int))[:, None] + np.arange(count)
    seen, elapsed = spectra[runs] - spectra[runs].mean(1, keepdims=True), (times[runs] - times[runs[:, :1]]) / usual

    def explained(speed: float) -> float:
        travelling = np.exp(-waves * speed * elapsed[..., None])
        travelling -= travelling.mean(1, keepdims=True)
        return (np.abs((seen * travelling.conj()).sum(1)) ** 2 / ((np.abs(travelling) ** 2).sum(1) + 1e-9)).sum()

    best = 0.0
    for reach in (size / 3, size / 60, size / 1200):
        best = max(best + np.linspace(-reach, reach, 40), key=explained)
    return float(best * step / usual)


def jackknife_speed(profiles: Array, times: Array, step: float) -> tuple[float, int]:
    """The standard error of a pattern speed from leaving out each epoch or group in turn, and their number."""
    groups = np.array_split(np.arange(len(times)), min(len(times), JACKKNIFE_GROUPS))
    speeds = [pattern_speed(np.delete(profiles, out, 0), np.delete(times, out), step, False) for out in groups]
    return float(np.sqrt(len(groups) - 1) * np.array(speeds).std()), len(groups)
