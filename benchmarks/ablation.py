"""What the decoder, the flow and the residual each earn, as PSNR / motion of one member of the default preset.

python benchmarks/ablation.py OUT [--cases ring night-orbit] [--columns whole paper] [--preset quick] [--seed 0]

`no residual` is the whole fit's still with the decoder's pattern alone. `paper` is the published recipe, with as many
steps as fit in the processor time of `whole`.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from harness import CASES, SHARED, head, outside, row
from uvmovie.api import prepare
from uvmovie.campaign import visibilities
from uvmovie.campaign.observation import observation_of
from uvmovie.imaging.member import TRAINING_STAGES, Member, State
from uvmovie.model.interferometer import Interferometer
from uvmovie.presets import PRESETS, Recipe
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.saved import load
from uvmovie.workflow.stages import run_stage

COLUMNS = ["whole", "no decoder", "no flow", "no residual", "paper"]
WITHOUT = {"no decoder": {"decoder_steps": 0}, "no flow": {"flow_rounds": ()}}


def timed_fit(plan: Plan, recipe: Recipe) -> tuple[State, float]:
    data = observation_of(visibilities.load(plan.at(plan.campaign_file))[0], plan.manifest)
    member = Member(load(plan.setup_file), Interferometer(data), replace(recipe, samples=0), plan.request.seed, 0)
    start = time.process_time()
    return member.run(), time.process_time() - start


def decoder_alone(state: State) -> Tensor:
    estimate = state.picture.estimate
    prior = estimate.prior
    pattern = prior.pattern(prior.split(state.decoded.white(prior))[1])
    return (estimate.fields.mean(1, keepdim=True) + prior.moved(pattern)).exp()


def variants(plan: Plan, columns: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Each column's frames (T, N, N)."""
    fit = partial(timed_fit, plan)
    if {"whole", "no residual", "paper"} & set(columns):
        whole, seconds = fit(plan.recipe)
        yield "whole", whole.fit.frames(0)[0, 0]
        yield "no residual", whole.picture.mesh.draw(decoder_alone(whole).numpy())[0]
    for name in WITHOUT.keys() & columns:
        yield name, fit(replace(plan.recipe, **WITHOUT[name]))[0].fit.frames(0)[0, 0]
    if "paper" in columns:
        trial = replace(PRESETS["paper"], decoder_steps=TRAINING_STAGES)
        steps = round(TRAINING_STAGES * max(1, seconds / fit(trial)[1]))
        yield "paper", fit(replace(trial, decoder_steps=steps))[0].fit.frames(0)[0, 0]


def ablate(
    out: Path, cases: Sequence[str], columns: Sequence[str] = COLUMNS, preset: str = "default", seed: int = 0
) -> None:
    scorer = outside("score")
    head("case", *columns)
    for case in cases:
        plan = prepare(SHARED / "bench" / case / "campaign.yaml", out / f"{case}-ablation", preset=preset, seed=seed)
        run_stage(plan, "ingest")
        run_stage(plan, "operators")
        hours, truth, _ = scorer.read(SHARED / "bench" / case / "truth.h5")
        nearest = np.abs(hours[:, None] - 24 * visibilities.load(plan.at(plan.campaign_file))[0].frame_mjd).argmin(1)
        scores = {name: scorer.score(truth, movie[nearest].astype(float)) for name, movie in variants(plan, columns)}
        row(case, *("{psnr:.1f} / {motion:.3f}".format(**scores[name]) for name in columns))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--columns", nargs="+", default=COLUMNS, choices=COLUMNS)
    parser.add_argument("--preset", default="default", choices=["quick", "default"])
    parser.add_argument("--seed", type=int, default=0)
    ablate(**vars(parser.parse_args()))
