"""The stage `fit`: one member, with checkpoints beside its output."""

import time
from dataclasses import replace

from uvmovie.campaign import visibilities
from uvmovie.campaign.observation import observation_of
from uvmovie.imaging.member import State
from uvmovie.model.interferometer import Interferometer, choose_device
from uvmovie.workflow.continuing import member_of, state_file
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.progress import Report
from uvmovie.workflow.saved import load, one_thread, save

CHECKPOINT_INTERVAL_S = 5.0


def fit(plan: Plan, report: Report, index: int) -> None:
    one_thread()
    data = observation_of(visibilities.load(plan.at(plan.campaign_file))[0], plan.manifest)
    array = Interferometer(data, choose_device(plan.request.device))
    member = member_of(plan, array, index)
    output = plan.at(plan.member_file(index))
    checkpoint, saved = output.with_suffix(".checkpoint"), time.monotonic()

    def after_step(state: State, steps: int) -> None:
        nonlocal saved
        report(state.done / steps)
        if time.monotonic() - saved > CHECKPOINT_INTERVAL_S:
            save(checkpoint, state)
            saved = time.monotonic()

    state = member.run(load(checkpoint, array.device) if checkpoint.exists() else None, after_step)
    save(state_file(output), replace(state, fit=None))  # type: ignore[arg-type]
    save(output, state.fit)
    checkpoint.unlink(missing_ok=True)
