"""The manifest and the command that repeat a run. A run from bare files publishes that manifest, to be edited."""

import json
import shlex
from pathlib import Path
from typing import Any

import yaml

from uvmovie.campaign.manifest import GAIN_PRIORS
from uvmovie.storage import read_json
from uvmovie.workflow.plan import MANIFEST_FILE, Plan

# The fit learns these as it goes, so fixing them would not give quite the same movie.
LEARNED = ("compact_flux", "systematic_noise", "gain_priors", "noise_scale")


def _line(key: str, value: Any) -> str:
    return f"{key}: {json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value}"


def _dump(content: Any) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=10**6)


def command_line(plan: Plan) -> str:
    request = plan.request
    manifest = MANIFEST_FILE if request.bare or request.amended else Path(request.origin).name
    options = ["--preset", request.preset, "--seed", str(request.seed)]
    return shlex.join(["uvmovie", "run", manifest, "--out", "movie", *options])


def manifest_text(plan: Plan) -> str:
    if not plan.request.bare:
        return _dump(plan.request.content)
    choices = read_json(plan.at("fit.json"))["choices"]
    content = {"calibration": "uncalibrated", "frames": "epoch", **plan.request.content}
    content["files"] = [str(Path(path)) for epoch in plan.epochs for path, _ in epoch]
    notes = ["# uvmovie chose these settings from the data. Edit them, and run this file."]
    suggestions = ["# These were learned in the fit. Take away the # to fix one."]
    for choice in choices:
        key, value = choice["key"], choice["value"]
        notes.append(f"#   {key}: {' '.join(choice['why'].split())}")
        if value is None or (key in LEARNED and key in content):
            continue
        if key == "gain_priors":
            value = {station: min(max(width, GAIN_PRIORS[0]), GAIN_PRIORS[1]) for station, width in value.items()}
        if key in LEARNED and key not in plan.choices:
            suggestions.append(f"# {_line(key, value)}")
        elif key.startswith("image."):
            content["image"] = content.get("image", {}) | {key.removeprefix("image."): value}
        else:
            content[key] = value
    return "\n".join([*notes, _dump(content), *suggestions, ""])
