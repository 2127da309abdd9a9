"""What the user gave -> a plan for each campaign in it. One campaign that cannot be planned does not stop the rest."""

import contextlib
import glob
import io
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uvmovie.campaign.locate import digest_of, uvfits_under
from uvmovie.campaign.survey import Survey, check_one_campaign
from uvmovie.errors import InputError, RunError
from uvmovie.resources import shipped
from uvmovie.storage import sha256
from uvmovie.values import as_path, listed
from uvmovie.workflow.driver import failure
from uvmovie.workflow.folder import Folder, fresh_key, locked
from uvmovie.workflow.plan import Plan, Request
from uvmovie.workflow.planning import Surveys, make_plan
from uvmovie.workflow.progress import ERROR_FILE
from uvmovie.workflow.publishing import is_published

INDEX = "index"
# A campaign's folder stands beside these.
RESERVED = ("work", "index.html", "index.csv")


@dataclass
class Batch:
    """Campaigns by the names of their folders within `out`. A lone campaign is in `out` itself, and has no name."""

    out: Path
    plans: dict[str, Plan] = field(default_factory=dict)
    failures: dict[str, InputError | RunError] = field(default_factory=dict)

    @classmethod
    def of(cls, plan: Plan) -> Batch:
        return cls(Path(plan.out), {"": plan})

    @property
    def is_lone(self) -> bool:
        return "" in self.plans

    def fail(self, name: str, error: InputError | RunError) -> None:
        if name == "":
            raise error
        self.failures[name] = error
        self.plans.pop(name, None)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Hold the lock of each folder."""
        with contextlib.ExitStack() as held:
            if not self.is_lone:
                held.enter_context(locked(self.out))
            for name, plan in list(self.plans.items()):
                try:
                    held.enter_context(locked(Path(plan.out)))
                    plan.at(ERROR_FILE).unlink(missing_ok=True)
                except InputError as error:
                    self.fail(name, error)
            yield

    def raise_failures(self) -> None:
        if self.failures:
            name, total = min(self.failures), len(self.failures) + len(self.plans)
            raise type(self.failures[name])(
                f"{len(self.failures)} of {total} campaigns failed; see {self.out / 'index.html'}. "
                f"{name}: {self.failures[name]}"
            )

    def conclude(self, log: Path) -> None:
        """Note the campaigns that were not published, and write the index of all."""
        for name, plan in list(self.plans.items()):
            if not is_published(plan):
                self.fail(name, failure(plan, log))
        if not self.is_lone:
            from uvmovie.products.index import write_index

            with Folder(self.out, INDEX).staging(fresh_key()) as scratch:
                write_index(scratch, self.out, list(self.plans), {name: str(e) for name, e in self.failures.items()})


def plan_batch(inputs: Any, out: Path, options: Request, settings: Mapping[str, Any], lone: bool = False) -> Batch:
    """`options` is a request that has all but its inputs. With `lone`, the inputs must be one campaign."""
    items, out = listed(inputs), out.resolve()
    if not items:
        raise InputError("No files were given. Give a manifest, or UVFITS files.")
    paths = [_saved(item, out) if hasattr(item, "save_uvfits") else _published(as_path(item)) for item in items]
    manifests = [path for path in paths if path.suffix.lower() in (".yaml", ".yml")]
    if 0 < len(manifests) < len(paths):
        raise InputError(f"{manifests[0]}: a manifest came with other files. Give only manifests, or only UVFITS.")
    manifests = list({path.resolve(): path for path in manifests}.values())
    if lone and len(manifests) > 1:
        raise InputError(f"{manifests[1]}: this takes one campaign. Give one manifest, or only UVFITS files.")
    files = manifests or [file for path in paths for file in (uvfits_under(path) if path.is_dir() else [path])]
    if len(manifests) == 1 or (not manifests and (lone or files == paths)):
        request = options.of_manifest(manifests[0]) if manifests else options.of_files(files)
        return Batch.of(make_plan(request.overridden(settings), out))
    index, batch, surveys = Folder(out, INDEX, [*paths, *files]), Batch(out), Surveys(out)
    index.claim()
    index.check()
    if manifests:
        groups: Sequence[tuple[str, Any]] = list(zip(manifest_names(manifests), manifests, strict=True))
    else:
        groups = _by_source(files, surveys, options)
    for name, group in zip(_folder_names([name for name, _ in groups]), (group for _, group in groups), strict=True):
        try:
            if isinstance(group, InputError):
                raise group
            request = options.of_manifest(group) if isinstance(group, Path) else group
            batch.plans[name] = make_plan(request.overridden(settings), out / name, surveys)
        except InputError as error:
            batch.fail(name, error)
        except OSError as error:
            batch.fail(name, RunError(f"{error.filename}: {error.strerror}."))
    surveys.save()
    return batch


def manifest_names(manifests: Sequence[Path]) -> list[str]:
    """A manifest's stem; its folder's name if it is called campaign.yaml; both if others have the same stem."""
    stems = Counter(path.stem for path in manifests)
    return [
        folder if path.stem == "campaign" else f"{folder}-{path.stem}" if stems[path.stem] > 1 else path.stem
        for path in manifests
        for folder in [path.resolve().parent.name]
    ]


def _folder_names(names: Sequence[str]) -> list[str]:
    """Distinct, also where letter case does not count, and safe in a path, a link and a wildcard."""
    taken, result = set(RESERVED), []
    for name in names:
        base = candidate = re.sub(r"[^\w+.-]+", "_", name.replace("*", "")).strip("._-")[:80] or "source"
        count = 1
        while candidate.casefold() in taken:
            count += 1
            candidate = f"{base}-{count}"
        taken.add(candidate.casefold())
        result.append(candidate)
    return result


def _by_source(files: Sequence[Path], surveys: Surveys, options: Request) -> list[tuple[str, Request | InputError]]:
    """Files that may be imaged together, named by the source of the earliest. An unreadable file stands alone."""
    seen, unread = {}, []
    for path in files:
        try:
            seen[path] = surveys.of(path, digest_of(path), [], {})
        except InputError as error:
            unread.append((path.name, error))
    groups: list[dict[Path, Survey]] = []
    for path, survey in sorted(seen.items(), key=lambda item: item[1]["start_mjd"]):
        for group in groups:
            with contextlib.suppress(InputError):
                check_one_campaign({**dict([next(iter(group.items()))]), path: survey}, True)
                group[path] = survey
                break
        else:
            groups.append({path: survey})
    requests = []
    for group in groups:
        names = list({survey["source_key"]: survey["source"]["name"] for survey in group.values()}.values())
        request = options.of_files(list(group))
        requests.append((names[0], request.overridden({"source": names} if len(names) > 1 else {})))
    return [*requests, *unread]


def _published(path: Path) -> Path:
    """A name such as m87-2017 stands for the manifest of that public campaign."""
    named = shipped("data_manifests") / f"{glob.escape(path.name)}.yaml"
    return named if len(path.parts) == 1 and not path.is_file() and named.is_file() else path


def _saved(observation: Any, out: Path) -> Path:
    """An Obsdata as a file named by its content, so that the same data are never ingested twice."""
    Folder(out, "run").claim(beside=["simulation"])
    (folder := out / "work/inputs").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch, contextlib.redirect_stdout(io.StringIO()):
        observation.save_uvfits(str(latest := Path(scratch, "latest.uvfits")))
        return latest.replace(folder / f"obsdata-{sha256(latest)[:16]}.uvfits")
