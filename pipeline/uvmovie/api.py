"""Running a job. The command line and Python both come through here."""

import contextlib
import glob
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uvmovie.errors import InputError
from uvmovie.resources import shipped
from uvmovie.storage import atomic, sha256
from uvmovie.workflow.chosen import write_chosen_manifest
from uvmovie.workflow.driver import drive
from uvmovie.workflow.folder import claim, locked
from uvmovie.workflow.plan import Plan, Request, make_plan, request_from_manifest

if TYPE_CHECKING:
    from uvmovie.products.result import Result

PathLike = str | os.PathLike[str]


def run(
    inputs: Any,
    out: PathLike,
    *,
    preset: str = "default",
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    cores: int | None = None,
    device: str = "auto",
    data_dir: PathLike | None = None,
    profile: str | None = None,
    client: Any = None,
    quiet: bool = False,
) -> "Result":
    """Image a manifest, UVFITS files or globs, or ehtim Obsdata objects, into the folder `out`.

    `settings` holds manifest keys, which override the manifest's. With a dask.distributed `client`,
    the fits run on its workers, which must see the same file system.
    """
    from uvmovie.products.result import Result

    plan = prepare(inputs, out, preset=preset, seed=seed, settings=settings, device=device, data_dir=data_dir)
    execute([plan], cores, profile, client, quiet)
    return Result(plan.out)


def survey(
    inputs: Any,
    out: PathLike,
    variants: Mapping[str, Mapping[str, Any]],
    *,
    preset: str = "default",
    seed: int = 0,
    device: str = "auto",
    client: Any = None,
    quiet: bool = False,
) -> dict[str, "Result"]:
    """One run for each set of manifest keys in `variants`, in the subfolder of `out` that has its name."""
    from uvmovie.products.result import Result

    if bad := [name for name in variants if Path(name).name != name or name.strip(".") == ""]:
        raise InputError(f"{bad[0]!r} cannot name a folder. Give each variant a plain name.")
    plans = {
        name: prepare(inputs, Path(out, name), preset=preset, seed=seed, settings=settings, device=device)
        for name, settings in variants.items()
    }
    execute(list(plans.values()), None, None, client, quiet)
    return {name: Result(plan.out) for name, plan in plans.items()}


def prepare(
    inputs: Any,
    out: PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
    data_dir: PathLike | None = None,
    **options: Any,
) -> Plan:
    out = Path(out).expanduser()
    items = list(inputs) if isinstance(inputs, list | tuple) or hasattr(inputs, "__next__") else [inputs]
    if not items:
        raise InputError("No files were given. Give a manifest, or UVFITS files.")
    options["data_dir"] = data_dir and str(Path(data_dir).expanduser().absolute())
    paths = [_saved(item, out) if hasattr(item, "save_uvfits") else Path(item).expanduser() for item in items]
    manifests = [path for path in map(_published, paths) if path.suffix.lower() in (".yaml", ".yml")]
    if manifests and len(paths) > 1:
        raise InputError(f"{manifests[0]}: a manifest came with other files. Give one manifest, or only UVFITS files.")
    if manifests:
        request = request_from_manifest(manifests[0], **options)
    else:
        request = Request({"files": list(map(str, paths))}, str(Path.cwd()), paths[0].name, bare=True, **options)
    return make_plan(request.overridden(settings or {}), out)


def execute(plans: Sequence[Plan], cores: int | None, profile: str | None, client: Any, quiet: bool) -> None:
    with contextlib.ExitStack() as held:
        locks = [held.enter_context(locked(Path(plan.out))) for plan in plans]
        if client is not None:
            from uvmovie.workflow.cluster import fit_on

            fit_on(client, plans)
        for plan, lock in zip(plans, locks, strict=True):
            drive(plan, lock, cores, profile, quiet)
            if plan.request.bare:
                write_chosen_manifest(plan)


def _published(path: Path) -> Path:
    """A name such as m87-2017 stands for the manifest of that public campaign."""
    named = shipped("data_manifests") / f"{glob.escape(path.name)}.yaml"
    return named if len(path.parts) == 1 and not path.is_file() and named.is_file() else path


def _saved(observation: Any, out: Path) -> Path:
    """An Obsdata as a file named by its content, so that the same data are never ingested twice."""
    claim(out)
    latest = out / "work/inputs/latest.uvfits"
    with atomic(latest) as scratch, contextlib.redirect_stdout(io.StringIO()):
        observation.save_uvfits(str(scratch))
    return latest.replace(latest.with_name(f"obsdata-{sha256(latest)[:16]}.uvfits")).absolute()
