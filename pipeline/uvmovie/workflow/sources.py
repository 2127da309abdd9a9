"""The code that a stage runs, as one hash, so that changed code asks for new files with no number to raise."""

import re
from functools import cache
from pathlib import Path

import uvmovie
import uvops
from uvmovie.storage import fingerprint, sha256

ROOTS = {package.__name__: Path(str(package.__file__)).parent for package in (uvmovie, uvops)}
# Parsing every module would take some tenths of a second. The linter forbids the relative imports that this misses.
_IMPORT = re.compile(r"^[ \t]*(?:from (\S+) import (\([^)]*\)|.*)|import (.*))", re.MULTILINE)


def _file(module: str) -> Path | None:
    package, *parts = module.split(".")
    if package not in ROOTS:
        return None
    base = ROOTS[package].joinpath(*parts)
    return next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()), None)


@cache
def _read(path: Path, changed_ns: int) -> tuple[str, set[str]]:
    """A module's digest, and every name that its import statements could mean."""
    names = set()
    for origin, members, plain in _IMPORT.findall(path.read_text(encoding="utf-8")):
        names |= {origin, *re.findall(r"[\w.]+", plain), *(f"{origin}.{m}" for m in re.findall(r"\w+", members))}
    return sha256(path), {name for name in names if _file(name)}


def imported(module: str) -> dict[str, str]:
    """The digests of `module` and of all of our modules that it imports, wherever the statement stands."""
    digests, waiting = {}, {module}
    while waiting:
        name = waiting.pop()
        if name not in digests and (path := _file(name)):
            digests[name], names = _read(path, path.stat().st_mtime_ns)
            waiting |= names | {name.rpartition(".")[0]}
    return digests


def code_key(module: str) -> str:
    """Templates and tables count too, if they lie in a subpackage that is used."""
    digests = imported(module)
    packages = [path.parent for name in digests if "." in name and (path := _file(name)) and path.stem == "__init__"]
    data = [p for folder in packages for p in folder.rglob("[!.]*.*") if p.suffix != ".py" and ".pyc" not in p.suffixes]
    return fingerprint(digests, sorted(sha256(path) for path in data if path.is_file()))
