"""Finding a manifest's files on disk, and downloading those that it gives by URL."""

import glob
import gzip
import os
import re
import stat
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from uvmovie import limits
from uvmovie.campaign.manifest import File
from uvmovie.errors import InputError
from uvmovie.storage import sha256


def locate(files: list[File], base: Path, data_dir: Path | None = None) -> dict[str, Path]:
    """Each distinct file by its sha256. `data_dir` holds copies that stand in for downloads."""
    found: dict[str, Path] = {}
    for entry in files:
        for path in _matches(entry.path, base) if entry.path else [_fetch(entry, data_dir)]:
            digest = digest_of(path)
            if entry.sha256 not in (None, digest):
                raise InputError(f"{path}: its sha256 is not the manifest's. Replace the file, or mend the checksum.")
            found.setdefault(digest, path.absolute())
    return found


def digest_of(path: Path) -> str:
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise InputError(f"{path}: this is not a file. Name the UVFITS files, or a pattern such as '*.uvfits'.")
        if status.st_size > limits.FILE_BYTES:
            raise InputError(
                f"{path}: it has {status.st_size / 1e9:.0f} GB, and the limit is {limits.FILE_BYTES / 1e9:.0f}. "
                "Average it first."
            )
        return sha256(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give UVFITS files that can be read.") from None


def uvfits_under(folder: Path) -> list[Path]:
    """The UVFITS files at any depth, but for hidden ones and those in the results of runs."""
    found = []
    for parent, folders, names in os.walk(folder):
        is_result = any(Path(parent, name).exists() for name in ("movie.h5", "work/plans"))
        folders[:] = [] if is_result else sorted(name for name in folders if not name.startswith("."))
        found += [path for name in sorted(names) if not name.startswith(".") and _is_uvfits(path := Path(parent, name))]
    if not found:
        raise InputError(f"{folder}: there are no UVFITS files in it. Give files, manifests, or another folder.")
    return found


def _is_uvfits(path: Path) -> bool:
    """By its name, so that a damaged one is reported, or else by its header, since .fits may be an image."""
    if re.search(r"\.uv(f|fit|fits|p)?(\.gz)?$", path.name, re.IGNORECASE):
        return path.is_file()
    with suppress(OSError, EOFError, zlib.error):
        if path.is_file():
            with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
                return bool(re.match(rb"SIMPLE  =.*GROUPS  = +T", file.read(2 * 2880)))
    return False


def _matches(pattern: str, base: Path) -> list[Path]:
    pattern = os.path.expanduser(pattern)
    if (base / pattern).exists():
        return [base / pattern]
    matches = sorted(glob.glob(pattern, root_dir=base, recursive=True))
    if not matches:
        raise InputError(f"{base / pattern}: no such file. Check the path; a manifest's paths are relative to it.")
    return [base / match for match in matches]


def _fetch(entry: File, data_dir: Path | None) -> Path:
    name = Path(unquote(urlsplit(str(entry.url)).path)).name
    if data_dir is not None:
        copies = sorted(data_dir.rglob(glob.escape(name)))
        if not copies:
            raise InputError(f"{name}: it is not in {data_dir}. Put it there, or leave out --data-dir to download it.")
        return copies[0]
    import pooch

    cache = Path(os.environ.get("UVMOVIE_CACHE") or pooch.os_cache("uvmovie")) / str(entry.sha256)[:16]
    try:
        return Path(pooch.retrieve(str(entry.url), f"sha256:{entry.sha256}", name, cache))
    except ValueError:
        raise InputError(f"{entry.url}: the download's sha256 is not the manifest's. Check both.") from None
    except OSError as error:
        raise InputError(
            f"{entry.url}: the download failed ({type(error).__name__}). Check the URL and the network, "
            "or pass --data-dir with a folder that holds the file."
        ) from None
