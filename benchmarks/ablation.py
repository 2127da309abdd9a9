"""One member of the default preset with each part of the model taken away, and the paper preset at equal time."""

import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from uvmovie.inference import motion, rounds
from uvmovie.inference.problem import Problem
from uvmovie.workflow.problems import load_campaign, pose

from harness import SHARED, head, outside, row
from uvmovie.api import prepare
from uvmovie.imaging.ensemble import render
from uvmovie.imaging.member import Member, State
from uvmovie.model.fields import FieldPrior
from uvmovie.presets import PRESETS
from uvmovie.solvers.latents import standard_normal
from uvmovie.workflow.stages import run_stage

RECIPE = replace(PRESETS["default"], samples=0, starts=3, finalists=1)
COLUMNS = ["whole", "no decoder", "no residual", "no time prior", "no still", "no ridges", "no activity", "paper"]


class Independent(motion.TimePrior):
    def forward(self, latents: torch.Tensor) -> torch.Tensor:
        return standard_normal(latents)


def fit(problem: Problem) -> torch.Tensor:
    return Member(problem, RECIPE, 0, 0).run().fields


def variants(problem: Problem) -> dict[str, torch.Tensor]:
    seen, start = [], time.perf_counter()

    def watch(state: State, steps: int) -> None:
        seen.append(state.work)

    movies = {"whole": Member(problem, RECIPE, 0, 0).run(None, watch).fields}
    seconds, before, after = time.perf_counter() - start, seen[-3], seen[-2]
    movies["no residual"] = (before.fields.mean(1, keepdim=True) + after.prior.mean - before.prior.mean)[0]
    with patch.object(Member, "_decoder", lambda self, state, generator: state.facts.update(complexity=0)):
        movies["no decoder"] = fit(problem)
    flat = property(lambda prior: prior.tensor(np.full(len(prior.time_frequencies), prior.frames**-0.5)))
    with patch.object(FieldPrior, "time_scale", flat), patch.object(motion, "TimePrior", Independent):
        movies["no time prior"] = fit(problem)
    # With no still to share, each frame is fitted alone. Their positions are then free, so a few are scored one by one.
    movies["no still"] = torch.cat([fit(problem.select(slice(k, k + 1))) for k in alone(problem)])
    with patch.object(rounds, "_ridge_spectrum", lambda still, power: replace(still, values=still.values - 30)):
        movies["no ridges"] = fit(problem)
    with patch.object(rounds, "activity", lambda change, *_: np.ones_like(change)):
        movies["no activity"] = fit(problem)
    start = time.perf_counter()
    Member(problem, replace(PRESETS["paper"], decoder_steps=20), 0, 0).run()
    steps = max(20, int(20 * seconds / (time.perf_counter() - start)))
    movies["paper"] = Member(problem, replace(PRESETS["paper"], decoder_steps=steps), 0, 0).run().fields
    return movies


def alone(problem: Problem) -> list[int]:
    return [len(problem.times) * k // 3 for k in (1, 2)]


def ablate(out: Path, cases: list[str]) -> None:
    torch.set_num_threads(1)
    scorer = outside("score")
    head("case", *COLUMNS)
    for case in cases:
        plan = prepare(SHARED / "bench" / case / "campaign.yaml", out / f"{case}-ablation")
        run_stage(plan, "ingest")
        run_stage(plan, "operators")
        problem, truth = (
            pose(*load_campaign(plan)[:2], plan.manifest),
            scorer.read(SHARED / "bench" / case / "truth.h5")[1],
        )
        cells = {}
        for name, fields in variants(problem).items():
            movie = render(fields.numpy(), problem.grid.pixels)[0].astype(float)
            if name == "no still":
                cells[name] = f"{scorer.score(truth[alone(problem)], movie, align='each')['psnr']:.1f}"
            else:
                cells[name] = "{psnr:.1f} / {motion:.3f}".format(**scorer.score(truth, movie))
        row(case, *(cells[name] for name in COLUMNS))
