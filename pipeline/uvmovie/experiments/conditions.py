"""Which group lets MRI, CT and inpainting be learned without ground truth?"""

from typing import Any

import torch
from matplotlib.figure import Figure

from uvmovie import inverse
from uvmovie.experiments import scoring
from uvmovie.experiments.runner import Job
from uvmovie.inverse.equivariant.conditions import Conditions

PIXELS, VIEWS, REACH = 24, 5, 3


def verdicts() -> dict[tuple[str, str], Conditions]:
    """A shift that wraps round is no symmetry of CT, so its images keep clear of the edge, as a patient does."""
    offsets = torch.arange(PIXELS) - (PIXELS - 1) / 2
    clear = torch.hypot(offsets[:, None], offsets) < PIXELS / 2 - REACH
    mri, radon, mask = (
        inverse.Mri.random(PIXELS, 4),
        inverse.Radon(PIXELS, VIEWS),
        inverse.Inpainting.random(PIXELS, 0.3),
    )
    return {
        ("MRI", "shifts"): inverse.check_conditions(mri, inverse.Shifts(), PIXELS),
        ("MRI", "rotations"): inverse.check_conditions(mri, inverse.Rotations(36), PIXELS, clear),
        ("CT", "shifts"): inverse.check_conditions(radon, inverse.Shifts(REACH), PIXELS, clear),
        ("CT", "rotations"): inverse.check_conditions(radon, inverse.Rotations(36), PIXELS, clear),
        ("inpainting", "shifts"): inverse.check_conditions(mask, inverse.Shifts(), PIXELS),
    }


def conditions(job: Job) -> dict[str, Any]:
    found = {f"{operator}, {group}": verdict for (operator, group), verdict in verdicts().items()}
    figure = Figure((8, 3.5), layout="constrained")
    ax = figure.subplots()
    ax.barh(list(found), [one.stacked_rank / one.unknowns for one in found.values()], label="all A T stacked")
    ax.barh(list(found), [one.rank / one.unknowns for one in found.values()], height=0.4, label="A alone")
    ax.set(xlabel="rank over the number of pixels; learning needs 1", xlim=(0, 1))
    figure.legend(loc="outside upper center", ncols=2)
    scoring.save(figure, job.out)
    return {
        name: one._asdict() | {"equivariant": one.equivariant, "learnable": one.learnable}
        for name, one in found.items()
    }
