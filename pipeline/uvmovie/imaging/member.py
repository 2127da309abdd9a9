"""One member of the ensemble, as a list of steps. Each has its own seed, so a resumed fit is the same fit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uvmovie.imaging import bands, motion, paper
from uvmovie.imaging.ensemble import has_jump, soften
from uvmovie.imaging.equivariant import RadioInverse
from uvmovie.imaging.fit import Fit
from uvmovie.imaging.picture import Picture
from uvmovie.imaging.polarised import PolarisedBands
from uvmovie.imaging.rounds import VARIANTS, fit_round, noise_floor
from uvmovie.imaging.setup import Setup
from uvmovie.imaging.start import multi_start, start_from_map
from uvmovie.model.flow import Flow
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.part import Part
from uvmovie.model.pattern import DecodedPattern
from uvmovie.model.polarisation import Polarisation
from uvmovie.model.posterior import Posterior
from uvmovie.presets import Recipe
from uvmovie.solvers.elbo import seeded
from uvmovie.solvers.laplace import draw_sample

TRAINING_STAGES = 20
# Several bands are fitted apart and then together, which takes at least this much work in any preset.
BAND_ROUNDS, BAND_EVALUATIONS = 7, 40
# A fit is begun again from other starts if its chi-squared, its non-closing error or a station's mean gain is higher.
FAILED_CHI2, FAILED_NON_CLOSING, FAILED_GAIN = 1.6, 0.04, 1.5


@dataclass
class State:
    """All that a checkpoint holds. `flows[0]` is the flow in use, and `fit` fills up in the last steps."""

    done: int = 0
    picture: Picture = None  # type: ignore[assignment]
    floor_jy: float = 0.0
    flows: list[Flow] = field(default_factory=list)
    decoded: DecodedPattern | None = None
    polarisation: list[Polarisation] = field(default_factory=list)
    network: Any = None
    facts: dict[str, Any] = field(default_factory=dict)
    fit: Fit = None  # type: ignore[assignment]


Step = Callable[[State, torch.Generator], None]


class Member:
    def __init__(self, setup: Setup, array: Interferometer, recipe: Recipe, seed: int, index: int) -> None:
        if array.observation.shape[0] > 1 and recipe.rounds:
            rounds, evaluations = max(recipe.rounds, BAND_ROUNDS), max(recipe.evaluations, BAND_EVALUATIONS)
            recipe = replace(recipe, rounds=rounds, evaluations=evaluations)
        self._setup, self.array, self.recipe, self._seed, self._index = setup, array, recipe, seed, index
        self._data, self._times = array.observation, array.observation.times

    def steps(self) -> list[Step]:
        if network := {"paper": self._paper, "equivariant": self._equivariant}.get(self.recipe.name):
            return [partial(network, stage) for stage in range(1, TRAINING_STAGES + 1)]
        rounds, polarised = self.recipe.rounds, self._data.cross is not None
        steps = self._first_steps() + [self._restart] * self.recipe.restarts
        for index in range(rounds // 2 + 1, rounds):
            # Polarisation joins once the gains have settled, and then takes its leakage out of the total intensity.
            steps += [self._polarised_round] * polarised + self._steps_of_round(index)
        steps += [self._polarised_round] * (2 * polarised) + [self._finish] + [self._polarised_finish] * polarised
        steps += [self._test_change] * (self.recipe.samples > 0 and len(self._times) > 1)
        return steps + [self._sample] * self.recipe.samples

    def _first_steps(self) -> list[Step]:
        return [
            self._start,
            *(step for index in range(self.recipe.rounds // 2 + 1) for step in self._steps_of_round(index)),
        ]

    def _steps_of_round(self, index: int) -> list[Step]:
        steps: list[Step] = [partial(self._flow, index)] * (index in self.recipe.flow_rounds and len(self._times) > 2)
        steps += [self._tie_bands] * (self._data.shape[0] > 1 and index == self.recipe.rounds // 3 + 1)
        steps += [self._align_bands] * (self._data.shape[0] > 1 and index == self.recipe.rounds - 1)
        steps.append(partial(self._round, index))
        return steps + [partial(self._decoder, index)] * (len(self._times) > 1 and self.recipe.decoder_steps > 0)

    def run(self, state: State | None = None, after_step: Callable[[State, int], None] | None = None) -> State:
        """Take the steps that `state` has not taken; `after_step` also gets the number of steps in all."""
        state, steps = state or State(), self.steps()
        for step in steps[state.done :]:
            seeds = np.random.SeedSequence([self._seed, self._index, state.done]).generate_state(2).tolist()
            with seeded(seeds[0]):
                step(state, torch.Generator().manual_seed(seeds[1]))
            state.done += 1
            if after_step:
                after_step(state, len(steps))
        return state

    def _start(self, state: State, generator: torch.Generator) -> None:
        model, sighting = self._setup.model, self._setup.sighting
        if sighting is None:
            state.picture, state.floor_jy, energies = multi_start(model, self.array, self.recipe, generator)
        else:
            (state.picture, state.floor_jy), energies = (
                start_from_map(model, self.array, sighting, self.recipe, generator),
                [],
            )
        state.facts |= {"start_energies": energies, "changes": []}

    def _floor(self, state: State, index: int) -> float:
        return noise_floor(state.floor_jy, float(np.median(self._data.sigma)), index, self.recipe.rounds)

    @staticmethod
    def _centre(state: State) -> Tensor | float:
        return 0.0 if state.decoded is None else state.decoded.white(state.picture.estimate.prior)

    def _round(self, index: int, state: State, generator: torch.Generator) -> None:
        before, last = state.picture, index == self.recipe.rounds - 1
        variant = None if last else VARIANTS[self._index % len(VARIANTS)]
        state.picture, figures = fit_round(
            before, self.array, self._floor(state, index), self._centre(state), self.recipe, variant, generator
        )
        state.facts |= figures
        state.facts["changes"].append(_change(before, state.picture))

    def _restart(self, state: State, generator: torch.Generator) -> None:
        """Random starts can all fail. Those from a hybrid map would only fail again in the same way."""
        posterior = Posterior(state.picture.model, self.array)
        if self._setup.sighting is not None or posterior.solver is None:
            return
        gain = float(posterior.solver(posterior.sky(state.picture.images)).log_amplitude.mean(0).max().exp())
        non_closing = posterior.model.noise.non_closing
        if state.facts["chi2"] <= FAILED_CHI2 and non_closing <= FAILED_NON_CLOSING and gain <= FAILED_GAIN:
            return
        second = State(done=state.done)
        for step in self._first_steps():
            step(second, generator)
        if second.facts["cost"] < state.facts["cost"]:
            vars(state).update(vars(second))
        state.facts["restarted"] = True

    def _flow(self, index: int, state: State, generator: torch.Generator) -> None:
        """Weak evidence is not weighed twice, since a movie that was fitted under a flow seems to confirm it."""
        if state.facts.get("flow_is_sure", True):
            floor = self._floor(state, index) if index else state.floor_jy
            found = motion.choose_flows(state.picture, self.array, floor, self.recipe, generator)
            state.picture, state.flows, state.facts["flow_is_sure"] = found

    def _tie_bands(self, state: State, generator: torch.Generator) -> None:
        """Bands that have maps were fitted alone until now, so that none has leant towards another's place."""
        if state.picture.estimate.prior.mixing is not None:
            state.picture = bands.with_free_core(state.picture, self.array)
            return
        picture = bands.tied_together(bands.aligned(state.picture, self.array), self.array)
        state.picture, state.decoded = picture.with_fitted_mean(Posterior(picture.model, self.array)), None

    def _align_bands(self, state: State, generator: torch.Generator) -> None:
        """Tied bands creep along the jet, because a shift is cheaper for the prior than a gradient of the index."""
        if self._setup.sighting is not None:
            state.picture = bands.aligned(state.picture, self.array)

    def _decoder(self, index: int, state: State, generator: torch.Generator) -> None:
        rounds, estimate = self.recipe.rounds, state.picture.estimate
        state.decoded = state.decoded or DecodedPattern(estimate.prior, self._times)
        rates = (1 - index / rounds if index else 0.3), 1 - (index + 1) / rounds
        posterior = motion.softened(state.picture, self.array, self._floor(state, index))
        state.decoded.fit(estimate, posterior, self.recipe.decoder_steps // rounds, rates)

    def _finish(self, state: State, generator: torch.Generator) -> None:
        """The last MAP takes in the held-out visibilities too."""
        picture = replace(state.picture, model=state.picture.model.with_noise(held_out=False))
        posterior = Posterior(picture.model, self.array)
        laplace = picture.laplace(posterior, self.recipe.sketches, generator)
        state.picture = picture = picture.at(laplace.maximise(self.recipe.evaluations, centre=self._centre(state)))
        images, anchor, prior = picture.images.numpy(force=True), picture.model.sky.anchor, picture.estimate.prior
        state.facts["jumps"] = anchor is not None and self._setup.sighting is None and has_jump(images[-1])
        state.facts |= {"device": self.array.device, "fourier": posterior.operator.backend.name}
        state.fit = Fit(picture.model, [images], prior.describe(), state.facts, state.flows)
        if state.flows:
            state.fit.parts += state.flows[0].describe(carries_pattern=prior.advection is not None)
        if state.decoded is not None:
            state.facts |= {"elbo_proxy": state.decoded.elbo, "decoder_share": _decoder_share(picture, state.decoded)}
            state.fit.parts += state.decoded.describe()
            state.fit.decoder = {name: value.numpy(force=True) for name, value in state.decoded.state_dict().items()}

    def _test_change(self, state: State, generator: torch.Generator) -> None:
        sigma = motion.variability_sigma(state.picture, self.array, state.flows, self.recipe.flow_points)
        state.facts["variability_sigma"] = sigma

    def _sample(self, state: State, generator: torch.Generator) -> None:
        """Under an inflated prior, with latents drawn from q, and with each of the flows that tie in its turn."""
        picture, flows = state.picture, motion.tied(state.flows) if state.flows else []
        flow = flows[(len(state.fit.draws) - 1) % len(flows)] if flows else None
        if flow is not None and flow is not flows[0]:
            picture = motion.under_flow(picture, flow, self._times)
        estimate = picture.estimate.under(picture.estimate.prior.inflated())
        same = state.decoded is not None and picture is state.picture
        centre = (
            state.decoded.white(estimate.prior, drawn_for=picture.estimate.prior) if state.decoded and same else 0.0
        )
        posterior = Posterior(picture.model, self.array)
        effort = self.recipe.sketches, self.recipe.evaluations, generator
        white = draw_sample(
            estimate.prior, estimate.white, posterior, *effort, centre, posterior.sample_noise(estimate.fields)
        )
        self._add_sample(state, estimate.prior(white).exp(), generator)

    def _add_sample(self, state: State, images: Tensor, generator: torch.Generator) -> None:
        state.fit.draws.append(images.numpy(force=True))
        if state.polarisation:
            self._polarised(state, images, generator).sample(state.polarisation, state.fit)

    def _polarised(self, state: State, images: Tensor, generator: torch.Generator) -> PolarisedBands:
        return PolarisedBands(state.picture.model, self.array, images, self.recipe, generator)

    def _polarised_round(self, state: State, generator: torch.Generator) -> None:
        picture = state.picture
        bands = self._polarised(state, picture.images, generator)
        state.polarisation = bands.round(state.polarisation or bands.begin(picture.estimate.prior.beams))
        state.picture = replace(picture, model=picture.model.with_instrument(leaked=bands.leaked(state.polarisation)))

    def _polarised_finish(self, state: State, generator: torch.Generator) -> None:
        bands = self._polarised(state, state.picture.images, generator)
        state.polarisation = bands.finish(state.polarisation, state.fit)

    @cached_property
    def _inverse(self) -> RadioInverse:
        return RadioInverse(self._setup.model, self.array)

    def _equivariant(self, stage: int, state: State, generator: torch.Generator) -> None:
        state.network = state.network or self._inverse.begin(self.recipe.decoder_steps)
        self._inverse.train(state.network, stage * self.recipe.decoder_steps // TRAINING_STAGES)
        if stage == TRAINING_STAGES:
            part = Part("sky", "Robust Equivariant Imaging", "I(t) = U-Net(pseudo-inverse of the data of frame t)")
            state.fit = self._network_fit(self._inverse.frames(state.network), part, {})

    def _paper(self, stage: int, state: State, generator: torch.Generator) -> None:
        model, steps = self._setup.model, self.recipe.decoder_steps
        state.network = state.network or paper.begin_paper(model, self.array, steps)
        paper.train_paper(model, self.array, state.network, stage * steps // TRAINING_STAGES)
        if stage == TRAINING_STAGES:
            part = Part("sky", "the published Deep Decoder", "I(t) = G(z_t), fitted by ELBOProxy")
            state.fit = self._network_fit(state.network.mean(), part, {"elbo_proxy": state.network.elbo})

    def _network_fit(self, frames: Tensor, part: Part, facts: dict[str, Any]) -> Fit:
        model = self._setup.model.with_noise(held_out=False)
        facts |= {
            "changes": [],
            "device": self.array.device,
            "fourier": self.array.fourier(model.sky.mesh).backend.name,
        }
        return Fit(model, [frames.clamp(min=1e-30).numpy(force=True)[None]], [part], facts)


def _change(before: Picture, after: Picture) -> float:
    """How far the movie moved, relative to itself, at a third of the beam."""
    old, new = (soften(picture.images.numpy(force=True), after.beam_nodes) for picture in (before, after))
    return float(np.linalg.norm(new - old) / np.linalg.norm(old))


def _decoder_share(picture: Picture, decoded: DecodedPattern) -> float:
    """The share of the movie's variance in time that is left when the residual is taken away from it."""
    prior, area = picture.estimate.prior, picture.estimate.prior.tensor(picture.mesh.area)
    alone = picture.estimate.fields.mean(1, keepdim=True) + prior.moved(
        prior.pattern(prior.split(decoded.white(prior))[1])
    )
    missed, whole = ((movie.var(1) * area).sum() for movie in (picture.images - alone.exp(), picture.images))
    return float((1 - missed / (whole + 1e-30)).clamp(min=0))
