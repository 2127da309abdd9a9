"""Values as Python callers hold them: numpy's scalars and arrays, astropy's quantities and times, and paths."""

import math
import os
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from uvmovie.errors import InputError

PathLike = str | os.PathLike[str]


def plain(value: Any) -> Any:
    """The same in the lists, numbers and text that a manifest is made of."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "isot"):
        return plain(value.utc.isot)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", None) != 0:
        return [plain(item) for item in value]
    if hasattr(value, "unit"):
        return str(value).strip()
    if getattr(value, "dtype", None) is not None and getattr(value.dtype, "kind", "") == "M":
        return str(value)
    value = value.item() if hasattr(value, "item") else value
    return value if value is None or isinstance(value, bool | int | float) else str(value)


def number(name: str, value: Any, low: float, high: float) -> float:
    given = value.item() if getattr(value, "ndim", None) == 0 and not hasattr(value, "unit") else value
    if not isinstance(given, Real) or not low <= float(given) <= high:
        raise InputError(f"{name} is {value!r}. Give a number from {low:g} to {high:g}.")
    return float(given)


def whole(name: str, value: Any, low: int, high: int = 2**63 - 1) -> int:
    given = plain(value)
    if not isinstance(given, int | float) or not low <= given <= high or given != math.floor(given):
        raise InputError(f"{name} is {value!r}. Give a whole number from {low} to {high:,}.")
    return int(given)


def as_path(value: Any) -> Path:
    try:
        return Path(os.fsdecode(value)).expanduser()
    except TypeError, RuntimeError:
        raise InputError(f"{value!r} is not the path of a file or folder. Give text or a Path.") from None


def listed(value: Any) -> list[Any]:
    """One thing, or any collection of them, as a list."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
