"""Shifting images by fractions of a pixel, and finding the shift between two."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def shifted(images: NDArray[Any], shift: NDArray[np.float64]) -> NDArray[Any]:
    """Images (..., N, N) moved by (rows, columns), wrapping round."""
    down, right = (np.exp(-2j * np.pi * np.fft.fftfreq(images.shape[-1]) * s) for s in shift)
    return np.fft.ifft2(np.fft.fft2(images) * np.outer(down, right)).real


def best_shift(reference: NDArray[Any], images: NDArray[Any]) -> NDArray[np.float64]:
    """The one shift (rows, columns) that best carries images (..., N, N) onto the reference."""
    size = images.shape[-1]
    cross = (np.fft.fft2(reference) * np.fft.fft2(images).conj()).reshape(-1, size, size).sum(0)
    peak = np.array(np.unravel_index(np.fft.ifft2(cross).real.argmax(), cross.shape))
    shift = (peak + size // 2) % size - size // 2.0
    for reach in (1, 0.1, 0.01):
        trials = shift[:, None] + np.linspace(-reach, reach, 21)
        down, right = np.exp(2j * np.pi * trials[..., None] * np.fft.fftfreq(size))
        shift = trials[[0, 1], np.unravel_index((down @ cross @ right.T).real.argmax(), (21, 21))]
    return shift
