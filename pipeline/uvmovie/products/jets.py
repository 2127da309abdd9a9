"""Plots of a jet: its components' distances against time, and its width."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uvmovie.analysis.intervals import Interval, gathered
from uvmovie.analysis.kinematics import Kinematics
from uvmovie.analysis.measure import Measurements
from uvmovie.analysis.quantities import MAS
from uvmovie.products.figures import time_axis
from uvmovie.products.panels import DATA, legend, panel, plain_axes, series_style, with_bars


def plot_kinematics(kinematics: Kinematics, ax: Axes) -> Axes:
    """Knots are filled and other features open. Parts of the smooth jet, and what one epoch alone shows, are grey."""
    times_mjd, speeds = kinematics.times_mjd, {row["component"]: row for row in kinematics.motions}
    (times, time_label), named, numbers = time_axis(times_mjd), set(), itertools.count()
    for label, kind, component, motion in kinematics.followed[1:]:
        distances = gathered([row for row in kinematics.components if row["component"] == label], "distance_mas")
        if label.startswith("X") or kind == "smooth jet":
            words, marker = ("in one epoch only", "x") if label.startswith("X") else ("parts of the smooth jet", ".")
            with_bars(
                ax, times[component.epochs], distances, "_" * (words in named) + words, color="0.65", marker=marker
            )
            named.add(words)
            continue
        style = series_style(next(numbers))
        words = f"{speeds[label]['speed_mas_per_year']} mas/yr" if motion and motion.moves else kind
        filling = {"ms": 5 if len(times) < 30 else 2.5} | ({} if kind == "knot" else {"mfc": "none"})
        with_bars(ax, times[component.epochs], distances, f"{label}: {words}", **style, **filling)
        if motion is not None:
            line = np.abs(motion.place_rad + motion.velocity * (times_mjd[component.epochs] - motion.mjd)) / MAS
            ax.plot(times[component.epochs], line, "-" if kind == "knot" else ":", color=style["color"], lw=1)
    ax.set(xlabel=time_label, ylabel="distance from the core (mas)", ylim=(0, None))
    ax.set_title("Components, with 95% intervals and fitted motions", size=11, weight="bold")
    plain_axes(ax)
    if len(kinematics.followed) > 1:
        legend(ax, 1 + len(ax.get_legend_handles_labels()[0]) // 29, beside=True)
    return ax


def kinematics_figure(kinematics: Kinematics) -> Figure:
    figure = Figure((8.5, 5), dpi=120)
    plot_kinematics(kinematics, figure.add_axes((0.085, 0.11, 0.63 if len(kinematics.motions) < 28 else 0.4, 0.81)))
    return figure


def width_figure(measurements: Measurements) -> Figure:
    figure, ax = panel("Width of the jet", "distance along the ridge (mas)", "FWHM, beam removed (mas)")
    distance, width = (
        np.array([row["distance_mas"] for row in measurements.ridge]),
        gathered(measurements.ridge, "width_mas"),
    )
    resolved = np.isfinite(width.value)
    with_bars(ax, distance[resolved], Interval(*(part[resolved] for part in width)), "with its 95% interval")
    if not resolved.all():
        ax.plot(distance[~resolved], width.high[~resolved], "v", color=DATA, mfc="none", ms=4, label="upper limit")
    ax.set(xlim=(0, None), ylim=(0, None))
    legend(ax)
    return figure
