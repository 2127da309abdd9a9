"""Pictures of the sky and of space x time, on any matplotlib axes."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Ellipse

from uvmovie.analysis.measure import Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import decimal_year, round_down
from uvmovie.analysis.sampling import Array
from uvmovie.products.arrows import ARROW_COLOUR
from uvmovie.products.style import Layer, Style, date_label, make_layer
from uvmovie.products.ticks import TICK_COLOUR
from uvmovie.units import angle_unit, to_datetime

GUIDE = "#4dd0e1"


def new_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def sky_unit(result: Movie) -> tuple[str, float]:
    name, size = angle_unit(result.grid.fov_rad)
    return name.replace("uas", "µas"), size


def label_sky(ax: Axes, unit: str) -> None:
    ax.set(xlabel=f"east offset ({unit})", ylabel=f"north offset ({unit})")
    ax.locator_params(nbins=5)


def draw_bar(ax: Axes, mappable: Any, layer: Layer) -> None:
    bar = ax.figure.colorbar(mappable, ax.inset_axes((1.025, 0, 0.035, 1)), label=layer.label)
    values, texts = zip(*layer.bar_ticks(), strict=True)
    bar.set_ticks(values, labels=texts)
    bar.minorticks_off()


def draw_sky(ax: Axes, result: Movie, layer: Layer, frame: Array, bare: bool = False) -> tuple[AxesImage, list[Artist]]:
    """The frame with east to the left, and the scale bar and beam that lie over it. `bare` leaves out the axes."""
    unit, size = sky_unit(result)
    half = result.grid.fov_rad / size / 2
    image = ax.imshow(
        frame,
        layer.cmap,
        layer.norm,
        extent=(half, -half, -half, half),
        interpolation="nearest" if np.isnan(frame).any() else "bicubic",
        interpolation_stage="rgba",
    )
    if bare:
        ax.set(xticks=[], yticks=[])
    else:
        label_sky(ax, unit)
    length = round_down(half * 0.7)
    major, minor = layer.beam.major_rad / size, layer.beam.minor_rad / size
    corner = 0.93 * half - major / 2
    return image, [
        *ax.plot([-0.9 * half + length, -0.9 * half], [-0.9 * half] * 2, color="white", lw=2, solid_capstyle="butt"),
        ax.text(
            -0.9 * half + length / 2,
            -0.87 * half,
            f"{length:g} {unit}",
            color="white",
            ha="center",
            va="bottom",
            size=9,
        ),
        ax.add_artist(Ellipse((corner, -corner), minor, major, angle=-layer.beam.angle_deg, fill=False, color="white")),
    ]


def draw_contours(ax: Axes, result: Movie, layer: Layer, frame: Array) -> list[Artist]:
    if layer.contours is None:
        return []
    offsets = result.grid.offsets_rad / sky_unit(result)[1]
    limits = ax.axis()
    contours = ax.contour(offsets, offsets, frame, layer.contours, colors=GUIDE, linewidths=0.5, alpha=0.8)
    ax.axis(limits)
    return [contours]


def draw_ticks(ax: Axes, result: Movie, layer: Layer, mjd: float | None) -> list[Artist]:
    if layer.ticks is None:
        return []
    ends = layer.ticks.at(mjd) / sky_unit(result)[1]
    outline = [patheffects.withStroke(linewidth=2.2, foreground="black")]
    lines = LineCollection(list(np.dstack([ends.imag, ends.real])), colors=TICK_COLOUR, lw=1.2, path_effects=outline)
    return [ax.add_collection(lines, autolim=False)]


def draw_flow(ax: Axes, result: Movie, layer: Layer) -> list[Artist]:
    """The arrows, and under the upper right corner their key and that of the ticks."""
    size, marks = sky_unit(result)[1], list[Artist]()
    if layer.arrows is not None:
        tails, moves = layer.arrows.tails / size, (layer.arrows.tips - layer.arrows.tails) / size
        in_place: dict[str, Any] = {
            "angles": "xy",
            "scale_units": "xy",
            "scale": 1,
            "width": 0.005,
            "ec": "black",
            "lw": 0.3,
        }
        marks.append(ax.quiver(tails.imag, tails.real, moves.imag, moves.real, color=ARROW_COLOUR, **in_place))
    for number, (length, text, colour) in enumerate(layer.legend()):
        height, start = 0.87 - 0.07 * number, 0.97 - length / result.grid.fov_rad
        marks += ax.plot(
            [start, 0.97], [height] * 2, color=colour, lw=1.5, solid_capstyle="butt", transform=ax.transAxes
        )
        marks.append(
            ax.text(start - 0.02, height, text, c="white", ha="right", va="center", size=8, transform=ax.transAxes)
        )
    return marks


def corner_text(ax: Axes, text: str, right: bool = False) -> Any:
    place, side = (0.97, "right") if right else (0.03, "left")
    return ax.text(
        place, 0.97, text, color="white", ha=side, va="top", size=9, transform=ax.transAxes, parse_math=False
    )


def show(ax: Axes, result: Movie, layer: Layer, frame: Array, text: str, mjd: float | None = None) -> None:
    image, _ = draw_sky(ax, result, layer, frame)
    draw_contours(ax, result, layer, frame)
    draw_ticks(ax, result, layer, mjd)
    draw_flow(ax, result, layer)
    corner_text(ax, text)
    draw_bar(ax, image, layer)


def show_frame(ax: Axes, result: Movie, layer: Layer, index: int) -> Axes:
    mjd = result.times_mjd[index]
    show(ax, result, layer, layer.frames[index], date_label(mjd, result.times_mjd), mjd)
    return ax


def time_axis(times_mjd: Array) -> tuple[Array, str]:
    span, start = np.ptp(times_mjd), int(times_mjd.min())
    if span > 365:
        return decimal_year(times_mjd), "year"
    day = f"{to_datetime(start):%Y-%m-%d}"
    return ((times_mjd - start) * 24, f"UT hours of {day}") if span < 1.5 else (times_mjd - start, f"days since {day}")


def plot_spacetime(measurements: Measurements, ax: Axes, style: Style, layer: Layer | None = None) -> Axes:
    layer = layer or make_layer(measurements.result, "I", style)
    draw_spacetime(measurements, ax, layer, *measurements.spacetime(layer.frames))
    return ax


def plot_angle_spacetime(measurements: Measurements, ax: Axes, layer: Layer) -> Axes:
    """The electric vector's angle, wherever a tick would be drawn."""
    assert layer.ticks is not None
    positions, values = measurements.spacetime(layer.ticks.frames)
    hidden = measurements.spacetime(layer.ticks.shown.astype(np.float32))[1] < 0.3
    scale = replace(layer, cmap=colormaps["twilight_shifted"], norm=Normalize(0, 180))
    draw_spacetime(measurements, ax, scale, positions, np.ma.array(np.angle(values, deg=True) / 2 % 180, mask=hidden))
    ax.set(facecolor="0.6")
    bar = ax.inset_axes((1.02, 0, 0.03, 1))
    ax.figure.colorbar(ax.collections[0], bar, label="electric vector (deg east of north)", ticks=range(0, 181, 45))
    return ax


def draw_spacetime(measurements: Measurements, ax: Axes, layer: Layer, positions: Array, brightness: Array) -> None:
    """Time runs to the right. Gaps much longer than the usual step are left blank."""
    result = measurements.result
    (times, time_label), (unit, size) = time_axis(result.times_mjd), sky_unit(result)
    gaps = np.diff(times) if len(times) > 1 else np.ones(1)
    usual = np.median(gaps)
    reach = np.minimum(np.r_[usual, gaps, usual][: len(times) + 1], max(3 * usual, np.ptp(times) / 30)) / 2
    edges = np.c_[times - reach[:-1], times + reach[1:]].ravel()
    columns = np.ma.masked_all((len(edges) - 1, len(positions)))
    columns[::2] = brightness
    if measurements.track is None:
        ax.set(ylabel="angle east of north (deg)", yticks=range(0, 361, 90))
    else:
        positions = positions / size
        ax.set(ylabel=f"distance along the path ({unit})")
    bounds = np.r_[positions, positions[-1] + positions[1]] - positions[1] / 2
    ax.pcolormesh(np.maximum.accumulate(edges), bounds, columns.T, cmap=layer.cmap, norm=layer.norm, rasterized=True)
    track, kinematics = measurements.track, measurements.kinematics
    if track is not None and kinematics is not None:
        for knot in (followed.component for followed in kinematics.followed if followed.kind == "knot"):
            distances = track.distance_of(knot.places_rad + kinematics.decomposition.core_rad[knot.epochs])
            ax.plot(times[knot.epochs], distances / size, ".-", color=GUIDE, lw=0.8, ms=3)
        if ax.lines:
            ax.legend(ax.lines[:1], ["fitted knots"], loc="upper left", fontsize=8)
    ax.set(xlabel=time_label, facecolor="0.85")
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.locator_params("x", nbins=5)


def draw_route(ax: Axes, measurements: Measurements) -> None:
    """The ring or path along which space x time is taken."""
    track, ring = measurements.track, measurements.ring
    places = track.places if track else ring.places(np.ones(1))[[*range(72), 0], 0] if ring else np.zeros(0, complex)
    places = places / sky_unit(measurements.result)[1]
    ax.plot(places.imag, places.real, "--", color="white" if track else GUIDE, lw=1, scalex=False, scaley=False)


def sky_and_plot(with_bar: bool) -> tuple[Figure, Axes, Axes]:
    """`with_bar` leaves room for a colour bar of the plot's own."""
    figure = Figure((11, 4.2), dpi=120)
    sky, plot = (
        figure.add_axes((0.065, 0.13, 0.301, 0.79)),
        figure.add_axes((0.52, 0.13, 0.4 if with_bar else 0.46, 0.79)),
    )
    return figure, sky, plot


def spacetime_figure(measurements: Measurements, layer: Layer, angle: bool = False) -> Figure:
    figure, sky, plot = sky_and_plot(with_bar=angle)
    show(sky, measurements.result, layer, layer.frames.mean(0), measurements.result.source)
    draw_route(sky, measurements)
    route = "along the path" if measurements.track else "round the ring"
    sky.set_title(f"Mean frame, with the {route.split()[-1]} dashed", size=11)
    if angle:
        plot_angle_spacetime(measurements, plot, layer).set_title(f"Electric vector {route}", size=11)
    else:
        plot_spacetime(measurements, plot, Style(), layer).set_title(
            f"Brightness {route}, in the same colours", size=11
        )
    return figure
