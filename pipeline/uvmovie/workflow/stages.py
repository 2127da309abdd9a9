"""python -m uvmovie.workflow.stages STAGE PLAN [MEMBER]: one job. Each stage imports only what it needs."""

import errno
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from uvmovie.errors import InputError
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.progress import record

HOMES = {"ingest": "reading", "operators": "reading", "fit": "fitting", "combine": "combining"}
HOMES |= {"video": "drawing", "report": "drawing"}
ERROR_FILE = "work/error.txt"


def run_stage(plan: Plan, stage: str, *arguments: int) -> None:
    job = "-".join(map(str, (stage, *arguments)))
    record(plan, job, 0)
    work = getattr(import_module(f"uvmovie.workflow.{HOMES[stage]}"), stage)
    work(plan, lambda fraction: record(plan, job, fraction), *arguments)
    record(plan, job, 1)


def main(stage: str, plan_file: str, *arguments: str) -> int:
    plan = Plan.load(Path(plan_file))
    try:
        run_stage(plan, stage, *map(int, arguments))
    except InputError as error:
        message = str(error)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        message = f"{plan.out}: the disk is full. Free some space, and the same command goes on from here."
    else:
        return 0
    print(message, file=sys.stderr)
    with suppress(OSError):
        plan.at(ERROR_FILE).write_text(message, encoding="utf-8")
    return 1


if __name__ == "__main__":
    # Collecting during the imports, and tearing torch down at exit, each cost a job some tenths of a second.
    gc.set_threshold(100_000)
    code = main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(code)
