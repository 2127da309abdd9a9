"""The published method as it stands: one decoder for many images, with no still and no residual."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from uvmovie.inference.decoder import PUBLISHED, Architecture, DeepDecoder
from uvmovie.inference.elbo import elbo_proxy, falling_rate, seeded
from uvmovie.inference.latents import Batch, GaussianLatents
from uvmovie.inference.optimise import Adam
from uvops.noise import Noise
from uvops.operators import Operator, for_batch

# Given a step and its images' batch, the log likelihood (B,) of those images.
BatchLikelihood = Callable[[int, Batch, Tensor], Tensor]


@dataclass
class SharedFit:
    """A generator, a Gaussian latent for each image, and the state of their training."""

    generator: nn.Module
    latents: GaussianLatents
    batch_size: int
    steps: int
    rate: float
    latent_pace: float = 1.0
    done: int = 0
    elbo: float = float("nan")

    def __post_init__(self) -> None:
        paces = [self.latent_pace, self.latent_pace / 10, 1.0] if self.latent_pace != 1 else [1.0]
        self._adam = Adam([*self.latents.parameters(), *self.generator.parameters()], paces=paces)
        self._batches = batches_of(len(self.latents.mean), self.batch_size)

    def train(self, log_likelihood: BatchLikelihood, until: int | None = None) -> None:
        self.generator.train()
        for step in range(self.done, until or self.steps):
            batch = self._batches[step % len(self._batches)]
            elbo = elbo_proxy(self.generator, self.latents, partial(log_likelihood, step, batch), batch=batch).sum()
            self._adam.step(-elbo, falling_rate(step, self.steps, self.rate))
            self.done, self.elbo = step + 1, elbo.item()
        self.generator.eval()

    @torch.no_grad()
    def sample(self) -> Tensor:
        """One draw (images, N, N) of G(z) from each image's q."""
        return torch.cat([self.generator(self.latents.rsample(batch)[0]) for batch in self._batches])

    def mean(self, samples: int = 16) -> Tensor:
        return sum((self.sample() for _ in range(1, samples)), self.sample()) / samples


class UnitDecoder(DeepDecoder):
    """Latents (B, L) -> images (B, N, N) between 0 and 1."""

    def forward(self, latents: Tensor) -> Tensor:
        return super().forward(latents)[:, 0].sigmoid()


def fit_shared(
    operator: Operator,
    noise: Noise,
    measured: Tensor,
    pixels: int,
    *,
    architecture: Architecture = PUBLISHED,
    steps: int = 2000,
    batch_size: int = 16,
    rate: float = 3e-3,
    seed: int = 0,
) -> SharedFit:
    """Fit one generator to the measurements (images, ...) of square images whose values lie from 0 to 1."""
    if not measured.isfinite().all():
        raise ValueError("some measurements are not finite: leave them out of the operator")

    def log_likelihood(step: int, batch: Batch, images: Tensor) -> Tensor:
        clean = for_batch(operator, batch)(images)
        if clean.shape != measured[batch].shape:
            raise ValueError(f"the operator gives {tuple(clean.shape[1:])} for each image, not {tuple(measured.shape[1:])}")
        return noise.for_batch(batch).log_likelihood(measured[batch], clean)

    with seeded(seed):
        generator, latents = UnitDecoder(pixels, architecture), GaussianLatents(len(measured), architecture.latent)
        fit = SharedFit(generator.to(measured.device), latents.to(measured.device), batch_size, steps, rate, 10.0)
        fit.train(log_likelihood)
    return fit


def batches_of(count: int, size: int) -> list[slice]:
    parts = -(-count // size)
    return [slice(k * count // parts, (k + 1) * count // parts) for k in range(parts)]
