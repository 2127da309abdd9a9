"""What the report's small plots share."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uvmovie.analysis.intervals import Interval

DATA, MODEL = "#37648f", "#e0701f"


def panel(title: str, xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    """With room for a legend between the title and the plot."""
    figure = Figure((4.6, 3.4), dpi=100)
    ax = figure.add_axes((0.17, 0.15, 0.8, 0.67), xlabel=xlabel, ylabel=ylabel)
    figure.text(0.5, 0.98, title, size=11, ha="center", va="top", weight="bold")
    plain_axes(ax)
    return figure, ax


def plain_axes(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.locator_params(nbins=5)
    ax.ticklabel_format(useOffset=False)


def legend(ax: Axes, columns: int = 3, markerscale: float = 1, beside: bool = False) -> None:
    """Above the plot or `beside` it, where it hides no data."""
    place: dict[str, Any] = (
        {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        if beside
        else {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
    )
    spacing: dict[str, Any] = {
        "handletextpad": 0.3,
        "columnspacing": 0.9,
        "labelspacing": 0.25,
        "borderaxespad": 0.1,
        "handlelength": 1.3,
    }
    made = ax.legend(frameon=False, fontsize=8, ncols=columns, markerscale=markerscale, **place, **spacing)
    for text in made.get_texts():
        text.set_parse_math(False)


def series_style(number: int) -> dict[str, Any]:
    """Colour and marker together tell fifty series apart."""
    return {"color": colormaps["tab10"](number % 10), "marker": "os^Dv"[(number + number // 10) % 5]}


def with_bars(ax: Axes, x: Any, measured: Interval, label: str, **style: Any) -> None:
    style = {"color": DATA, "marker": "o", "ms": 3.5, "ls": "", **style}
    ax.plot(x, measured.value, label=label, **style)
    if np.isfinite(measured.low).any():
        ax.vlines(x, measured.low, measured.high, color=style["color"], alpha=0.5, lw=1)
