"""Fitting the polarised fields and the feeds, on top of a total-intensity picture."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from uvmovie.imaging.fit import Fit
from uvmovie.model.fields import Estimate, FieldPrior
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.pattern import DecodedPattern
from uvmovie.model.polarisation import CrossHandModel, Polarisation, fractions, terms_by_track
from uvmovie.model.posterior import Model, Posterior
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
    """Of one band."""

    def __init__(self, model: CrossHandModel, recipe: Recipe, generator: torch.Generator) -> None:
        self.model, self._recipe, self._generator = model, recipe, generator

    def begin(self, beams: float, flux_jy: float, mounts: str) -> tuple[Polarisation, float]:
        """From an unpolarised sky and perfect feeds. Minus the log posterior is returned too."""
        model = self.model
        blank = model.images.new_zeros(model.cross.channels, 1, *model.images.shape[1:])
        prior = FieldPrior.generic(beams, model.array.observation.times, blank, STILL_RMS, PATTERN_RMS)
        unpolarised = Estimate(prior, blank.new_zeros(prior.size))
        state = Polarisation(unpolarised, Instrument.perfect(model.feeds(mounts)), mounts)
        for floor in FLOORS:
            state, laplace = self._maximise(replace(state, inflation=1 + (floor * flux_jy / model.sigma) ** 2))
        return replace(state, inflation=1.0), float(laplace.energy(state.estimate.white))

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


class PolarisedBands:
    """The polarised fits on top of the total intensity `images` (B, T, n, n).

    Each band has its own fields and feeds, and no law in wavelength ties them, so the law can be tested afterwards.
    """

    def __init__(
        self, model: Model, array: Interferometer, images: Tensor, recipe: Recipe, generator: torch.Generator
    ) -> None:
        posterior = Posterior(model.with_noise(held_out=False), array)
        self._models, self._bands_hz = CrossHandModel.of_bands(posterior, images), array.observation.bands_hz
        self._fits = [PolarisedFit(own, recipe, generator) for own in self._models]
        self._fluxes_jy = posterior.fluxes(images).mean(1).tolist()

    def begin(self, beams: float) -> list[Polarisation]:
        """Under the table of mounts that suits all the bands best."""
        tried: list[tuple[float, list[Polarisation]]] = []
        for mounts in self._models[0].cross.rotations:
            begun = [fit.begin(beams, flux, mounts) for fit, flux in zip(self._fits, self._fluxes_jy, strict=True)]
            energy = sum(energy for _, energy in begun)
            tried.append((1.01 * energy + CLEARLY_BETTER if tried else energy, [state for state, _ in begun]))
        return min(tried, key=lambda result: result[0])[1]

    def round(self, states: Sequence[Polarisation]) -> list[Polarisation]:
        return [fit.round(state) for fit, state in zip(self._fits, states, strict=True)]

    def leaked(self, states: Sequence[Polarisation]) -> np.ndarray:
        """(M,), in the order of the observation, whose rows are sorted by band."""
        return np.concatenate([model.leaked(state) for model, state in zip(self._models, states, strict=True)])

    def finish(self, states: Sequence[Polarisation], into: Fit) -> list[Polarisation]:
        into.polarisation = found = [fit.finish(state) for fit, state in zip(self._fits, states, strict=True)]
        for state, hz in zip(found, self._bands_hz, strict=True):
            into.parts += state.describe(f" at {hz / 1e9:.4g} GHz" if len(found) > 1 else "")
        self._add(into, [(state.estimate.fields, state.instrument) for state in found])
        return found

    def sample(self, states: Sequence[Polarisation], into: Fit) -> None:
        self._add(into, [fit.sample(state) for fit, state in zip(self._fits, states, strict=True)])

    def _add(self, fit: Fit, draws: Sequence[tuple[Tensor, Instrument]]) -> None:
        fit.fractions.append(fractions(torch.stack([fields for fields, _ in draws], 1)).numpy(force=True))
        fit.feeds.append(terms_by_track(self._models, [feeds for _, feeds in draws]))
