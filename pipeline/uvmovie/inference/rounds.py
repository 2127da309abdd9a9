"""Fitting still and residual in rounds, between which the prior and the noise are learned from the fit."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from uvmovie.inference.envelopes import with_fitted_envelope
from uvmovie.inference.objective import find_core, intensity_residuals, mean_image
from uvmovie.inference.posterior import Posterior, learn_spectra
from uvmovie.inference.prior import Estimate
from uvmovie.inference.problem import Calibration, Problem, recalibrate
from uvmovie.inference.spectra import Spectrum
from uvmovie.inference.start import FLOORS
from uvmovie.inference.structure import RidgeFilter, activity, emptiness, has_core
from uvmovie.presets import Recipe

# A sharp still makes motion cheap to draw, so the optimum asks for ever more detail, and ends in specks.
STILL_GROWTH = 0.5
GRAVE_SYSTEMATIC = 0.018


@dataclass(frozen=True)
class Taste:
    """What the data cannot settle about the prior. Each member of an ensemble takes another."""

    ridge_beams: float
    ridge_power: float
    activity: float


TASTES = (Taste(1.0, 2.0, 1.0), Taste(0.9, 1.7, 1.0), Taste(0.8, 1.5, 1.0), Taste(0.7, 2.2, 0.9))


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
    image, calibration = mean_image(estimate), replace(calibration, core=find_core(problem, estimate))
    if not problem.flux_is_measured and not floor:
        noise = float((problem.image_noise**-2).sum() ** -0.5)
        empty = emptiness(image, estimate.prior.beam_pixels, 4 * noise)
        calibration = replace(calibration, emptiness=problem.tensor(empty))
    # Systematic errors repeat from night to night, so they pass for detail in the still: the larger they are,
    # the less is its spectrum learned and the softer are its ridges.
    doubt = min(1.0, calibration.systematic / GRAVE_SYSTEMATIC) ** 4
    learned = learn_spectra(estimate, recovered, 30 * doubt)
    # A core is a speck by nature, and has no ridge to follow.
    core = has_core(image, problem.beams)
    prior = learned if core else replace(learned, still=learned.still.capped(STILL_GROWTH))
    estimate = estimate.rescaled(prior)
    if index == recipe.rounds - 1:
        return estimate, calibration

    prior = with_fitted_envelope(problem, prior, image)
    if prior.frames > 2:
        # Heavy tails also hold frames in place, which calibrated phases do unaided.
        strength = taste.activity * (0.7 if problem.calibrated and not core else 1)
        busy = activity(estimate.fields[0].numpy(force=True), image, prior.beam_pixels, strength)
        prior = replace(prior, activity=prior.tensor(busy))
    if prior.ridge is None and not floor and not core:
        # Free gains can mimic sharpness too.
        power = taste.ridge_power - 2 * doubt + (1.5 if problem.calibrated else -0.5)
        prior = replace(prior, ridge=_ridge_spectrum(learned.still, power), unguided=learned.still)
    if prior.ridge is not None:
        prior = replace(prior, ridge_filter=RidgeFilter(image, prior.beam_pixels, taste.ridge_beams))
    return estimate.under(prior), calibration


def _ridge_spectrum(still: Spectrum, power: float) -> Spectrum:
    """Sharper than the still's, and without its coarse scales. Were it learned, it would split thick rings in two."""
    return replace(still, values=still.values + power + still.knots - 2 * np.log(1 + (0.6 / np.exp(still.knots)) ** 2))
