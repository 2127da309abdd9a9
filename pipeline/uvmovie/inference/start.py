"""Where a fit begins. Without station phases there are wrong minima, so several starts race on a coarse grid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import center_of_mass, gaussian_filter
from scipy.optimize import nnls
from torch import Tensor

from uvmovie.inference.posterior import Posterior, Residuals, normal_like
from uvmovie.inference.prior import Estimate, FieldPrior
from uvmovie.inference.problem import Calibration, Problem, gain_scatter
from uvmovie.inference.structure import envelope_around, gaussian_envelope, has_core, with_core
from uvmovie.presets import Recipe
from uvops.grid import resampler

FLOORS = (0.2, 0.08, 0.03)
STILL_FLOORS = ((0.2, 0.08, 0.04), (0.04, 0.04))
WIDTH_FACTORS = (0.9, 1.5, 1.05, 0.7, 1.2)
EVALUATIONS = 35
COARSE_OVERSAMPLING = 4
# How far, in beams, the source may stray from the centre. A start that is held tightly falls into wrong minima.
LOOSELY, TIGHTLY = 0.1, 0.015
CORE_REACH, CORE_STRAY = 0.8, 0.03
COMPACT_SHARE, WIDE_BEAMS = 0.3, 10
HAZE_THRESHOLD = 0.3
# A broad glow that no baseline sees makes every feature a small ripple in the log, and so cheap to draw.
UNSEEN_PRICE = 30.0
SPRAWL_PRICE = 5.0
MOSTLY_COMPACT = 0.75


def _centring_power(beams: float) -> int:
    """Squared, the brightness picks out a compact source from faint emission around it. But a wide field is
    for a long source, such as a one-sided jet, which needs its core off the centre to fit in."""
    return 2 if beams <= WIDE_BEAMS else 1


def intensity_residuals(
    problem: Problem, pixels: int, calibration: Calibration, floor: float = 0.0, centring: float = TIGHTLY
) -> Residuals:
    """Residuals of log frames (1, T, N, N). Where phases leave the position free, the movie is held at the centre."""
    likelihood = problem.likelihood(pixels, calibration, floor)
    offsets = (np.indices((pixels, pixels)).reshape(2, -1) - (pixels - 1) / 2) / pixels
    lever = problem.tensor(offsets * problem.beams / centring)
    haze_price = problem.tensor(HAZE_THRESHOLD * problem.rough_flux / problem.image_noise)

    shortest, frames = torch.tensor(problem.shortest_rows.ravel(), device=problem.device), len(problem.times)
    if calibration.core is not None:
        apart = (offsets.T - calibration.core) * problem.beams
        window = np.exp(-0.5 * (apart**2).sum(1) / CORE_REACH**2)
        near = torch.tensor(np.flatnonzero(window > 1e-3), device=problem.device)
        moments = problem.tensor(np.c_[apart / CORE_STRAY, np.ones(len(apart))] * window[:, None])[near]

    def residuals(fields: Tensor) -> Tensor:
        images = fields[0].exp()
        sky = likelihood.sky(images)
        parts = [likelihood.residuals(images, sky)]
        if not problem.flux_is_measured:
            # Prices are on shares of the flux that the shortest baselines see, so that no gain can lower them.
            seen = (
                torch.view_as_real(sky.index_select(0, shortest)).square().sum(1).view(frames, -1).mean(1) + 1e-20
            ).sqrt()
            price = UNSEEN_PRICE / frames * (images.sum((1, 2)) / seen).log().relu()
            if calibration.emptiness is not None:
                # A positive image fits noise peaks and never troughs, so a haze builds up unless its flux has a price.
                price = price + haze_price * (images.flatten(1) @ calibration.emptiness.view(-1)) / seen
            parts.append((1 + 2 * price).sqrt())
        if not problem.calibrated:
            weights = (images.sum(0).view(-1) / problem.rough_flux) ** _centring_power(problem.beams)
            parts.append(lever @ weights / weights.sum())
        if calibration.core is not None:
            # Left free, a core hops between copies of itself in the still, which draws change more cheaply.
            sums = (images.flatten(1).index_select(1, near) / problem.rough_flux).square() @ moments
            places = sums[:, :2] / (sums[:, 2:] + 1e-20)
            parts.append((places - places.mean(0)).view(-1))
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    return residuals


def mean_image(estimate: Estimate) -> np.ndarray:
    return estimate.fields[0].exp().mean(0).double().numpy(force=True)


def find_core(problem: Problem, estimate: Estimate) -> tuple[float, float] | None:
    image = mean_image(estimate)
    if problem.calibrated or len(problem.times) == 1 or not has_core(image, problem.beams):
        return None
    peak = gaussian_filter(image, 0.15 * estimate.prior.beam_pixels).argmax()
    row, column = (np.array(np.unravel_index(peak, image.shape)) + 0.5) / len(image) - 0.5
    return float(row), float(column)


def with_fitted_envelope(prior: FieldPrior, image: np.ndarray) -> FieldPrior:
    envelope = envelope_around(image, prior.beam_pixels, image.sum())
    if has_core(image, prior.beams):
        envelope = with_core(envelope, image, prior.beam_pixels)
    return replace(prior, mean=prior.tensor(envelope)[None, None])


def rough_width(problem: Problem) -> float:
    """The sigma, as a fraction of the field, of the Gaussian whose amplitudes are nearest the data's."""
    rows = np.flatnonzero(~problem.intra_site)
    widths, rows = np.geomspace(0.2 / problem.beams, 0.25, 40), rows[:: len(rows) // 5000 + 1]
    models = problem.rough_flux * np.exp(-2 * (np.pi * np.outer(widths, problem.cycles[rows])) ** 2)
    return float(widths[np.abs(np.abs(problem.vis[rows]) - models).sum(1).argmin()])


def looks_compact(problem: Problem) -> bool:
    """Whether the long baselines see what no one Gaussian would explain: a core in a wide field, or much of the flux."""
    far = np.abs(problem.vis[problem.cycles > problem.cycles.max() / 2])
    return bool(np.median(far) > COMPACT_SHARE * problem.rough_flux or problem.beams > WIDE_BEAMS)


def layered_envelope(problem: Problem, pixels: int) -> np.ndarray:
    """A log image of concentric Gaussians, whose amplitudes follow the data's out to the longest baseline."""
    rows = np.flatnonzero(~problem.intra_site)
    bins = np.array_split(rows[np.argsort(problem.cycles[rows])], min(len(rows), 16))
    cycles, amplitudes = (
        np.array([np.median(v[part]) for part in bins]) for v in (problem.cycles, np.abs(problem.vis))
    )
    widths = np.geomspace(0.12 / problem.beams, 0.15, 6)
    shares = np.exp(-2 * (np.pi * np.outer(cycles, widths)) ** 2) / amplitudes[:, None]
    fluxes = nnls(shares, np.ones(len(bins)))[0] + 0.02 * problem.rough_flux
    return np.logaddexp.reduce([gaussian_envelope(pixels, *layer) for layer in zip(widths, fluxes, strict=True)])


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
        prior = FieldPrior.generic(problem.beams, problem.times, problem.tensor(envelope)[None, None], 1.5, 0.3)
        still, residual = prior.split(prior.mean.new_zeros(prior.size))
        drawn = Estimate(prior, prior.join(roughness * normal_like(still, self.generator), residual))
        return drawn.under(prior, drawn.fields + math.log(problem.rough_flux / mean_image(drawn).sum()))

    def descend(self, problem: Problem, estimate: Estimate, floors: Sequence[float]) -> tuple[float, Estimate]:
        """Climb at each noise floor, a share of the flux; before the last, the envelope is fitted to the picture."""
        for stage, floor in enumerate(floors, 1):
            if stage == len(floors):
                estimate = estimate.under(with_fitted_envelope(estimate.prior, mean_image(estimate)))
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
        scatter = gain_scatter(likelihood, pilot.fields[0].exp())
        scatter = torch.where(scatter > 1.5 * scatter.median(), scatter, 0)
        self.calibration = replace(self.calibration, gain_prior=frozen.gain_prior(scatter))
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
    old, weights = estimate.prior, mean_image(estimate) ** _centring_power(estimate.prior.beams)
    shift = 0.5 - (np.array(center_of_mass(weights)) + 0.5) / old.pixels if recentre else np.zeros(2)
    down, right = (old.tensor(resampler(old.pixels, pixels, s)) for s in shift)
    mean, fields = (down @ logs @ right.T + 2 * math.log(old.pixels / pixels) for logs in (old.mean, estimate.fields))
    prior = replace(old, mean=mean)
    return Estimate(prior, prior.encode(fields))
