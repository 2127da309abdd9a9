"""The video of an evolving black hole, by the published recipe alone and always at the published size."""

import shutil
from typing import Any

from uvmovie.experiments.runner import Job
from uvmovie.simulation.demo import run_demo


def black_hole(job: Job) -> dict[str, Any]:
    # The experiment is staged in a subfolder of its own, and the run must outlast that.
    run = job.out.parent / "run"
    scores = run_demo(run, "paper", None, job.seed, "auto")
    shutil.copyfile(run / "demo.png", job.out / "figure.png")
    return scores
