"""The page and the table that set many campaigns side by side. Both are made from each one's published files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from uvmovie.storage import read_json, write_csv, write_text
from uvmovie.units import to_datetime

MEASURED = ("speed_mas_per_year", "rotation_deg_per_day")
COLUMNS = ["name", "verdict", "message", "chi2", "frames", "first_mjd", "last_mjd", "picture"]
COLUMNS += [f"{name}{part}" for name in MEASURED for part in ("", "_low", "_high")]
COLUMNS += ["moving_knots", "fastest_mas_per_year", "fastest_standard_error", "knot_speeds_mas_per_year"]


def _row(folder: Path) -> dict[str, Any]:
    checks, measured = read_json(folder / "fit.json"), read_json(folder / "measurements.json")
    frames = sorted(folder.glob("frames/*.png"))
    picture = frames[len(frames) // 2]
    row = {"verdict": checks["verdict"]["level"], "message": checks["verdict"]["headline"]}
    row |= {"chi2": checks["chi2"]["all"], "frames": len(measured["mjd"])}
    row |= {"first_mjd": measured["mjd"][0], "last_mjd": measured["mjd"][-1]}
    row["picture"] = picture.relative_to(folder.parent).as_posix()
    for name in MEASURED:
        row |= {name if part == "value" else f"{name}_{part}": x for part, x in measured.get(name, {}).items()}
    knots = sorted(measured["knots"], key=lambda knot: -abs(knot["speed_mas_per_year"]))
    if knots:
        row["fastest_mas_per_year"] = knots[0]["speed_mas_per_year"]
        row["fastest_standard_error"] = knots[0]["standard_error"]
        row["knot_speeds_mas_per_year"] = "; ".join(f"{knot['speed_mas_per_year']:.4g}" for knot in knots)
    return row | {"moving_knots": len(knots), "knots": knots, "findings": checks["verdict"]["findings"]}


def write_index(target: Path, out: Path, finished: Sequence[str], failures: Mapping[str, str]) -> None:
    """Write index.html and index.csv into `target`, for the campaigns whose folders are in `out`."""
    found = {name: _row(out / name) for name in finished}
    found |= {name: {"verdict": "failed", "message": message} for name, message in failures.items()}
    rows = [{"name": name, **found[name]} for name in sorted(found, key=str.casefold)]
    write_csv(target / "index.csv", {column: [row.get(column) for row in rows] for column in COLUMNS})
    template = Environment(loader=PackageLoader("uvmovie.products"), autoescape=True).get_template("index.html")
    write_text(target / "index.html", template.render(rows=rows, day=lambda mjd: f"{to_datetime(mjd):%Y-%m-%d}"))
