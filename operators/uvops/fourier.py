"""The interferometer's measurement operator: frames -> visibilities, each frame with its own uv coverage."""

from typing import Literal, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uvops.dft import SeparableDft
from uvops.grid import Grid
from uvops.linear import LinearMap, apply_linear
from uvops.mesh import Mesh
from uvops.nufft import Nufft

BackendName = Literal["auto", "nufft", "dft"]


class Backend(LinearMap, Protocol):
    name: str


def choose_backend(mesh: Mesh, max_uv: float, counts: NDArray[np.int64], device: torch.device) -> BackendName:
    """The quicker one, by rough costs in nanoseconds. The DFT pays while each frame has few visibilities."""
    rank = min(len(mesh), 2 * max_uv * mesh.grid.fov_rad + 10)
    dft = len(counts) * counts.max() * rank * (1.5 + rank / 20)
    nufft = len(counts) * (40e3 + 20 * mesh.grid.pixels**2) + 60 * counts.sum()
    return "dft" if device.type != "cpu" or dft < nufft else "nufft"


class FourierOperator:
    """Real images (T, N, N) in Jy per pixel -> complex visibilities (M,) in Jy.

    `uv` is (M, 2) in wavelengths, and `frame` (M,) gives each row's frame, in rising order.
    On a mesh, the images are the brightness (T, n, n) at its nodes.
    """

    def __init__(
        self,
        grid: Grid | Mesh,
        uv: ArrayLike,
        frame: ArrayLike | None = None,
        *,
        backend: BackendName = "auto",
        dtype: torch.dtype = torch.float32,
        device: torch.device | str = "cpu",
        frames: int = 1,
    ) -> None:
        uv = np.asarray(uv, float)
        frame = np.zeros(len(uv), int) if frame is None else np.asarray(frame)
        if (np.diff(frame) < 0).any():
            raise ValueError("visibilities must be sorted by frame")
        counts, device = np.bincount(frame, minlength=frames), torch.device(device)
        mesh = grid if isinstance(grid, Mesh) else Mesh.uniform(grid, grid.pixels)
        if backend == "auto":
            backend = choose_backend(mesh, np.abs(uv).max(), counts, device)
        self.grid, self.frames = mesh.grid, len(counts)
        self.frame = torch.tensor(frame, dtype=torch.int64, device=device)
        self.backend: Backend = (
            Nufft(mesh, uv, counts, dtype) if backend == "nufft" else SeparableDft(mesh, uv, counts, dtype, device)
        )

    def __call__(self, images: Tensor) -> Tensor:
        return apply_linear(self.backend, images)

    def adjoint(self, vis: Tensor) -> Tensor:
        """The transpose under the real inner product Re <a, b>."""
        return apply_linear(self.backend, vis, adjoint=True)

    def dirty_image(self, vis: Tensor, weights: Tensor) -> Tensor:
        """Each frame's dirty image in Jy per beam: a point source of 1 Jy peaks at 1."""
        totals = weights.new_zeros(self.frames).index_add_(0, self.frame, weights)
        return self.adjoint(vis * (weights / totals[self.frame]))

    def dirty_beam(self, weights: Tensor) -> Tensor:
        return self.dirty_image(torch.complex(torch.ones_like(weights), torch.zeros_like(weights)), weights)
