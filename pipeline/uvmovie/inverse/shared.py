"""The published method as it stands: one decoder for many images, with no still and no residual."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from uvmovie.model.decoder import PUBLISHED, Architecture, DeepDecoder
from uvmovie.solvers.elbo import elbo_proxy, falling_rate, seeded
from uvmovie.solvers.latents import Batch, GaussianLatents
from uvmovie.solvers.optimise import Adam
from uvops.grid import cosine_basis
from uvops.noise import Noise
from uvops.operators import Operator, for_batch

FIRST_NATS, TEMPERED = 300.0, 0.9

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


class BoundedDecoder(DeepDecoder):
    """Latents (B, L) -> images (B, N, N) from 0 to `peak`, which begin near the image `start`."""

    logits: Tensor

    def __init__(self, pixels: int, architecture: Architecture, start: Tensor | None = None, peak: float = 1.0) -> None:
        super().__init__(pixels, architecture)
        self._peak = peak
        self.register_buffer("logits", torch.zeros(()) if start is None else (start / peak).logit(1e-12).float())

    def forward(self, latents: Tensor) -> Tensor:
        return self._peak * (super().forward(latents)[:, 0] + self.logits).sigmoid()


class WithResidual(nn.Module):
    """A decoder plus a Gaussian field with a learned spectrum. The field's N^2 white numbers follow the latent."""

    basis: Tensor

    def __init__(self, decoder: BoundedDecoder, pixels: int) -> None:
        super().__init__()
        self.decoder = decoder
        self.register_buffer("basis", torch.tensor(cosine_basis(pixels, pixels) / pixels**0.5).float())
        orders = torch.arange(pixels) / pixels
        self.log_scale = nn.Parameter(torch.log(0.03 / (torch.hypot(orders[:, None], orders) + 0.05)))

    def forward(self, latents: Tensor) -> Tensor:
        own, white = latents.split([self.decoder.architecture.latent, self.log_scale.numel()], 1)
        modes = white.view(-1, *self.log_scale.shape) * self.log_scale.exp()
        return self.decoder(own) + self.basis @ modes @ self.basis.T


def fit_shared(
    operator: Operator,
    noise: Noise,
    measured: Tensor,
    pixels: int,
    *,
    architecture: Architecture = PUBLISHED,
    start: Tensor | None = None,
    residual: bool = False,
    tempering: bool = False,
    steps: int = 2000,
    batch_size: int = 16,
    rate: float = 3e-3,
    seed: int = 0,
) -> SharedFit:
    """Fit one generator to the measurements (images, ...) of square images whose values lie from 0 to 1.

    `start` (N, N) is where the images begin; give a central blob if the operator cannot see a shift.
    `residual` adds a field to each image, as the radio presets do, for images that differ by more than a latent holds.
    `tempering` weakens the likelihood at first, lest precise data tear the images apart before they share anything.
    """
    if not measured.isfinite().all():
        raise ValueError("some measurements are not finite: leave them out of the operator")

    def plain(batch: Batch, images: Tensor) -> Tensor:
        clean = for_batch(operator, batch)(images)
        if clean.shape != measured[batch].shape:
            raise ValueError(
                f"the operator gives {tuple(clean.shape[1:])} for each image, not {tuple(measured.shape[1:])}"
            )
        return noise.for_batch(batch).log_likelihood(measured[batch], clean)

    blank = measured.new_zeros(len(measured), pixels, pixels)
    at_stake = float((noise.log_likelihood(measured, measured) - plain(slice(None), blank)).mean())
    first = FIRST_NATS / max(at_stake, FIRST_NATS) if tempering else 1.0

    def log_likelihood(step: int, batch: Batch, images: Tensor) -> Tensor:
        return first ** max(0, 1 - step / (TEMPERED * steps)) * plain(batch, images)

    with seeded(seed):
        decoder = BoundedDecoder(pixels, architecture, start)
        generator = WithResidual(decoder, pixels) if residual else decoder
        size = architecture.latent + residual * pixels**2
        latents = GaussianLatents(len(measured), size, full=not residual, spread=0.5 if residual else 0.1)
        fit = SharedFit(generator.to(measured.device), latents.to(measured.device), batch_size, steps, rate, 10.0)
        fit.train(log_likelihood)
    return fit


def batches_of(count: int, size: int) -> list[slice]:
    parts = -(-count // size)
    return [slice(k * count // parts, (k + 1) * count // parts) for k in range(parts)]
