"""Making a plan: everything that can be checked before any work is checked here."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from uvmovie.campaign.locate import locate
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.survey import Survey, check_one_campaign, group_epochs, is_sgra, survey_file
from uvmovie.errors import InputError
from uvmovie.storage import fingerprint, read_json, write_json
from uvmovie.workflow import publishing
from uvmovie.workflow.earlier import continued
from uvmovie.workflow.plan import Plan, Request
from uvmovie.workflow.sources import code_key
from uvmovie.workflow.stages import HOMES

SGRA_SETTINGS = {
    "scattering": ("sgra", "the source is Sgr A*, which is seen through interstellar scattering"),
    "compact_flux": ("light curve", "the flux of Sgr A* changes within a night, and intra-site baselines measure it"),
    "frames": ("3 min", "Sgr A* changes within minutes"),
}


class Surveys:
    """The first look at each file, kept in an output folder from one run to the next."""

    def __init__(self, out: Path) -> None:
        self._file, self._code = out / "work/surveys.json", code_key(survey_file.__module__)
        self._known: dict[str, Survey] = read_json(self._file) if self._file.is_file() else {}
        self._saved = len(self._known)

    def of(self, path: Path, digest: str, names: list[str], renames: Mapping[str, str]) -> Survey:
        key = fingerprint(self._code, digest, names, renames)
        if key not in self._known:
            self._known[key] = survey_file(path, names, renames)
        return self._known[key]

    def save(self) -> None:
        if len(self._known) > self._saved:
            write_json(self._file, self._known)


def make_plan(request: Request, out: Path, known: Surveys | None = None) -> Plan:
    """Claim `out`, and save the plan there. Whoever brings the surveys in `known` saves them."""
    manifest, out = request.check(), out.resolve()
    files = locate(manifest.files, Path(request.base), Path(request.data_dir) if request.data_dir else None)
    cache = known or Surveys(out)
    surveys = {path: cache.of(path, digest, manifest.source, manifest.station_names) for digest, path in files.items()}
    check_one_campaign(surveys, bool(manifest.source))
    _check_stations(manifest, surveys, request.origin)
    choices = {}
    if is_sgra(next(iter(surveys.values()))):
        choices = {key: choice for key, choice in SGRA_SETTINGS.items() if key not in manifest.model_fields_set}
    digests, epochs = {path: digest for digest, path in files.items()}, group_epochs(surveys)
    keys = {module: code_key(module) for module in set(HOMES.values())}
    plan = Plan(
        request,
        str(out),
        [[(str(path), digests[path]) for path in epoch] for epoch in epochs],
        [sum(path.stat().st_size for path in epoch) for epoch in epochs],
        {stage: keys[module] for stage, module in HOMES.items()},
        choices,
    )
    plan = continued(plan, publishing.folder_of(plan).ledger)
    publishing.admit(plan)
    if known is None:
        cache.save()
    if not plan.at(plan.file).exists():
        write_json(plan.at(plan.file), asdict(plan))
    return plan


def _check_stations(manifest: Manifest, surveys: Mapping[Path, Survey], origin: str) -> None:
    stations = sorted({name for survey in surveys.values() for name in survey["stations"]})
    named = [flag.station for flag in manifest.flags if flag.station]
    named += [name for name in (*manifest.gain_priors, *manifest.mounts) if name != "DEFAULT"]
    for name in named:
        if name not in stations:
            raise InputError(f"{origin}: no file has a station {name}. The stations are {', '.join(stations)}.")
