"""Noise models. Gaussian and Poisson noise are the two ends of one family."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Noise:
    """y = gain Poisson(u / gain) + sigma N(0, 1), for clean measurements u.

    `sigma` is a number, or a tensor shaped like all the measurements, with the images first.
    """

    sigma: float | Tensor = 0.0
    gain: float = 0.0

    def __post_init__(self) -> None:
        if not (self.gain >= 0 and (torch.as_tensor(self.sigma) >= 0).all()):
            raise ValueError("sigma and gain must be 0 or more")

    def __call__(self, clean: Tensor) -> Tensor:
        """One draw, from torch's CPU generator. Gradients pass through it as if the noise were added."""
        mean = clean.detach().cpu()
        counted = self.gain * torch.poisson(mean.relu() / self.gain) - mean if self.gain else torch.zeros_like(mean)
        return clean + counted.to(clean.device) + self.sigma * torch.randn_like(mean).to(clean.device)

    def for_batch(self, batch: slice | Tensor) -> Noise:
        return replace(self, sigma=self.sigma[batch]) if isinstance(self.sigma, Tensor) and self.sigma.ndim else self

    def log_likelihood(self, measured: Tensor, clean: Tensor) -> Tensor:
        """log p (B,). Mixed noise is taken as Poisson noise on counts raised by (sigma / gain)^2, which has its
        mean and variance."""
        if self.gain:
            dark = (self.sigma / self.gain) ** 2
            counts, rate = (measured / self.gain + dark).relu(), (clean / self.gain + dark).clamp(min=1e-6)
            terms = counts * rate.log() - rate - torch.lgamma(counts + 1)
        else:
            variance = torch.as_tensor(self.sigma).to(clean) ** 2
            if not variance.all():
                raise ValueError("a likelihood needs noise: give a sigma above 0")
            terms = -((measured - clean).square() / variance + torch.log(2 * torch.pi * variance)) / 2
        return terms.flatten(1).sum(1)
