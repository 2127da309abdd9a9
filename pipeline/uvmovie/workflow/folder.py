"""The output folder: whose it is, and who is writing to it."""

import fcntl
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from uvmovie.errors import InputError

MARKER = ".uvmovie"
PATIENCE_S = 2.0
_HELD = ExitStack()


def claim(out: Path, own: Sequence[Path] = ()) -> None:
    """Make `out` ours, unless it holds anything but hidden files and `own`."""
    if (out / MARKER).exists():
        return
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: this is a file. Give a folder for --out.")
    allowed = {path.resolve() for path in own}
    others = sorted(p.name for p in out.glob("[!.]*") if p.resolve() not in allowed)
    if others:
        raise InputError(f"{out}: it holds other things, such as {others[0]}. Give a new or empty folder for --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()


@contextmanager
def locked(out: Path) -> Iterator[int]:
    """Hold the folder's lock, and yield its descriptor. The kernel frees it however its holders end."""
    with (out / MARKER).open("a") as file:
        # The jobs of a run that was just killed take a moment to go.
        deadline = time.monotonic() + PATIENCE_S
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise InputError(
                        f"{out}: another run is writing to it. Wait for it, or give another --out."
                    ) from None
                time.sleep(0.1)
        yield file.fileno()


def hold(out: str) -> None:
    """Take the folder's lock until this process ends, or end it with the reason."""
    try:
        _HELD.enter_context(locked(Path(out)))
    except InputError as error:
        sys.exit(str(error))
