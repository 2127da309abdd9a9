"""One member of the ensemble, as a list of steps. Each has its own seed, so a resumed fit is the same fit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from uvmovie.inference import paper, trials
from uvmovie.inference.elbo import seeded
from uvmovie.inference.motion import add_decoder
from uvmovie.inference.posterior import Posterior, Residuals
from uvmovie.inference.prior import Estimate
from uvmovie.inference.problem import Calibration, Problem
from uvmovie.inference.rounds import TASTES, fit_round
from uvmovie.inference.start import find_start, intensity_residuals
from uvmovie.presets import Recipe

PAPER_STAGES = 20
# The decoder is asked to explain the motion to this share of its size; the residual field does the rest.
DECODER_FLOOR = 0.1


@dataclass
class State:
    """All that a checkpoint holds. `fields` and each sample are log frames (T, N, N)."""

    calibration: Calibration
    done: int = 0
    work: Any = None
    fields: Tensor | None = None
    samples: list[Tensor] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


Step = Callable[[State, torch.Generator], None]


class Member:
    def __init__(self, problem: Problem, recipe: Recipe, seed: int, index: int) -> None:
        if recipe.name == "paper" and problem.extended is None:
            problem = replace(problem, extended=False)
        self.problem, self.recipe, self._seed, self._index = problem, recipe, seed, index
        self.pixels = min(problem.grid.pixels, max(32, int(recipe.oversampling * problem.beams)))

    def steps(self) -> list[Step]:
        if self.recipe.name == "paper":
            return [partial(self._paper, stage) for stage in range(1, PAPER_STAGES + 1)]
        rounds = [partial(self._round, index) for index in range(self.recipe.rounds)]
        tests = [self._test, *[self._sample] * self.recipe.samples] if self.recipe.samples else []
        return [self._start, *rounds, self._decoder, self._finish, *tests]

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
        width = self.pixels / self.problem.coarse_beams / 3 / 2.355
        old, new = (gaussian_filter(e.fields[0].exp().numpy(force=True), (0, width, width)) for e in (before, after))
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
        state.facts["jumps"] = not self.problem.calibrated and trials.has_jump(
            state.work.fields[0].exp().numpy(force=True)
        )
        state.facts["cost"] = float(cost)

    def _test(self, state: State, generator: torch.Generator) -> None:
        given = self.problem, state.work, state.calibration, self.recipe, generator
        state.facts["held_out_chi2"] = trials.held_out_chi2(*given)
        if len(self.problem.times) > 1:
            state.facts["variability_sigma"] = trials.variability_sigma(*given)

    def _sample(self, state: State, generator: torch.Generator) -> None:
        wary = state.work.under(state.work.prior.wary())
        state.samples.append(trials.draw_sample(wary, self._residuals(state), self.recipe, generator)[0])

    def _paper(self, stage: int, state: State, generator: torch.Generator) -> None:
        state.work = state.work or paper.begin_paper(self.problem, self.recipe.decoder_steps)
        paper.train_paper(self.problem, state.work, stage * self.recipe.decoder_steps // PAPER_STAGES)
        if stage == PAPER_STAGES:
            state.fields = state.work.mean().clamp(min=1e-30).log()
            state.facts |= {"elbo_proxy": state.work.elbo, "changes": []}
