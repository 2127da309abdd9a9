"""Movies with error bars from radio interferometry. Importing this package loads nothing heavy."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "open": ("uvmovie.products.result", "Result"),
    "run": ("uvmovie.api", "run"),
    "survey": ("uvmovie.api", "survey"),
    "simulate": ("uvmovie.simulation.observe", "simulate"),
    "compare": ("uvmovie.simulation.compare", "compare"),
    "InputError": ("uvmovie.errors", "InputError"),
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'uvmovie' has no attribute {name!r}")
    module, attribute = _HOMES[name]
    return getattr(import_module(module), attribute)
