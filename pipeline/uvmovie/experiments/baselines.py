"""Other denoisers. Each is tuned with the truth in view, which favours it."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from uvmovie import inverse
from uvmovie.experiments.scoring import psnr
from uvmovie.inverse.shared import BoundedDecoder
from uvmovie.solvers.elbo import falling_rate
from uvmovie.solvers.optimise import Adam

DIP_RATES, DIP_PILOTS, DIP_CHECKS = (3e-4, 1e-3, 3e-3), 4, 40
GAN = inverse.Architecture(latent=64, width=48, layers=3, dropout=0, smooth=True)
GAN_BATCH, GAN_RATE, LATENT_WEIGHTS = 24, 2e-3, (0.1, 1.0)


def total_variation(noisy: Tensor, truth: Tensor) -> tuple[Tensor, float]:
    """The minimiser of |y - x|^2 / 2 + weight TV(x), and the best weight."""
    from skimage.restoration import denoise_tv_chambolle

    tried = [
        (torch.from_numpy(denoise_tv_chambolle(noisy.numpy(), weight, 1e-5, channel_axis=0)), round(weight, 4))
        for weight in np.geomspace(0.01, 0.2, 14)
    ]
    return max(tried, key=lambda result: psnr(truth, result[0]))


def deep_image_prior(noisy: Tensor, truth: Tensor, steps: int) -> tuple[Tensor, Tensor, dict[str, float]]:
    """Stopped at the best step for the whole set, and run out. The rate is the best on a few images."""

    def courses(images: Tensor, rate: float) -> Tensor:
        return torch.stack([_dip_course(image, rate, steps) for image in images], 1)

    rate = max(DIP_RATES, key=lambda r: max(psnr(truth[:DIP_PILOTS], seen) for seen in courses(noisy[:DIP_PILOTS], r)))
    seen = courses(noisy, rate)
    best = max(range(len(seen)), key=lambda k: psnr(truth, seen[k]))
    return seen[best], seen[-1], {"rate": rate, "best_step": (best + 1) * steps // len(seen), "steps": steps}


def _dip_course(noisy: Tensor, rate: float, steps: int) -> Tensor:
    """The running mean of the output at even intervals. The input is fixed noise, shaken a little at each step."""
    network, code = inverse.UNet(12), 0.25 * torch.randn_like(noisy)[None]
    adam, mean, seen = Adam(network.parameters()), torch.full_like(noisy, 0.5), []
    for step in range(1, steps + 1):
        shaken = code + 0.08 * torch.randn_like(code)
        image = (4 * (network(shaken) - shaken))[0].sigmoid()
        adam.step((image - noisy).square().sum(), rate)
        mean = mean.lerp(image.detach(), max(0.03, 5 / (step + 4)))
        if step % max(1, steps // DIP_CHECKS) == 0:
            seen.append(mean)
    return torch.stack(seen)


def ambient_gan(noisy: Tensor, truth: Tensor, noise: inverse.Noise, steps: int) -> tuple[Tensor, dict[str, float]]:
    """A generator whose images, with noise added, pass for the measurements; then each image's best latent in it.

    The length of training and the weight of the latent's prior are the best of those tried.
    """
    generator, tried = BoundedDecoder(noisy.shape[-1], GAN), []
    layers = [
        m for old, new in ((1, 16), (16, 32), (32, 64)) for m in (nn.Conv2d(old, new, 3, 2, 1), nn.LeakyReLU(0.2))
    ]
    critic = nn.Sequential(
        nn.Unflatten(1, (1, -1)), *layers, nn.Flatten(), nn.Linear(64 * (-(-noisy.shape[-1] // 8)) ** 2, 1)
    )
    forger, judge = (Adam(network.parameters(), (0.3, 0.99)) for network in (generator, critic))
    for step in range(1, steps + 1):
        real = noisy[torch.randint(len(noisy), (GAN_BATCH,))].requires_grad_()
        trusted, forged = critic(real), critic(noise(generator(torch.randn(GAN_BATCH, GAN.latent))))
        steepness = torch.autograd.grad(trusted.sum(), real, create_graph=True)[0].square().sum()
        doubted = (functional.softplus(forged) + functional.softplus(-trusted)).sum() + 0.1 * steepness
        judge.step(doubted, GAN_RATE)
        fooling = functional.softplus(-critic(noise(generator(torch.randn(GAN_BATCH, GAN.latent)))))
        forger.step(fooling.sum(), GAN_RATE)
        if step in (steps // 2, steps):
            for weight in LATENT_WEIGHTS:
                images = _project(generator, noisy, noise, weight, max(2, steps // 12))
                tried.append((images, {"steps": step, "latent_weight": weight}))
    return max(tried, key=lambda result: psnr(truth, result[0]))


def _project(generator: nn.Module, noisy: Tensor, noise: inverse.Noise, weight: float, steps: int) -> Tensor:
    latents = torch.zeros(len(noisy), GAN.latent, requires_grad=True)
    adam = Adam([latents])
    for step in range(steps):
        loss = weight * latents.square().sum() / 2 - noise.log_likelihood(noisy, generator(latents)).sum()
        adam.step(loss, falling_rate(step, steps, 0.3))
    return generator(latents).detach()
