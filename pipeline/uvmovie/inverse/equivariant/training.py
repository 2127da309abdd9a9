"""Training a network that follows the pseudo-inverse."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from uvmovie.inverse.equivariant.losses import Attempt, Loss
from uvmovie.inverse.equivariant.unet import UNet
from uvmovie.inverse.shared import batches_of
from uvmovie.solvers.elbo import falling_rate, seeded
from uvmovie.solvers.optimise import Adam
from uvops.operators import Invertible, for_batch

RATE = 3e-3


@dataclass
class Inverter:
    """A network and the state of its training, of which `done` of `steps` steps have been taken."""

    network: nn.Module
    steps: int
    rate: float = RATE
    done: int = 0

    def __post_init__(self) -> None:
        self._adam = Adam(self.network.parameters())

    def train(
        self, operator: Invertible, measured: Tensor, losses: Sequence[Loss], size: int, until: int | None = None
    ) -> None:
        for step in range(self.done, until or self.steps):
            batch = torch.randperm(len(measured))[:size]
            attempt = Attempt(self.network, for_batch(operator, batch), measured[batch], batch)
            loss = torch.stack([term(attempt) for term in losses]).sum()
            if not loss.isfinite():
                raise ValueError("the loss is not finite: check the measurements, or lower the rate")
            self._adam.step(loss, falling_rate(step, self.steps, self.rate))
            self.done = step + 1

    @torch.no_grad()
    def __call__(self, operator: Invertible, measured: Tensor) -> Tensor:
        batches = batches_of(len(measured), 16)
        return torch.cat([Attempt(self.network, for_batch(operator, b), measured[b], b).images for b in batches])


def train_inverter(
    operator: Invertible,
    measured: Tensor,
    losses: Sequence[Loss],
    *,
    network: nn.Module | None = None,
    steps: int = 1000,
    batch_size: int = 4,
    rate: float = RATE,
    seed: int = 0,
) -> Inverter:
    """Train on measurements (images, ...) of images of order 1. Call the result with an operator and measurements."""
    with seeded(seed):
        inverter = Inverter((UNet() if network is None else network).to(measured.device), steps, rate)
        inverter.train(operator, measured, losses, batch_size)
    return inverter
