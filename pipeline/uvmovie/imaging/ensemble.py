"""Members -> one movie with its samples. Pictures that differ in kind are kept apart, never averaged."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from uvmovie.imaging.fit import Fit, Frames
from uvops.grid import resampler
from uvops.shifts import best_shift, shifted

SAME_PICTURE, JUMP = 0.93, 0.5
# A member is dropped if its cost passes the best one's by this much, plus a share of the best one's complexity.
# Members have priors of their own, so one that has reached a picture already in hand is allowed the larger share.
FAR_WORSE, OTHER_SHARE, LIKE_SHARE = 50, 0.6, 2.0


def soften(frames: NDArray[np.floating], beam_pixels: float) -> NDArray[np.floating]:
    """Frames (..., N, N) at a third of the beam, where pictures can be compared."""
    return gaussian_filter(frames, beam_pixels / 3 / 2.355, axes=(-2, -1))


def has_jump(frames: NDArray[np.floating]) -> bool:
    """Whether some frame is far more like the middle one once it is shifted.

    Without phases, a still with two copies of the source lets frames jump between them at no cost in fit.
    """
    middle = frames[len(frames) // 2]
    gains = [
        ((shifted(frame, best_shift(middle, frame)) - frame) * middle).sum() / np.linalg.norm(frame) for frame in frames
    ]
    return bool(max(gains) > JUMP * np.linalg.norm(middle))


def moved_stokes(stokes: Frames, shifts: NDArray[np.float64]) -> Frames:
    """(S, B, T, N, N), with each frame moved by its shift (T, 2) in pixels. It is done in the log, so nothing rings."""
    size, total = stokes.shape[-1], stokes[0] + np.float32(1e-30)
    down, right = np.array([[resampler(size, size, s / size) for s in axis] for axis in shifts.T], np.float32)
    moved = np.exp(down @ np.log(total) @ right.swapaxes(1, 2))
    moved *= total.sum((2, 3), keepdims=True) / moved.sum((2, 3), keepdims=True)
    fractions = down @ (stokes[1:] / total) @ right.swapaxes(1, 2)
    return np.concatenate([moved[None], moved * fractions / np.linalg.norm(fractions, axis=0).clip(1)])


class Ensemble:
    """`groups` holds the members that fit about as well as the best, by picture; the first is the movie's.

    With a `free_position`, each member has found its own place for the source, and they are laid on one another.
    """

    def __init__(self, fits: Sequence[Fit], beam_pixels: float, free_position: bool) -> None:
        self.fits, self._free = fits, free_position
        self._stills = [fit.model.sky.mesh.draw(fit.draws[0].mean((0, 1))) for fit in fits]
        self._soft = [soften(still, beam_pixels) for still in self._stills] if len(fits) > 1 else []
        steady = [k for k, fit in enumerate(fits) if not fit.facts.get("jumps")] or range(len(fits))
        order = sorted(steady, key=lambda k: fits[k].facts.get("cost", 0))
        best = fits[order[0]].facts
        self.groups: list[list[int]] = [order[:1]]
        self.rejected = [k for k in range(len(fits)) if k not in order]
        for k in order[1:]:
            home = next((group for group in self.groups if self.likeness(group[0], k) > SAME_PICTURE), None)
            if (
                fits[k].facts["cost"] - best["cost"]
                > FAR_WORSE + (LIKE_SHARE if home else OTHER_SHARE) * best["complexity"]
            ):
                self.rejected.append(k)
            elif home:
                home.append(k)
            else:
                self.groups.append([k])
        self.groups.sort(key=len, reverse=True)

    @property
    def best(self) -> Fit:
        return self.fits[self.groups[0][0]]

    @property
    def allowed(self) -> list[Fit]:
        """The members of every picture that the data allow."""
        return [self.fits[k] for group in self.groups for k in group]

    def likeness(self, first: int, second: int) -> float:
        """The correlation of two members' mean pictures, aligned, at a third of the beam."""
        a, b = self._soft[first], self._soft[second]
        b = shifted(b, best_shift(a, b)) if self._free else b
        return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()))

    def shift(self, stokes: Frames) -> NDArray[np.float64]:
        """(2,) in pixels: what brings a movie onto the best member's."""
        return best_shift(self._stills[self.groups[0][0]], stokes[0].mean((0, 1))) if self._free else np.zeros(2)

    def mean(self, group: int = 0) -> Frames:
        """Stokes frames (S, B, T, N, N), as each sample is."""
        members = [self.fits[k] for k in self.groups[group]]
        if not self._free or len(self.fits) == 1:
            return sum((fit.frames(0) for fit in members[1:]), members[0].frames(0)) / np.float32(len(members))
        # Members that place a frame differently are laid on one another, at the mean of their places.
        first, onto_first, places = members[0].frames(0)[0].mean(0), [], []
        for fit in members:
            stokes = fit.frames(0)
            onto_first.append(np.array([best_shift(a, b) for a, b in zip(first, stokes[0].mean(0), strict=True)]))
            places.append(self.shift(stokes) - onto_first[-1])
        moved = (
            moved_stokes(fit.frames(0), own + np.mean(places, 0)) for fit, own in zip(members, onto_first, strict=True)
        )
        return sum(moved, np.zeros_like(stokes)) / np.float32(len(members))

    @property
    def sample_count(self) -> int:
        return sum(len(fit.draws) - 1 for fit in self.allowed)

    def samples(self) -> Iterator[Frames]:
        """The samples of every group, so that the spread covers each picture that the data allow."""
        for fit in self.allowed:
            for draw in range(1, len(fit.draws)):
                stokes = fit.frames(draw)
                yield moved_stokes(stokes, self.shift(stokes)[None]) if self._free else stokes
