"""The Fourier back end for GPUs and for frames with few visibilities: a separable DFT in torch."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uvops.grid import Grid
from uvops.mesh import Mesh


def _fringes(grid: Grid, interpolation: Tensor, spatial_frequency: NDArray[np.float64]) -> Tensor:
    """(n, M, 2): the real and imaginary parts of each node's fringe along one axis."""
    angles = 2 * np.pi * torch.from_numpy(np.outer(grid.offsets_rad, spatial_frequency))
    return torch.stack([interpolation.T @ angles.cos(), interpolation.T @ angles.sin()], -1)


def fringe_basis(grid: Grid, interpolation: Tensor, max_uv: float, tolerance: float) -> Tensor:
    """Vectors (K, n) that span every fringe along one axis up to `max_uv`.

    Images are sampled much finer than the longest baseline, so K is often well under n.
    """
    fringes = _fringes(grid, interpolation, np.linspace(0, max_uv, int(4 * max_uv * grid.fov_rad) + 32))
    vectors, values, _ = torch.linalg.svd(fringes.flatten(1), full_matrices=False)
    return vectors.T[values > tolerance * values[0]]


class SeparableDft:
    """Brightness (T, n, n) on a mesh <-> visibilities (M,), which are sorted by frame."""

    name = "dft"

    def __init__(
        self, mesh: Mesh, uv: NDArray[np.float64], counts: NDArray[np.int64], dtype: torch.dtype, device: torch.device
    ) -> None:
        self._frames, self._longest = len(counts), int(counts.max())
        tolerance = 1e-12 if dtype == torch.float64 else 1e-6

        def along(interpolation: Tensor, spatial_frequency: NDArray[np.float64]) -> tuple[Tensor, Tensor]:
            basis = fringe_basis(mesh.grid, interpolation, np.abs(spatial_frequency).max(), tolerance)
            padded = torch.zeros(self._frames, len(basis), self._longest, 2, dtype=dtype)
            for frame, values in enumerate(np.split(spatial_frequency, np.cumsum(counts)[:-1])):
                padded[frame, :, : len(values)] = _fringes(mesh.grid, interpolation @ basis.T, values)
            return basis.to(device, dtype), padded.to(device)

        down, across = torch.from_numpy(mesh.interpolation)
        (self._down, north), (self._across, east) = along(down, uv[:, 1]), along(across, uv[:, 0])
        self._north, self._east = torch.view_as_complex(north), east.flatten(2)
        self._south = self._north.conj_physical()
        self._slots = torch.tensor(np.flatnonzero(np.arange(self._longest) < counts[:, None]), device=device)

    def forward(self, images: Tensor) -> Tensor:
        rows = (self._down @ (images @ self._across.T) @ self._east).unflatten(2, (-1, 2))
        torch.view_as_complex(rows).mul_(self._north)
        return torch.view_as_complex(rows.sum(1)).view(-1).index_select(0, self._slots)

    def adjoint(self, vis: Tensor) -> Tensor:
        padded = vis.new_zeros(self._frames * self._longest).index_copy_(0, self._slots, vis)
        rows = torch.view_as_real(padded.view(self._frames, 1, -1) * self._south)
        return (self._down.T @ (rows.flatten(2) @ self._east.mT)) @ self._across
