"""The manifest that a run from bare files writes, for the user to edit."""

import json
from pathlib import Path
from typing import Any

import yaml

from uvmovie.storage import read_json, write_text
from uvmovie.workflow.plan import Plan

# The fit learns these as it goes, so fixing them would not give quite the same movie.
LEARNED = ("compact_flux", "systematic_noise", "gain_priors", "noise_scale")


def _line(key: str, value: Any) -> str:
    return f"{key}: {json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value}"


def write_chosen_manifest(plan: Plan) -> None:
    """A campaign.yaml that the user has edited is theirs, and is left as it is."""
    choices = read_json(plan.at("fit.json"))["choices"]
    content = {"calibration": "uncalibrated", "frames": "epoch", **plan.request.content}
    content["files"] = [str(Path(path)) for epoch in plan.epochs for path, _ in epoch]
    notes = ["# uvmovie chose these settings from the data. Edit them, and run this file."]
    suggestions = ["# These were learned in the fit. Take away the # to fix one."]
    for choice in choices:
        key, value = choice["key"], choice["value"]
        notes.append(f"#   {key}: {choice['why']}")
        if value is None:
            continue
        if key in LEARNED and key not in plan.choices:
            suggestions.append(f"# {_line(key, value)}")
        elif key.startswith("image."):
            content["image"] = content.get("image", {}) | {key.removeprefix("image."): value}
        else:
            content[key] = value
    text = "\n".join(
        [*notes, yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=10**6), *suggestions, ""]
    )
    target, copy = plan.at("campaign.yaml"), plan.at("work/campaign.yaml")
    if not target.exists() or (copy.exists() and target.read_bytes() == copy.read_bytes()):
        write_text(target, text)
    write_text(copy, text)
