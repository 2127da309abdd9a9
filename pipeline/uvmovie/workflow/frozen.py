"""Frozen frames: all that the published movie holds of them is copied into the new one."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from uvmovie.workflow.earlier import refuse
from uvmovie.workflow.plan import Plan


def keep_frames(plan: Plan, continued: dict[str, Any] | None) -> None:
    """`continued` is as in the provenance. Once the new movie is published, it is itself where the frames are found."""
    if not continued or not continued["frozen"]:
        return
    staged, frames = plan.staged("combine"), continued["frames"]
    for path in sorted(staged.rglob("*.h5")):
        if not (published := Path(plan.out, path.relative_to(staged))).exists():
            refuse(plan, f"{published.name} is missing")
        with h5py.File(published) as old, h5py.File(path, "r+") as new:
            count = len(new["times"])
            sources = frames if len(old["times"]) == count else list(range(len(frames)))
            if len(old["times"]) not in (count, len(frames)) or not np.allclose(
                _mjd(old)[sources], _mjd(new)[frames], rtol=0, atol=1e-6
            ):
                refuse(plan, f"{published.name} has other frames than its saved fit")
            new.attrs["beam"] = old.attrs["beam"]
            for name in filter(lambda name: _has_frames(name, old[name]), old):
                stack = (slice(None),) * (old[name].ndim == 4)
                for source, frame in zip(sources, frames, strict=True):
                    new[name][(*stack, frame)] = old[name][(*stack, source)]


def _mjd(file: h5py.File) -> np.ndarray:
    return int(file["header"].attrs["mjd"]) + file["times"][:] / 24


def _has_frames(name: str, item: h5py.Dataset | h5py.Group) -> bool:
    """Movies are (T, N, N), samples (S, T, N, N) and beams (T, 3). The velocities belong to the whole movie."""
    return name == "beams" or (isinstance(item, h5py.Dataset) and item.ndim >= 3 and not name.startswith("velocity"))
