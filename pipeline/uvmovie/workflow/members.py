"""The file in which a finished member passes from `fit` to `combine`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import torch

from uvmovie.inference.ensemble import Fit, Frames
from uvmovie.inference.polarisation import fractions
from uvmovie.inference.problem import Calibration, Problem
from uvmovie.storage import atomic
from uvops.likelihood import GainPrior

if TYPE_CHECKING:
    from uvmovie.inference.member import State


def save_member(path: Path, state: "State", facts: dict[str, Any]) -> None:
    calibration = state.calibration
    facts |= state.facts | {"systematic": calibration.systematic, "extended": bool(calibration.extended)}
    with atomic(path) as scratch, h5py.File(scratch, "w") as file:
        file["facts"] = json.dumps(facts)
        file["inflation"] = calibration.inflation.numpy(force=True)
        file["gain_offset"], file["gain_scatter"] = (width.numpy(force=True) for width in calibration.gain_prior)
        for draw, fields in enumerate([state.fields, *state.samples]):
            assert fields is not None
            file[f"draws/{draw}"] = fields.numpy(force=True)
        if state.polarisation is not None:
            file["leaked"] = torch.as_tensor(calibration.leaked).numpy(force=True)
            file["feed_terms"] = [instrument.by_track for _, instrument in state.polarised_draws]
            for draw, (fields, _) in enumerate(state.polarised_draws):
                file[f"polarised/{draw}"] = fields.numpy(force=True)


def read(path: Path, name: str) -> Any:
    with h5py.File(path) as file:
        return file[name][()]


def _logs(path: Path, draw: int) -> Frames:
    return read(path, f"draws/{draw}")


def _fractions(path: Path, draw: int) -> Frames:
    return fractions(torch.from_numpy(read(path, f"polarised/{draw}"))).numpy()


def open_member(path: Path) -> Fit:
    with h5py.File(path) as file:
        polarised = partial(_fractions, path) if "polarised" in file else None
        return Fit(partial(_logs, path), len(file["draws"]) - 1, json.loads(file["facts"][()]), polarised)


def median_fact(members: Sequence[dict[str, Any]], key: str) -> float | None:
    values = [facts[key] for facts in members if facts.get(key) is not None]
    return float(np.median(values)) if values else None


def pooled_calibration(problem: Problem, paths: Sequence[Path], members: Sequence[dict[str, Any]]) -> Calibration:
    names = ("inflation", "gain_offset", "gain_scatter")
    inflation, *widths = (problem.tensor(np.median([read(path, name) for path in paths], 0)) for name in names)
    return replace(
        problem.first_calibration(),
        systematic=median_fact(members, "systematic") or 0.0,
        inflation=inflation,
        gain_prior=GainPrior(*widths),
        extended=any(facts["extended"] for facts in members),
    )
