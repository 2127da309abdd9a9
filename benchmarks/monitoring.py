"""Monitoring programmes: a long campaign on a wide field, many sources, and one more epoch. scaling.py runs these."""

import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

import uvmovie
from harness import SHARED, head, row
from uvmovie.analysis.sampling import place_of
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.observe import observe, write_campaign
from uvmovie.simulation.skies import grid_of

PIXELS_PER_BEAM, BEAMS_PER_EPOCH, KNOT_BEAMS = 6, 0.4, 5.0
POLL_S = 0.2


@dataclass
class Usage:
    """`stages` has the seconds for which each stage ran, and the peak memory of the whole run while it did."""

    seconds: float = 0
    cpu_seconds: float = 0
    peak_mb: float = 0
    stages: dict[str, tuple[float, float]] = field(default_factory=dict)


def watched(inputs: Sequence[Path], out: Path, preset: str, *options: str) -> Usage:
    """Memory is that of all the run's processes together, with each page that they share counted once."""
    command = [sys.executable, "-m", "uvmovie", "run", *inputs, "--out", out, "--preset", preset, "--device", "cpu"]
    usage, before, start = Usage(), _children_cpu(), time.perf_counter()
    with psutil.Popen([*command, *options], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(POLL_S)
            memory, step = _memory_mb(process), time.perf_counter() - start - usage.seconds
            usage.seconds, usage.peak_mb = usage.seconds + step, max(usage.peak_mb, memory)
            for stage in _running(out) or ["between stages"]:
                seconds, peak = usage.stages.get(stage, (0, 0))
                usage.stages[stage] = seconds + step, max(peak, memory)
    if process.returncode:
        sys.exit(f"The run into {out} failed.")
    usage.cpu_seconds = _children_cpu() - before
    return usage


def _children_cpu() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def _memory_mb(process: psutil.Process) -> float:
    total = 0
    with suppress(psutil.Error):
        for one in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += one.memory_full_info().pss
    return total / 1e6


def _running(out: Path) -> set[str]:
    stages = set()
    for path in (*out.glob("work/progress/*"), *out.glob("*/work/progress/*")):
        with suppress(OSError, ValueError):
            if float(path.read_text()) < 1:
                stages.add(path.name.partition("-")[0])
    return stages


def one_sided_jet(folder: Path, epochs: int, pixels: int, seed: int = 0) -> Path:
    """The manifest of monthly VLBA epochs with gain errors. Knots leave the core and fade over half of the field."""
    random, array = np.random.default_rng(seed), ARRAYS["vlba"]
    data = array.coverage(array.cadence_days * np.arange(epochs))
    longest = data.uv_distance.max()
    grid, length = grid_of(pixels / PIXELS_PER_BEAM, longest, pixels), pixels / PIXELS_PER_BEAM / 2
    places = place_of(grid, *np.indices((pixels, pixels))) * longest * np.exp(2j * np.pi * random.random()) + length / 2

    def spot(distance: float) -> np.ndarray:
        size = 0.17 + 0.05 * distance
        return np.exp(-0.5 * np.abs(places - distance) ** 2 / size**2 - 5 * distance / length) / size**2

    steady = spot(0) + sum(0.02 * spot(distance) for distance in np.geomspace(0.3, length, 60))
    starts = np.arange(-BEAMS_PER_EPOCH * epochs, length, KNOT_BEAMS)
    starts += random.uniform(-1, 1, len(starts))
    movie = np.array(
        [
            steady + sum(0.4 * np.tanh(d) * spot(d) for d in starts + BEAMS_PER_EPOCH * epoch if 0 < d < length)
            for epoch in range(epochs)
        ]
    )
    movie *= array.flux_jy * epochs / movie.sum()
    return write_campaign(folder, observe(data, grid, movie, 0.05, random), grid, movie, True)


def _anew(folder: Path) -> Path:
    """A run into an earlier result would do nothing."""
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def size(out: Path, preset: str, epochs: Sequence[int]) -> None:
    for count in epochs:
        manifest, result = one_sided_jet(out / f"jet-{count}/data", count, 512), _anew(out / f"jet-{count}/out")
        usage = watched([manifest], result, preset)
        head(f"{count} epochs of 512 pixels, {preset}", "seconds", "peak (MB)")
        for stage, (seconds, peak_mb) in usage.stages.items():
            row(stage, round(seconds), round(peak_mb))
        row(f"all ({usage.cpu_seconds:.0f} s of processor time)", round(usage.seconds), round(usage.peak_mb))
        print(f"\nPSNR {uvmovie.compare(manifest.parent, result)['psnr']:.1f} dB")


def sources(out: Path, preset: str, count: int) -> None:
    """Each source is a copy of one, so that they are equally hard."""
    first = one_sided_jet(out / "sources/0", 5, 128)
    manifests = [first] + [
        shutil.copytree(first.parent, out / f"sources/{k}", dirs_exist_ok=True) / first.name for k in range(1, count)
    ]
    head("sources", "seconds", "processor seconds", "peak (MB)")
    for some in (manifests[:1], manifests):
        usage = watched(some, _anew(out / f"sources/out-{len(some)}"), preset)
        row(len(some), round(usage.seconds), round(usage.cpu_seconds), round(usage.peak_mb))


def one_more_epoch(out: Path, preset: str) -> None:
    case, folder = SHARED / "bench/jet", _anew(out / "one-more")
    last = max(case.glob("*.uvfits")).name
    earlier = shutil.copytree(case, folder / "data", ignore=shutil.ignore_patterns(last))
    head("run", "seconds", "processor seconds", "PSNR", "coverage", "width")
    for name, data, *options in [
        ("first", earlier),
        ("continued", case),
        ("frozen", case, "--freeze"),
        ("fresh", case),
    ]:
        if name in ("continued", "frozen"):
            shutil.copytree(folder / "first", folder / name, symlinks=True)
        usage = watched([data / "campaign.yaml"], folder / name, preset, *options)
        scores = uvmovie.compare(case / "truth.h5", folder / name)
        row(name, usage.seconds, usage.cpu_seconds, f"{scores['psnr']:.2f}", *map(scores.get, ("coverage", "width")))
