"""The stages `video` and `report`, and drawing again in another style."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from uvmovie.errors import InputError
from uvmovie.products.result import Result
from uvmovie.products.style import Style
from uvmovie.workflow.folder import locked
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.progress import Report

PANELS = {"dirty": "dirty", "spread": "I_std"}


def video(plan: Plan, report: Report) -> None:
    from uvmovie.products.publish import write_frames

    write_frames(Result(plan.out), report)


def report(plan: Plan, progress: Report) -> None:
    from uvmovie.products.report import write_report

    manifest = plan.manifest
    about = {"name": manifest.name, "credit": manifest.credit, "path_rad": manifest.path}
    write_report(Result(plan.out), Style(), about)


def redraw(
    folder: Path,
    style: Style,
    rate: float | None,
    seconds: float | None,
    beside: Sequence[str],
    gif: bool,
    video_only: bool,
) -> Path:
    """`uvmovie render`. Returns the video's path. FITS frames have no style, and stay as they are."""
    from uvmovie.products.report import write_report
    from uvmovie.products.video import render_video, write_pictures

    if unknown := set(beside) - set(PANELS):
        raise InputError(f"There is no panel {min(unknown)!r}. Choose from {', '.join(PANELS)}.")
    result = Result(folder)
    out, panels = result.path.parent, [PANELS[name] for name in beside]
    path, plain = out / ("movie.gif" if gif else "movie.mp4"), not (rate or seconds or panels or gif)
    jobs = [partial(render_video, result, path, style, rate, seconds, panels)] if video_only or not plain else []
    if not video_only:
        jobs += [partial(write_pictures, result, style, "I", plain), partial(write_pictures, result, style, "dirty")]
        jobs += [partial(write_report, result, style)]
    with locked(out), ProcessPoolExecutor(len(jobs), get_context("fork")) as pool:
        for job in [pool.submit(job) for job in jobs]:
            job.result()
    return path
