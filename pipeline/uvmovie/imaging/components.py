"""Round Gaussian components, and finding them in residual visibilities, as a multi-scale CLEAN does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft

from uvmovie.campaign.observation import Array
from uvops.fourier import FourierOperator
from uvops.grid import Grid
from uvops.mesh import Mesh

Complex = NDArray[np.complex128]
# The sigmas of the components, in beams.
SCALES = (0.0, 0.3, 0.7, 1.5, 3.0, 6.0)
PIXELS_PER_FRINGE, SLACK_PIXELS = 2.6, 0.3
# How a map splits the light among components that lie this close says nothing of the sky.
MERGED_BEAMS = 0.35


@dataclass(frozen=True)
class Components:
    """`places_rad` (K, 2) are east and north, and `sizes_rad` (K,) are sigmas."""

    places_rad: Array
    sizes_rad: Array
    flux_jy: Array

    @classmethod
    def none(cls) -> Components:
        return cls(np.zeros((0, 2)), np.zeros(0), np.zeros(0))

    def __len__(self) -> int:
        return len(self.flux_jy)

    def __getitem__(self, which: Any) -> Components:
        return Components(self.places_rad[which], self.sizes_rad[which], self.flux_jy[which])

    def __add__(self, other: Components) -> Components:
        return Components(
            *(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def centroid_rad(self) -> Array:
        return np.average(self.places_rad, 0, self.flux_jy)

    def merged(self, within_rad: float) -> Components:
        """Each group that lies this close about its brightest member, as one component with the group's moments."""
        group = np.full(len(self), -1)
        for k in np.argsort(-self.flux_jy):
            close = np.hypot(np.hypot(*(self.places_rad - self.places_rad[k]).T), self.sizes_rad - self.sizes_rad[k])
            group[(group < 0) & (close < within_rad) & (group[k] < 0)] = k
        shares = (group == np.unique(group)[:, None]) * self.flux_jy
        flux = shares.sum(1)
        places = shares @ self.places_rad / flux[:, None]
        squares = self.sizes_rad**2 + ((self.places_rad - places[:, None]) ** 2).sum(2) / 2
        return Components(places, np.sqrt((shares * squares).sum(1) / flux), flux)

    def shapes(self, uv: Array, uv_spread: Array | None = None, centre_rad: Array | float = 0.0) -> Complex:
        """(M, K): the visibilities of one Jy in each component; with `uv_spread`, as smeared by averaging about a
        phase centre that lies at `centre_rad`."""
        exponent = -2 * np.pi**2 * np.outer((uv**2).sum(1), self.sizes_rad**2)
        if uv_spread is not None:
            east, north = (self.places_rad - centre_rad).T
            exponent -= 2 * np.pi**2 * uv_spread @ [east**2, 2 * east * north, north**2]
        turns = torch.from_numpy(2 * np.pi * uv @ self.places_rad.T)
        return torch.polar(torch.from_numpy(exponent).exp(), turns).numpy()

    def between_pixels(self, uv: Array, grid: Grid, least_jy: float) -> Complex:
        """(M,): what bright points lose when each is shared among its four nearest pixels.

        No positive image can make that up. A component that has a size of its own loses only what it is narrower by.
        """
        points = self[self.flux_jy > least_jy]
        parts, steps = grid.index(points.places_rad) % 1, -2j * np.pi * uv[:, None] * grid.pixel_rad
        kept = (1 - parts) * np.exp(-steps * parts) + parts * np.exp(steps * (1 - parts))
        # A log image cannot fall to nothing from one pixel to the next, so it is allowed a little more width.
        kept *= np.exp((steps * SLACK_PIXELS) ** 2 / 2)
        variance = parts * (1 - parts) + SLACK_PIXELS**2
        narrowness = (1 - (points.sizes_rad[:, None] / grid.pixel_rad) ** 2 / variance).clip(0)
        return (points.shapes(uv) * (1 - (1 + narrowness * (kept - 1)).prod(2))) @ points.flux_jy

    def brightness(self, mesh: Mesh, least_sizes_rad: Array | float = 0.0) -> Array:
        """(n, n) on a mesh. What lies outside its grid is left out."""
        grid = mesh.grid
        sizes = np.hypot(self.sizes_rad, least_sizes_rad).clip(0.4 * grid.pixel_rad)
        inside = (np.abs(self.places_rad) < grid.fov_rad / 2).all(1)
        profiles = np.exp(-0.5 * ((grid.offsets_rad[:, None] - self.places_rad.T[::-1, None]) / sizes) ** 2)
        down, across = mesh.interpolation.swapaxes(1, 2) @ (profiles / (profiles.sum(1, keepdims=True) + 1e-300))
        return (down * self.flux_jy * inside) @ across.T / mesh.area


class Search:
    """Residual images out to `reach_rad`, matched to components of each size, in units of their own noise."""

    def __init__(self, uv: Array, reach_rad: float) -> None:
        distance = np.hypot(*uv.T)
        self._uv, self.beam_rad, self._scales = uv, 1 / distance.max(), []
        for size in np.array(SCALES) * self.beam_rad:
            taper = np.exp(-2 * (np.pi * size * distance) ** 2)
            rows = np.flatnonzero(taper > 0.02)
            # A scale that a few baselines see has no place of its own.
            if size and (taper > 0.3).sum() < max(8, 0.02 * len(uv)):
                break
            pixels = max(16, 2 * fft.next_fast_len(int(PIXELS_PER_FRINGE * reach_rad * distance[rows].max()) + 1))
            operator = FourierOperator(Grid(pixels, 2 * reach_rad), uv[rows], backend="nufft")
            self._scales.append((size, rows, taper[rows], operator))

    def images(self, residuals: Complex, weights: Array) -> list[tuple[float, Grid, Array, float]]:
        """For each size: the image in sigmas, and the flux in Jy that one sigma stands for.

        The noise is the thermal one or the image's own scatter, whichever is greater.
        """
        found = []
        for size, rows, taper, operator in self._scales:
            root = np.sqrt((weights[rows] * taper**2).sum())
            vis = torch.from_numpy((residuals[rows] * weights[rows] * taper / root).astype(np.complex64))
            scatter = max(1.0, float(np.sqrt((np.abs(vis.numpy()) ** 2).sum() / 2)))
            found.append((size, operator.grid, operator.adjoint(vis)[0].numpy() / scatter, scatter / root))
        return found

    def peaks(self, residuals: Complex, weights: Array, least_sigma: float) -> tuple[Components, Array]:
        """Local maxima over `least_sigma` at every size, and the significance of each in sigmas."""
        found, heights = Components.none(), np.zeros(0)
        for size, grid, image, unit in self.images(residuals, weights):
            rows, columns = np.nonzero(image[1:-1, 1:-1] > least_sigma)
            around = image[rows[:, None, None] + np.arange(3)[:, None], columns[:, None, None] + np.arange(3)]
            top = around[:, 1, 1] >= around.max((1, 2))
            around, places = around[top], np.c_[columns, rows][top] + 1.0
            for axis, (before, middle, after) in enumerate((around[:, 1].T, around[:, :, 1].T)):
                places[:, axis] += (after - before) / (2 * (2 * middle - before - after) + 1e-9)
            found += Components(grid.offset_rad(places), np.full(len(places), size), around[:, 1, 1] * unit)
            heights = np.r_[heights, around[:, 1, 1]]
        return found, heights
