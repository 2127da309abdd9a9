"""The Deep Decoder (Heckel and Hand 2019), fed by a latent vector."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Architecture:
    """The defaults are those of Gao et al. (2023). `smooth` takes GELU in place of ReLU."""

    latent: int = 40
    width: int = 150
    layers: int = 6
    dropout: float = 1e-4
    smooth: bool = False


PUBLISHED = Architecture()


class DeepDecoder(nn.Module):
    """Latents (B, L) -> (B, channels, pixels, pixels), before any output non-linearity.

    Each layer mixes channels pixel by pixel, upsamples bilinearly, rectifies and normalises each channel.
    """

    def __init__(self, pixels: int, architecture: Architecture = PUBLISHED, channels: int = 1) -> None:
        super().__init__()
        self.architecture, width = architecture, architecture.width
        self._first = min(pixels, 4)
        growth = max(2.0, (pixels / self._first) ** (1 / architecture.layers))
        sizes = [max(self._first, math.ceil(pixels / growth**k)) for k in range(architecture.layers)][::-1]
        self.seed = nn.Linear(architecture.latent, self._first**2 * width)
        self.layers = nn.Sequential(
            *(_Layer(old, new, architecture) for old, new in zip([self._first, *sizes], sizes, strict=False))
        )
        self.output = nn.Linear(width, channels)

    def forward(self, latents: Tensor) -> Tensor:
        features = self.seed(latents).view(len(latents), self._first, self._first, -1)
        return self.output(self.layers(features)).permute(0, 3, 1, 2)


class _Layer(nn.Module):
    upsample: Tensor

    def __init__(self, old: int, new: int, architecture: Architecture) -> None:
        super().__init__()
        self._architecture, width = architecture, architecture.width
        self.mix, self.norm = nn.Linear(width, width), nn.GroupNorm(width, width)
        # As a matrix, interpolation is quicker and has a deterministic gradient on a GPU.
        self.register_buffer("upsample", functional.interpolate(torch.eye(old)[None], new, mode="linear")[0].T.clone())

    def forward(self, features: Tensor) -> Tensor:
        features = self.mix(features)
        if len(self.upsample) != features.shape[1]:
            features = self.upsample @ features
            features = (self.upsample @ features.flatten(2)).unflatten(2, features.shape[2:])
        features = functional.gelu(features) if self._architecture.smooth else features.relu()
        if self.training and self._architecture.dropout:
            features = _drop(features, self._architecture.dropout)
        return self.norm(features.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _drop(features: Tensor, rate: float) -> Tensor:
    """Dropout at a tiny rate: drawing the few dropped places is far cheaper than a coin for each."""
    count = int(torch.poisson(torch.tensor(rate * features.numel())))
    places = torch.randint(features.numel(), (count,)).to(features.device)
    return features.flatten().index_fill(0, places, 0).view_as(features) / (1 - rate)
