"""The nodes on which a picture is fitted: as fine as the pixels where it is bright, and coarse where it is not."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvops.grid import Grid

Array = NDArray[np.float64]
# From one node to the next, the spacing grows by at most this share.
GRADING = 0.2


@dataclass(frozen=True, eq=False)
class Mesh:
    """n x n nodes at these fractional `rows` and `columns` of a grid; `finest` is their least spacing in pixels.

    A frame is the bilinear interpolation of the nodes' brightness, which is in Jy for each pixel of the grid.
    """

    grid: Grid
    rows: Array
    columns: Array
    finest: float

    @classmethod
    def uniform(cls, grid: Grid, nodes: int) -> Mesh:
        places = np.linspace(0, grid.pixels - 1, min(nodes, grid.pixels))
        return cls(grid, places, places, float(places[1]))

    @classmethod
    def graded(cls, grid: Grid, wanted: Array, finest: float, origin: tuple[int, int]) -> Mesh:
        """Nodes no further apart than `wanted` (2, N) pixels along the rows and columns, with one at `origin`."""
        apart = np.abs(np.arange(grid.pixels)[:, None] - np.arange(grid.pixels))
        limits = [(spacing.clip(finest) + GRADING * apart).min(1) for spacing in wanted]
        count = max(len(_march(limit, start)) for limit, start in zip(limits, origin, strict=True))
        rows, columns = (_with_count(limit, finest, start, count) for limit, start in zip(limits, origin, strict=True))
        return cls(grid, rows, columns, finest)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def interpolation(self) -> Array:
        """(2, N, n): from nodes to pixels, along the rows and along the columns."""
        pixels = np.arange(self.grid.pixels)
        return np.array([_hats(nodes, pixels) for nodes in (self.rows, self.columns)])

    @cached_property
    def area(self) -> Array:
        """(n, n): the pixels that each node stands for."""
        return np.outer(*self.interpolation.sum(1))

    @cached_property
    def places_rad(self) -> Array:
        """(n, n, 2): each node's offset to the east and north."""
        return np.stack(np.meshgrid(self.grid.offset_rad(self.columns), self.grid.offset_rad(self.rows)), -1)

    def index(self, places_rad: Array) -> Array:
        """(2, ...): the fractional row and column of nodes at places (..., 2). Beyond the edge they are mirrored."""
        last = self.grid.pixels - 1
        pixels = last - np.abs(self.grid.index(places_rad) % (2 * last) - last)
        numbers = np.arange(len(self))
        return np.array([np.interp(pixels[..., k], nodes, numbers) for k, nodes in ((1, self.rows), (0, self.columns))])

    def draw(self, brightness: NDArray[Any]) -> NDArray[Any]:
        """(..., n, n) -> frames (..., N, N)."""
        down, across = self.interpolation.astype(brightness.dtype)
        return down @ brightness @ across.T

    def gather(self, frames: NDArray[Any]) -> NDArray[Any]:
        """Frames (..., N, N) -> the brightness (..., n, n) that has their flux about each node."""
        down, across = self.interpolation
        return down.T @ frames @ across / self.area

    def resample(self, values: NDArray[Any], onto: Mesh, origin: tuple[float, float] = (0, 0)) -> NDArray[Any]:
        """Smooth values (..., n, n) at the nodes of another mesh, whose pixel (0, 0) is `origin` here."""
        down, across = _hats(self.rows, onto.rows + origin[0]), _hats(self.columns, onto.columns + origin[1])
        return (down @ values @ across.T).astype(values.dtype)


def _hats(nodes: Array, places: NDArray[Any]) -> Array:
    index = np.interp(places, nodes, np.arange(len(nodes)))
    return (1 - np.abs(index[:, None] - np.arange(len(nodes)))).clip(0)


def _march(spacing: Array, start: int) -> Array:
    """Nodes from `start` out to both edges. The last gap on each side takes up what is left over."""
    last, nodes = len(spacing) - 1, {float(start), 0.0, len(spacing) - 1.0}
    for sign in (-1, 1):
        place = float(start)
        while 0 <= place + sign * 1.5 * (step := spacing[round(place)]) <= last:
            # Where nodes are as close as the pixels they lie on them, since a node between two would blur both.
            place = float(round(place + sign * step)) if step < 1.05 else place + sign * step
            nodes.add(place)
    return np.array(sorted(nodes))


def _with_count(spacing: Array, finest: float, start: int, count: int) -> Array:
    """Exactly `count` nodes: the coarse parts are made finer until they are used up."""
    low, high = 0.0, 1.0
    for _ in range(10):
        middle = (low + high) / 2
        enough = len(_march(finest + middle * (spacing - finest), start)) > count
        low, high = (middle, high) if enough else (low, middle)
    nodes = _march(finest + high * (spacing - finest), start)
    while len(nodes) < count:
        widest = int(np.diff(nodes).argmax())
        nodes = np.insert(nodes, widest + 1, nodes[widest : widest + 2].mean())
    return nodes
