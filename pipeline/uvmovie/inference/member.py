"""One member of the ensemble, as a list of steps. Each has its own seed, so a resumed fit is the same fit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uvmovie.inference import paper, trials
from uvmovie.inference.elbo import seeded
from uvmovie.inference.equivariant.radio import RadioInverse
from uvmovie.inference.motion import add_decoder
from uvmovie.inference.objective import intensity_residuals
from uvmovie.inference.polarisation import FEWEST_DECODER_STEPS, CrossHandFit, Polarisation
from uvmovie.inference.posterior import Posterior, Residuals
from uvmovie.inference.prior import Estimate
from uvmovie.inference.problem import Calibration, Problem
from uvmovie.inference.rounds import TASTES, fit_round
from uvmovie.inference.start import find_start
from uvmovie.inference.structure import soften
from uvmovie.presets import Recipe
from uvops.leakage import Instrument
from uvops.shifts import best_shift, shifted

TRAINING_STAGES = 20
# The decoder is asked to explain the motion to this share of its size; the residual field does the rest.
DECODER_FLOOR, DECODER_INFLATION = 0.1, 4.0


@dataclass
class State:
    """All that a checkpoint holds. `fields` and each sample are log frames (T, N, N).

    `polarised_draws` holds the fields (C, T, N, N) and the instrument that go with each of those.
    """

    calibration: Calibration
    done: int = 0
    work: Any = None
    fields: Tensor | None = None
    samples: list[Tensor] = field(default_factory=list)
    polarisation: Polarisation | None = None
    polarised_draws: list[tuple[Tensor, Instrument]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


Step = Callable[[State, torch.Generator], None]


class Member:
    def __init__(self, problem: Problem, recipe: Recipe, seed: int, index: int) -> None:
        if not recipe.rounds and problem.extended is None:
            problem = replace(problem, extended=False)
        self.problem, self.recipe, self._seed, self._index = problem, recipe, seed, index
        self.pixels = min(problem.grid.pixels, max(32, int(recipe.oversampling * problem.beams)))

    def steps(self) -> list[Step]:
        if network := {"paper": self._paper, "equivariant": self._equivariant}.get(self.recipe.name):
            return [partial(network, stage) for stage in range(1, TRAINING_STAGES + 1)]
        polarised, count = self.problem.cross is not None, self.recipe.rounds
        steps: list[Step] = [self._start]
        for index in range(count):
            # Polarisation joins once the gains have settled, and then takes its leakage out of the total intensity.
            steps += [partial(self._round, index)] + [self._polarised_round] * (polarised and 2 * index + 2 >= count)
        steps += [self._decoder, self._finish] + [self._polarised_finish] * polarised
        sample: list[Step] = [self._sample, self._polarised_sample] if polarised else [self._sample]
        return steps + ([self._test, *sample * self.recipe.samples] if self.recipe.samples else [])

    def run(self, state: State | None = None, after_step: Callable[[State, int], None] | None = None) -> State:
        """Take the steps that `state` has not taken; `after_step` also gets the number of steps in all."""
        state, steps = state or State(self.problem.first_calibration()), self.steps()
        for step in steps[state.done :]:
            seeds = np.random.SeedSequence([self._seed, self._index, state.done]).generate_state(2).tolist()
            with seeded(seeds[0]):
                step(state, torch.Generator().manual_seed(seeds[1]))
            state.done += 1
            if after_step:
                after_step(state, len(steps))
        return state

    def _residuals(self, state: State, floor: float = 0.0) -> Residuals:
        return intensity_residuals(self.problem, self.pixels, state.calibration, floor)

    def _climb(self, state: State, generator: torch.Generator) -> float:
        """Climb once more, and return how far the movie moved."""
        before = state.work
        posterior = Posterior(state.work, self._residuals(state), self.recipe.sketches, generator)
        state.work = posterior.climb(self.recipe.evaluations)
        return self._change(before, state.work)

    def _change(self, before: Estimate, after: Estimate) -> float:
        """How far the movie moved, relative to itself, at a third of the beam."""
        old, new = (soften(e.fields[0].exp().numpy(force=True), self.problem.coarse_beams) for e in (before, after))
        new = new if self.problem.calibrated else shifted(new, best_shift(old, new))
        return float(np.linalg.norm(new - old) / np.linalg.norm(old))

    def _start(self, state: State, generator: torch.Generator) -> None:
        state.work, state.calibration, energies = find_start(self.problem, self.recipe, self.pixels, generator)
        state.facts |= {"start_energies": energies, "changes": []}

    def _round(self, index: int, state: State, generator: torch.Generator) -> None:
        before, taste = state.work, TASTES[self._index % len(TASTES)]
        state.work, state.calibration = fit_round(
            self.problem, state.work, state.calibration, index, self.recipe, taste, generator
        )
        state.facts["changes"].append(self._change(before, state.work))

    def _decoder(self, state: State, generator: torch.Generator) -> None:
        estimate: Estimate = state.work
        state.facts["complexity"] = float(estimate.white.square().sum())
        if estimate.prior.frames > 1:
            images = estimate.fields[0].exp()
            motion = float(self.problem.operator(self.pixels)(images - images.mean(0)).abs().square().mean().sqrt())
            residuals = self._residuals(state, DECODER_FLOOR * motion)
            state.work, state.facts["elbo_proxy"] = add_decoder(
                estimate, self.problem.times, residuals, self.recipe.decoder_steps
            )

    def _finish(self, state: State, generator: torch.Generator) -> None:
        for _ in range(2 if self.recipe.samples else 1):
            state.facts["changes"].append(self._climb(state, generator))
        state.fields = state.work.fields[0]
        likelihood = self.problem.likelihood(self.pixels, state.calibration)
        # Minus twice the log evidence, roughly: each effective parameter also costs about 3 for its volume.
        cost = self._residuals(state)(state.work.fields).square().sum() + 4 * state.facts["complexity"]
        cost += (likelihood.freedom() * likelihood.sigma.log()).sum() * 2
        if likelihood.solver is not None:
            cost += 2 * likelihood.solver.network.cells * state.calibration.gain_prior.scatter.log().sum()
        anchored = self.problem.calibrated or state.calibration.core is not None
        state.facts["jumps"] = not anchored and trials.has_jump(state.work.fields[0].exp().numpy(force=True))
        state.facts["cost"] = float(cost)

    def _test(self, state: State, generator: torch.Generator) -> None:
        given = self.problem, state.work, state.calibration, self.recipe, generator
        state.facts["held_out_chi2"] = trials.held_out_chi2(*given)
        if len(self.problem.times) > 1:
            state.facts["variability_sigma"] = trials.variability_sigma(*given)

    def _sample(self, state: State, generator: torch.Generator) -> None:
        wary = state.work.under(state.work.prior.wary())
        state.samples.append(trials.draw_sample(wary, self._residuals(state), self.recipe, generator)[0])

    def _cross_hands(self, state: State, fields: Tensor) -> CrossHandFit:
        return CrossHandFit(self.problem, state.calibration, fields.exp())

    def _polarised_round(self, state: State, generator: torch.Generator) -> None:
        fit = self._cross_hands(state, state.work.fields[0])
        start = state.polarisation or fit.begin(self.recipe, generator)
        state.polarisation = fit.improve(start, self.recipe, generator, learn=True)
        state.calibration = replace(state.calibration, leaked=fit.leaked(state.polarisation))

    def _polarised_finish(self, state: State, generator: torch.Generator) -> None:
        assert state.polarisation is not None
        fit, found = self._cross_hands(state, state.work.fields[0]), state.polarisation
        if found.estimate.prior.frames > 1:
            softened = fit.residuals(fit.about(replace(found, inflation=found.inflation * DECODER_INFLATION)))
            estimate = add_decoder(
                found.estimate, self.problem.times, softened, max(self.recipe.decoder_steps, FEWEST_DECODER_STEPS)
            )[0]
            found = replace(found, estimate=estimate)
        state.polarisation = found = fit.improve(found, self.recipe, generator, learn=False)
        state.polarised_draws.append((found.estimate.fields, found.instrument))
        state.facts |= {"mounts": found.mounts, "stray": np.ravel(found.stray).tolist()}

    def _polarised_sample(self, state: State, generator: torch.Generator) -> None:
        assert state.polarisation is not None
        fit, estimate = self._cross_hands(state, state.samples[-1]), state.polarisation.estimate
        likelihood = fit.about(state.polarisation)
        fields = trials.draw_sample(
            estimate.under(estimate.prior.wary()), fit.residuals(likelihood), self.recipe, generator
        )
        noise = torch.randn(len(likelihood.residuals(fit.model(fields))), generator=generator, dtype=torch.float64)
        state.polarised_draws.append((fields, likelihood.solve(fit.model(fields), noise.numpy())))

    @cached_property
    def _inverse(self) -> RadioInverse:
        return RadioInverse(self.problem)

    def _equivariant(self, stage: int, state: State, generator: torch.Generator) -> None:
        state.work = state.work or self._inverse.begin(self.recipe.decoder_steps)
        self._inverse.train(state.work, stage * self.recipe.decoder_steps // TRAINING_STAGES)
        if stage == TRAINING_STAGES:
            state.fields, state.facts = self._inverse.frames(state.work).clamp(min=1e-30).log(), {"changes": []}

    def _paper(self, stage: int, state: State, generator: torch.Generator) -> None:
        state.work = state.work or paper.begin_paper(self.problem, self.recipe.decoder_steps)
        paper.train_paper(self.problem, state.work, stage * self.recipe.decoder_steps // TRAINING_STAGES)
        if stage == TRAINING_STAGES:
            state.fields = state.work.mean().clamp(min=1e-30).log()
            state.facts |= {"elbo_proxy": state.work.elbo, "changes": []}
