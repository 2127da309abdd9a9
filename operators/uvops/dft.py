"""The Fourier back end for GPUs and for frames with few visibilities: a separable DFT in torch."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uvops.grid import Grid


def fringe_basis(grid: Grid, max_uv: float, tolerance: float) -> NDArray[np.float64]:
    """Even and odd vectors (2, H, N) that span every fringe along one axis up to `max_uv`.

    Images are sampled much finer than the longest baseline, so 2 H is well under N.
    """
    angles = 2 * np.pi * np.outer(np.linspace(0, max_uv, 2 * grid.pixels), grid.offsets_rad)
    _, values, vectors = np.linalg.svd(np.stack([np.cos(angles), np.sin(angles)]), full_matrices=False)
    return vectors[:, : int((values > tolerance * values.max()).sum(1).max())]


class SeparableDft:
    """Images (T, N, N) <-> visibilities (M,), which are sorted by frame.

    Cosines lie in the even half of the basis and sines in the odd half, so all products are real:
    Re V = cos.I.cos - sin.I.sin and Im V = cos.I.sin + sin.I.cos.
    """

    name = "dft"

    def __init__(
        self, grid: Grid, uv: NDArray[np.float64], counts: NDArray[np.int64], dtype: torch.dtype, device: torch.device
    ) -> None:
        basis = fringe_basis(grid, np.abs(uv).max(), 1e-12 if dtype == torch.float64 else 1e-6)
        self._frames, self._longest, self._half = len(counts), int(counts.max()), basis.shape[1]
        used = np.arange(self._longest) < counts[:, None]

        def coefficients(spatial_frequency: NDArray[np.float64]) -> Tensor:
            padded = torch.zeros(self._frames, 2, self._half, self._longest, dtype=dtype)
            for frame, values in enumerate(np.split(spatial_frequency, np.cumsum(counts)[:-1])):
                angles = 2 * np.pi * torch.from_numpy(np.outer(grid.offsets_rad, values))
                padded[frame, ..., : len(values)] = torch.from_numpy(basis) @ torch.stack([angles.cos(), angles.sin()])
            return padded.to(device)

        self._east, self._north = coefficients(uv[:, 0]), coefficients(uv[:, 1])[:, None]
        self._basis = torch.tensor(basis.reshape(-1, grid.pixels), dtype=dtype, device=device)
        self._slots = torch.tensor(np.flatnonzero(used), device=device)

    def forward(self, images: Tensor) -> Tensor:
        frames, half = self._frames, self._half
        small = self._basis @ (images @ self._basis.T)
        rows = small.view(frames, 2 * half, 2, half).transpose(1, 2) @ self._east
        parts = rows.view(frames, 2, 2, half, -1).mul_(self._north).sum(3)
        vis = torch.complex(parts[:, 0, 0] - parts[:, 1, 1], parts[:, 0, 1] + parts[:, 1, 0])
        return vis.view(-1).index_select(0, self._slots)

    def adjoint(self, vis: Tensor) -> Tensor:
        frames, half = self._frames, self._half
        padded = vis.new_zeros(frames * self._longest).index_copy_(0, self._slots, vis).view(frames, -1)
        parts = torch.stack([padded.real, padded.imag, padded.imag, -padded.real], 1).view(frames, 2, 2, 1, -1)
        small = (parts * self._north).view(frames, 2, 2 * half, -1) @ self._east.mT
        return (self._basis.T @ small.transpose(1, 2).reshape(frames, 2 * half, 2 * half)) @ self._basis
