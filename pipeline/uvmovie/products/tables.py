"""The report's tables, as text. Every measured number is rounded to its error."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uvmovie.analysis.intervals import Interval, digits, fixed
from uvmovie.analysis.measure import Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.products.style import date_label

QUOTED = {
    "mean_flux_jy": "Flux (Jy)",
    "mean_diameter_uas": "Ring diameter (µas)",
    "mean_width_uas": "Ring width (µas)",
    "mean_angle_deg": "Bright side (deg east of north)",
    "speed_mas_per_year": "Speed of the whole pattern along the path (mas a year)",
    "mean_net_fraction": "Net polarised fraction",
    "mean_mean_fraction": "Mean polarised fraction, at the array's resolution",
    "mean_evpa_deg": "Net electric vector (deg east of north)",
    "mean_beta2_amplitude": "Amplitude of β₂",
    "mean_beta2_deg": "Phase of β₂ (deg; 0 is radial and 180 azimuthal)",
    "mean_circular_fraction": "Net circular fraction",
}
# The heading of each column, and the factor that takes it to that unit.
MOTIONS = {
    "mean_flux_jy": ("Mean flux (mJy)", 1e3),
    "distance_mas": ("Mean distance (mas)", 1),
    "speed_mas_per_year": ("Speed (mas a year)", 1),
    "speed_c": ("Speed (c)", 1),
    "direction_deg": ("Direction (deg)", 1),
    "ejection_year": ("Ejection (year)", 1),
}
COMPONENTS = {
    "flux_jy": ("Flux (mJy)", 1e3),
    "distance_mas": ("Distance (mas)", 1),
    "angle_deg": ("Angle (deg)", 1),
    "fwhm_mas": ("FWHM (mas)", 1),
    "fwhm_pc": ("FWHM (pc)", 1),
    "tb_k": ("Brightness temperature (10⁹ K)", 1e-9),
}
SHIFTS = {"shift_mas": ("Downstream (mas)", 1), "sideways_mas": ("Sideways (mas)", 1)}
MOST_COMPONENT_ROWS = 200


class Table(NamedTuple):
    head: list[str]
    rows: list[list[str]]


def _table(rows: Iterable[Mapping[str, Any]]) -> Table | None:
    """From rows of heading and cell. A column in which no row has anything is left out."""
    rows = list(rows)
    head = [name for name in (rows[0] if rows else ()) if any(row.get(name) is not None for row in rows)]
    return Table(head, [[cell(row.get(name)) for name in head] for row in rows]) if rows else None


def cell(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {part}" for key, part in value.items())
    return "–" if value is None else digits(float(value), 3) if isinstance(value, float | np.floating) else str(value)


def _measured(row: Mapping[str, Any], columns: Mapping[str, tuple[str, float]]) -> dict[str, Any]:
    return {head: row[name] and row[name].times(factor) for name, (head, factor) in columns.items() if name in row}


def quoted(measurements: Measurements) -> Table | None:
    """The speed of the whole pattern is left out where components have speeds, so that each quantity has one value."""
    entries = {name: Interval(**entry) for name, entry in measurements.numbers.items() if name in QUOTED}
    if measurements.kinematics and measurements.corners is None:
        entries.pop("speed_mas_per_year", None)
    values = {label: entries[name] for name, label in QUOTED.items() if name in entries}
    if opening := measurements.opening_angle:
        values["Apparent opening angle (deg)"] = opening
    return _table({"Over all frames": label, "Value": _stated(value)} for label, value in values.items())


def _stated(value: Interval) -> str:
    return str(value) if np.isfinite(value.low) else f"{value} (no uncertainty)"


def rotation(measurements: Measurements) -> str | None:
    """A sense and a period are claimed only when the interval leaves out zero."""
    if "rotation_deg_per_day" not in measurements.numbers:
        return None
    rate = Interval(**measurements.numbers["rotation_deg_per_day"])
    words = f"The rate of rotation is {rate} degrees a day, counted from north through east."
    if not np.isfinite(rate.low):
        return f"{words} This run gives it no uncertainty, so no sense or period is claimed."
    if rate.low <= 0 <= rate.high:
        return f"{words} That allows no rotation at all, so no sense or period is claimed."
    days = Interval(360 / abs(rate.value), *sorted(360 / abs(bound) for bound in rate[1:]))
    unit, factor = ("minutes", 1440) if days.value < 0.25 else ("hours", 24) if days.value < 3 else ("days", 1)
    sense = "counter-clockwise" if rate.value > 0 else "clockwise"
    return f"{words} The pattern turns {sense} on the sky, with a period of {days.times(factor)} {unit}."


def motions(measurements: Measurements) -> Table | None:
    rows = measurements.kinematics.motions if measurements.kinematics else []
    return _table(
        {"Component": row["component"], "Kind": row["kind"], "Epochs": row["epochs"]} | _measured(row, MOTIONS)
        for row in rows
    )


def components(measurements: Measurements) -> Table | None:
    """None if it would swamp the page."""
    rows, times = measurements.kinematics.components if measurements.kinematics else [], measurements.result.times_mjd
    return _table(
        {"Date": date_label(row["mjd"], times), "Component": row["component"]} | _measured(row, COMPONENTS)
        for row in (rows if len(rows) <= MOST_COMPONENT_ROWS else [])
    )


def core_shift(measurements: Measurements) -> Table | None:
    return _table(
        {"Core at (GHz)": row["frequency_hz"] / 1e9, "From that at (GHz)": row["reference_hz"] / 1e9}
        | _measured(row, SHIFTS)
        for row in measurements.core_shift
    )


def epochs(movie: Movie) -> Table | None:
    """Fluxes are left to the measurements, and the rms is that of the maps."""
    listed, rms = movie.checks.get("epochs") or [{}] * len(movie), movie.residual_rms_jy
    files = [", ".join(Path(name).name for name in epoch.get("files") or ()) or None for epoch in listed]
    return _table(
        {
            "Frame": index,
            "Date": date_label(mjd, movie.times_mjd),
            "MJD": f"{mjd:.4f}",
            "Reduced chi-squared": chi2,
            "Residual rms (mJy a beam)": None if rms is None else digits(rms[index] * 1e3, 2),
            "Files": "the same" if index and files[index] and files[index] == files[index - 1] else files[index],
        }
        for index, (mjd, chi2) in enumerate(zip(movie.times_mjd, movie.chi2_by_frame, strict=True))
    )


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{digits(100 * share, 2)}%"


def _leakage(terms: Mapping[str, Any], name: str) -> str:
    half = 2 * terms.get(f"{name}_std", np.nan)
    real, imaginary = (Interval.about(terms[f"{name}_{part}"], half).times(100) for part in ("real", "imag"))
    return f"{real}, {imaginary}"


def of_checks(checks: Mapping[str, Any]) -> dict[str, Table | None]:
    """Those that need only fit.json. Any of its parts may be missing."""

    def listed(holder: Mapping[str, Any] | None, name: str) -> Sequence[Mapping[str, Any]]:
        return (holder or {}).get(name) or []

    chi2, gains, flow = (checks.get(name) or {} for name in ("chi2", "gains", "flow"))
    products = {name.replace("_", " "): value for name, value in chi2.get("by_product", {}).items()}
    products |= {} if chi2.get("held_out") is None else {"held-out visibilities": chi2["held_out"]}
    candidates = sorted(listed(flow, "candidates"), key=lambda own: -own["log_evidence"])
    terms = {"first_leakage": "D_R or D_X (%)", "second_leakage": "D_L or D_Y (%)", "log_ratio": "Log gain ratio (%)"}
    return {
        "products": _table({"Data product": name, "Reduced chi-squared": value} for name, value in products.items()),
        "stations": _table(
            {"Station": name, "Reduced chi-squared": value, "Median gain": gain.get("median")}
            | {"Scatter of the gain": _percent(gain.get("scatter"))}
            for name, value in chi2.get("by_station", {}).items()
            for gain in [gains.get(name, {})]
        ),
        "bands": _table(
            {"Band (GHz)": band["frequency_hz"] / 1e9, "Reduced chi-squared": band.get("chi2")}
            | {"Error of the flux scale": _percent(band.get("flux_scale_error")), "Movie": band["file"]}
            for band in listed(checks, "bands")
        ),
        "flows": _table(
            {"Flow": own["name"] + " (chosen)" * (own["name"] == flow.get("chosen"))}
            | {"Log evidence, less the best (nats)": fixed(own["log_evidence"] - candidates[0]["log_evidence"], 1)}
            for own in candidates
        ),
        "model": _table(
            {"Part": part["part"], "Name": part["name"], "Equation": part.get("equation")}
            | {"Settings": "; ".join(f"{label}: {text}" for label, text in (part.get("settings") or {}).items())}
            for part in listed(checks, "model")
        ),
        "choices": _table(
            {
                "Chosen from the data": own["key"],
                "Value": "by file" if own["value"] is None else own["value"],
                "Why": own["why"],
            }
            for own in listed(checks, "choices")
        ),
        "leakage": _table(
            {"Station": f"{name} ({own['feeds']})"} | {head: _leakage(own, term) for term, head in terms.items()}
            for name, own in (checks.get("polarisation") or {}).get("leakage", {}).items()
        ),
    }
