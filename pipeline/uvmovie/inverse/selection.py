"""Choosing between generators by ELBOProxy, with a normalising flow as each image's posterior."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from uvmovie.solvers.elbo import elbo_proxy, falling_rate, seeded
from uvmovie.solvers.latents import Batch, GaussianLatents, standard_normal
from uvmovie.solvers.optimise import Adam
from uvops.noise import Noise
from uvops.operators import Operator

CONTEXT, RATE, FLOW_PACE = 8, 0.1, 0.03
CANDIDATES, FINAL_SAMPLES = 512, 32


class FlowLatents(nn.Module):
    """q for each image: its own Gaussian, bent by a coupling flow that is conditioned on its own learned vector."""

    def __init__(self, starts: Tensor) -> None:
        from zuko.flows import NICE

        super().__init__()
        self.gaussian = GaussianLatents(len(starts), starts.shape[1], full=False, jitter=1e-5, spread=0.2)
        self.gaussian.mean.data = starts.clone()
        self.context = nn.Parameter(torch.randn(len(starts), CONTEXT))
        self.flow = NICE(starts.shape[1], CONTEXT, transforms=4, hidden_features=(32,))
        for coupling in self.flow.transform.transforms:
            for parameter in coupling.hyper[-1].parameters():
                nn.init.zeros_(parameter)

    def rsample(self, batch: Batch = slice(None)) -> tuple[Tensor, Tensor]:
        base, log_q = self.gaussian.rsample(batch)
        latents, log_stretch = self.flow(self.context[batch]).transform.call_and_ladj(base)
        return latents, log_q - log_stretch


class Evidence(NamedTuple):
    """The ELBOProxy (B,) of each measurement under one generator, and the mean (B, N, N) of its posterior."""

    elbo_proxy: Tensor
    images: Tensor


def score_generator(
    generator: Callable[[Tensor], Tensor],
    latent: int,
    operator: Operator,
    noise: Noise,
    measured: Tensor,
    *,
    steps: int = 200,
    seed: int = 0,
) -> Evidence:
    """How well a fixed generator of unit normal latents (B, latent) explains each of the measurements (B, ...)."""

    def log_likelihood(images: Tensor) -> Tensor:
        return noise.log_likelihood(measured, operator(images))

    with seeded(seed):
        with torch.no_grad():
            # The posterior can have several modes, so each flow starts at the best of many draws from the prior.
            draws = torch.randn(CANDIDATES, latent).to(measured.device)
            fits = torch.stack([log_likelihood(image.expand(len(measured), -1, -1)) for image in generator(draws)])
        posterior = FlowLatents(draws[(fits + standard_normal(draws)[:, None]).argmax(0)]).to(measured.device)
        own = [*posterior.gaussian.parameters(), posterior.context]
        adam = Adam([*own, *posterior.flow.parameters()], paces=[1.0] * len(own) + [FLOW_PACE])
        for step in range(steps):
            adam.step(-elbo_proxy(generator, posterior, log_likelihood).sum(), falling_rate(step, steps, RATE))
        with torch.no_grad():
            elbos = [elbo_proxy(generator, posterior, log_likelihood) for _ in range(FINAL_SAMPLES)]
            images = [generator(posterior.rsample()[0]) for _ in range(FINAL_SAMPLES)]
    return Evidence(torch.stack(elbos).mean(0), torch.stack(images).mean(0))
