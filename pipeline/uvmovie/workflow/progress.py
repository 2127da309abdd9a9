"""Jobs leave their progress in small files, from which the driver draws bars and the time left."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from uvmovie.workflow.plan import Plan

Report = Callable[[float], None]
FOLDER, ERROR_FILE = "work/progress", "work/error.txt"
LABELS = {"ingest": "Reading", "operators": "Operators", "fit": "Fitting", "combine": "Checking"}
LABELS |= {"video": "Video", "report": "Report"}
QUIET_INTERVAL_S = 15.0


def record(plan: Plan, job: str, fraction: float) -> None:
    plan.at(FOLDER).mkdir(exist_ok=True)
    plan.at(f"{FOLDER}/{job}").write_text(f"{fraction:.3f}")


class Display:
    """Bars on a terminal, and a line now and then in a log."""

    def __init__(self, plans: Sequence[Plan], quiet: bool) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        self._plans, self._console = plans, Console(stderr=True, quiet=quiet)
        for stale in _files(plans):
            stale.unlink()
        self._jobs = {
            plan.out: {
                stage: sum(not plan.at(name).exists() for name in names)
                for stage, names in (("ingest", plan.ingest_jobs), ("fit", plan.member_files))
            }
            for plan in plans
        }
        columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TextColumn("{task.fields[left]}")
        animated = self._console.is_terminal or self._console.is_jupyter
        self._bars = Progress(*columns, console=self._console, disable=quiet or not animated, refresh_per_second=2)
        self._tasks: dict[str, tuple[object, float, float]] = {}
        self._logged = time.monotonic()

    @contextmanager
    def live(self) -> Iterator[None]:
        with self._bars:
            yield
            self.update()

    def update(self) -> None:
        going = [plan for plan in self._plans if not plan.at(ERROR_FILE).exists()]
        now, files = time.monotonic(), _files(going)
        for stage, label in LABELS.items():
            shares = [_read(path) for path in files if path.name.startswith(stage)]
            if not shares:
                continue
            done = min(1.0, sum(shares) / max(1, sum(self._jobs[plan.out].get(stage, 1) for plan in going)))
            if stage not in self._tasks:
                self._tasks[stage] = self._bars.add_task(label, total=1, left=""), now, done
                self._log(label)
            task, start, first = self._tasks[stage]
            seconds = (now - start) * (1 - done) / (done - first) if first < done < 1 else None
            left = "" if seconds is None else f"about {seconds // 60:.0f}:{seconds % 60:02.0f} left"
            self._bars.update(task, completed=done, left=left)  # type: ignore[arg-type]
            if left and now - self._logged > QUIET_INTERVAL_S:
                self._log(f"{label}: {done:.0%}, {left}")

    def _log(self, line: str) -> None:
        self._logged = time.monotonic()
        if self._bars.disable:
            self._console.print(line, highlight=False)


def _files(plans: Sequence[Plan]) -> list[Path]:
    return [path for plan in plans for path in plan.at(FOLDER).glob("*")]


def _read(path: Path) -> float:
    with suppress(ValueError, OSError):
        return float(path.read_text())
    return 0.0
