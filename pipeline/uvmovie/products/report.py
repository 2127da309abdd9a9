"""report.html, with spacetime.png and the tables of measurements that it shows."""

import io
from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from uvmovie.analysis.measure import RING_COLUMNS, Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.products import diagnostics
from uvmovie.products.about import ABOUT, saved_about
from uvmovie.products.figures import spacetime_figure
from uvmovie.products.player import TEMPLATES, data_url, player
from uvmovie.products.style import Style, date_label, make_layer
from uvmovie.storage import atomic, write_csv, write_json, write_text
from uvmovie.units import format_angle

QUOTED = {
    "mean_flux_jy": "Flux (Jy)",
    "mean_diameter_uas": "Ring diameter (µas)",
    "mean_width_uas": "Ring width (µas)",
    "mean_angle_deg": "Bright side (deg east of north)",
    "rotation_deg_per_day": "Pattern rotation (deg a day, counter-clockwise)",
    "speed_mas_per_year": "Pattern speed along the path (mas a year)",
    "mean_net_fraction": "Net polarised fraction",
    "mean_mean_fraction": "Mean polarised fraction, at the array's resolution",
    "mean_evpa_deg": "Net electric vector (deg east of north)",
    "mean_beta2_amplitude": "Amplitude of β₂",
    "mean_beta2_deg": "Phase of β₂ (deg; 0 is radial and 180 azimuthal)",
    "mean_circular_fraction": "Net circular fraction",
}
POLARISED_FILES = ("polarisation.png", "polarisation.csv", "leakage.csv")
PANELS = {"I": "Movie", "I_std": "Error (one sigma)", "dirty": "Dirty image"}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _embedded(plots: dict[str, Figure]) -> dict[str, str]:
    return {title: data_url(_png(figure), "png") for title, figure in plots.items()}


def write_report(result: Movie, style: Style, about: Mapping[str, Any] | None = None) -> None:
    """`about` holds what the user said of the run (see `ABOUT`). Without it, the last report's is used."""
    about = saved_about(result) if about is None else about
    name, credit, corners = map(about.get, ("name", "credit", "path_rad"))
    out, measurements, times = result.path.parent, Measurements(result, corners), result.times_mjd
    layers = {title: make_layer(result, key, style) for key, title in PANELS.items() if key in result}
    layer, summary = layers[PANELS["I"]], measurements.summary()
    spacetime = _png(spacetime_figure(measurements, style, layer))
    page: dict[str, Any] = {
        "title": name or result.source,
        "credit": credit,
        "result": result,
        "dates": [date_label(time, times) for time in times],
        "field": format_angle(result.grid.fov_rad).replace("uas", "µas"),
        "checks": result.checks,
        "movie": player(result, layers),
        "spacetime": data_url(spacetime, "png"),
        "has_ring": measurements.ring is not None,
        "quoted": {label: summary[key] for key, label in QUOTED.items() if key in summary},
        "knots": summary["knots"],
        "series": _embedded(diagnostics.measurement_plots(measurements)) if len(result) > 1 else {},
        "fit_plots": _embedded(diagnostics.fit_plots(result)),
        "pictures": _embedded(diagnostics.alternative_pictures(result, style)) if "alternatives" in result else {},
        "variability": _embedded({"Variability": diagnostics.variability_map(result, layer)})
        if "variability" in result
        else {},
    }
    if layer.ticks is None:
        for stale in POLARISED_FILES:
            (out / stale).unlink(missing_ok=True)
    else:
        angles = _png(spacetime_figure(measurements, style, layer, angle=True))
        page["angles"] = data_url(angles, "png")
        with atomic(out / "polarisation.png") as scratch:
            scratch.write_bytes(angles)
        write_csv(out / "polarisation.csv", measurements.polarisation_columns())
    with atomic(out / "spacetime.png") as scratch:
        scratch.write_bytes(spacetime)
    write_csv(out / "ring.csv", measurements.columns(*RING_COLUMNS))
    write_json(out / "measurements.json", {**summary, **{key: about.get(key) for key in ABOUT}})
    write_text(out / "report.html", TEMPLATES.get_template("report.html").render(page))
