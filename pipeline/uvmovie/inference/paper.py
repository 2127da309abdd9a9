"""The `paper` preset: the published recipe, on visibilities."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from uvmovie.inference.decoder import PUBLISHED
from uvmovie.inference.envelopes import gaussian_envelope, rough_width
from uvmovie.inference.latents import Batch, GaussianLatents
from uvmovie.inference.problem import Problem
from uvmovie.inference.shared import BoundedDecoder, SharedFit
from uvops.likelihood import VisibilityLikelihood

BATCH_PIXELS, RATE = 6 * 64**2, 3e-3
FLOORS = (*np.geomspace(0.3, 0.003, 10), *[0.0] * 10)


def begin_paper(problem: Problem, steps: int) -> SharedFit:
    """The decoder starts as a central blob, since phases may not place the source."""
    blob = torch.tensor(gaussian_envelope(problem.grid.pixels, 1.2 * rough_width(problem), problem.rough_flux)).exp()
    decoder = BoundedDecoder(problem.grid.pixels, PUBLISHED, blob, peak=30 * float(blob.max()))
    latents = GaussianLatents(len(problem.times), PUBLISHED.latent)
    size = max(1, BATCH_PIXELS // problem.grid.pixels**2)
    return SharedFit(decoder.to(problem.device), latents.to(problem.device), size, steps, RATE)


def train_paper(problem: Problem, fit: SharedFit, until: int) -> None:
    @cache
    def part(start: int, stop: int, floor: float) -> VisibilityLikelihood:
        frames = problem.select(slice(start, stop))
        return frames.likelihood(problem.grid.pixels, frames.first_calibration(), floor * problem.rough_flux)

    def log_likelihood(step: int, batch: Batch, images: Tensor) -> Tensor:
        assert isinstance(batch, slice)
        likelihood = part(batch.start, batch.stop, FLOORS[step * len(FLOORS) // fit.steps])
        return likelihood.log_likelihood(images) / len(images)

    fit.train(log_likelihood, until)
