"""The stages `ingest` and `operators`."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from uvmovie import limits
from uvmovie.campaign import visibilities
from uvmovie.campaign.assemble import Choice, ingest_choices, join_epochs
from uvmovie.errors import InputError
from uvmovie.storage import write_json, write_text
from uvmovie.workflow.continuing import settle
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.progress import Report
from uvmovie.workflow.saved import one_thread, save


def ingest(plan: Plan, report: Report) -> None:
    from uvmovie.campaign.ingest import ingest_epoch

    for done, (name, files) in enumerate(zip(plan.epoch_files, plan.epochs, strict=True)):
        if not plan.at(name).exists():
            data, notes = ingest_epoch([Path(path) for path, _ in files], plan.manifest)
            if data is None:
                write_text(plan.at(name), "")
            else:
                data.save(plan.at(name), notes)
            report(done / len(plan.epochs))


def operators(plan: Plan, report: Report) -> None:
    """Fix the grid, the first model and each frame's uv coverage, from which later jobs build their operators."""
    manifest, origin = plan.manifest, plan.request.origin
    one_thread()
    loaded = [visibilities.load(plan.at(name)) for name in plan.epoch_files if plan.at(name).stat().st_size]
    if not loaded:
        raise InputError(f"{origin}: flags: these leave no visibility unflagged. Flag less.")
    data = join_epochs([epoch for epoch, _ in loaded], manifest.frames)
    if manifest.calibration == "uncalibrated" and len(data.stations) < 3:
        raise InputError(f"{origin}: only two stations have data, which is too few to solve gains. Give more data.")
    data, setup = settle(plan, data)
    notes = [note for _, own in loaded for note in own]
    choices, aligned = setup.choices + ingest_choices(notes, manifest), any(note["hands_aligned"] for note in notes)
    if manifest.method == "equivariant":
        limits.check_equivariant(origin, np.bincount(data.frame).tolist())
    choices += [Choice(key, value, why) for key, (value, why) in plan.choices.items()]
    path = plan.at(plan.campaign_file)
    write_json(path.with_suffix(".json"), [setup.movie_pixels, len(data)])
    save(plan.setup_file, setup)
    repeats = sum(note.get("repeats", 0) for note in notes)
    files = [[note["file"] for note in own] for epoch, own in loaded for _ in np.unique(epoch.epoch)]
    found = {"hands_aligned": aligned, "repeats": repeats, "files": files}
    data.save(path, {"choices": [asdict(choice) for choice in choices], **found})
