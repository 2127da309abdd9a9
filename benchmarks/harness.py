"""What the benchmarks share: timing a whole process, the outside scorers, and printing tables."""

import importlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

SHARED = Path(os.environ.get("UVMOVIE_SHARED", Path(__file__).parents[2] / "shared"))
CASES = ["ring", "ring-gains", "hotspot", "jet", "night-orbit", "night-turbulent", "night-steady"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def timed(*command: object, cores: int | None = None) -> Cost:
    """Run a Python command, on the first `cores` processors if given. Memory is that of its largest process."""

    def pin() -> None:
        if cores:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    with tempfile.TemporaryFile("w+") as log:
        start, environment = time.perf_counter(), os.environ | (ONE_THREAD if cores == 1 else {})
        process = subprocess.Popen(
            [sys.executable, *map(str, command)], stdout=log, stderr=log, env=environment, preexec_fn=pin
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        if status:
            sys.exit(log.read())
        return Cost(seconds, usage.ru_maxrss / 1024, log.read())


def run(inputs: Sequence[object], out: Path, preset: str = "default", seed: int = 0, cores: int | None = None) -> Cost:
    options = ["--out", out, "--preset", preset, "--seed", seed, "--device", "cpu"]
    return timed("-m", "uvmovie", "run", *inputs, *options, cores=cores)


def outside(name: str) -> ModuleType:
    """One of the scorers that come with the benchmark cases."""
    sys.path.insert(0, str(SHARED / "bench"))
    return importlib.import_module(name)


def row(*cells: Any) -> None:
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def head(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
