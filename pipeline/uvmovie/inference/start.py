"""Where a fit begins. Without station phases there are wrong minima, so several starts race on a coarse grid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import center_of_mass, gaussian_filter

from uvmovie.inference.envelopes import (
    envelope_around,
    gaussian_envelope,
    layered_envelope,
    looks_compact,
    rough_width,
    with_fitted_envelope,
)
from uvmovie.inference.objective import LOOSELY, centring_power, find_core, intensity_residuals, mean_image
from uvmovie.inference.posterior import Posterior, normal_like
from uvmovie.inference.prior import Estimate, FieldPrior
from uvmovie.inference.problem import Calibration, Problem, gain_scatter
from uvmovie.presets import Recipe
from uvops.grid import resampler

FLOORS = (0.2, 0.08, 0.03)
STILL_FLOORS = ((0.2, 0.08, 0.04), (0.04, 0.04))
WIDTH_FACTORS = (0.9, 1.5, 1.05, 0.7, 1.2)
EVALUATIONS = 35
COARSE_OVERSAMPLING = 4
# In beams. Under a smoother prior the outer stations' gains would take the place of fine detail.
BROADEST = 8
SPRAWL_PRICE = 5.0
MOSTLY_COMPACT = 0.75


def find_start(
    problem: Problem, recipe: Recipe, pixels: int, generator: torch.Generator
) -> tuple[Estimate, Calibration, list[float]]:
    """The best start on a grid of `pixels`, and the energy that each finalist reached."""
    race = _Race(problem, min(pixels, math.ceil(COARSE_OVERSAMPLING * problem.beams)), generator)
    if problem.calibrated:
        finalists = [race.descend(problem, race.begin(problem, race.dirty_envelope(), 0.2), FLOORS)]
    else:
        stills = sorted(race.stills(recipe.starts), key=lambda result: result[0])
        finalists = [race.set_moving(still) for _, still in stills[: recipe.finalists]]
        if recipe.finalists > 1 and len(problem.times) > 1:
            # A source that changes utterly has no still worth the name.
            finalists.append(race.descend(problem, race.begin(problem, race.blob(1.2), 0.2), FLOORS))
    best = min(finalists, key=lambda result: result[0])[1]
    calibration = replace(problem.first_calibration(), gain_prior=race.calibration.gain_prior)
    if calibration.extended and problem.extended is None and problem.zero_spacing is not None:
        calibration = replace(
            calibration, extended=mean_image(best).sum() < MOSTLY_COMPACT * problem.zero_spacing.mean()
        )
    best = _refined(best, pixels, recentre=not problem.calibrated)
    return best, replace(calibration, core=find_core(problem, best)), [energy for energy, _ in finalists]


class _Race:
    """Starts on a coarse grid, under one fixed prior so that their energies can be compared."""

    def __init__(self, problem: Problem, pixels: int, generator: torch.Generator) -> None:
        self.problem, self.pixels, self.generator = problem, pixels, generator
        # Nothing is an outlier yet, so the calibration also serves parts of the data.
        self.calibration = replace(problem.first_calibration(), inflation=problem.tensor(1.0))
        self._width = rough_width(problem)

    def blob(self, factor: float) -> np.ndarray:
        return gaussian_envelope(self.pixels, min(self._width * factor, 0.3), self.problem.rough_flux)

    def dirty_envelope(self) -> np.ndarray:
        problem = self.problem
        weights = problem.tensor(~problem.intra_site / (problem.sigma**2 + np.median(problem.sigma) ** 2) + 1e-12)
        dirty = problem.operator(self.pixels).dirty_image(problem.tensor(problem.vis), weights).mean(0)
        peaks = (dirty - 0.3 * dirty.max()).relu().double().numpy(force=True) + 1e-12
        return envelope_around(peaks, self.pixels / problem.beams, problem.rough_flux)

    def begin(self, problem: Problem, envelope: np.ndarray, roughness: float) -> Estimate:
        """The envelope times a random still, drawn from the prior scaled by `roughness`."""
        mean, broadest = problem.tensor(envelope)[None, None], np.inf if problem.calibrated else BROADEST
        prior = FieldPrior.generic(problem.beams, problem.times, mean, 1.5, 0.3, broadest)
        still, residual = prior.split(prior.mean.new_zeros(prior.size))
        drawn = Estimate(prior, prior.join(roughness * normal_like(still, self.generator), residual))
        return drawn.under(prior, drawn.fields + math.log(problem.rough_flux / mean_image(drawn).sum()))

    def descend(self, problem: Problem, estimate: Estimate, floors: Sequence[float]) -> tuple[float, Estimate]:
        """Climb at each noise floor, a share of the flux; before the last, the envelope is fitted to the picture."""
        for stage, floor in enumerate(floors, 1):
            if stage == len(floors):
                estimate = estimate.under(with_fitted_envelope(problem, estimate.prior, mean_image(estimate)))
            calibration = replace(self.calibration, core=find_core(problem, estimate))
            residuals = intensity_residuals(problem, self.pixels, calibration, floor * problem.rough_flux, LOOSELY)
            sketches = min(256, max(48, int(problem.beams**2))) if len(problem.times) == 1 else 160
            posterior = Posterior(estimate, residuals, sketches, self.generator)
            estimate = posterior.climb(EVALUATIONS)
        # The envelope follows the picture, so the energy alone would let a start sprawl for nothing.
        soft = gaussian_filter(mean_image(estimate), 0.3 * estimate.prior.beam_pixels)
        lit_beams = soft.sum() ** 2 / (soft**2).sum() / estimate.prior.beam_pixels**2
        return float(posterior.energy(estimate.white) + SPRAWL_PRICE * lit_beams), estimate

    def stills(self, count: int) -> Iterator[tuple[float, Estimate]]:
        """Fits of one picture to all the data, each from another random start."""
        frozen = self.problem.as_one_frame()
        # One badly calibrated station would bend every start to its errors, so a pilot first finds such stations.
        layered = layered_envelope(frozen, self.pixels) if looks_compact(frozen) else None
        first = self.blob(1.2) if layered is None else layered
        pilot = self.descend(frozen, self.begin(frozen, first, 0.5), FLOORS[:2])[1]
        likelihood = frozen.likelihood(self.pixels, self.calibration, FLOORS[-1] * frozen.rough_flux)
        scatter, lossy = gain_scatter(likelihood, pilot.fields[0].exp())
        scatter = torch.where(scatter > 1.5 * scatter.median(), scatter, 0)
        self.calibration = replace(self.calibration, gain_prior=frozen.gain_prior(scatter, lossy))
        yield self.descend(frozen, pilot, STILL_FLOORS[0][1:])
        if self.problem.self_calibrated:
            # The phases that someone has fitted are the best hint there is.
            trusting = replace(frozen, calibrated=True)
            hinted = self.descend(trusting, self.begin(frozen, self.dirty_envelope(), 0.1), FLOORS)[1]
            yield self.descend(frozen, hinted, STILL_FLOORS[0][-1:])
        for index in range(count - 1):
            gentle = index % 3 != 2 if count < 6 else index % 2 == 0
            blob = self.blob(WIDTH_FACTORS[index % len(WIDTH_FACTORS)])
            start = self.begin(
                frozen, layered if layered is not None and index % 3 == 1 else blob, 1.0 if gentle else 0.6
            )
            yield self.descend(frozen, start, STILL_FLOORS[not gentle])

    def set_moving(self, still: Estimate) -> tuple[float, Estimate]:
        """Blurred first, because a still that was made to fit a changing source has specks."""
        problem, image = self.problem, mean_image(still)
        soft = gaussian_filter(image, 0.15 * still.prior.beam_pixels)
        start = self.begin(problem, envelope_around(image, still.prior.beam_pixels, image.sum()), 0)
        fields = problem.tensor(np.log(soft + 1e-30)).expand_as(start.fields)
        return self.descend(problem, start.under(start.prior, fields), (0.05, FLOORS[-1]))


def _refined(estimate: Estimate, pixels: int, recentre: bool) -> Estimate:
    old, weights = estimate.prior, mean_image(estimate) ** centring_power(estimate.prior.beams)
    shift = 0.5 - (np.array(center_of_mass(weights)) + 0.5) / old.pixels if recentre else np.zeros(2)
    down, right = (old.tensor(resampler(old.pixels, pixels, s)) for s in shift)
    mean, fields = (down @ logs @ right.T + 2 * math.log(old.pixels / pixels) for logs in (old.mean, estimate.fields))
    prior = replace(old, mean=mean)
    return Estimate(prior, prior.encode(fields))
