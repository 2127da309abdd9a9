"""Frames between the frames."""

from typing import Any

import numpy as np

from uvmovie.analysis.sampling import Array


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
