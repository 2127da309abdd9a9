"""Running a job. The command line and Python both come through here."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uvmovie.errors import InputError
from uvmovie.values import PathLike, as_path, listed, whole
from uvmovie.workflow.batch import Batch, plan_batch
from uvmovie.workflow.driver import LOG_FILE, drive, failure, find_profile
from uvmovie.workflow.plan import Plan, Request
from uvmovie.workflow.publishing import is_published

if TYPE_CHECKING:
    from uvmovie.products.result import Result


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
    fresh: bool = False,
    freeze: bool = False,
    profile: str | None = None,
    client: Any = None,
    quiet: bool = False,
) -> Result | dict[str, Result]:
    """Image a manifest, UVFITS files or globs, or ehtim Obsdata objects, into the folder `out`.

    Several manifests, or a folder of files, give a result for each campaign, by name. If some fail, the others are
    finished before the error is raised. `settings` holds manifest keys, which override the manifest's. With a
    dask.distributed `client`, the fits run on its workers, which must see the same file system.

    If epochs were added since the result in `out` was made, its fit is continued, unless a `fresh` one is asked for.
    With `freeze`, its frames do not change.
    """
    from uvmovie.products.result import Result

    options = Request.of_options(preset=preset, seed=seed, device=device, data_dir=data_dir, fresh=fresh, freeze=freeze)
    batch = plan_batch(inputs, as_path(out), options, settings or {})
    execute([batch], cores, profile, client, quiet)
    batch.raise_failures()
    return Result(batch.out) if batch.is_lone else {name: Result(plan.out) for name, plan in batch.plans.items()}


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
) -> dict[str, Result]:
    """One run for each set of manifest keys in `variants`, in the subfolder of `out` that has its name."""
    from uvmovie.products.result import Result

    if bad := [name for name in map(str, variants) if Path(name).name != name or name.strip(".") == ""]:
        raise InputError(f"{bad[0]!r} cannot name a folder. Give each variant a plain name.")
    inputs = listed(inputs)
    plans = {
        name: prepare(inputs, as_path(out) / str(name), preset=preset, seed=seed, settings=settings, device=device)
        for name, settings in variants.items()
    }
    execute([Batch.of(plan) for plan in plans.values()], client=client, quiet=quiet)
    return {name: Result(plan.out) for name, plan in plans.items()}


def prepare(inputs: Any, out: PathLike, *, settings: Mapping[str, Any] | None = None, **options: Any) -> Plan:
    """The plan of one campaign."""
    return plan_batch(inputs, as_path(out), Request.of_options(**options), settings or {}, lone=True).plans[""]


def execute(
    batches: Sequence[Batch],
    cores: int | None = None,
    profile: str | None = None,
    client: Any = None,
    quiet: bool = False,
    fork: bool = False,
) -> None:
    """Run what is not published yet. A lone campaign's failure is raised; those of many are left in their batch."""
    cores, profile = cores if cores is None else whole("cores", cores, 1, 10**6), profile and find_profile(profile)
    with contextlib.ExitStack() as held:
        for batch in batches:
            held.enter_context(batch.running())
        if client is not None:
            from uvmovie.workflow.cluster import fit_on

            waiting = [(b, name, plan) for b in batches for name, plan in b.plans.items() if not is_published(plan)]
            for (batch, name, plan), error in zip(waiting, fit_on(client, [w[2] for w in waiting]), strict=True):
                if error is not None:
                    batch.fail(name, failure(plan, f"the log of its dask worker ({error})"))
        for batch in batches:
            if plans := {name: plan for name, plan in batch.plans.items() if not is_published(plan)}:
                drive(batch.out, plans, cores, profile, quiet, fork)
            batch.conclude(batch.out / LOG_FILE)
