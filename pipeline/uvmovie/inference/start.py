"""Where a fit begins. Without station phases there are wrong minima, so several starts race on a coarse grid."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from uvmovie.inference.posterior import Posterior, Residuals, normal_like
from uvmovie.inference.prior import Estimate, FieldPrior
from uvmovie.inference.problem import Calibration, Problem
from uvmovie.inference.structure import envelope_around, gaussian_envelope
from uvmovie.presets import Recipe
from uvops.grid import resampler

FLOORS = (0.2, 0.08, 0.03)
WIDTH_FACTORS = (1.0, 1.4, 0.7, 2.0)
COARSE_OVERSAMPLING = 4
CENTRE_TOLERANCE_BEAMS = 0.1
MOSTLY_COMPACT = 0.75


def intensity_residuals(problem: Problem, pixels: int, calibration: Calibration, floor: float = 0.0) -> Residuals:
    """Residuals of log frames (1, T, N, N). Where phases leave the position free, the movie is held at the centre."""
    likelihood = problem.likelihood(pixels, calibration, floor)
    offsets = (np.indices((pixels, pixels)).reshape(2, -1) - (pixels - 1) / 2) / pixels
    lever = problem.tensor(offsets * problem.beams / CENTRE_TOLERANCE_BEAMS / problem.rough_flux / len(problem.times))

    def residuals(fields: Tensor) -> Tensor:
        images = fields[0].exp()
        values = likelihood.residuals(images)
        return values if problem.calibrated else torch.cat([values, lever @ images.sum(0).view(-1)])

    return residuals


def mean_image(estimate: Estimate) -> np.ndarray:
    return estimate.fields[0].exp().mean(0).double().numpy(force=True)


def with_fitted_envelope(prior: FieldPrior, image: np.ndarray) -> FieldPrior:
    return replace(prior, mean=prior.tensor(envelope_around(image, prior.beam_pixels, image.sum()))[None, None])


def rough_width(problem: Problem) -> float:
    """The sigma, as a fraction of the field, of the Gaussian whose amplitudes are nearest the data's."""
    widths, every = np.geomspace(0.2 / problem.beams, 0.25, 40), len(problem.vis) // 5000 + 1
    models = problem.rough_flux * np.exp(-2 * (np.pi * np.outer(widths, problem.cycles[::every])) ** 2)
    return float(widths[np.abs(np.abs(problem.vis[::every]) - models).sum(1).argmin()])


def dirty_peaks(problem: Problem, pixels: int) -> np.ndarray:
    weights = problem.tensor(1 / (problem.sigma**2 + np.median(problem.sigma) ** 2) * ~problem.intra_site + 1e-12)
    dirty = (
        problem.operator(pixels).dirty_image(problem.tensor(problem.vis), weights).mean(0).double().numpy(force=True)
    )
    return (dirty - 0.3 * dirty.max()).clip(0) + 1e-12


def find_start(
    problem: Problem, recipe: Recipe, pixels: int, generator: torch.Generator
) -> tuple[Estimate, Calibration, list[float]]:
    """The best start on a grid of `pixels`, and the energy that each start reached."""
    coarse = min(pixels, math.ceil(COARSE_OVERSAMPLING * problem.beams))
    flux, width, calibration = problem.rough_flux, rough_width(problem), problem.first_calibration()
    if problem.calibrated:
        envelopes = [envelope_around(dirty_peaks(problem, coarse), coarse / problem.beams, flux)]
    else:
        envelopes = [gaussian_envelope(coarse, min(width * f, 0.3), flux) for f in WIDTH_FACTORS[: recipe.starts]]
    stages = [intensity_residuals(problem, coarse, calibration, floor * flux) for floor in FLOORS]
    results = []
    for envelope in envelopes:
        prior = FieldPrior.generic(problem.beams, problem.times, problem.tensor(envelope)[None, None], 1.5, 0.3)
        still, residual = prior.split(prior.mean.new_zeros(prior.size))
        estimate = Estimate(prior, prior.join(0.2 * normal_like(still, generator), residual))
        for residuals in stages:
            if residuals is stages[-1]:
                estimate = estimate.under(with_fitted_envelope(prior, mean_image(estimate)))
            posterior = Posterior(estimate, residuals, recipe.sketches // 2, generator)
            estimate = posterior.climb(recipe.evaluations * 2 // 3)
        results.append((float(posterior.energy(estimate.white)), estimate))
    best = min(results, key=lambda result: result[0])[1]
    if problem.extended is None and problem.zero_spacing is not None:
        calibration = replace(
            calibration, extended=mean_image(best).sum() < MOSTLY_COMPACT * problem.zero_spacing.mean()
        )
    return _refined(best, pixels), calibration, [energy for energy, _ in results]


def _refined(estimate: Estimate, pixels: int) -> Estimate:
    old = estimate.prior
    spread = old.tensor(resampler(old.pixels, pixels))
    fields = spread @ estimate.fields @ spread.T + 2 * math.log(old.pixels / pixels)
    prior = with_fitted_envelope(replace(old, mean=fields), fields[0].exp().mean(0).double().numpy(force=True))
    return Estimate(prior, prior.encode(fields))
