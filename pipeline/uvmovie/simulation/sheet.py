"""Movies side by side, each with its space x time plot."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from uvmovie.analysis.sampling import Array
from uvmovie.products import figures
from uvmovie.products.result import Result
from uvmovie.products.style import Style, date_label, make_layer
from uvmovie.storage import atomic

SHOWN = 5


def write_sheet(path: Path, result: Result, movies: dict[str, Array | None]) -> None:
    """A row for each movie, on the colour scale of the first; None stands for the result's dirty images."""
    shown = np.unique(np.linspace(0, len(result) - 1, SHOWN).astype(int))
    figure = Figure((2 * len(shown) + 4.4, 2.1 * len(movies) + 0.6), dpi=130, layout="constrained")
    axes = figure.subplots(len(movies), len(shown) + 1, squeeze=False, width_ratios=[1] * len(shown) + [1.7])
    stacks = [frames for frames in movies.values() if frames is not None]
    common = make_layer(result, "I", Style(), np.concatenate(stacks))
    parts = iter(np.split(common.frames, len(stacks)))
    for row, (title, frames) in zip(axes, movies.items(), strict=True):
        layer = make_layer(result, "dirty", Style()) if frames is None else replace(common, frames=next(parts))
        for ax, index in zip(row, shown, strict=False):
            figures.draw_sky(ax, result, layer, layer.frames[index], bare=True)
            figures.corner_text(ax, date_label(result.times_mjd[index], result.times_mjd))
        row[0].set_ylabel(title, size=12)
        figures.draw_route(row[0], result.measurements)
        figures.plot_spacetime(result.measurements, row[-1], Style(), layer)
        row[-1].yaxis.label.set_size(8)
        row[-1].set_xlabel(row[-1].get_xlabel() if row[-1] is axes[-1, -1] else "")
        figure.colorbar(row[-1].collections[0], ax=row[-1]).set_label(layer.label, size=7)
    with atomic(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:] or "png")
