"""The report's plots of measurements and fit checks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from uvmovie.analysis.measure import Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.products import figures
from uvmovie.products.style import Layer, Style, make_layer
from uvmovie.units import format_baseline

SERIES = {"flux_jy": "flux (Jy)", "diameter_uas": "ring diameter (µas)", "width_uas": "ring width (µas)"}
SERIES |= {"angle_deg": "bright side (deg east of north)"}
SERIES |= {"net_fraction": "net polarised fraction", "mean_fraction": "mean polarised fraction"}
SERIES |= {"evpa_deg": "net electric vector (deg east of north)", "circular_fraction": "net circular fraction"}
SERIES |= {"beta2_amplitude": "amplitude of β₂", "beta2_deg": "phase of β₂ (deg)"}
DATA, MODEL = "#37648f", "#e0701f"


def _panel(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = Figure((4.6, 3.1), dpi=110)
    ax = figure.add_axes((0.16, 0.17, 0.81, 0.79), xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    ax.locator_params(nbins=5)
    ax.ticklabel_format(useOffset=False)
    return figure, ax


def measurement_plots(measurements: Measurements) -> dict[str, Figure]:
    times, time_label = figures.time_axis(measurements.result.times_mjd)
    plots = {}
    for name, label in SERIES.items():
        if entry := measurements.numbers.get(name):
            plots[label], ax = _panel(time_label, label)
            ax.plot(times, entry["value"], ".", color=DATA)
            if "low" in entry:
                ax.vlines(times, entry["low"], entry["high"], color=DATA, alpha=0.4, lw=1)
    return plots


def fit_plots(result: Movie) -> dict[str, Figure]:
    plots, checks = {}, result.checks
    u, v, seen, drawn, residual = result.read("plotted/visibilities").T
    distance = np.hypot(u, v)
    number, unit = format_baseline(distance.max()).split()
    distance, baseline = distance / distance.max() * float(number), f"uv distance ({unit.replace('lambda', 'λ')})"
    plots["Amplitudes"], ax = _panel(baseline, "amplitude (Jy)")
    ax.plot(distance, seen, ".", color=DATA, ms=3, mew=0, label="data, gains removed")
    ax.plot(distance, drawn, ".", color=MODEL, ms=1.5, mew=0, label="movie")
    ax.legend(frameon=False, markerscale=4, loc="upper right")
    plots["Residuals"], ax = _panel(baseline, "size of residual (sigma)")
    ax.plot(distance, residual, ".", color=DATA, ms=2, mew=0)
    seen, drawn, _ = result.read("plotted/closure_phases").T
    if len(seen):
        plots["Closure phases"], ax = _panel("movie's closure phase (deg)", "data's closure phase (deg)")
        ax.plot(drawn, drawn + (seen - drawn + 180) % 360 - 180, ".", color=DATA, ms=2.5, mew=0)
        ax.axline((0, 0), slope=1, color=MODEL, lw=1)
    times, time_label = figures.time_axis(result.times_mjd)
    plots["Fit of each frame"], ax = _panel(time_label, "reduced chi-squared")
    ax.plot(times, checks["chi2"]["by_frame"], ".", color=DATA)
    ax.axhline(1, color=MODEL, lw=1)
    ax.set_ylim(0)
    _, station, amplitude = result.read("plotted/gains").T
    if len(station):
        plots["Gains"], ax = _panel("station, with time running across each", "gain amplitude")
        ax.plot(station + np.linspace(-0.35, 0.35, len(station)), amplitude, ".", color=DATA, ms=2, mew=0)
        ax.set_xticks(range(len(checks["chi2"]["by_station"])), checks["chi2"]["by_station"], parse_math=False, size=8)
    if checks["members"][0]["changes"]:
        plots["Convergence"], ax = _panel("round", "change of the movie (%)")
        for member in checks["members"]:
            ax.plot(np.arange(len(member["changes"])) + 1, 100 * np.array(member["changes"]), ".-", lw=1)
        ax.set_ylim(0)
    return plots


def _sky(result: Movie, layer: Layer, frame: np.ndarray, text: str) -> Figure:
    figure = Figure((5, 4), dpi=110)
    figures.show(figure.add_axes((0.15, 0.14, 0.656, 0.82)), result, layer, frame, text)
    return figure


def variability_map(result: Movie, layer: Layer) -> Figure:
    """Shown where the source is bright enough to matter."""
    mean = layer.frames.mean(0)
    significance = result.read("variability") * (mean > (0.002 if layer.contours is not None else 0.03) * mean.max())
    scale = Layer(
        significance, "change over its error", layer.cmap, Normalize(0, max(4, significance.max())), result.beam
    )
    return _sky(result, scale, significance, "")


def alternative_pictures(result: Movie, style: Style) -> dict[str, Figure]:
    names = ["I", *(f"alternatives/{k}" for k in range(1, len(result.checks["pictures"])))]
    plots = {}
    for number, (name, members) in enumerate(zip(names, result.checks["pictures"], strict=True), 1):
        layer = make_layer(result, "I", style, result.read(name).mean(0, keepdims=True))
        plots[f"Picture {number}"] = _sky(
            result, layer, layer.frames[0], f"picture {number}, from {len(members)} of the starts"
        )
    return plots
