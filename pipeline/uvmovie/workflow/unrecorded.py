"""Folders of uvmovie 0.1, which kept no ledger. These names are that version's, and never change."""

import re
from pathlib import Path

from uvmovie.storage import read_json

_RUN = (
    r"movie\.(h5|mp4|gif)|report\.html|(spacetime|polarisation|demo)\.png|(fit|measurements|demo)\.json"
    r"|(ring|gains|leakage|polarisation)\.csv|(frames/frame|dirty/dirty)_\d{4}\.(png|fits)"
    r"|selfcal/\d{8}T\d{4}_band\d+\.uvfits"
)
_SIMULATION = r"truth\.h5|campaign\.yaml|epoch\d{4}\.uvfits"


def unrecorded_results(folder: Path) -> dict[str, list[str]]:
    """The files of each kind of result. A copy of a run may lack the hidden file that marked its folder."""

    def has(*names: str) -> bool:
        return all((folder / name).exists() for name in names)

    if not has(".uvmovie") and not has("movie.h5", "fit.json", "measurements.json"):
        return {}
    names = [str(path.relative_to(folder)) for depth in ("*", "*/*") for path in folder.glob(depth) if path.is_file()]
    found = {}
    if has("truth.h5"):
        found["simulation"] = [name for name in names if re.fullmatch(_SIMULATION, name)]
    if has("movie.h5") or has("work") or has("simulation/truth.h5"):
        files = [name for name in names if re.fullmatch(_RUN, name)]
        copies = "campaign.yaml", "work/campaign.yaml"
        if not found and has(*copies) and len({(folder / name).read_bytes() for name in copies}) == 1:
            files.append("campaign.yaml")
        found["demo" if has("demo.json") else "run"] = files
    if has("results.json", "figure.png"):
        found[f"{read_json(folder / 'results.json').get('experiment')}-experiment"] = ["results.json", "figure.png"]
    return found
