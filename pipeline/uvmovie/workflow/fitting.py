"""The stage `fit`: one member, with checkpoints beside its output."""

import time

import torch

from uvmovie.inference.member import Member, State
from uvmovie.storage import atomic
from uvmovie.workflow.members import save_member
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.problems import choose_device, load_campaign, pose
from uvmovie.workflow.progress import Report

CHECKPOINT_INTERVAL_S = 5.0


def fit(plan: Plan, report: Report, index: int) -> None:
    # Sums depend on how threads split them, so one thread keeps the movie the same on any number of cores.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    request, (data, grid, _) = plan.request, load_campaign(plan)
    problem = pose(data, grid, plan.manifest, choose_device(request.device))
    member = Member(problem, plan.recipe, request.seed, index)
    output = plan.at(plan.member_file(index))
    checkpoint, saved = output.with_suffix(".checkpoint"), time.monotonic()

    def after_step(state: State, steps: int) -> None:
        nonlocal saved
        report(state.done / steps)
        if time.monotonic() - saved > CHECKPOINT_INTERVAL_S:
            with atomic(checkpoint) as scratch, scratch.open("wb") as file:
                torch.save(state, file)
            saved = time.monotonic()

    resumed = torch.load(checkpoint, problem.device, weights_only=False) if checkpoint.exists() else None
    state = member.run(resumed, after_step)
    backend = problem.operator(member.pixels).backend.name
    save_member(output, state, {"device": problem.device, "fourier": backend})
    checkpoint.unlink(missing_ok=True)
