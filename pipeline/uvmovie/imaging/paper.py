"""The `paper` preset: the published recipe, on visibilities."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from uvmovie.inverse.shared import BoundedDecoder, SharedFit
from uvmovie.model.decoder import PUBLISHED
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.posterior import Model, Posterior
from uvmovie.model.prior_mean import blob_mean, rough_size_rad
from uvmovie.solvers.latents import Batch, GaussianLatents

BATCH_PIXELS, RATE = 6 * 64**2, 3e-3
FLOORS = (*np.geomspace(0.3, 0.003, 10), *[0.0] * 10)


def begin_paper(model: Model, array: Interferometer, steps: int) -> SharedFit:
    """The decoder starts as a central blob, since phases may not place the source."""
    data, mesh, flux = array.observation, model.sky.mesh, model.sky.flux.rough_jy
    blob = torch.tensor(blob_mean(mesh, 1.2 * rough_size_rad(data, flux, mesh.grid.fov_rad), flux)).exp()
    decoder = BoundedDecoder(len(mesh), PUBLISHED, blob, peak=30 * float(blob.max()))
    latents, size = GaussianLatents(len(data.times), PUBLISHED.latent), max(1, BATCH_PIXELS // len(mesh) ** 2)
    return SharedFit(decoder.to(array.device), latents.to(array.device), size, steps, RATE)


def train_paper(model: Model, array: Interferometer, fit: SharedFit, until: int) -> None:
    data = array.observation

    @cache
    def part(start: int, stop: int, floor: float) -> Posterior:
        rows = (data.frame >= start) & (data.frame < stop)
        own = model.select(data, rows).with_sky(anchor=None).with_noise(held_out=False)
        return Posterior(own, Interferometer(data.select(rows), array.device), floor * model.sky.flux.rough_jy)

    def log_likelihood(step: int, batch: Batch, images: Tensor) -> Tensor:
        assert isinstance(batch, slice)
        blocks = part(batch.start, batch.stop, FLOORS[step * len(FLOORS) // fit.steps]).blocks(images[None])
        return -torch.stack([block.square().sum() for block in blocks.values()]).sum() / (2 * len(images))

    fit.train(log_likelihood, until)
