"""Finding a ring, where there is one, and measuring it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.sampling import Array, blur, place_of, sample
from uvops.grid import Grid

ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)
# A ring is dark within, round, and lit for most of the way round.
DEEPEST_CENTRE, MOST_SCATTER, LIT_SHARE = 0.6, 0.2, 0.7


@dataclass(frozen=True)
class Ring:
    """`centre` is north + i east in radians."""

    centre: complex
    radius_rad: float

    def places(self, radii: Array) -> NDArray[np.complex128]:
        """(angles, radii), for radii in units of the ring's."""
        return self.centre + self.radius_rad * np.outer(np.exp(1j * ANGLES), radii)


def find_ring(image: Array, grid: Grid, resolution_rad: float) -> Ring | None:
    smooth = blur(image, grid, Beam(0.2 * resolution_rad, 0.2 * resolution_rad, 0))
    rows, columns = np.nonzero(smooth > 0.15 * smooth.max())
    if not len(rows):
        return None
    lit = place_of(grid, rows, columns)
    middle = (lit.real.max() + lit.real.min() + 1j * (lit.imag.max() + lit.imag.min())) / 2
    reach = np.abs(lit - middle).max() + grid.pixel_rad
    radii, step = np.linspace(0.1, 1.2, 45) * reach, 0.12 * reach
    rays, square = (
        np.outer(np.exp(1j * ANGLES[::2]), radii),
        np.add.outer(np.arange(-4, 5), 1j * np.arange(-4, 5)).ravel(),
    )
    for _ in range(2):
        centres = middle + step * square
        crests = radii[sample(smooth, grid, centres[:, None, None] + rays).argmax(2)]
        scatter = crests.std(1) / crests.mean(1) + (np.median(crests, 1) <= radii[1])
        middle, step = centres[scatter.argmin()], step / 4
    ring = Ring(complex(middle), float(crests[scatter.argmin()].mean()))
    ring = recentred(ring, smooth, grid)
    crest = sample(smooth, grid, ring.places(np.linspace(0.7, 1.3, 9))).max(1)
    dark = sample(smooth, grid, np.array([ring.centre]))[0] < DEEPEST_CENTRE * crest.mean()
    closed = np.mean(crest > 0.15 * crest.max()) > LIT_SHARE and crest.max() > 0.5 * smooth.max()
    return ring if dark and closed and scatter.min() < MOST_SCATTER else None


def _crests(ring: Ring, frames: Array, grid: Grid) -> tuple[Array, Array, Array]:
    """The radius, height and full width at half height of the crest along each ray, (..., angles) each."""
    radii = np.linspace(0, 2, 61)
    profiles, step = sample(frames, grid, ring.places(radii)), radii[1] * ring.radius_rad
    height = profiles[..., 12:51].max(-1)
    # The centroid of the top of the crest is steadier than its highest sample.
    top = (profiles[..., 12:51] - 0.7 * height[..., None]).clip(0) + 1e-30
    radius = (top @ radii[12:51]) / top.sum(-1) * ring.radius_rad
    over = profiles - height[..., None] / 2
    a, b = over[..., 1:], over[..., :-1]
    width = ((a.clip(0) + b.clip(0)) / (np.abs(a) + np.abs(b) + 1e-30)).sum(-1) * step
    return radius, height, width


def recentred(ring: Ring, image: Array, grid: Grid) -> Ring:
    """The circle that best fits the crest of `image`, starting from `ring`."""
    for _ in range(3):
        radius = _crests(ring, image, grid)[0]
        ring = Ring(ring.centre + complex(2 * (radius * np.exp(1j * ANGLES)).mean()), float(radius.mean()))
    return ring


def measure_ring(ring: Ring, frames: Array, grid: Grid) -> dict[str, Array]:
    """Each frame's diameter and width in radians, and its bright side as a unit complex number."""
    parts = [_crests(ring, frames[k : k + 50], grid) for k in range(0, len(frames), 50)]
    radius, height, width = (np.concatenate(part) for part in zip(*parts, strict=True))
    side = height @ np.exp(1j * ANGLES)
    return {"diameter": 2 * radius.mean(1), "width": width.mean(1), "side": side / (np.abs(side) + 1e-30)}


def unwrap(ring: Ring, frames: Array, grid: Grid) -> Array:
    """(T, angles): the brightness round the ring, from north through east."""
    return sample(frames, grid, ring.places(np.linspace(0.8, 1.2, 5))).mean(-1)
