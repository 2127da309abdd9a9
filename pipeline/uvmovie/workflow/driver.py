"""Running plans through Snakemake, in a session of processes that ends when this one does."""

import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import psutil

from uvmovie.errors import InputError, RunError
from uvmovie.resources import shipped
from uvmovie.storage import fingerprint, write_json
from uvmovie.workflow import processes
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.progress import ERROR_FILE, Display

LOG_FILE = "work/snakemake.log"


def drive(
    out: Path, plans: Mapping[str, Plan], cores: int | None, profile: str | None, quiet: bool, fork: bool
) -> None:
    """`plans` are named by their folders within `out`. With `fork`, this process has no threads and holds nothing that
    Snakemake or the jobs could trip on, so they start from a copy of it, and need not import again what it has."""
    files = {name: plan.file for name, plan in plans.items()}
    listing = f"work/plans/{fingerprint(files)}.json"
    write_json(out / listing, files)
    options = ["--cores", str(cores or _usable_cores())] if profile is None else ["--profile", profile]
    options += ["--snakefile", str(shipped("Snakefile")), "--workflow-profile", str(shipped("profiles") / "default")]
    fits = profile is None and not all(plan.at(name).exists() for plan in plans.values() for name in plan.member_files)
    arguments = [str(out), "fit" if fits else "", *options, "--config", f"plans={listing}"]
    display, (leash, collar) = Display(list(plans.values()), quiet), socket.socketpair()
    with leash:
        with collar, (out / LOG_FILE).open("w") as log:
            if fork:
                session = processes.fork(partial(_detach, collar, log.fileno(), arguments), leash)
                reap = partial(os.waitpid, session, 0)
            else:
                command = [sys.executable, "-P", "-m", __name__, *arguments]
                process = subprocess.Popen(
                    command, stdin=collar.fileno(), stdout=log, stderr=log, start_new_session=True
                )
                session, reap = process.pid, process.wait  # type: ignore[assignment]
        try:
            with display.live():
                while not select.select([leash], [], [], 0.25 * len(plans) ** 0.5)[0]:
                    display.update()
        except KeyboardInterrupt:
            # Snakemake cancels the jobs that it gave to a cluster.
            os.killpg(session, signal.SIGINT)
            reap()
            raise
    reap()


def find_profile(profile: str) -> str:
    for folder in (Path(profile).expanduser(), shipped("profiles") / profile):
        if folder.is_dir():
            return str(folder.absolute())
    raise InputError(f"There is no profile {profile!r}. Give slurm, or the folder of a Snakemake profile.")


def failure(plan: Plan, log: object) -> InputError | RunError:
    """Why a plan that was run has not been published."""
    if plan.at(ERROR_FILE).exists() and (message := plan.at(ERROR_FILE).read_text(encoding="utf-8")):
        return InputError(message)
    if psutil.disk_usage(plan.out).free < 10**7:
        return RunError(f"{plan.out}: the disk is full. Free some space, and the same command goes on from here.")
    return RunError(f"The run failed; the cause is in {log}. The same command goes on from here.")


def _detach(collar: socket.socket, log: int, arguments: list[str]) -> None:
    os.setsid()
    for source, target in ((collar.fileno(), 0), (log, 1), (log, 2)):
        os.dup2(source, target)
    _session(*arguments)


def _session(out: str, first: str, *options: str) -> None:
    os.chdir(out)
    with processes.forking_jobs(first):
        processes.when_parent_ends(lambda: os.killpg(0, signal.SIGKILL))
        from snakemake.cli import main

        main(list(options))


def _usable_cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


if __name__ == "__main__":
    processes.run_and_exit(lambda: _session(*sys.argv[1:]))
