"""Starting jobs. Each has a process of its own, so that neither a crash nor torch's global state reaches another.

Importing the libraries takes longer than a quick fit, so a local run imports them once, in a server that forks its
jobs. The server has no threads, which is what makes forking safe.
"""

import gc
import json
import os
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from uvmovie.errors import RunError
from uvmovie.workflow import stages

_servers: list[socket.socket] = []


def run_job(plan_file: Path, stage: str, *part: object) -> None:
    job = [str(plan_file), stage, *map(str, part)]
    if _servers:
        near, far = socket.socketpair()
        with near:
            with far:
                socket.send_fds(_servers[0], [json.dumps(job).encode()], [far.fileno()])
            failed = near.recv(1) != b"0"
    else:
        with subprocess.Popen([sys.executable, "-P", "-m", __name__, *job], stdin=subprocess.PIPE) as process:
            failed = process.wait() != 0
    if failed:
        raise RunError(f"The job {' '.join(job[1:])} failed.")


@contextmanager
def forking_jobs(first: str | None) -> Iterator[None]:
    """Within this, `run_job` forks. Enter it before any thread starts. The stage `first` is imported at once."""
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with far:
        server = fork(partial(_serve, far, first), near)
    _servers.append(near)
    try:
        yield
    finally:
        _servers.pop().close()
        os.waitpid(server, 0)


def _serve(requests: socket.socket, first: str | None) -> None:
    if first:
        _load(first)
    while (request := socket.recv_fds(requests, 2**16, 1))[0]:
        job, (answer,) = json.loads(request[0]), request[1]
        _load(job[1])
        fork(partial(_answer, job, answer), requests)
        os.close(answer)
        if job[1] == "fit":
            _load("combine", "report")
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    with suppress(ChildProcessError):
        while True:
            os.wait()


def _load(*names: str) -> None:
    gc.disable()
    for stage in names:
        # The job meets the same failure, and reports it.
        with suppress(Exception):
            import_module(stages.HOMES[stage])
    # A collection in a job would otherwise visit, and so copy, every page of these libraries.
    gc.freeze()
    gc.enable()


def _answer(job: list[str], answer: int) -> None:
    os.write(answer, b"%d" % stages.main(*job))


def fork(work: Callable[[], int | None], unneeded: socket.socket) -> int:
    """Run `work` in a child, which closes its copy of `unneeded`. Returns the child's id."""
    sys.stdout.flush()
    sys.stderr.flush()
    if not (child := os.fork()):
        unneeded.close()
        run_and_exit(work)
    return child


def run_and_exit(work: Callable[[], int | None]) -> NoReturn:
    """Tearing torch down at exit would cost some tenths of a second, and nothing needs it."""
    code: int | None = 1
    try:
        gc.set_threshold(100_000)
        code = work()
    except Exception:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code or 0)


def when_parent_ends(end: Callable[[], None]) -> None:
    """Standard input is held open by the parent, so it closes however that ends."""

    def watch() -> None:
        os.read(0, 1)
        end()

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    when_parent_ends(lambda: os._exit(1))
    run_and_exit(lambda: stages.main(*sys.argv[1:]))
