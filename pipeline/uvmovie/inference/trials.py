"""Refits that test a finished fit: posterior samples, held-out visibilities, and a source that never changes."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import gammaincc, ndtri
from torch import Tensor

from uvmovie.inference.objective import intensity_residuals
from uvmovie.inference.posterior import Posterior, Residuals
from uvmovie.inference.prior import Estimate
from uvmovie.inference.problem import Calibration, Problem
from uvmovie.presets import Recipe
from uvops.shifts import best_shift, shifted

HELD_OUT, JUMP = 0.1, 0.5


def draw_sample(estimate: Estimate, residuals: Residuals, recipe: Recipe, generator: torch.Generator) -> Tensor:
    """Randomise, then optimise: the optimum for data with fresh noise and a prior centred on one of its draws.

    For a linear model this is an exact posterior sample. Every field moves: still, ridges and residual,
    and the residual has the spectrum of the whole motion, so it also spans the decoder's error.
    """
    posterior = Posterior(estimate, residuals, recipe.sketches, generator)
    noise, sky = posterior.draw()
    for share in (0.5, 1.0):
        estimate = posterior.climb(recipe.evaluations * 2 // 3, noise=share * noise, centre=share * sky)
        posterior = Posterior(estimate, residuals, recipe.sketches, generator)
    return posterior.climb(recipe.evaluations * 2 // 3, noise=noise, centre=sky).fields


def held_out_chi2(
    problem: Problem, estimate: Estimate, calibration: Calibration, recipe: Recipe, generator: torch.Generator
) -> float | None:
    """The median-based reduced chi-squared of a random tenth of the visibilities, after a refit without them."""
    held = (torch.rand(len(problem.vis), generator=generator) < HELD_OUT).to(problem.device)
    if not held.any():
        return None
    blind, pixels = replace(calibration, inflation=calibration.inflation * (1 + 1e8 * held)), estimate.prior.pixels
    refit = Posterior(estimate, intensity_residuals(problem, pixels, blind), recipe.sketches, generator)
    model = problem.likelihood(pixels, blind).predict(refit.climb(recipe.evaluations).fields[0].exp())[0]
    # Without a visibility its gains are known less well, which is allowed for.
    whole = problem.likelihood(pixels, calibration)
    return float((((whole.vis - model).abs() / whole.sigma).square() * whole.freedom() / 2)[held].median() / np.log(4))


def variability_sigma(
    problem: Problem, estimate: Estimate, calibration: Calibration, recipe: Recipe, generator: torch.Generator
) -> float:
    """How surely the source changed, in Gaussian sigmas (at most 35): a likelihood ratio against the best still.

    Were the source still, motion with n effective parameters would lower chi-squared by a chi-squared
    variable of at most 2 n degrees of freedom. n comes from a rehearsal of the fit.
    """
    prior, pixels = estimate.prior, estimate.prior.pixels
    residuals = intensity_residuals(problem, pixels, calibration)
    posterior = Posterior(estimate, residuals, recipe.sketches, generator)
    recovered = posterior.rehearse(estimate.white, *posterior.draw(), recipe.rehearsal_steps)[0]
    freedom = 2 * float(prior.split(recovered)[1].square().sum()) + 4
    # Empty sky can be too faint for single precision, so the mean frame is taken in the log.
    mean = estimate.fields.logsumexp(1, keepdim=True) - float(np.log(prior.frames))
    still = estimate.under(prior.frozen(), mean.expand_as(estimate.fields))
    for _ in range(2):
        still = Posterior(still, residuals, recipe.sketches, generator).climb(recipe.evaluations // 2)
    gain = float(residuals(still.fields).square().sum() - residuals(estimate.fields).square().sum())
    return float(np.clip(-ndtri(gammaincc(freedom / 2, max(gain, 0) / 2)), 0, 35))


def has_jump(frames: np.ndarray) -> bool:
    """Whether some frame is far more like the middle one once it is shifted.

    Without phases, a still with two copies of the source lets frames jump between them at no cost in fit.
    """
    middle = frames[len(frames) // 2]
    gains = [
        ((shifted(frame, best_shift(middle, frame)) - frame) * middle).sum() / np.linalg.norm(frame) for frame in frames
    ]
    return bool(max(gains) > JUMP * np.linalg.norm(middle))
