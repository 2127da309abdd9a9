"""Space x time along a path, and the speeds in it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.sampling import Array, blur, place_of, sample
from uvops.grid import Grid

FAINTEST, PATTERN_FRAMES = 1e-3, 5


@dataclass(frozen=True)
class Track:
    """Evenly spaced `places` (north + i east, radians), and the half width of the strip at each."""

    places: NDArray[np.complex128]
    half_width_rad: Array

    @classmethod
    def through(
        cls, corners: NDArray[np.complex128], grid: Grid, half_width_rad: float = 0, opening: float = 0
    ) -> "Track":
        lengths = np.r_[0, np.cumsum(np.abs(np.diff(corners)))]
        distance = np.linspace(0, lengths[-1], int(np.clip(2 * lengths[-1] / grid.pixel_rad, 8, 4 * grid.pixels)))
        return cls(np.interp(distance, lengths, corners), half_width_rad + opening * distance)

    @property
    def distance_rad(self) -> Array:
        return np.r_[0, np.cumsum(np.abs(np.diff(self.places)))]

    def profiles(self, frames: Array, grid: Grid) -> Array:
        """(T, places): the brightest point across the strip."""
        across = 1j * np.exp(1j * np.angle(np.gradient(self.places))) * self.half_width_rad
        return sample(frames, grid, self.places[:, None] + np.outer(across, np.linspace(-1, 1, 15))).max(-1)


def find_ridge(image: Array, grid: Grid, resolution_rad: float) -> Track:
    """From the brightest point outwards, along the direction in which most light lies at each distance."""
    smooth = blur(image, grid, Beam(0.7 * resolution_rad, 0.7 * resolution_rad, 0)).clip(0)
    core = place_of(grid, *np.unravel_index(smooth.argmax(), smooth.shape))
    radii = np.arange(1, 0.9 * grid.fov_rad / resolution_rad, 0.25) * resolution_rad
    turns = np.exp(1j * np.linspace(0, 2 * np.pi, 180, endpoint=False))
    arcs = sample(smooth, grid, core + np.outer(radii, turns))
    heading = turns[(radii @ (arcs - np.median(arcs, 1, keepdims=True))).argmax()]
    headings: list[complex] = []
    for arc in arcs:
        ahead = arc * ((turns / heading).real > 0.8)
        if len(headings) > 2 and ahead.max() < FAINTEST * smooth.max():
            break
        heading = np.exp(1j * np.angle(heading + 0.5 * (ahead**2 @ turns) / ((ahead**2).sum() + 1e-60)))
        headings.append(heading)
    even = np.convolve(np.pad(headings or [heading], 6, "edge"), np.hanning(13), "valid")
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


@dataclass(frozen=True)
class Knot:
    """A bright spot followed through several frames: distance = at_rad + speed (t - mean t)."""

    times: Array
    distances_rad: Array

    def line(self) -> tuple[float, float]:
        """The speed, and its standard error from the scatter about the line."""
        elapsed = self.times - self.times.mean()
        speed = float(elapsed @ self.distances_rad / (elapsed @ elapsed))
        left = self.distances_rad - self.distances_rad.mean() - speed * elapsed
        return speed, float(np.sqrt(left @ left / max(len(left) - 2, 1) / (elapsed @ elapsed)))


def follow_knots(profiles: Array, times: Array, distance_rad: Array, resolution_rad: float, speed: float) -> list[Knot]:
    """Link the peaks of successive profiles, each to where its own speed so far would take it."""
    from scipy.signal import find_peaks

    logs, chains = np.log(profiles.clip(FAINTEST * profiles.max())), []
    active: list[list[tuple[float, float]]] = []
    for time, log in zip(times, logs, strict=True):
        peaks = [float(d) for d in distance_rad[find_peaks(log, prominence=0.1)[0]] if d > resolution_rad]
        continued = []
        for chain in sorted(active, key=len, reverse=True):
            own = Knot(*np.array(chain).T).line()[0] if len(chain) > 2 else speed
            move = own * (time - chain[-1][0])
            nearest = min(peaks, key=lambda d, to=chain[-1][1] + move: abs(d - to), default=np.inf)  # type: ignore[misc]
            if abs(nearest - chain[-1][1] - move) < 0.4 * (resolution_rad + abs(move)):
                peaks.remove(nearest)
                chain.append((time, nearest))
                continued.append(chain)
        fresh = [[(time, d)] for d in peaks]
        chains += fresh
        active = continued + fresh
    return [Knot(*np.array(chain).T) for chain in chains if len(chain) >= 4]
