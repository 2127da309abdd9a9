"""Q, U and V as fractions of the total intensity, drawn by the same fields and decoder, with the instrument."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from uvmovie.inference.posterior import Posterior, Residuals, learn_spectra
from uvmovie.inference.prior import Estimate, FieldPrior
from uvmovie.inference.problem import OUTLIER_SIGMAS, Calibration, Problem, outlier_inflation
from uvmovie.presets import Recipe
from uvops.leakage import Feeds, Instrument, PolarisedLikelihood

STILL_RMS, RESIDUAL_RMS = 0.2, 0.1
# Noise that is added at first, as a share of the flux: a long first step would drive the fractions to their bound.
FLOORS = (0.03, 0.005)
# In every preset: with fewer, the spectra are learned from a fit that has not settled, and specks grow.
EVALUATIONS, REHEARSAL_STEPS, FEWEST_DECODER_STEPS = 45, 24, 80
# Circular polarisation is expected to be weaker than linear.
CHANNEL_SCALES = (1.0, 1.0, 0.25)
# Errors that do not belong to a station also leak total intensity: by at most these shares, into RL, LR and V.
MOST_STRAY = np.array([0.01, 0.01, 0.05])
# Another table of mounts is taken only if it lowers minus the log posterior by this much.
CLEARLY_BETTER = 25


def fractions(fields: Tensor) -> Tensor:
    """(C, ...) -> Q / I, U / I and perhaps V / I, whose squares sum to under 1."""
    scaled = fields * fields.new_tensor(CHANNEL_SCALES[: len(fields)]).view(-1, *[1] * (fields.ndim - 1))
    return scaled * (1 + scaled.square().sum(0)).rsqrt()


@dataclass(frozen=True)
class Polarisation:
    """`mounts` names the feed rotations in use, `inflation` (M, 3) multiplies the variance of outliers,
    and `stray` (3,) is each product's added noise as a share of the total intensity."""

    estimate: Estimate
    instrument: Instrument
    mounts: str
    inflation: np.ndarray | float = 1.0
    stray: np.ndarray | float = 0.002


class CrossHandFit:
    """The polarised products, calibrated with the gains that a total-intensity movie `images` (T, N, N) implies."""

    def __init__(self, problem: Problem, calibration: Calibration, images: Tensor) -> None:
        assert problem.cross is not None
        self._problem, self._cross, self._images = problem, problem.cross, images
        self._operator = problem.operator(images.shape[-1])
        self._response = 1.0 if problem.response is None else problem.tensor(problem.response)
        likelihood = problem.likelihood(images.shape[-1], calibration)
        total = likelihood.sky(images)
        self._total, self.gains = total.numpy(force=True), np.ones((len(total), 1), complex)
        if likelihood.solver is not None:
            self.gains[:, 0] = problem.network.baseline_gains(likelihood.solver(total)).numpy(force=True)
        self._sigma = np.hypot(self._cross.sigma, calibration.systematic * np.abs(self._cross.vis)) / np.abs(self.gains)
        self._extended = problem.intra_site & calibration.extended

    def visibilities(self, polarised: Tensor) -> Tensor:
        """(C, T, N, N) in Jy per pixel -> (C, M)."""
        return torch.stack([self._operator(frames) for frames in polarised]) * self._response

    def feeds(self, mounts: str) -> Feeds:
        problem = self._problem
        return Feeds(problem.pairs, problem.track, self._cross.rotations[mounts], self._cross.linear, self._extended)

    def _variance(self, stray: np.ndarray | float) -> np.ndarray:
        return self._sigma**2 + (stray * np.abs(self._total)[:, None]) ** 2

    def likelihood(
        self,
        model: Tensor,
        instrument: Instrument,
        mounts: str,
        inflation: np.ndarray | float,
        stray: np.ndarray | float,
    ) -> PolarisedLikelihood:
        stokes = np.c_[self._total, model.numpy(force=True).T, np.zeros((len(self._total), 3 - len(model)))]
        sigma = np.sqrt(self._variance(stray) * inflation)
        return PolarisedLikelihood(self.feeds(mounts), self._cross.vis / self.gains, sigma, stokes, instrument)

    def learn_noise(self, residuals: Tensor, state: Polarisation) -> Polarisation:
        """The outliers, and the least stray noise that explains the rest."""
        squares = residuals[: 2 * self._sigma.size].view(-1, 3, 2).square().sum(2).numpy(force=True) * state.inflation
        measured, choices = np.isfinite(self._sigma), np.geomspace(0.02, 1, 20)[:, None] * MOST_STRAY
        old = self._variance(state.stray)
        ratios = [np.divide(self._variance(one), old, np.ones_like(old), where=measured) for one in choices]
        costs = np.array(
            [((squares / ratio).clip(max=OUTLIER_SIGMAS**2) + 2 * np.log(ratio)).sum(0) for ratio in ratios]
        )
        best = np.argmax(costs <= costs.min(0) + 2, 0)
        inflation = outlier_inflation(torch.from_numpy(squares / np.choose(best, ratios))).numpy()
        return replace(state, inflation=inflation, stray=choices[best, range(3)])

    def model(self, fields: Tensor) -> Tensor:
        return self.visibilities(fractions(fields) * self._images)

    def about(self, state: Polarisation) -> PolarisedLikelihood:
        return self.likelihood(
            self.model(state.estimate.fields), state.instrument, state.mounts, state.inflation, state.stray
        )

    def residuals(self, likelihood: PolarisedLikelihood) -> Residuals:
        return lambda fields: likelihood.residuals(self.model(fields))

    def begin(self, recipe: Recipe, generator: torch.Generator) -> Polarisation:
        """From an unpolarised sky and perfect feeds, under each table of mounts that the stations may have."""
        problem, side = self._problem, self._images.shape[-1]
        blank = self._images.new_zeros(self._cross.channels, 1, side, side)
        prior = FieldPrior.generic(problem.beams, problem.times, blank, STILL_RMS, RESIDUAL_RMS)
        tried: list[tuple[float, Polarisation]] = []
        for mounts in self._cross.rotations:
            state = Polarisation(
                Estimate(prior, blank.new_zeros(prior.size)), Instrument.perfect(self.feeds(mounts)), mounts
            )
            for floor in FLOORS:
                inflation = 1 + (floor * problem.rough_flux / self._sigma) ** 2
                state, posterior = self._climb(replace(state, inflation=inflation), recipe, generator)
            energy = float(posterior.energy(state.estimate.white))
            tried.append((1.01 * energy + CLEARLY_BETTER if tried else energy, state))
        return replace(min(tried, key=lambda result: result[0])[1], inflation=1.0)

    def _climb(self, state: Polarisation, recipe: Recipe, generator: torch.Generator) -> tuple[Polarisation, Posterior]:
        likelihood = self.about(state)
        posterior = Posterior(state.estimate, self.residuals(likelihood), recipe.sketches, generator)
        estimate = posterior.climb(EVALUATIONS)
        return replace(state, estimate=estimate, instrument=likelihood.solve(self.model(estimate.fields))), posterior

    def improve(self, state: Polarisation, recipe: Recipe, generator: torch.Generator, learn: bool) -> Polarisation:
        state, posterior = self._climb(state, recipe, generator)
        if not learn:
            return state
        estimate = state.estimate
        recovered = posterior.rehearse(estimate.white, *posterior.draw(), REHEARSAL_STEPS)[0]
        state = self.learn_noise(posterior.residuals(estimate.fields), state)
        return replace(state, estimate=estimate.rescaled(learn_spectra(estimate, recovered)))

    def leaked(self, state: Polarisation) -> Tensor:
        """(M,): what the feeds have added to the total intensity that was measured."""
        return self._problem.tensor(self.about(state).spurious()[:, 0] * self.gains[:, 0] * self._cross.both_hands)
