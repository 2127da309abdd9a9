"""Opening a FITS file, plain or gzipped, once it is known to be whole and of a size that can be read."""

import errno
import gzip
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from astropy.io import fits

from uvmovie import limits
from uvmovie.campaign.layout import LayoutError
from uvmovie.errors import InputError

# Noise does not compress, so even a file that is nearly all flagged shrinks far less than this.
HIGHEST_COMPRESSION, BLOCK_BYTES = 100, 2**24
_CUT_SHORT = "it is truncated: {}. Copy or download it again"


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    """Whatever a damaged file raises while it is open becomes an InputError that names it."""
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")
            packed, facts = file.peek(2)[:2] == b"\x1f\x8b", path.stat()
            stream = gzip.GzipFile(fileobj=file) if packed else file
            if stream.read(6) != b"SIMPLE":
                raise LayoutError("this is not a FITS file. Give a UVFITS file, plain or gzipped")
            size = _unpacked_size(path, facts.st_size, facts.st_mtime_ns) if packed else facts.st_size
            _check_size(size)
            stream.seek(0)
            header = fits.Header.fromfile(stream)
            if not 0 <= header.data_size <= size:
                promise = f"its header promises {header.get('GCOUNT', 1):,} rows (GCOUNT), more than it holds"
                raise LayoutError(_CUT_SHORT.format(promise))
            file.seek(0)
            with fits.open(file, memmap=False) as hdus:
                _check_whole(hdus, size)
                yield hdus
    except InputError:
        raise
    except LayoutError as error:
        raise InputError(f"{path}: {error}.") from None
    except (OSError, EOFError) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        reason = getattr(error, "strerror", None)
        cause = f"{reason}. Check the path" if reason else "this is not a whole FITS file. Give a UVFITS file"
        raise InputError(f"{path}: {cause}.") from None
    except Exception as error:
        # astropy answers a damaged header with almost any exception.
        cause = " ".join(str(error).split())[:100]
        raise InputError(f"{path}: it is damaged or not UVFITS ({cause}). Copy or export it again.") from error


@lru_cache(maxsize=4096)
def _unpacked_size(path: Path, packed_bytes: int, modified_ns: int) -> int:
    """The size and time of the file are arguments so that a changed file is measured again."""
    size = 0
    with path.open("rb") as file, gzip.GzipFile(fileobj=file) as stream:
        while block := stream.read(BLOCK_BYTES):
            size += len(block)
            _check_size(size)
            if size > 4 * BLOCK_BYTES + HIGHEST_COMPRESSION * file.tell():
                raise LayoutError(
                    f"it expands over {HIGHEST_COMPRESSION} times when unzipped, which real visibilities do not. "
                    "Export it again, or unzip it first if it is sound"
                )
    return size


def _check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise LayoutError(f"it has over the limit of {limits.FILE_BYTES / 1e9:.0f} GB. Average it first")


def _check_whole(hdus: fits.HDUList, size: int) -> None:
    for hdu in hdus:
        info = hdu.fileinfo()
        if hdu.size < 0 or size < info["datLoc"] + hdu.size:
            raise LayoutError(_CUT_SHORT.format("it is shorter than its header says"))
    if size > info["datLoc"] + info["datSpan"]:
        info["file"].seek(info["datLoc"] + info["datSpan"])
        if info["file"].read(8) == b"XTENSION":
            raise LayoutError("it is truncated or damaged in one of its tables. Copy or download it again")
