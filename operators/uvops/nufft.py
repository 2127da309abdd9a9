"""The Fourier back end for many visibilities on a CPU: ducc0's NUFFT, one plan for each frame."""

import ducc0
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uvops.mesh import Mesh


class Nufft:
    """Brightness (T, n, n) on a mesh <-> visibilities (M,), which are sorted by frame."""

    name = "nufft"

    def __init__(self, mesh: Mesh, uv: NDArray[np.float64], counts: NDArray[np.int64], dtype: torch.dtype) -> None:
        double, grid = dtype == torch.float64, mesh.grid
        self._nodes = len(mesh)
        self._spread = None if len(mesh) == grid.pixels else mesh.interpolation.astype("f8" if double else "f4")
        self._complex = np.complex128 if double else np.complex64
        edges = np.r_[0, np.cumsum(counts)]
        self._rows = [slice(a, b) for a, b in zip(edges[:-1], edges[1:], strict=True)]
        radians = 2 * np.pi * grid.pixel_rad * uv[:, ::-1]
        # ducc0 puts the origin at pixel N // 2, half a pixel from ours when N is even.
        self._phase = torch.from_numpy(
            np.exp(1j * (grid.centre - grid.pixels // 2) * radians.sum(1)).astype(self._complex)
        )
        self._plans = [
            ducc0.nufft.plan(
                nu2u=False,
                coord=np.ascontiguousarray(radians[rows], np.float64 if double else np.float32),
                grid_shape=(grid.pixels, grid.pixels),
                epsilon=1e-11 if double else 1e-5,
                nthreads=1,
            )
            if rows.stop > rows.start
            else None
            for rows in self._rows
        ]

    def forward(self, images: Tensor) -> Tensor:
        vis = np.empty(len(self._phase), self._complex)
        for plan, rows, image in zip(self._plans, self._rows, images.numpy(force=True), strict=True):
            if plan is not None:
                image = image if self._spread is None else self._spread[0] @ image @ self._spread[1].T
                plan.u2nu(grid=image.astype(self._complex), forward=True, out=vis[rows])
        return torch.from_numpy(vis) * self._phase

    def adjoint(self, vis: Tensor) -> Tensor:
        points = (vis * self._phase.conj()).numpy(force=True)
        images = np.zeros((len(self._plans), self._nodes, self._nodes), points.real.dtype)
        for plan, rows, image in zip(self._plans, self._rows, images, strict=True):
            if plan is not None:
                pixels = np.ascontiguousarray(plan.nu2u(points=points[rows], forward=False).real)
                image[:] = pixels if self._spread is None else self._spread[0].T @ pixels @ self._spread[1]
        return torch.from_numpy(images)
