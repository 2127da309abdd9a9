"""The one rule on users' files: uvmovie replaces or deletes only what it wrote itself, for the same kind of result,
and only while that is unedited and is not an input.

Results are made elsewhere and then published. A hidden ledger for each kind of result in a folder holds the sha256 of
all that was published there, so nothing here needs to know what the files of a result are called.
"""

import itertools
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from uvmovie.errors import InputError
from uvmovie.storage import atomic, files_under, read_json, sha256, write_json
from uvmovie.values import PathLike, as_path
from uvmovie.workflow.unrecorded import unrecorded_results

LOCK, PATIENCE_S = ".uvmovie-lock", 2.0
# Single pictures go wherever the user says, and so share their folder with anything.
PLOTS = ("coverage-plot", "comparison-plot")
PICTURES = (".png", ".pdf", ".svg", ".svgz", ".eps", ".ps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", "")
UNKNOWN = "unknown"


@dataclass
class Ledger:
    """`files` gives the digests that each file may have: two while it is being replaced, and UNKNOWN if it is older
    than ledgers. `key` names the result, which is whole while all of `needed` are there."""

    files: dict[str, list[str]] = field(default_factory=dict)
    key: str | None = None
    needed: list[str] = field(default_factory=list)


def read_ledgers(folder: Path) -> dict[str, Ledger]:
    ledgers = {}
    for path in folder.glob(".uvmovie-*.json"):
        try:
            ledgers[path.stem.removeprefix(".uvmovie-")] = Ledger(**read_json(path))
        except ValueError, TypeError:
            raise InputError(f"{path}: this record of uvmovie's files is damaged. Give another --out.") from None
    if not set(ledgers) - set(PLOTS):
        ledgers |= {kind: Ledger({n: [UNKNOWN] for n in names}) for kind, names in unrecorded_results(folder).items()}
    return ledgers


class Folder:
    """A folder, as seen by one kind of result. `inputs` are the files that the work reads."""

    def __init__(self, path: Path, kind: str, inputs: Iterable[Path] = ()) -> None:
        self.path, self.kind, self._inputs = path, kind, {given.resolve() for given in inputs}

    @property
    def ledger(self) -> Ledger:
        return read_ledgers(self.path).get(self.kind, Ledger())

    def claim(self, beside: Collection[str] = (), among_inputs: bool = True) -> None:
        """Refuse a folder that is not new, empty but for the inputs, or used for this kind or those `beside` it."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: this is a file. Give a folder for --out.")
        ledgers = read_ledgers(self.path)
        if others := set(ledgers) - {self.kind, *beside, *PLOTS}:
            raise InputError(
                f"{self.path}: it holds a result of another kind ({min(others)}). Give a new or empty folder for --out."
            )
        if not set(ledgers) - set(PLOTS):
            plots = {name for ledger in ledgers.values() for name in ledger.files}
            for path in sorted(self.path.glob("[!.]*")):
                if not (among_inputs and path.resolve() in self._inputs) and path.name not in plots:
                    raise InputError(
                        f"{self.path}: it holds other things, such as {path.name}. "
                        "Give a new or empty folder for --out."
                    )
        for kind, ledger in ({self.kind: Ledger()} | ledgers).items():
            if not self._record(kind).exists():
                write_json(self._record(kind), asdict(ledger))

    def holds(self, key: str) -> bool:
        ledger = self.ledger
        return ledger.key == key and all((self.path / name).exists() for name in ledger.needed)

    def check(self, names: Iterable[str] | None = None, keep: Collection[str] = ()) -> None:
        """Refuse unless these files, or else all of this kind, may be replaced. Those in `keep` will not be."""
        written = self.ledger.files
        for name in sorted(set(written if names is None else names) - set(keep)):
            path = self.path / name
            if blocker := next((p for p in Path(name).parents if (self.path / p).is_file()), None):
                path, why = self.path / blocker, "a folder must go where this file is"
            elif not os.path.lexists(path):
                continue
            elif path.resolve() in self._inputs:
                raise InputError(f"{path}: it is an input, and would be lost. Write the result elsewhere.")
            elif name not in written or not path.is_file():
                why = "it is not part of an earlier result of this kind"
            elif UNKNOWN in written[name] or sha256(path) in written[name]:
                continue
            else:
                why = "it has been edited since uvmovie wrote it"
            raise InputError(f"{path}: {why}, and it would be lost. Move it away, or write the result elsewhere.")

    def publish(self, files: Mapping[str, Path], key: str | None, keep: Collection[str] = ()) -> None:
        """Make `files` the result that `key` names, and remove the rest of the last one. With no key, add them to it.

        Nothing is touched unless all may be, and after a kill the same call finishes the job.
        """
        old = self.ledger
        if key is not None and key == old.key:
            files, key = {name: path for name, path in files.items() if not (self.path / name).exists()}, None
        stale = [] if key is None else [name for name in old.files if name not in files and name not in keep]
        self.check([*files, *stale])
        self._set_aside([name for name in (*files, *stale) if UNKNOWN in old.files.get(name, ())])
        new = {name: [sha256(path)] for name, path in files.items()}
        both = {name: [d for d in old.files.get(name, []) if d != UNKNOWN] + digest for name, digest in new.items()}
        self._save(Ledger(old.files | both) if key else Ledger(old.files | both, old.key, old.needed))
        for name in stale:
            self._remove(name)
        for name, source in files.items():
            if not (self.path / name).exists() or old.files.get(name) != new[name]:
                _place(source, self.path / name)
        kept = {name: digests for name, digests in old.files.items() if name not in stale} | new
        self._save(Ledger(kept, key, list(files)) if key else Ledger(kept, old.key, old.needed))

    @contextmanager
    def staging(self, key: str | None, keep: Collection[str] = ()) -> Iterator[Path]:
        """Yield an empty folder, whose files are published once the block succeeds."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as scratch:
            yield Path(scratch)
            self.publish(files_under(Path(scratch)), key, keep)

    @contextmanager
    def replacing(self, names: Collection[str] = ()) -> Iterator[Path]:
        """Claim, lock and check the folder, and stage a whole new result for it, which is known to have `names`."""
        self.claim(among_inputs=False)
        with locked(self.path):
            self.check({*names, *self.ledger.files})
            with self.staging(fresh_key()) as scratch:
                yield scratch

    def _record(self, kind: str) -> Path:
        return self.path / f".uvmovie-{kind}.json"

    def _save(self, ledger: Ledger) -> None:
        write_json(self._record(self.kind), asdict(ledger))

    def _remove(self, name: str) -> None:
        path = self.path / name
        path.unlink(missing_ok=True)
        if path.parent.is_dir() and not path.parent.is_symlink() and not any(path.parent.iterdir()):
            path.parent.rmdir()

    def _set_aside(self, names: Iterable[str]) -> None:
        """Nobody can tell whether files older than ledgers were edited, so they are moved and never lost."""
        names = [name for name in names if (self.path / name).exists()]
        places = (self.path / (f"earlier-{k}" if k > 1 else "earlier") for k in itertools.count(1))
        place = next(p for p in places if not p.is_file() and not any(os.path.lexists(p / name) for name in names))
        for name in names:
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.path / name, place / name)


def fresh_key() -> str:
    """For a result that is made anew each time that it is asked for."""
    return os.urandom(8).hex()


def _place(source: Path, target: Path) -> None:
    """A hard link takes no time or space, but not every file system has them."""
    with atomic(target) as scratch:
        try:
            os.link(source, scratch)
        except OSError:
            shutil.copyfile(source, scratch)


@contextmanager
def plot_file(given: PathLike | None, kind: str, inputs: Iterable[Path]) -> Iterator[Path | None]:
    """Yield where to draw a single picture that is to end up at `given`, if that is not None."""
    if given is None:
        yield None
        return
    path = as_path(given)
    if path.suffix.lower() not in PICTURES:
        raise InputError(f"{path}: this is not a picture's name. End it in .png or .pdf.")
    folder = Folder(path.parent, kind, inputs)
    folder.check([path.name])
    with folder.staging(None) as scratch:
        yield scratch / path.name


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The kernel frees the lock however its holder ends."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(folder / LOCK, thread_local=False).acquire(PATIENCE_S)
    except Timeout:
        raise InputError(f"{folder}: another run is writing to it. Wait for it, or give another --out.") from None
    with held:
        yield
