"""A first look at each file, enough to refuse bad input and to group files into epochs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from uvmovie.errors import InputError

Survey = dict[str, Any]
SAME_SOURCE_DEG = 1 / 60


def survey_file(path: Path, wanted: Sequence[str], renames: Mapping[str, str]) -> Survey:
    # Imported here because a re-run finds its surveys cached.
    from uvmovie.campaign.sources import source_key
    from uvmovie.campaign.uvfits import open_uvfits

    with open_uvfits(path, wanted, renames) as file:
        spans = [(rows.time_mjd.min(), rows.time_mjd.max(), set(rows.setup.tolist())) for rows in file.rows()]
        if not spans:
            raise InputError(f"{path}: it has no cross-correlations of {file.source.name}. Leave it out.")
        frequencies = file.frequencies[sorted(set().union(*(span[2] for span in spans)))]
        return {
            "source": asdict(file.source),
            "source_key": source_key(file.source.name),
            "stations": [station.name for station in file.stations],
            "frequency_hz": float(frequencies.mean()),
            "start_mjd": float(min(span[0] for span in spans)),
            "end_mjd": float(max(span[1] for span in spans)),
        }


def check_one_campaign(surveys: Mapping[Path, Survey], named: bool) -> None:
    """`named` says that the manifest lists the source's names, which may then differ."""
    (first_path, first), *others = surveys.items()
    for path, survey in others:
        a, b = first["source"], survey["source"]
        east = ((a["ra_deg"] - b["ra_deg"] + 180) % 360 - 180) * math.cos(math.radians(a["dec_deg"]))
        apart = math.hypot(east, a["dec_deg"] - b["dec_deg"])
        if apart > SAME_SOURCE_DEG:
            raise InputError(
                f"{path}: its source ({b['name']}) is {apart:.2f} deg from that of {first_path.name} ({a['name']}). "
                "Give files of one source."
            )
        if survey["source_key"] != first["source_key"] and not named:
            raise InputError(
                f"{path}: its source is {b['name']}, but that of {first_path.name} is {a['name']}. Give files of one "
                "source; if these are two names for it, list both under source in a manifest."
            )


def group_epochs(surveys: Mapping[Path, Survey]) -> list[list[Path]]:
    """Files whose times overlap are the bands of one epoch."""
    epochs: list[list[Path]] = []
    end = -math.inf
    for path in sorted(surveys, key=lambda p: surveys[p]["start_mjd"]):
        if surveys[path]["start_mjd"] > end + 1e-5:
            epochs.append([])
        epochs[-1].append(path)
        end = max(end, surveys[path]["end_mjd"])
    return [sorted(epoch, key=lambda p: surveys[p]["frequency_hz"]) for epoch in epochs]


def is_sgra(survey: Survey) -> bool:
    name = survey["source_key"]
    return name.startswith(("sgra", "sagittariusa")) and abs(survey["source"]["dec_deg"] + 29) < 0.1
