"""Running a plan through Snakemake."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil

from uvmovie.errors import InputError, RunError
from uvmovie.resources import shipped
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.progress import Display
from uvmovie.workflow.stages import ERROR_FILE

LOG_FILE = "work/snakemake.log"
# Standard input is a pipe from this process. However this process ends, the pipe closes and the jobs end too.
_LEASH = 'exec 9<&0; (trap "" INT; read _ <&9; kill -9 0) & exec "$@" </dev/null'


def drive(plan: Plan, lock: int, cores: int | None, profile: str | None = None, quiet: bool = False) -> None:
    """`lock` is the folder's, which Snakemake inherits."""
    options = ["--cores", str(cores or _usable_cores()), "--scheduler", "greedy"]
    if profile is not None:
        options = [
            "--profile",
            str(Path(profile).absolute() if Path(profile).is_dir() else shipped("profiles") / profile),
        ]
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(shipped("Snakefile")), *options]
    command += ["--workflow-profile", str(shipped("profiles") / "default"), "--config", f"plan={plan.file}"]
    plan.at(ERROR_FILE).unlink(missing_ok=True)
    display = Display(plan, quiet)
    with plan.at(LOG_FILE).open("w") as log, display.live():
        code = _wait(command, plan, log.fileno(), lock, display)
    if code:
        if plan.at(ERROR_FILE).exists() and (message := plan.at(ERROR_FILE).read_text(encoding="utf-8")):
            raise InputError(message)
        if psutil.disk_usage(plan.out).free < 10**7:
            raise RunError(f"{plan.out}: the disk is full. Free some space, and the same command goes on from here.")
        raise RunError(f"The run failed; the cause is in {plan.at(LOG_FILE)}. The same command goes on from here.")


def _wait(command: Sequence[str], plan: Plan, log: int, lock: int, display: Display) -> int:
    with subprocess.Popen(
        ["bash", "-c", _LEASH, "uvmovie", *command],
        cwd=plan.out,
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        pass_fds=[lock],
        start_new_session=True,
    ) as process:
        while True:
            try:
                return process.wait(0.2)
            except subprocess.TimeoutExpired:
                display.update()
            except KeyboardInterrupt:
                # Snakemake cancels the jobs that it gave to a cluster.
                os.killpg(process.pid, signal.SIGINT)
                process.wait()
                raise


def _usable_cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
