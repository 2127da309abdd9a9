"""A request -> the files that its run consists of, each named by a hash of everything that shapes it."""

import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from uvmovie import __version__, limits
from uvmovie.campaign.locate import locate
from uvmovie.campaign.manifest import Manifest, parse_manifest, read_yaml
from uvmovie.campaign.survey import Survey, check_one_campaign, group_epochs, is_sgra, survey_file
from uvmovie.errors import InputError
from uvmovie.presets import EQUIVARIANT_STEPS, PRESETS, Recipe
from uvmovie.storage import fingerprint, read_json, write_json
from uvmovie.workflow.folder import claim

# Raise a stage's number when its results change, and it and all that follows it run again.
VERSIONS = {"survey": 1, "ingest": 2, "operators": 1, "fit": 2, "combine": 2, "report": 2}
INGEST_KEYS = {"source", "calibration", "frames", "noise_scale", "averaging", "station_names", "flags"}
INGEST_KEYS |= {"stokes", "feed_rotation", "mounts"}
REPORT_KEYS = {"name", "credit", "path"}
SGRA_SETTINGS = {
    "scattering": ("sgra", "the source is Sgr A*, which is seen through interstellar scattering"),
    "compact_flux": ("light curve", "the flux of Sgr A* changes within a night, and intra-site baselines measure it"),
}
SGRA_FRAMES = ("3 min", "Sgr A* changes within minutes")


@dataclass(frozen=True)
class Request:
    """`content` is a manifest as it was written, with paths relative to `base`; `origin` names it in errors.

    `bare` says that the user gave files and no manifest, and so wants one written.
    """

    content: Any
    base: str
    origin: str
    preset: str = "default"
    seed: int = 0
    device: str = "auto"
    data_dir: str | None = None
    bare: bool = False

    def overridden(self, settings: Mapping[str, Any]) -> "Request":
        if not settings or not isinstance(self.content, Mapping):
            return self
        content, plain = dict(self.content), json.loads(json.dumps(settings, default=str))
        for key, value in plain.items():
            both = isinstance(value, dict) and isinstance(content.get(key), dict)
            content[key] = content[key] | value if both else value
        return replace(self, content=content)

    def check(self) -> Manifest:
        if self.preset not in PRESETS:
            raise InputError(f"There is no preset {self.preset!r}. Choose from {', '.join(PRESETS)}.")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise InputError(f"There is no device {self.device!r}. Choose from auto, cpu, cuda or cuda:N.")
        if self.seed < 0:
            raise InputError(f"The seed {self.seed} is negative. Give 0 or more.")
        manifest = parse_manifest(self.content, self.origin)
        if self.preset == "paper" and manifest.stokes != "I":
            raise InputError("The paper preset images total intensity only. Use quick or default, or set stokes: I.")
        return manifest


@dataclass(frozen=True)
class Plan:
    """`epochs` lists each epoch's files as (path, sha256). File names are relative to `out`."""

    request: Request
    out: str
    epochs: list[list[tuple[str, str]]]
    choices: dict[str, tuple[str, str]] = field(default_factory=dict)

    @cached_property
    def manifest(self) -> Manifest:
        chosen = {key: value for key, (value, _) in self.choices.items()}
        return parse_manifest({**self.request.content, **chosen}, self.request.origin)

    def _settings(self, include: set[str]) -> Any:
        return self.manifest.model_dump(mode="json", include=include)

    @cached_property
    def epoch_files(self) -> list[str]:
        shared = __version__, VERSIONS["ingest"], self._settings(INGEST_KEYS)
        return [f"work/epochs/{fingerprint(shared, [digest for _, digest in epoch])}.h5" for epoch in self.epochs]

    @property
    def missing_epochs(self) -> list[str]:
        return [name for name in self.epoch_files if not self.at(name).exists()]

    @cached_property
    def campaign_file(self) -> str:
        settings = self._settings(set(Manifest.model_fields) - REPORT_KEYS - {"files"})
        return f"work/campaign-{fingerprint(VERSIONS['operators'], self.epoch_files, settings)}.h5"

    @property
    def recipe(self) -> Recipe:
        if self.manifest.method == "equivariant":
            return Recipe("equivariant", decoder_steps=EQUIVARIANT_STEPS[self.request.preset])
        return PRESETS[self.request.preset]

    def member_file(self, member: int | str) -> str:
        request = self.request
        key = fingerprint(VERSIONS["fit"], self.campaign_file, asdict(self.recipe), request.seed, request.device)
        return f"work/members/{key}-{member}.h5"

    @property
    def member_files(self) -> list[str]:
        return [self.member_file(k) for k in range(self.recipe.members)]

    @property
    def movie_key(self) -> str:
        return fingerprint(VERSIONS["combine"], self.member_files, [Path(p).name for e in self.epochs for p, _ in e])

    @property
    def report_key(self) -> str:
        return fingerprint(VERSIONS["report"], self.movie_key, self._settings(REPORT_KEYS))

    def if_polarised(self, *names: str) -> list[str]:
        return [] if self.manifest.stokes == "I" else list(names)

    @property
    def gpus(self) -> int:
        return int(self.request.device.startswith("cuda"))

    def memory_mb(self, wildcards: object = None) -> int:
        """For a scheduler. It is exact once the campaign has been assembled, and a guess before."""
        sizes = self.at(self.campaign_file).with_suffix(".json")
        pixels, visibilities = read_json(sizes) if sizes.exists() else (40 * 10**6, 10**5)
        return (
            1500
            + len(self.manifest.stokes)
            * (pixels * limits.BYTES_PER_MOVIE_PIXEL + visibilities * limits.BYTES_PER_VISIBILITY)
            // 10**6
        )

    def at(self, name: str) -> Path:
        return Path(self.out, name)

    @cached_property
    def file(self) -> str:
        return f"work/plans/{fingerprint(asdict(self))}.json"

    @classmethod
    def load(cls, path: Path) -> "Plan":
        content = read_json(path)
        return cls(**{**content, "request": Request(**content["request"])})


def make_plan(request: Request, out: Path) -> Plan:
    """Check everything that can be checked before any work, claim `out`, and save the plan there."""
    manifest, out = request.check(), out.resolve()
    files = locate(manifest.files, Path(request.base), Path(request.data_dir) if request.data_dir else None)
    cache = out / "work/surveys.json"
    known: dict[str, Survey] = read_json(cache) if cache.exists() else {}
    keys = {p: fingerprint(VERSIONS["survey"], d, manifest.source, manifest.station_names) for d, p in files.items()}
    fresh = {k: survey_file(p, manifest.source, manifest.station_names) for p, k in keys.items() if k not in known}
    surveys = {path: (known | fresh)[key] for path, key in keys.items()}
    check_one_campaign(surveys, bool(manifest.source))
    _check_stations(manifest, surveys, request.origin)
    choices = {}
    if is_sgra(next(iter(surveys.values()))):
        choices = {key: choice for key, choice in SGRA_SETTINGS.items() if key not in manifest.model_fields_set}
        choices |= {"frames": SGRA_FRAMES} if request.bare and "frames" not in manifest.model_fields_set else {}
    digests = {path: digest for digest, path in files.items()}
    plan = Plan(request, str(out), [[(str(p), digests[p]) for p in epoch] for epoch in group_epochs(surveys)], choices)
    claim(out, [*files.values(), Path(request.origin)])
    if fresh:
        write_json(cache, known | fresh)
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


def request_from_manifest(path: Path, **options: Any) -> Request:
    return Request(read_yaml(path), str(path.absolute().parent), str(path), **options)


def plan_for_snakemake(config: Mapping[str, Any], manifests: Sequence[Path], overrides: Mapping[str, Any]) -> Plan:
    """The plan that `uvmovie run` saved, or that of `--configfile` with the options given by `--config`."""
    try:
        if "plan" in config:
            return Plan.load(Path(config["plan"]))
        if not manifests:
            raise InputError("Give a manifest: snakemake --cores 2 --configfile CAMPAIGN.yaml")
        options, path = dict(overrides), Path(manifests[-1])
        out = Path(
            str(options.pop("out", f"results/{path.stem if path.stem != 'campaign' else path.absolute().parent.name}"))
        )
        if unknown := set(options) - {"preset", "seed", "device", "data_dir"}:
            raise InputError(
                f"--config has no key {min(unknown)}. Its keys are out, preset, seed, device and data_dir."
            )
        return make_plan(request_from_manifest(path, **options), out)
    except InputError as error:
        sys.exit(str(error))


def stage(name: str, plan: Plan) -> str:
    """The shell command of a stage. No user's text is in it: the plan's name is a hash."""
    python = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
    return f"{python} -m uvmovie.workflow.stages {name} {plan.file}"
