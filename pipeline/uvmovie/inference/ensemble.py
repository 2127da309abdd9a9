"""Members -> one movie with its samples. Pictures that differ in kind are kept apart, never averaged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from uvmovie.inference.structure import distance_from_peak, has_core, soften
from uvops.grid import resampler
from uvops.shifts import best_shift, shifted

Frames = NDArray[np.float32]
SAME_PICTURE = 0.93


@dataclass(frozen=True)
class Fit:
    """One member. `load(k)` reads log frames (T, n, n): the fit for k = 0, and then each of its `samples`.

    `fractions(k)` reads the Q / I, U / I and V / I (C, T, n, n) that go with them, if there are any.
    """

    load: Callable[[int], Frames]
    samples: int
    facts: dict[str, Any]
    fractions: Callable[[int], Frames] | None = None


def _resampled(frames: Frames, pixels: int, shifts: NDArray[np.float64] | None) -> Frames:
    """(..., T, n, n) on the final grid, each frame moved by its shift (T, 2), in fields."""
    size = frames.shape[-1]
    if shifts is None and size == pixels:
        return frames
    moves = np.zeros((1, 2)) if shifts is None else shifts
    down, right = np.array([[resampler(size, pixels, s) for s in axis] for axis in moves.T], np.float32)
    return down @ frames @ right.swapaxes(1, 2)


def render(
    log_frames: Frames, pixels: int, shifts: NDArray[np.float64] | None = None, fractions: Frames | None = None
) -> Frames:
    """Stokes frames (S, T, N, N). Total intensity is resampled in the log, so nothing rings."""
    frames = np.exp(_resampled(log_frames, pixels, shifts))
    frames *= np.exp(log_frames).sum((1, 2), keepdims=True) / frames.sum((1, 2), keepdims=True)
    if fractions is None:
        return frames[None]
    fractions = _resampled(fractions, pixels, shifts)
    return np.concatenate([frames[None], frames * fractions / np.linalg.norm(fractions, axis=0).clip(1)])


def register(frames: Frames, beam_pixels: float) -> NDArray[np.float64]:
    """Shifts (T, 2) in pixels that hold a core still: onto the median frame, in absolute differences so that
    a moving knot is outvoted, and within a beam of the core so that the jet has no say."""
    shifts = np.zeros((len(frames), 2))
    mean = gaussian_filter(frames.mean(0), 0.15 * beam_pixels)
    lit = distance_from_peak(mean) < beam_pixels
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
        a, b = (soften(np.exp(self.fits[k].load(0)).mean(0), self._beams) for k in (first, second))
        b = shifted(b, best_shift(a, b)) if self._free else b
        return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()))

    def _places(self, frames: Frames) -> NDArray[np.float64]:
        """The shifts (T, 2) in pixels that bring a movie onto the best member's.

        Station phases leave each frame's place open. The prior holds the bulk still; a core is a better anchor.
        """
        shifts = register(frames, len(self._reference) / self._beams) if self._has_core else np.zeros((len(frames), 2))
        centred = np.mean([shifted(frame, shift) for frame, shift in zip(frames, shifts, strict=True)], 0)
        return shifts + best_shift(self._reference, centred)

    def _render(self, fit: Fit, draw: int, shifts: NDArray[np.float64] | None) -> Frames:
        moves = None if shifts is None else shifts / len(self._reference)
        return render(fit.load(draw), self.pixels, moves, fit.fractions(draw) if fit.fractions else None)

    def _layering(self, members: Sequence[Fit]) -> list[NDArray[np.float64]]:
        """Members that place a frame differently are laid on one another, at the mean of their places."""
        first, onto_first, places = np.exp(members[0].load(0)), [], []
        for fit in members:
            frames = np.exp(fit.load(0))
            onto_first.append(np.array([best_shift(a, b) for a, b in zip(first, frames, strict=True)]))
            places.append(self._places(frames) - onto_first[-1])
        return [shifts + np.mean(places, 0) for shifts in onto_first]

    def mean(self, group: int = 0) -> Frames:
        """Stokes frames (S, T, N, N), as each sample is."""
        members = [self.fits[k] for k in self.groups[group]]
        shifts = self._layering(members) if self._free else [None] * len(members)
        total = self._render(members[0], 0, shifts[0])
        for fit, moves in zip(members[1:], shifts[1:], strict=True):
            total += self._render(fit, 0, moves)
        total /= len(members)
        return total

    @property
    def sample_count(self) -> int:
        return sum(self.fits[k].samples for group in self.groups for k in group)

    def samples(self) -> Iterator[Frames]:
        """The samples of every group, so that the spread covers each picture that the data allow."""
        for fit in (self.fits[k] for group in self.groups for k in group):
            for draw in range(1, fit.samples + 1):
                yield self._render(fit, draw, self._places(np.exp(fit.load(draw))) if self._free else None)
