"""The published method as it stands: one decoder for many images, with no still and no residual."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from uvmovie.inference.elbo import elbo_proxy, falling_rate
from uvmovie.inference.latents import Batch, GaussianLatents
from uvmovie.inference.optimise import Adam

# Given a step and its images' batch, the log likelihood of those images.
BatchLikelihood = Callable[[int, Batch, Tensor], Tensor]


@dataclass
class SharedFit:
    """A generator, a Gaussian latent for each image, and the state of their training."""

    generator: nn.Module
    latents: GaussianLatents
    steps: int
    rate: float
    done: int = 0
    elbo: float = float("nan")

    def __post_init__(self) -> None:
        self._adam = Adam([*self.generator.parameters(), *self.latents.parameters()])

    def train(self, log_likelihood: BatchLikelihood, batches: Sequence[Batch], until: int | None = None) -> None:
        self.generator.train()
        for step in range(self.done, until or self.steps):
            batch = batches[int(torch.randint(len(batches), ()))]
            elbo = elbo_proxy(self.generator, self.latents, partial(log_likelihood, step, batch), batch=batch)
            self._adam.step(-elbo, falling_rate(step, self.steps, self.rate))
            self.done, self.elbo = step + 1, elbo.item()

    @torch.no_grad()
    def mean(self, batches: Sequence[Batch], samples: int = 16) -> Tensor:
        """The mean of G(z) over each image's q."""
        self.generator.eval()
        return torch.cat(
            [torch.stack([self.generator(self.latents.rsample(b)[0]) for _ in range(samples)]).mean(0) for b in batches]
        )


def batches_of(count: int, size: int) -> list[slice]:
    parts = -(-count // size)
    return [slice(k * count // parts, (k + 1) * count // parts) for k in range(parts)]
