"""Contour maps as journals print them: black lines, the beam, and the peak and levels in words."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Ellipse
from matplotlib.patheffects import withStroke

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.intervals import digits
from uvmovie.analysis.measure import Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import MAS
from uvmovie.analysis.sampling import Array
from uvmovie.products.figures import label_sky, sky_unit
from uvmovie.products.style import date_label

MOST_EPOCHS, COLUMNS, MARK = 8, 3, "#c8321e"
# The lowest contour, in sigmas; and as a share of the peak in a field of a few beams, or where sigma is not known.
LOWEST_SIGMAS, LOWEST_IN_NARROW, LOWEST_UNKNOWN = 3, 0.08, 0.002


class Map(NamedTuple):
    title: str
    image: Array
    beam: Beam
    rms_jy: float | None
    lowest_jy: float


def make_map(movie: Movie, index: int | None) -> Map:
    """Of one frame, or the stacked map."""
    if index is None:
        title, beam, (image, rms) = f"{len(movie)} frames stacked", movie.round_beam, movie.stack
    else:
        title, beam = date_label(movie.times_mjd[index], movie.times_mjd), movie.beams[index]
        image, rms = (
            movie.restored_frame(index),
            None if movie.residual_rms_jy is None else movie.residual_rms_jy[index],
        )
    share = LOWEST_IN_NARROW if not movie.is_wide else LOWEST_UNKNOWN if rms is None else 1e-5
    return Map(title, image, beam, rms, max(LOWEST_SIGMAS * (rms or 0), share * image.max(), 1e-12))


def window(movie: Movie, maps: list[Map]) -> tuple[complex, float]:
    """The centre (north + i east) and half side, in radians, of a square that holds all that is over two levels."""
    grid = movie.grid
    rows, columns = np.nonzero(np.any([own.image > 2 * own.lowest_jy for own in maps], 0))
    if not len(rows):
        return 0j, grid.fov_rad / 2
    north, east = grid.offset_rad([rows.max(), rows.min()]), grid.offset_rad([columns.max(), columns.min()])
    half = min(0.55 * max(np.ptp(north), np.ptp(east)) + 1.5 * movie.beam.major_rad, grid.fov_rad / 2)
    room = grid.fov_rad / 2 - half
    return complex(np.clip(north.mean(), -room, room), np.clip(east.mean(), -room, room)), half


def draw_map(ax: Axes, movie: Movie, own: Map, view: tuple[complex, float]) -> None:
    unit, size = sky_unit(movie)
    centre, half, offsets = view[0] / size, view[1] / size, movie.grid.offsets_rad / size
    rows, columns = (np.abs(offsets - middle) < half + offsets[0] - offsets[1] for middle in (centre.real, centre.imag))
    ratio = max(own.image.max() / own.lowest_jy, 1)
    steps = 2.0 ** np.arange(int(np.log2(ratio)) + 1) if movie.is_wide else np.arange(1, ratio + 1)
    levels = own.lowest_jy * np.r_[-1, steps]
    ax.contour(
        offsets[columns], offsets[rows], own.image[np.ix_(rows, columns)], levels, colors="black", linewidths=0.5
    )
    ax.set(xlim=(centre.imag + half, centre.imag - half), ylim=(centre.real - half, centre.real + half), aspect=1)
    label_sky(ax, unit)
    ax.tick_params(direction="in", top=True, right=True)
    major, minor, angle = own.beam.major_rad / size, own.beam.minor_rad / size, own.beam.angle_deg
    corner = 0.93 * half - major / 2
    ax.add_artist(Ellipse((centre.imag + corner, centre.real - corner), minor, major, angle=-angle, fc="0.75", ec="k"))
    rms = "" if own.rms_jy is None else f", rms {digits(own.rms_jy * 1e3, 2)}"
    words = (
        f"{own.title}, {movie.frequency_hz / 1e9:.4g} GHz",
        f"peak {digits(own.image.max() * 1e3, 3)}{rms} mJy/beam",
        f"levels {digits(own.lowest_jy * 1e3, 2)} mJy/beam × (−1, 1, 2, {4 if movie.is_wide else 3}, …)",
        f"beam {digits(major, 3)} × {digits(minor, 3)} {unit}"
        + (f" at {round(angle)}°".replace("-", "−") if major > minor else ""),
    )
    ax.set_title("\n".join(words), size=8.5, y=1)


def mark_components(ax: Axes, measurements: Measurements, index: int) -> None:
    """A circle of each component's FWHM, with its name; or dotted and unnamed, for a part of the smooth jet."""
    if (kinematics := measurements.kinematics) is None:
        return
    size, core = sky_unit(measurements.result)[1], kinematics.decomposition.core_rad[index]
    rows = [row for row in kinematics.components if row["frame"] == index]
    for number, row in enumerate(
        sorted(rows, key=lambda row: (row["kind"] == "smooth jet", row["distance_mas"].value))
    ):
        place = (core + (row["north_mas"].value + 1j * row["east_mas"].value) * MAS) / size
        at, radius = (place.imag, place.real), np.nan_to_num(row["fwhm_mas"].value) * MAS / size / 2
        ax.add_artist(
            Circle(at, radius, fill=False, color=MARK, lw=0.7, ls=":" if row["kind"] == "smooth jet" else "-")
        )
        if row["kind"] == "smooth jet":
            continue
        # Names stand to either side of the jet in turn, clear of its contours.
        away = 1j * np.exp(1j * np.radians(kinematics.axis_deg)) * (-1) ** number * (32 + 12 * (number // 2 % 2))
        line = {"arrowstyle": "-", "color": MARK, "lw": 0.4, "shrinkA": 0, "shrinkB": 0, "patchA": None}
        text: dict[str, Any] = {"textcoords": "offset points", "color": MARK, "size": 7, "ha": "center", "va": "center"}
        ax.annotate("", at, (-0.8 * away.imag, 0.8 * away.real), "data", "offset points", line)
        text["path_effects"] = [withStroke(linewidth=2, foreground="white")]
        ax.annotate(row["component"], at, (-1.1 * away.imag, 1.1 * away.real), **text)


def plot_contours(measurements: Measurements, index: int | None, ax: Axes, components: bool) -> Axes:
    movie = measurements.result
    own = make_map(movie, index)
    draw_map(ax, movie, own, window(movie, [own]))
    if components and index is not None:
        mark_components(ax, measurements, index)
    return ax


def contour_figure(measurements: Measurements) -> Figure:
    """The stacked map and, in a wide field, some of the frames with their components."""
    movie = measurements.result
    indices: list[int | None] = [None] if len(movie) > 1 else []
    if movie.is_wide or len(movie) == 1:
        indices += np.unique(np.linspace(0, len(movie) - 1, MOST_EPOCHS).round().astype(int)).tolist()
    maps = [make_map(movie, index) for index in indices]
    view, columns = window(movie, maps), 2 if len(maps) == 4 else min(len(maps), COLUMNS)
    rows, side = -(-len(maps) // columns), 3.0 if len(maps) > 1 else 4.2
    width, height = columns * (side + 0.75) + 0.15, rows * (side + 1.25) + 0.35
    figure = Figure((width, height), dpi=120)
    figure.suptitle(movie.source, y=1 - 0.08 / height, parse_math=False)
    for number, (index, own) in enumerate(zip(indices, maps, strict=True)):
        row, column = divmod(number, columns)
        left, bottom = 0.75 + column * (side + 0.75), 0.52 + (rows - 1 - row) * (side + 1.25)
        ax = figure.add_axes((left / width, bottom / height, side / width, side / height))
        draw_map(ax, movie, own, view)
        if index is not None:
            mark_components(ax, measurements, index)
    return figure
