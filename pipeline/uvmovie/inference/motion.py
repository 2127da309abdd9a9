"""The shared decoder and its latents, fitted by ELBOProxy on top of the still."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uvmovie.inference.decoder import Architecture, DeepDecoder
from uvmovie.inference.elbo import elbo_proxy, falling_rate
from uvmovie.inference.latents import GaussianLatents, TimePrior
from uvmovie.inference.optimise import Adam
from uvmovie.inference.posterior import Residuals
from uvmovie.inference.prior import Estimate
from uvops.grid import cosine_basis

ARCHITECTURE = Architecture(latent=16, width=16, layers=3, dropout=0, smooth=True)
PIXELS_PER_BEAM, LARGEST_SIDE = 3, 48
RATE = 2e-2


def add_decoder(
    estimate: Estimate, times: NDArray[np.float64], residuals: Residuals, steps: int
) -> tuple[Estimate, float]:
    """Fit still + G(z_t), and make G the mean of the residual field, which then keeps only what G misses.

    Left to itself a decoder draws freely where the data are blind. So its picture is coloured by the
    spectrum that the data gave the motion, and log p(G) is that of the same Gaussian field.
    Returns the unchanged picture under the new prior, and the ELBOProxy reached.
    """
    prior, still = estimate.prior, estimate.fields.mean(1, keepdim=True)
    side = min(prior.residual_basis.shape[1], LARGEST_SIDE, round(PIXELS_PER_BEAM * prior.beams))
    decoder = DeepDecoder(side, ARCHITECTURE, len(still)).to(still.device)
    latents = GaussianLatents(len(times), ARCHITECTURE.latent, full=False, jitter=1e-4, spread=0.03).to(still.device)
    time_prior = TimePrior(times).to(still.device)
    analysis, synthesis = prior.tensor(cosine_basis(side, side) / side**0.5), prior.residual_basis[:, :side]
    colour = prior.space_scale[:side, :side] * prior.time_scale.norm()
    pace = (prior.time_scale / prior.time_scale.norm()).clamp(min=0.1 / len(times) ** 0.5)
    whiten = prior.time_basis.T / len(times) / pace[:, None]

    def decode(z: Tensor) -> Tensor:
        # The still holds what all frames share.
        modes = analysis.T @ decoder(z).transpose(0, 1) @ analysis
        return modes - modes.mean(1, keepdim=True)

    def draw(modes: Tensor) -> Tensor:
        frames = synthesis @ ((modes * colour) @ synthesis.T)
        return frames if prior.activity is None else frames * prior.activity

    def log_probability(modes: Tensor) -> Tensor:
        """Gains and the prior tie the frames together, so each is given an equal share."""
        squares = residuals(still + draw(modes)).square().sum() + (whiten @ modes.flatten(2)).square().sum()
        return -squares / (2 * len(times))

    with torch.no_grad():
        decoder.output.weight *= 0.2
    adam = Adam([*decoder.parameters(), *latents.parameters(), *time_prior.parameters()])
    for step in range(steps):
        elbo = elbo_proxy(decode, latents, log_probability, time_prior).sum()
        adam.step(-elbo, falling_rate(step, steps, RATE))
    with torch.no_grad():
        return estimate.under(replace(prior, mean=prior.mean + draw(decode(latents.mean)))), float(elbo)
