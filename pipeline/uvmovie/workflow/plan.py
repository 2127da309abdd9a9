"""A request -> the files that its run consists of, each named by a hash of everything that shapes it."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from uvmovie import limits
from uvmovie.campaign.manifest import Manifest, parse_manifest
from uvmovie.campaign.yamlfile import read_yaml
from uvmovie.errors import InputError
from uvmovie.presets import EQUIVARIANT_STEPS, PRESETS, Recipe
from uvmovie.storage import fingerprint, read_json
from uvmovie.values import as_path, plain, whole

INGEST_KEYS = {"source", "calibration", "frames", "noise_scale", "averaging", "station_names", "flags"}
INGEST_KEYS |= {"stokes", "feed_rotation", "mounts"}
REPORT_KEYS = {"name", "credit", "path", "core", "redshift"}
# Hidden, so that a user's pattern such as **/*.fits finds each published file once.
STAGED = "work/.staged"
MANIFEST_FILE = "campaign.yaml"
# A job costs more to start than small files do to read, so their epochs share one.
JOB_BYTES = 20 * 10**6


@dataclass(frozen=True)
class Request:
    """`content` is a manifest as it was written, with paths relative to `base`; `origin` names it in errors.

    `bare` says that the user gave files and no manifest, and so wants one written; `amended`, that `content` is no
    longer what the file `origin` says. `kind` is that of the result, for the ledger of its folder. `fresh` asks
    for a fit that owes nothing to the published one, and `freeze` for one that leaves the published frames as they are.
    """

    content: Any = None
    base: str = ""
    origin: str = ""
    preset: str = "default"
    seed: int = 0
    device: str = "auto"
    data_dir: str | None = None
    bare: bool = False
    amended: bool = False
    kind: str = "run"
    fresh: bool = False
    freeze: bool = False

    @classmethod
    def of_options(
        cls,
        preset: Any = "default",
        seed: Any = 0,
        device: Any = "auto",
        data_dir: Any = None,
        kind: str = "run",
        fresh: Any = False,
        freeze: Any = False,
    ) -> Request:
        """A request that has all but its inputs."""
        preset, device = str(preset).lower(), str(device).lower()
        if preset not in PRESETS:
            raise InputError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise InputError(f"There is no device {device!r}. Choose from auto, cpu, cuda or cuda:N.")
        fresh, freeze = _switch("fresh", fresh), _switch("freeze", freeze)
        if fresh and freeze:
            raise InputError("A fresh fit changes every frame, so none can stay frozen. Ask for fresh or for freeze.")
        folder = None if data_dir is None else str(as_path(data_dir).absolute())
        seed = whole("The seed", seed, 0)
        return cls(preset=preset, seed=seed, device=device, data_dir=folder, kind=kind, fresh=fresh, freeze=freeze)

    def of_manifest(self, path: Path) -> Request:
        return replace(self, content=read_yaml(path), base=str(path.absolute().parent), origin=str(path))

    def of_files(self, paths: list[Path]) -> Request:
        content = {"files": list(map(str, paths))}
        return replace(self, content=content, base=str(Path.cwd()), origin=paths[0].name, bare=True)

    def overridden(self, settings: Mapping[str, Any]) -> Request:
        if not isinstance(settings, Mapping):
            raise InputError(f"settings is {settings!r}. Give a dictionary of manifest keys.")
        if not settings or not isinstance(self.content, Mapping):
            return self
        content = dict(self.content)
        for key, value in plain(settings).items():
            both = isinstance(value, dict) and isinstance(content.get(key), dict)
            content[key] = content[key] | value if both else value
        return replace(self, content=content, amended=True)

    def check(self) -> Manifest:
        manifest = parse_manifest(self.content, self.origin)
        if manifest.image.fov:
            limits.check_places(self.origin, manifest.places, manifest.image.fov)
        if self.preset == "paper" and manifest.stokes != "I":
            raise InputError("The paper preset images total intensity only. Use quick or default, or set stokes: I.")
        return manifest


def _switch(name: str, value: Any) -> bool:
    """Snakemake's --config gives text or numbers."""
    try:
        return TypeAdapter(bool).validate_python(plain(value))
    except ValidationError:
        raise InputError(f"{name} is {value!r}. Give true or false.") from None


@dataclass(frozen=True)
class Plan:
    """`epochs` lists each epoch's files as (path, sha256), `sizes` has each epoch's bytes, and `code` the hash of each
    stage's source. `earlier` names the `campaign_file` and `member_files` of a saved fit to go on from, and says
    whether its frames are `frozen`. File names are relative to `out`."""

    request: Request
    out: str
    epochs: list[list[tuple[str, str]]]
    sizes: list[int]
    code: dict[str, str]
    choices: dict[str, tuple[str, str]] = field(default_factory=dict)
    earlier: dict[str, Any] | None = None

    @cached_property
    def manifest(self) -> Manifest:
        chosen = {key: value for key, (value, _) in self.choices.items()}
        return parse_manifest({**self.request.content, **chosen}, self.request.origin)

    def _settings(self, include: set[str]) -> Any:
        return self.manifest.model_dump(mode="json", include=include)

    @cached_property
    def epoch_files(self) -> list[str]:
        shared = self.code["ingest"], self._settings(INGEST_KEYS)
        return [f"work/epochs/{fingerprint(shared, [digest for _, digest in epoch])}.h5" for epoch in self.epochs]

    @cached_property
    def ingest_jobs(self) -> dict[str, Plan]:
        """The receipt of each job that reads epochs, and the part of this plan that holds those epochs."""
        starts, load = [0], 0
        for index, size in enumerate(self.sizes):
            if load and load + size > JOB_BYTES:
                starts, load = [*starts, index], 0
            load += size
        parts = map(slice, starts, [*starts[1:], None], strict=True)
        plans = [replace(self, epochs=self.epochs[part], sizes=self.sizes[part]) for part in parts]
        return {f"work/epochs/{fingerprint(plan.epoch_files)}.json": plan for plan in plans}

    @cached_property
    def _fit_settings(self) -> Any:
        return self._settings(set(Manifest.model_fields) - REPORT_KEYS - {"files"})

    @cached_property
    def method(self) -> str:
        """A hash of all that shapes the fit, but for the data."""
        code, request = [self.code[stage] for stage in ("ingest", "operators", "fit")], self.request
        return fingerprint(code, self._fit_settings, asdict(self.recipe), request.seed, request.device)

    @cached_property
    def campaign_file(self) -> str:
        parts = self.code["operators"], self.epoch_files, self._fit_settings, *filter(None, [self.earlier])
        return f"work/campaign-{fingerprint(*parts)}.h5"

    @property
    def setup_file(self) -> Path:
        """The model that `operators` chose for the campaign."""
        return self.at(self.campaign_file).with_suffix(".pt")

    @property
    def recipe(self) -> Recipe:
        if self.manifest.method == "equivariant":
            return Recipe("equivariant", decoder_steps=EQUIVARIANT_STEPS[self.request.preset])
        return PRESETS[self.request.preset]

    def member_file(self, member: int | str) -> str:
        request = self.request
        key = fingerprint(self.code["fit"], self.campaign_file, asdict(self.recipe), request.seed, request.device)
        return f"work/members/{key}-{member}.pt"

    @property
    def member_files(self) -> list[str]:
        return [self.member_file(k) for k in range(self.recipe.members)]

    @cached_property
    def receipts(self) -> dict[str, str]:
        """Each stage that makes published files stages them in a folder, and then lists them in a receipt beside it."""
        names = [Path(path).name for epoch in self.epochs for path, _ in epoch]
        movie = fingerprint(self.code["combine"], self.member_files, names, self.request.preset)
        request = self.request
        described = {**request.content, "files": self.epochs} if request.bare else request.content, self.manifest_path
        keys = {"combine": movie, "video": fingerprint(self.code["video"], movie)}
        keys["report"] = fingerprint(self.code["report"], movie, described)
        return {stage: f"{STAGED}/{stage}-{key}.json" for stage, key in keys.items()}

    @property
    def key(self) -> str:
        return fingerprint(self.receipts)

    @property
    def published_file(self) -> str:
        return f"{STAGED}/publish-{self.key}.json"

    @property
    def inputs(self) -> list[Path]:
        files = [Path(path) for epoch in self.epochs for path, _ in epoch]
        return [*files, Path(self.manifest_path)] if self.manifest_path else files

    @property
    def manifest_path(self) -> str | None:
        request = self.request
        return None if request.bare else os.path.normpath(Path(request.base, Path(request.origin).name))

    @property
    def gpus(self) -> int:
        return int(self.request.device.startswith("cuda"))

    def memory_mb(self) -> int:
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
        """A file under work/ is where its name says. Any other is part of the movie, and is staged for publishing."""
        return Path(self.out, name) if Path(name).parts[0] == "work" else self.staged("combine") / name

    def staged(self, stage: str) -> Path:
        return Path(self.out, self.receipts[stage]).with_suffix("")

    @cached_property
    def file(self) -> str:
        return f"work/plans/{fingerprint(asdict(self))}.json"

    @classmethod
    def load(cls, path: Path) -> Plan:
        content = read_json(path)
        return cls(**{**content, "request": Request(**content["request"])})
