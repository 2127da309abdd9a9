"""The video of an evolving black hole, by the published recipe alone and always at the published size."""

import shutil
from typing import Any

from uvmovie.experiments.runner import Job
from uvmovie.simulation.demo import run_demo


def black_hole(job: Job) -> dict[str, Any]:
    scores = run_demo(job.out / "run", "paper", None, job.seed, "auto")
    shutil.copyfile(job.out / "run/demo.png", job.out / "figure.png")
    return scores
