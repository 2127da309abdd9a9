"""The stages `video` and `report`, and drawing again in another style."""

from collections.abc import Sequence
from pathlib import Path

from uvmovie.errors import InputError
from uvmovie.products.result import Result
from uvmovie.products.style import Style
from uvmovie.storage import read_json
from uvmovie.workflow.folder import locked
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.progress import Report

PANELS = {"dirty": "dirty", "spread": "I_std"}


def video(plan: Plan, report: Report) -> None:
    from uvmovie.products.video import write_pictures

    write_pictures(Result(plan.out), Style(), report)


def report(plan: Plan, progress: Report) -> None:
    from uvmovie.products.report import write_report

    manifest = plan.manifest
    write_report(Result(plan.out), Style(), manifest.name, manifest.credit, manifest.path)


def redraw(
    folder: Path,
    style: Style,
    rate: float | None,
    seconds: float | None,
    beside: Sequence[str],
    gif: bool,
    video_only: bool,
) -> Path:
    """`uvmovie render`. Returns the video's path."""
    from uvmovie.products.report import write_report
    from uvmovie.products.video import render_video, write_pictures

    if unknown := set(beside) - set(PANELS):
        raise InputError(f"There is no panel {min(unknown)!r}. Choose from {', '.join(PANELS)}.")
    result = Result(folder)
    out, panels = result.path.parent, [PANELS[name] for name in beside]
    path, plain = out / ("movie.gif" if gif else "movie.mp4"), not (rate or seconds or panels or gif)
    with locked(out):
        if video_only or not plain:
            render_video(result, path, style, rate, seconds, panels)
        if not video_only:
            write_pictures(result, style, lambda fraction: None, video=plain)
            earlier = read_json(out / "measurements.json") if (out / "measurements.json").exists() else {}
            write_report(result, style, earlier.get("name"), earlier.get("credit"), earlier.get("path_rad"))
    return path
