"""The stages `video` and `report`, and drawing again in another style."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from uvmovie import limits
from uvmovie.errors import InputError
from uvmovie.products.publish import write_frames
from uvmovie.products.report import write_report
from uvmovie.products.result import Result
from uvmovie.products.style import Style
from uvmovie.products.video import render_video, write_pictures
from uvmovie.storage import link_into, write_text
from uvmovie.workflow.chosen import command_line, manifest_text
from uvmovie.workflow.folder import Folder, fresh_key, locked, read_ledgers
from uvmovie.workflow.plan import MANIFEST_FILE, Plan
from uvmovie.workflow.progress import Report

PANELS = {"dirty": "dirty", "spread": "I_std"}


def video(plan: Plan, report: Report) -> None:
    write_frames(Result(plan.staged("video")), report)


def report(plan: Plan, progress: Report) -> None:
    manifest, folder, text = plan.manifest, plan.staged("report"), manifest_text(plan)
    about: dict[str, Any] = {"name": manifest.name, "credit": manifest.credit, "redshift": manifest.redshift}
    about |= {"path_rad": manifest.path, "core_rad": manifest.core, "command": command_line(plan), "manifest": text}
    result = Result(folder)
    limits.check_places(plan.request.origin, manifest.places, result.grid.fov_rad)
    write_report(result, Style(), about)
    if plan.request.bare:
        write_text(folder / MANIFEST_FILE, text)


def redraw(
    folder: Path,
    style: Style,
    rate: float | None,
    seconds: float | None,
    beside: Sequence[str],
    gif: bool,
    video_only: bool,
    out: Path | None = None,
) -> Path:
    """`uvmovie render`. Returns the video's path. FITS frames have no style, and stay as they are."""
    if unknown := set(beside) - set(PANELS):
        raise InputError(f"There is no panel {min(unknown)!r}. Choose from {', '.join(PANELS)}.")
    movie, panels = Result(folder).path, [PANELS[name] for name in beside]
    name, plain = "movie.gif" if gif else "movie.mp4", not (rate or seconds or panels or gif)
    target, sources = _destination(movie, out)
    target.claim(beside=["simulation"] if target.kind == "run" else [])
    whole = target.kind == "pictures" and not video_only
    with locked(target.path):
        target.check([name] if video_only else {name, *target.ledger.files}, keep=[movie.name, MANIFEST_FILE])
        with target.staging(fresh_key() if whole else None) as scratch:
            link_into(scratch, sources)
            result = Result(scratch)
            jobs: list[partial[None]] = []
            if video_only or not plain:
                jobs += [partial(render_video, result, scratch / name, style, rate, seconds, panels)]
            if not video_only:
                jobs += [partial(write_pictures, result, style, "I", plain), partial(write_report, result, style)]
                jobs += [partial(write_pictures, result, style, "dirty")]
            with ProcessPoolExecutor(len(jobs), get_context("fork")) as pool:
                for job in [pool.submit(job) for job in jobs]:
                    job.result()
    return target.path / name


def _destination(movie: Path, out: Path | None) -> tuple[Folder, dict[str, Path]]:
    """Where the pictures go, and the files that they are drawn from. Only a run's own movie is redrawn in its run."""
    home, kind, sources = movie.parent, "pictures", {"movie.h5": movie}
    out = home if out is None else out.expanduser().absolute()
    for owner, ledger in read_ledgers(home).items():
        if movie.name == "movie.h5" and movie.name in ledger.files:
            sources = {name: home / name for name in ledger.files if (home / name).exists()}
            kind = owner if out.resolve() == home.resolve() else kind
    return Folder(out, kind, [movie]), sources
