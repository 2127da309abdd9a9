"""report.html, and beside it the figures and tables that it shows."""

import io
import json
from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from uvmovie.analysis.intervals import columns
from uvmovie.analysis.measure import RING_COLUMNS, Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.products import bands, diagnostics, jets, tables
from uvmovie.products.about import ABOUT, measurements_of, saved_about
from uvmovie.products.contours import contour_figure
from uvmovie.products.figures import spacetime_figure
from uvmovie.products.player import TEMPLATES, data_url, player
from uvmovie.products.style import Layer, Style, date_label, make_layer, standard_look
from uvmovie.storage import atomic, write_csv, write_json, write_text
from uvmovie.units import format_angle

PANELS = {"I": "Movie", "I_std": "Error (one sigma)", "residual": "Residual image", "dirty": "Dirty image"}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _embedded(plots: Mapping[str, Figure]) -> dict[str, str]:
    return {title: data_url(_png(figure), "png") for title, figure in plots.items()}


def _write_figures(measurements: Measurements, layer: Layer) -> dict[str, str]:
    """The wide ones, by name. All but that of the gains are also files."""
    movie, kinematics = measurements.result, measurements.kinematics
    drawn = {"spacetime": spacetime_figure(measurements, layer), "contours": contour_figure(measurements)}
    if kinematics and len(kinematics.followed) > 1 and len(movie) > 1:
        drawn["kinematics"] = jets.kinematics_figure(kinematics)
    if layer.ticks is not None:
        drawn["polarisation"] = spacetime_figure(measurements, layer, angle=True)
    if "spectral_index" in movie:
        drawn["spectrum"] = bands.spectrum_figure(measurements)
    pictures = {stem: _png(figure) for stem, figure in drawn.items()}
    for stem, picture in pictures.items():
        with atomic(movie.path.with_name(f"{stem}.png")) as scratch:
            scratch.write_bytes(picture)
    if gains := diagnostics.gain_figure(movie):
        pictures["gains"] = _png(gains)
    return {stem: data_url(picture, "png") for stem, picture in pictures.items()}


def _write_tables(measurements: Measurements) -> None:
    """Those that every result has are written with no rows when there is nothing to put in them."""
    movie, kinematics = measurements.result, measurements.kinematics
    written = {
        "ring": measurements.columns(*RING_COLUMNS),
        "components": columns(kinematics.components if kinematics else [], ("component", "kind", "frame", "mjd")),
        "kinematics": columns(kinematics.motions if kinematics else [], ("component", "kind", "epochs")),
        "ridge": columns(measurements.ridge, ("distance_mas",)),
    }
    if "Q" in movie:
        written["polarisation"] = measurements.polarisation_columns()
    if "spectral_index" in movie:
        written["spectral_index"] = columns(measurements.index_rows, ("mjd",))
    for stem, table in written.items():
        write_csv(movie.path.with_name(f"{stem}.csv"), table)


def _small_plots(measurements: Measurements, layer: Layer, style: Style) -> dict[str, dict[str, str]]:
    movie = measurements.result
    measured = diagnostics.measurement_plots(measurements) if len(movie) > 1 else {}
    plots = {
        "measured": measured | ({"Width of the jet": jets.width_figure(measurements)} if measurements.ridge else {}),
        "fit": diagnostics.fit_plots(movie) if movie.checks else {},
        "pictures": diagnostics.alternative_pictures(movie, style) if "alternatives" in movie else {},
        "change": {"Where it changed": diagnostics.variability_map(movie, layer)} if "variability" in movie else {},
        "bands": {"Core shift": bands.core_shift_figure(measurements)} if measurements.core_shift else {},
    }
    return {group: _embedded(own) for group, own in plots.items()}


@standard_look
def write_report(movie: Movie, style: Style, about: Mapping[str, Any] | None = None) -> None:
    """`about` holds what the user said of the run (see `ABOUT`). Without it, the last report's is used."""
    given = saved_about(movie) if about is None else about
    about = {key: given.get(key) for key in ABOUT}
    measurements, times = measurements_of(movie, about), movie.times_mjd
    layers = {title: make_layer(movie, name, style) for name, title in PANELS.items() if name in movie}
    for name, (title, *_) in bands.MAPS.items():
        shown = {title: name, f"{title}: error": f"{name}_std"}
        layers |= {words: bands.band_layer(movie, own) for words, own in shown.items() if own in movie}
    layer = layers[PANELS["I"]]
    page = {
        "title": about["name"] or movie.source,
        "about": about,
        "result": movie,
        "measurements": measurements,
        "dates": [date_label(time, times) for time in times],
        "field": format_angle(movie.grid.fov_rad).replace("uas", "µas"),
        "checks": movie.checks,
        "settings": json.dumps(movie.provenance.get("settings", {}), indent=1, ensure_ascii=False),
        "movie": player(movie, layers),
        "figures": _write_figures(measurements, layer),
        "plots": _small_plots(measurements, layer, style),
        "rotation": tables.rotation(measurements),
        "tables": tables.of_checks(movie.checks)
        | {
            own.__name__: own(measurements)
            for own in (tables.quoted, tables.motions, tables.components, tables.core_shift)
        }
        | {"epochs": tables.epochs(movie) if movie.checks else None},
    }
    _write_tables(measurements)
    write_json(movie.path.with_name("measurements.json"), measurements.summary() | about)
    write_text(
        movie.path.with_name("report.html"), TEMPLATES.get_template("report.html").render(page, cell=tables.cell)
    )
