"""A number with its 95% interval, and how it is written."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


def student(freedom: int) -> float:
    """How many sigmas hold 95%, when sigma is itself measured with so many degrees of freedom."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def spread(draws: Any, sigma: Any) -> Any:
    """Half a 95% interval, from how a number differs in the posterior samples (K, ...) and from another error."""
    return np.hypot(student(len(draws)) * np.sqrt((draws**2).mean(0)) if len(draws) else 0, 2 * sigma)


class Interval(NamedTuple):
    """Numbers or arrays. A part that is not known is NaN: a limit has no value, and a bare value no bounds."""

    value: Any
    low: Any = np.nan
    high: Any = np.nan

    @classmethod
    def about(cls, value: Any, half: Any, least: float = -np.inf) -> Interval:
        return cls(value, np.maximum(value - half, least), value + half)

    def times(self, factor: float) -> Interval:
        return Interval(*(part * factor for part in self))

    def at(self, index: Any) -> Interval:
        return Interval(*(float(part[index]) for part in np.broadcast_arrays(*self)))

    def __str__(self) -> str:
        """Rounded to its error, which keeps two digits if it starts with 1 or 2, and otherwise one."""
        value, low, high = map(float, self)
        if np.isnan(value):
            return f"> {digits(low, 2)}" if low == low else f"< {digits(high, 2)}" if high == high else "–"
        below, above = value - low, high - value
        if not max(below, above) > 0:
            return digits(value, 3)
        error = min(part for part in (below, above) if part > max(below, above) / 30)
        places = -int(np.floor(np.log10(error / 2.95)))
        shown, down, up, first, last = (fixed(part, places) for part in (value, below, above, low, high))
        return f"{shown} ± {up}" if abs(above - below) < 0.02 * above or down == up else f"{shown} ({first} to {last})"


def fixed(number: float, places: int) -> str:
    return f"{round(number, places) + 0.0:.{max(places, 0)}f}".replace("-", "−")


def digits(number: float, count: int) -> str:
    if not number or not np.isfinite(number):
        return "0" if number == 0 else "–"
    return fixed(number, count - 1 - int(np.floor(np.log10(abs(number)))))


def gathered(rows: Sequence[Mapping[str, Any]], name: str) -> Interval:
    """One column of a table, as arrays."""
    return Interval(*np.reshape([row[name] for row in rows], (-1, 3)).T)


def flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """Plain values, with `name`, `name_low` and `name_high` for each interval, and None for what is not known."""
    cells: dict[str, Any] = {}
    for name, cell in row.items():
        if cell is None or isinstance(cell, Interval):
            cells |= dict(zip((name, f"{name}_low", f"{name}_high"), cell or Interval(np.nan), strict=True))
        else:
            cells[name] = cell
    return {name: _plain(cell) for name, cell in cells.items()}


def _plain(cell: Any) -> Any:
    if isinstance(cell, str | int):
        return cell
    return float(f"{float(cell):.10g}") if np.isfinite(cell) else None


def columns(rows: Sequence[Mapping[str, Any]], headings: Sequence[str] = ()) -> dict[str, list[Any]]:
    """`headings` stand in when there are no rows."""
    plain = [flat(row) for row in rows]
    return {name: [row[name] for row in plain] for name in (plain[0] if plain else headings)}
