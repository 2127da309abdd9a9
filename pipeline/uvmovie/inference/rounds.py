"""Fitting still and residual in rounds, between which the prior and the noise are learned from the fit."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from uvmovie.inference.posterior import Posterior, learn_spectra
from uvmovie.inference.prior import Estimate
from uvmovie.inference.problem import Calibration, Problem, recalibrate
from uvmovie.inference.start import FLOORS, intensity_residuals, mean_image, with_fitted_envelope
from uvmovie.inference.structure import RidgeFilter, activity
from uvmovie.presets import Recipe


@dataclass(frozen=True)
class Taste:
    """What the data cannot settle about the prior. Each member of an ensemble takes another."""

    ridge_beams: float
    ridge_power: float
    activity: float


TASTES = (Taste(1.0, 2.0, 1.0), Taste(1.2, 2.5, 0.7), Taste(0.8, 1.5, 1.0), Taste(1.0, 3.0, 0.85))


def noise_floor(problem: Problem, index: int, recipe: Recipe) -> float:
    """Falls from where the start left it to well under the noise over the first third of the rounds."""
    falling = max(2, recipe.rounds // 3)
    first = FLOORS[-1] * problem.rough_flux
    last = min(first, float(np.median(problem.sigma))) / 2
    return first * (last / first) ** ((index + 1) / (falling + 1)) if index < falling else 0.0


def fit_round(
    problem: Problem,
    estimate: Estimate,
    calibration: Calibration,
    index: int,
    recipe: Recipe,
    taste: Taste,
    generator: torch.Generator,
) -> tuple[Estimate, Calibration]:
    pixels, floor = estimate.prior.pixels, noise_floor(problem, index, recipe)
    residuals = intensity_residuals(problem, pixels, calibration, floor)
    posterior = Posterior(estimate, residuals, recipe.sketches, generator)
    estimate = posterior.climb(recipe.evaluations)
    recovered, rehearsed = posterior.rehearse(estimate.white, *posterior.draw(), recipe.rehearsal_steps)
    likelihood, images = problem.likelihood(pixels, calibration, floor), estimate.fields[0].exp()
    calibration = recalibrate(problem, calibration, likelihood, images, None if floor else rehearsed)
    estimate = learn_spectra(estimate, recovered)
    if index < recipe.rounds - 1:
        estimate = follow_structure(estimate, taste, ridges=index + 1 >= max(2, recipe.rounds // 3))
    return estimate, calibration


def follow_structure(estimate: Estimate, taste: Taste, ridges: bool) -> Estimate:
    """Refit the envelope, the activity and the ridges to the picture, which stays as it is."""
    old, image = estimate.prior, mean_image(estimate)
    prior = with_fitted_envelope(old, image)
    if prior.frames > 2:
        change = estimate.fields[0].numpy(force=True)
        prior = replace(prior, activity=prior.tensor(activity(change, image, prior.beam_pixels, taste.activity)))
    if ridges:
        # The ridges' spectrum is set once, from the still's. Learned freely, it splits a thick ring into two thin ones.
        knots = old.still.knots
        sharper = old.still.values + taste.ridge_power + knots - 2 * np.log(1 + (0.6 / np.exp(knots)) ** 2)
        ridge_filter = RidgeFilter(image, prior.beam_pixels, taste.ridge_beams)
        prior = replace(prior, ridge=old.ridge or replace(old.still, values=sharper), ridge_filter=ridge_filter)
    return estimate.under(prior)
