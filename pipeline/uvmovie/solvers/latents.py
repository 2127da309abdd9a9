"""Distributions over the latents of T images: the variational q, and the prior."""

import math
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

Batch = slice | Tensor
LOG_TWO_PI = math.log(2 * math.pi)


class LatentPosterior(Protocol):
    def rsample(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Reparameterised latents (B, L) of these images, and log q (B,) of each."""


class GaussianLatents(nn.Module):
    """One Gaussian for each image, with covariance L L' + jitter I; L is diagonal unless `full`."""

    def __init__(self, images: int, size: int, full: bool = True, jitter: float = 1e-3, spread: float = 0.1) -> None:
        super().__init__()
        self._full, self._jitter = full, jitter
        self.mean = nn.Parameter(0.1 * torch.randn(images, size))
        self.factor = nn.Parameter(
            spread * (torch.eye(size).repeat(images, 1, 1) if full else torch.ones(images, size))
        )

    def rsample(self, batch: Batch = slice(None)) -> tuple[Tensor, Tensor]:
        mean, factor = self.mean[batch], self.factor[batch]
        white = torch.randn(mean.shape, dtype=mean.dtype).to(mean.device)
        if self._full:
            root = torch.linalg.cholesky(factor @ factor.mT + self._jitter * torch.eye(mean.shape[1]).to(mean))
            offset, scales = (root @ white[..., None])[..., 0], root.diagonal(0, 1, 2)
        else:
            scales = (factor**2 + self._jitter).sqrt()
            offset = scales * white
        return mean + offset, standard_normal(white) - scales.log().sum(1)


def standard_normal(latents: Tensor) -> Tensor:
    """log p (B,) of independent unit normal latents."""
    return -(latents.square() + LOG_TWO_PI).sum(1) / 2


class TimePrior(nn.Module):
    """Unit normal latents whose correlation is exp(-|t - s| / tau); tau is learned, in usual steps."""

    steps: Tensor

    def __init__(self, times: NDArray[np.float64]) -> None:
        super().__init__()
        steps = np.diff(times)
        self.register_buffer("steps", torch.tensor(steps / np.median(steps) if len(steps) else steps).float())
        self.log_tau = nn.Parameter(torch.tensor(1.0))

    def forward(self, latents: Tensor) -> Tensor:
        """log p (T,) of each frame's latent, given the one before."""
        decay = (self.steps / self.log_tau.exp())[:, None]
        spread = (-torch.expm1(-2 * decay)).sqrt()
        surprise = (latents[1:] - torch.exp(-decay) * latents[:-1]) / spread
        later = standard_normal(surprise) - latents.shape[1] * spread[:, 0].log()
        return torch.cat([standard_normal(latents[:1]), later])
