"""The report's plots of measurements and fit checks."""

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from uvmovie.analysis.intervals import Interval
from uvmovie.analysis.measure import Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.products import figures
from uvmovie.products.panels import DATA, MODEL, legend, panel, plain_axes, series_style, with_bars
from uvmovie.products.style import Layer, Style, make_layer
from uvmovie.units import format_baseline

# The title and the axis of each number that is measured in every frame.
SERIES = {
    "flux_jy": ("Flux", "flux (Jy)"),
    "diameter_uas": ("Ring diameter", "diameter (µas)"),
    "width_uas": ("Ring width", "FWHM (µas)"),
    "angle_deg": ("Bright side", "deg east of north"),
    "net_fraction": ("Net polarised fraction", "fraction"),
    "mean_fraction": ("Mean polarised fraction", "fraction"),
    "evpa_deg": ("Net electric vector", "deg east of north"),
    "circular_fraction": ("Net circular fraction", "fraction"),
    "beta2_amplitude": ("Amplitude of β₂", "amplitude"),
    "beta2_deg": ("Phase of β₂", "deg"),
}
MOST_NIGHTS = 8
PERIODS = {"angle_deg": 360, "beta2_deg": 360, "evpa_deg": 180}


def unwrapped(series: Interval, period: float, mean: float) -> Interval:
    """Angles that run on without a jump, about the mean that the report quotes."""
    value = np.unwrap(series.value, period=period)
    value -= period * np.round((value.mean() - mean) / period)
    return Interval(*(part + value - series.value for part in series))


def measurement_plots(measurements: Measurements) -> dict[str, Figure]:
    times, time_label = figures.time_axis(measurements.result.times_mjd)
    plots, numbers = {}, measurements.numbers
    for name, (title, label) in SERIES.items():
        if name in numbers:
            plots[title], ax = panel(title, time_label, label)
            series = Interval(**numbers[name])
            if name in PERIODS:
                series = unwrapped(series, PERIODS[name], numbers[f"mean_{name}"]["value"])
            errors = "with its 95% interval" if "low" in numbers[name] else "with no uncertainty from this run"
            with_bars(ax, times, series, f"each frame, {errors}")
            legend(ax)
    return plots


def _visibility_plots(movie: Movie) -> dict[str, Figure]:
    plots = {}
    u, v, seen, drawn, residual = movie.read("plotted/visibilities").T
    distance = np.hypot(u, v)
    number, unit = format_baseline(distance.max()).split()
    distance, baseline = distance / distance.max() * float(number), f"uv distance ({unit.replace('lambda', 'λ')})"
    plots["Amplitudes"], ax = panel("Amplitudes", baseline, "amplitude (Jy)")
    ax.plot(distance, seen, ".", color=DATA, ms=3, mew=0, label="data, gains removed")
    ax.plot(distance, drawn, ".", color=MODEL, ms=1.5, mew=0, label="movie")
    legend(ax, markerscale=4)
    plots["Residuals"], ax = panel("Residuals", baseline, "size of residual (sigma)")
    ax.plot(distance, residual, ".", color=DATA, ms=2, mew=0, label="visibilities")
    ax.axhline(np.sqrt(-2 * np.log(0.01)), color=MODEL, lw=1, label="99% of pure noise lies below")
    legend(ax, markerscale=4)
    seen, drawn, _ = movie.read("plotted/closure_phases").T
    if len(seen):
        plots["Closure phases"], ax = panel("Closure phases", "movie (deg)", "data (deg)")
        ax.plot(drawn, drawn + (seen - drawn + 180) % 360 - 180, ".", color=DATA, ms=2.5, mew=0, label="triangles")
        ax.axline((0, 0), slope=1, color=MODEL, lw=1, label="a perfect fit")
        legend(ax, markerscale=4)
    return plots


def gain_figure(movie: Movie) -> Figure | None:
    """A few nights get a panel each, so that the hours within them are not lost in the days between."""
    mjd, station, amplitude = movie.read("plotted/gains").T if "plotted" in movie else np.zeros((3, 0))
    if not len(mjd):
        return None
    names, times = list(movie.checks["chi2"]["by_station"]), np.unique(mjd)
    splits = (times[np.r_[True, np.diff(times) > gap_days]] for gap_days in (0.4, 0.9, np.inf))
    starts = next(split for split in splits if len(split) <= MOST_NIGHTS)
    figure, columns, night = Figure((11, 3.4), dpi=100), 1 + len(names) // 16, np.searchsorted(starts, mjd, "right") - 1
    margins = {"left": 0.07, "right": 0.99 - 0.08 * columns, "bottom": 0.2, "top": 0.88, "wspace": 0.08}
    axes = figure.subplots(1, len(starts), sharey=True, squeeze=False, gridspec_kw=margins)[0]
    for index, ax in enumerate(axes):
        rows = np.nonzero(night == index)[0]
        x, label = figures.time_axis(mjd[rows])
        for number, name in enumerate(names):
            own = station[rows] == number
            ax.plot(x[own], amplitude[rows][own], ls="", ms=3, mew=0, label=name, **series_style(number))
        plain_axes(ax)
        ax.locator_params("x", nbins=max(2, 10 // len(starts)), steps=[1, 2, 5, 10])
        ax.set_xlabel(label.replace(" of ", " of\n"))
    axes[0].set_ylabel("gain amplitude")
    figure.suptitle("Gains", size=11, weight="bold")
    legend(axes[-1], columns, 2, beside=True)
    return figure


def fit_plots(movie: Movie) -> dict[str, Figure]:
    plots, checks = _visibility_plots(movie) if "plotted" in movie else {}, movie.checks
    if len(movie) > 1:
        times, time_label = figures.time_axis(movie.times_mjd)
        plots["Fit of each frame"], ax = panel("Fit of each frame", time_label, "reduced chi-squared")
        ax.plot(times, movie.chi2_by_frame, ".", color=DATA, label="frames")
        ax.axhline(1, color=MODEL, lw=1, label="expected")
        ax.set_ylim(0, 1.15 * ax.get_ylim()[1])
        legend(ax)
    if members := [member for member in checks.get("members") or [] if member.get("changes")]:
        plots["Convergence"], ax = panel("Convergence", "round", "change of the movie (%)")
        for number, member in enumerate(members, 1):
            changes = 100 * np.array(member["changes"])
            ax.plot(np.arange(len(changes)) + 1, changes, ".-", lw=1, label=f"start {number}")
        ax.set_ylim(0)
        ax.locator_params("x", integer=True)
        legend(ax, 4)
    return plots


def sky_plot(movie: Movie, layer: Layer, frame: np.ndarray, title: str) -> Figure:
    figure = Figure((5, 4.2), dpi=100)
    figures.show(figure.add_axes((0.15, 0.13, 0.64, 0.762)), movie, layer, frame, "")
    figure.text(0.47, 0.98, title, size=11, ha="center", va="top", weight="bold")
    return figure


def variability_map(movie: Movie, layer: Layer) -> Figure:
    """Shown where the source is bright enough to matter."""
    mean = layer.frames.mean(0)
    significance = movie.read("variability") * (mean > (0.002 if layer.contours is not None else 0.03) * mean.max())
    norm = Normalize(0, max(4, significance.max()))
    scale = Layer(significance, "change over its error", layer.cmap, norm, movie.beam)
    return sky_plot(movie, scale, significance, "Where it changed")


def alternative_pictures(movie: Movie, style: Style) -> dict[str, Figure]:
    plots, groups = {}, movie.checks.get("pictures") or []
    for number, name in enumerate(["I", *movie.alternative_names], 1):
        layer = make_layer(movie, "I", style, movie.read(name).mean(0, keepdims=True))
        starts = f", from {len(groups[number - 1])} of the starts" if number <= len(groups) else ""
        plots[f"Picture {number}"] = sky_plot(movie, layer, layer.frames[0], f"Picture {number}{starts}")
    return plots
