"""Members -> one movie with its spread. Pictures that differ in kind are kept apart, never averaged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from uvmovie.inference.structure import has_core
from uvops.grid import cosine_basis
from uvops.shifts import best_shift, shifted

Frames = NDArray[np.float32]
SAME_PICTURE = 0.93


@dataclass(frozen=True)
class Fit:
    """One member. `load(k)` reads log frames (T, n, n): the fit for k = 0, and then each of its `samples`."""

    load: Callable[[int], Frames]
    samples: int
    facts: dict[str, Any]


def render(log_frames: Frames, pixels: int, shifts: NDArray[np.float64] | None = None) -> Frames:
    """Frames on the final grid, each moved by its shift (T, 2), in fields. Done in the log, so nothing rings."""
    size = log_frames.shape[-1]
    if shifts is None and size == pixels:
        return np.exp(log_frames)
    frames, modes = np.empty((len(log_frames), pixels, pixels), np.float32), cosine_basis(size, size).T / size
    for frame, log_frame, shift in zip(
        frames, log_frames, np.zeros((len(frames), 2)) if shifts is None else shifts, strict=True
    ):
        down, right = (cosine_basis(pixels, size, s) @ modes for s in shift)
        frame[:] = np.exp(down @ log_frame @ right.T)
        frame *= np.exp(log_frame).sum() / frame.sum()
    return frames


def register(frames: Frames, beam_pixels: float) -> NDArray[np.float64]:
    """Shifts (T, 2) in pixels that hold a core still: onto the median frame, in absolute differences so that
    a moving knot is outvoted, and within a beam of the core so that the jet has no say."""
    shifts = np.zeros((len(frames), 2))
    mean = gaussian_filter(frames.mean(0), 0.15 * beam_pixels)
    lit = np.hypot(*(np.indices(mean.shape).T - np.unravel_index(mean.argmax(), mean.shape)).T) < beam_pixels
    frames = gaussian_filter(frames, (0, 0.1 * beam_pixels, 0.1 * beam_pixels))
    moved = frames.copy()
    for _ in range(10):
        median = np.median(moved, 0)
        terms = np.stack([*np.gradient(median), median])[:, lit].astype(float)
        for index, frame in enumerate(moved):
            left = (frame * (median[lit].max() / frame[lit].max()) - median)[lit]
            weighted = terms / np.hypot(left, 0.02 * median.max())
            shifts[index] += 0.7 * np.linalg.lstsq(weighted @ terms.T, weighted @ left)[0][:2].clip(-1, 1)
            moved[index] = shifted(frames[index], shifts[index])
    return shifts


class Ensemble:
    """`groups` holds the members that fit about as well as the best, by picture; the first is the movie's."""

    def __init__(self, fits: Sequence[Fit], pixels: int, beams: float, free_position: bool) -> None:
        self.fits, self.pixels, self._beams, self._free = fits, pixels, beams, free_position
        steady = [k for k, fit in enumerate(fits) if not fit.facts.get("jumps")] or range(len(fits))
        order = sorted(steady, key=lambda k: fits[k].facts.get("cost", 0))
        best = fits[order[0]].facts
        self._reference = np.exp(fits[order[0]].load(0)).mean(0)
        self._has_core = has_core(self._reference, beams)
        self.groups: list[list[int]] = [order[:1]]
        self.rejected = [k for k in range(len(fits)) if k not in order]
        for k in order[1:]:
            home = next((group for group in self.groups if self.likeness(group[0], k) > SAME_PICTURE), None)
            worse = fits[k].facts["cost"] - best["cost"] > 50 + 0.4 * best["complexity"]
            if home is not None:
                home.append(k)
            elif worse:
                self.rejected.append(k)
            else:
                self.groups.append([k])
        self.groups.sort(key=len, reverse=True)

    def likeness(self, first: int, second: int) -> float:
        """The correlation of two members' mean pictures, aligned, at a third of the beam."""
        a, b = (np.exp(self.fits[k].load(0)).mean(0) for k in (first, second))
        a, b = (gaussian_filter(image, len(a) / self._beams / 3 / 2.355) for image in (a, b))
        b = shifted(b, best_shift(a, b)) if self._free else b
        return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()))

    def _places(self, frames: Frames) -> NDArray[np.float64]:
        """The shifts (T, 2) in pixels that bring a movie onto the best member's.

        Station phases leave each frame's place open. The prior holds the bulk still; a core is a better anchor.
        """
        shifts = register(frames, len(self._reference) / self._beams) if self._has_core else np.zeros((len(frames), 2))
        centred = np.mean([shifted(frame, shift) for frame, shift in zip(frames, shifts, strict=True)], 0)
        return shifts + best_shift(self._reference, centred)

    def _render(self, log_frames: Frames, shifts: NDArray[np.float64]) -> Frames:
        return render(log_frames, self.pixels, shifts / len(self._reference))

    def mean(self, group: int = 0) -> Frames:
        """Members that place a frame differently are laid on one another, at the mean of their places."""
        members = [self.fits[k] for k in self.groups[group]]
        total = np.zeros((len(members[0].load(0)), self.pixels, self.pixels), np.float32)
        if not self._free:
            for fit in members:
                total += render(fit.load(0), self.pixels)
            return total / np.float32(len(members))
        first, onto_first, places = np.exp(members[0].load(0)), [], []
        for fit in members:
            frames = np.exp(fit.load(0))
            onto_first.append(np.array([best_shift(a, b) for a, b in zip(first, frames, strict=True)]))
            places.append(self._places(frames) - onto_first[-1])
        for fit, shifts in zip(members, onto_first, strict=True):
            total += self._render(fit.load(0), shifts + np.mean(places, 0))
        return total / np.float32(len(members))

    @property
    def sample_count(self) -> int:
        return sum(self.fits[k].samples for group in self.groups for k in group)

    def samples(self) -> Iterator[Frames]:
        """The samples of every group, so that the spread covers each picture that the data allow."""
        for member in (k for group in self.groups for k in group):
            for draw in range(1, self.fits[member].samples + 1):
                logs = self.fits[member].load(draw)
                yield self._render(logs, self._places(np.exp(logs))) if self._free else render(logs, self.pixels)


class Spread:
    """Gathers samples about a movie, one at a time."""

    def __init__(self, movie: Frames, beam_pixels: float) -> None:
        self._movie, self._beam_pixels, self._count = movie, beam_pixels, 0
        self._squares, self._motion_squares = np.zeros_like(movie), np.zeros_like(movie[0])

    def add(self, sample: Frames) -> None:
        error = sample - self._movie
        self._motion_squares += error.var(0)
        self._squares += np.square(error, error)
        self._count += 1

    def std(self) -> Frames:
        """The rms about the movie. A dozen samples give a noisy one, so it is pooled with its nearest neighbours."""
        width = 0.06 * self._beam_pixels
        return np.sqrt(gaussian_filter(self._squares / self._count, (0.5, width, width)))

    def variability(self) -> Frames:
        """(N, N): how much each pixel changes, over the error of that change."""
        return self._movie.std(0) / np.sqrt(gaussian_filter(self._motion_squares / self._count, 1) + 1e-30)

    def motion_fixed(self) -> float:
        """The share of the source's variance in time that the data fix; the rest is left to the prior."""
        seen = float(self._movie.var(0).sum())
        return seen / (seen + float(self._motion_squares.sum()) / self._count + 1e-30)
