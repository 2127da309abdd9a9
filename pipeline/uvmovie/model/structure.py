"""Parts of the prior that follow the picture so far: where it varies, and which way it runs."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.ndimage import gaussian_filter, map_coordinates

from uvops.linear import SparseMap

Array = NDArray[np.float64]
STREAM_STEPS = 10


def activity(pattern: Array, light: Array, beam_pixels: float, strength: float) -> Array:
    """(T, n, n) near 1: larger where and when the changing part of the log frames has been large.

    As the scale of the varying field it gives that field heavy tails, so that one bright knot does not make the
    whole source restless. `light` is the brightness that the pattern lies on; where it is dark, nothing is learned.
    """
    seen = light / (light + 0.05 * light.max())
    power = gaussian_filter(pattern**2, (1, 0.2 * beam_pixels, 0.2 * beam_pixels))
    power /= (power * seen).sum() / np.broadcast_to(seen, power.shape).sum() + 1e-30
    return ((power * seen + (1 - seen) + 0.3) / 1.3) ** (strength / 2)


class RidgeFilter(SparseMap):
    """Smooths an image along the ridges and edges of a guide image, for about `length` beams each way.

    A field that passes through it is sharp across such features and smooth along them. Where the
    guide has no steady direction, as on a round blob, the result fades to nothing.
    """

    def __init__(self, guide: Array, beam_pixels: float, length: float) -> None:
        size = len(guide)
        soft = np.sqrt(guide / guide.max() + 1e-3)
        down, right = (gaussian_filter(soft, 0.08 * beam_pixels, order=order) for order in ((1, 0), (0, 1)))
        doubled = gaussian_filter((right + 1j * down) ** 2, 0.15 * beam_pixels)
        coherence = np.abs(doubled) / (gaussian_filter(right**2 + down**2, 0.15 * beam_pixels) + 1e-30)
        points = _streamlines(doubled, 2 * length * beam_pixels / STREAM_STEPS).clip(0, size - 1.001)
        weights = np.cos(np.pi / 2 * np.arange(-STREAM_STEPS, STREAM_STEPS + 1) / (STREAM_STEPS + 1)) ** 2
        weights /= weights.sum()
        steadiness = (weights @ map_coordinates(coherence, points, order=1)) ** 2
        weights = np.outer(weights, gaussian_filter(steadiness.reshape(size, size), 0.1 * beam_pixels))
        corner, part = np.divmod(points, 1)
        rows = np.broadcast_to(np.arange(size**2), weights.shape).ravel()
        matrix = sparse.csr_array((size**2, size**2), dtype=np.float32)
        for a, b in np.ndindex(2, 2):
            shares = (weights * np.abs(1 - a - part[0]) * np.abs(1 - b - part[1])).astype(np.float32)
            columns = ((corner[0] + a) * size + corner[1] + b).astype(int)
            matrix += sparse.csr_array((shares.ravel(), (rows, columns.ravel())), shape=matrix.shape)
        super().__init__(matrix)


def _streamlines(doubled: NDArray[np.complex128], step: float) -> Array:
    """(2, points, pixels): rows and columns along the line through each pixel, square to the gradient.

    `doubled` holds the gradient with its angle doubled, which makes opposite directions alike.
    """

    def heading(place: NDArray[np.complex128], previous: NDArray[np.complex128] | complex) -> NDArray[np.complex128]:
        found = 1j * np.exp(
            0.5j * np.angle(map_coordinates(doubled, [place.imag, place.real], order=1, mode="nearest"))
        )
        return np.where((found * np.conj(previous)).real < 0, -found, found)

    rows, columns = np.indices(doubled.shape).reshape(2, -1)
    places = [columns + 1j * rows]
    for sign in (1, -1):
        direction = sign * heading(places[-1], 1 + 0j)
        for _ in range(STREAM_STEPS):
            direction = heading(places[-1] + step / 2 * heading(places[-1], direction), direction)
            places.append(places[-1] + step * direction)
        places.reverse()
        places = places if sign > 0 else places[::-1]
    return np.stack([np.imag(places), np.real(places)])
