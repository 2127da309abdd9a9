"""ELBOProxy (Gao, Leong, Sun and Bouman 2023), and maximising it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from uvmovie.solvers.latents import Batch, LatentPosterior, standard_normal


def elbo_proxy(
    generator: Callable[[Tensor], Tensor],
    posterior: LatentPosterior,
    log_likelihood: Callable[[Tensor], Tensor],
    log_prior: Callable[[Tensor], Tensor] = standard_normal,
    batch: Batch = slice(None),
) -> Tensor:
    """One reparameterised sample of log p(y | G(z)) + log p(z) - log q(z) for each image (B,) of a batch."""
    latents, log_q = posterior.rsample(batch)
    return log_likelihood(generator(latents)) + log_prior(latents) - log_q


def falling_rate(step: int, steps: int, peak: float) -> float:
    """A short warm-up, then a straight fall to nothing."""
    return peak * min((step + 1) / (0.05 * steps), (steps - step) / (0.95 * steps))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator, from which every draw here is taken, and leave the caller's as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
