"""Fitting the polarised fields and the feeds, on top of a total-intensity picture."""

from dataclasses import replace

import torch
from torch import Tensor

from uvmovie.model.fields import Estimate, FieldPrior
from uvmovie.model.pattern import DecodedPattern
from uvmovie.model.polarisation import CrossHandModel, Polarisation
from uvmovie.presets import Recipe
from uvmovie.solvers.laplace import Laplace, draw_sample
from uvops.leakage import Instrument

STILL_RMS, PATTERN_RMS = 0.2, 0.1
# Noise that is added at first, as a share of the flux: a long first step would drive the fractions to their bound.
FLOORS = (0.03, 0.005)
# In every preset: with fewer, the spectra are learned from a fit that has not settled, and specks grow.
EVALUATIONS, RECOVERY_STEPS, FEWEST_DECODER_STEPS = 45, 24, 80
# The decoder sees the data with their variance multiplied by this; the residual field does the rest.
DECODER_INFLATION = 4.0
# Another table of mounts is taken only if it lowers minus the log posterior by this much.
CLEARLY_BETTER = 25


class PolarisedFit:
    def __init__(self, model: CrossHandModel, recipe: Recipe, generator: torch.Generator) -> None:
        self.model, self._recipe, self._generator = model, recipe, generator

    def begin(self, beams: float, flux_jy: float) -> Polarisation:
        """From an unpolarised sky and perfect feeds, under each table of mounts that the stations may have."""
        model = self.model
        blank = model.images.new_zeros(model.cross.channels, 1, *model.images.shape[1:])
        prior = FieldPrior.generic(beams, model.array.observation.times, blank, STILL_RMS, PATTERN_RMS)
        tried: list[tuple[float, Polarisation]] = []
        for mounts in model.cross.rotations:
            state = Polarisation(
                Estimate(prior, blank.new_zeros(prior.size)), Instrument.perfect(model.feeds(mounts)), mounts
            )
            for floor in FLOORS:
                state, laplace = self._maximise(replace(state, inflation=1 + (floor * flux_jy / model.sigma) ** 2))
            energy = float(laplace.energy(state.estimate.white))
            tried.append((1.01 * energy + CLEARLY_BETTER if tried else energy, state))
        return replace(min(tried, key=lambda result: result[0])[1], inflation=1.0)

    def _maximise(self, state: Polarisation, centre: Tensor | float = 0) -> tuple[Polarisation, Laplace]:
        likelihood, prior = self.model.about(state), state.estimate.prior
        residuals = self.model.residuals(likelihood)
        laplace = Laplace(prior, state.estimate.white, residuals, self._recipe.sketches, self._generator)
        estimate = Estimate(prior, laplace.maximise(EVALUATIONS, centre=centre))
        return replace(
            state, estimate=estimate, instrument=likelihood.solve(self.model.model(estimate.fields))
        ), laplace

    def round(self, state: Polarisation) -> Polarisation:
        """The MAP, and then empirical Bayes for the spectra and the noise."""
        state, laplace = self._maximise(state)
        estimate = state.estimate
        recovered = laplace.recover(estimate.white, *laplace.draw(), RECOVERY_STEPS)[0]
        state = self.model.learn_noise(laplace.residuals(estimate.fields), state)
        return replace(state, estimate=estimate.rescaled(estimate.with_learned_spectra(recovered)))

    def finish(self, state: Polarisation) -> Polarisation:
        prior = state.estimate.prior
        if prior.frames == 1:
            return self._maximise(state)[0]
        softened = self.model.about(replace(state, inflation=state.inflation * DECODER_INFLATION))
        decoded = DecodedPattern(prior, self.model.array.observation.times)
        steps = max(self._recipe.decoder_steps, FEWEST_DECODER_STEPS)
        decoded.fit(state.estimate, self.model.residuals(softened), steps, (0.7, 0))
        return self._maximise(state, decoded.white(prior))[0]

    def sample(self, state: Polarisation) -> tuple[Tensor, Instrument]:
        likelihood, estimate = self.model.about(state), state.estimate.under(state.estimate.prior.inflated())
        effort = self._recipe.sketches, self._recipe.evaluations, self._generator
        fields = estimate.prior(draw_sample(estimate.prior, estimate.white, self.model.residuals(likelihood), *effort))
        predicted = self.model.model(fields)
        noise = torch.randn(len(likelihood.residuals(predicted)), generator=self._generator, dtype=torch.float64)
        return fields, likelihood.solve(predicted, noise.numpy())
