"""An observation on a device, with the operators that are built from its coverage."""

import os
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uvmovie.campaign.observation import Observation
from uvmovie.errors import InputError
from uvops.fourier import FourierOperator
from uvops.gains import Network
from uvops.mesh import Mesh


def choose_device(name: str) -> str:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name != "cpu":
        if (torch.device(name).index or 0) >= torch.cuda.device_count():
            raise InputError(
                f"torch {torch.__version__} finds no device {name}. Install its CUDA build, or use --device cpu."
            )
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    return name


class Interferometer:
    def __init__(self, observation: Observation, device: str = "cpu") -> None:
        self.observation, self.device = observation, device
        self._latest: tuple[Mesh, FourierOperator] | None = None

    def tensor(self, values: ArrayLike) -> Tensor:
        array = np.asarray(values)
        kinds = {"c": torch.complex64, "i": torch.int64}
        return torch.tensor(array, dtype=kinds.get(array.dtype.kind, torch.float32), device=self.device)

    @cached_property
    def network(self) -> Network:
        data = self.observation
        return Network(data.pairs, data.cell, data.track, len(data.stations), self.device)

    def fourier(self, mesh: Mesh) -> FourierOperator:
        """From the images (B T, n, n) on a mesh. Only the latest is kept, since it can be large."""
        if self._latest is None or self._latest[0] is not mesh:
            data = self.observation
            frames = int(np.prod(data.shape))
            self._latest = mesh, FourierOperator(mesh, data.uv, data.plane, device=self.device, frames=frames)
        return self._latest[1]
