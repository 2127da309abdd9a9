"""One job of a run. Each stage imports only what it needs."""

import errno
import shutil
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from uvmovie.errors import InputError, RunError
from uvmovie.storage import files_under, link_into, sha256
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.progress import ERROR_FILE, record
from uvmovie.workflow.publishing import write_receipt

_MODULES = {"ingest": "reading", "operators": "reading", "fit": "fitting", "combine": "combining"}
_MODULES |= {"video": "drawing", "report": "drawing", "publish": "publishing"}
HOMES = {stage: f"uvmovie.workflow.{module}" for stage, module in _MODULES.items()}


def run_stage(plan: Plan, stage: str, *part: int) -> None:
    """`part` is the member for `fit`. For `ingest` it picks one of the plan's jobs; without it, all epochs are read."""
    job, work = "-".join(map(str, (stage, *part))), getattr(import_module(HOMES[stage]), stage)

    def report(fraction: float) -> None:
        record(plan, job, fraction)

    report(0)
    if stage == "ingest":
        jobs = list(plan.ingest_jobs.items())
        for receipt, epochs in [jobs[k] for k in part] or jobs:
            _check_unchanged(epochs)
            work(epochs, report)
            write_receipt(plan.at(receipt), map(plan.at, epochs.epoch_files))
    elif stage in plan.receipts:
        folder = plan.staged(stage)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        link_into(folder, files_under(plan.staged("combine")))
        work(plan, report)
        write_receipt(plan.at(plan.receipts[stage]), files_under(folder).values())
    else:
        work(plan, report, *part)
    report(1)


def _check_unchanged(plan: Plan) -> None:
    """A job may wait in a queue for hours, and its output is named by what its files held before that."""
    for name, files in zip(plan.epoch_files, plan.epochs, strict=True):
        for path, digest in [] if plan.at(name).exists() else files:
            if not Path(path).exists() or sha256(Path(path)) != digest:
                raise InputError(f"{path}: it has changed since the run began. Run the same command again.")


def main(plan_file: str, stage: str, *part: str) -> int:
    """Run a job, and return its exit status. What the user should read of a failure goes into ERROR_FILE."""
    plan = Plan.load(Path(plan_file))
    try:
        run_stage(plan, stage, *map(int, part))
    except (InputError, RunError) as error:
        message = str(error)
    except Exception as error:
        if not isinstance(error, OSError) or error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            traceback.print_exc()
            return 1
        message = f"{plan.out}: the disk is full. Free some space, and the same command goes on from here."
    else:
        return 0
    print(message, file=sys.stderr)
    with suppress(OSError):
        plan.at(ERROR_FILE).write_text(message, encoding="utf-8")
    return 1
