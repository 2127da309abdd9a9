"""Plots of a run in several bands. A map is blank wherever the data do not fix it."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from uvmovie.analysis import spectra
from uvmovie.analysis.intervals import gathered
from uvmovie.analysis.measure import Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.products import figures
from uvmovie.products.panels import MODEL, legend, panel, with_bars
from uvmovie.products.style import Layer

MAPS = {
    "spectral_index": ("Spectral index", " α (S ∝ ν^α)", "Spectral_r"),
    "rotation_measure": ("Rotation measure", " (rad / m²)", "plasma"),
    "intrinsic_angle": ("Intrinsic angle", " (deg)", "twilight_shifted"),
}
BLANK = "0.55"


def band_layer(movie: Movie, name: str) -> Layer:
    """For one of `MAPS`, or for its error."""
    measured = name.removesuffix("_std")
    title, unit, colours = MAPS[measured]
    frames = spectra.fixed(movie, measured)
    if name != measured:
        frames, colours = movie.read(name) + 0 * frames, "viridis"
    shown = frames[np.isfinite(frames)]
    low, high = np.quantile(shown, (0.01, 0.99)) if len(shown) else (0, 1)
    low, high = (0, high) if name != measured else (min(low, -1), max(high, 0.5)) if "index" in name else (low, high)
    if name == "intrinsic_angle":
        frames, low, high = frames % 180, 0, 180
    label = f"{title.lower()}{unit}" if name == measured else f"one-sigma error of the {title.lower()}{unit}"
    return Layer(frames, label, colormaps[colours].with_extremes(bad=BLANK), Normalize(low, high), movie.beam)


def plot_index_along(measurements: Measurements, ax: Axes, layer: Layer) -> Axes:
    positions, index, _ = measurements.index_spacetime()
    figures.draw_spacetime(measurements, ax, layer, positions, np.ma.masked_invalid(index))
    ax.set_title("Spectral index against time", size=11)
    figures.draw_bar(ax, ax.collections[0], layer)
    return ax


def spectrum_figure(measurements: Measurements) -> Figure:
    movie = measurements.result
    layer, index = band_layer(movie, "spectral_index"), len(movie) // 2
    figure, sky, plot = figures.sky_and_plot(with_bar=True)
    figures.show_frame(sky, movie, layer, index)
    sky.set_title("Spectral index, grey where it is not fixed", size=11)
    figures.draw_route(sky, measurements)
    plot_index_along(measurements, plot, layer)
    return figure


def core_shift_figure(measurements: Measurements) -> Figure:
    rows = measurements.core_shift
    frequencies, top = np.array([row["frequency_hz"] for row in rows]) / 1e9, rows[0]["reference_hz"] / 1e9
    figure, ax = panel("Core shift", "frequency (GHz)", f"downstream of {top:.3g} GHz (mas)")
    shifts = gathered(rows, "shift_mas")
    with_bars(ax, frequencies, shifts, "with its 95% interval")
    law, weights = 1 / frequencies - 1 / top, (shifts.high - shifts.value) ** -2.0
    between, scale = np.linspace(frequencies[0], top, 50), (weights * law) @ shifts.value / ((weights * law) @ law)
    ax.plot(between, scale * (1 / between - 1 / top), color=MODEL, lw=1, label="the best 1/ν law")
    legend(ax)
    return figure
