"""What the user said of a run that shapes its report but not its movie. It is kept in measurements.json."""

from collections.abc import Mapping
from typing import Any

from uvmovie.analysis.measure import Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.storage import read_json

ABOUT = ("name", "credit", "path_rad", "core_rad", "redshift", "command", "manifest")


def saved_about(movie: Movie) -> dict[str, Any]:
    """Empty unless the measurements beside the movie are its own."""
    try:
        saved = read_json(movie.path.with_name("measurements.json"))
    except OSError, ValueError:
        return {}
    own = isinstance(saved, dict) and saved.get("mjd") == movie.times_mjd.tolist()
    return {key: saved.get(key) for key in ABOUT} if own else {}


def measurements_of(movie: Movie, about: Mapping[str, Any]) -> Measurements:
    return Measurements(movie, about.get("path_rad"), about.get("core_rad"), about.get("redshift"))
