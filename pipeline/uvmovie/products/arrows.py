"""The flow as arrows, where the source is bright and its speed is over two sigma."""

from typing import NamedTuple

import numpy as np

from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import DAYS_PER_YEAR, MAS, UAS, round_down
from uvmovie.analysis.sampling import Array, place_of, restore

ARROW_COLOUR = "#7dff9b"


class Arrows(NamedTuple):
    """Tails and tips as north + i east in radians, and a key: a length and the speed that it stands for."""

    tails: Array
    tips: Array
    key_rad: float
    key_text: str


def flow_arrows(movie: Movie, faint: bool) -> Arrows | None:
    """For the middle frame's flow. With `faint`, they reach as far down as a logarithmic picture shows a jet."""
    flow, grid = movie.velocity(len(movie) // 2, significant=True), movie.grid
    if flow is None:
        return None
    mean = movie.read("I").mean(0)
    seen = restore(mean, grid, movie.beam) if faint else mean
    bright = seen > (10 * np.median(movie.noise_jy) if faint else 0.15 * seen.max())
    step = max(1, round(max(grid.pixels / 22, np.sqrt(bright.sum() / 40))))
    some = np.s_[step // 2 :: step, step // 2 :: step]
    shown = (bright & (flow != 0))[some]
    if not shown.any():
        return None
    tails, velocities = place_of(grid, *np.indices(flow.shape))[some][shown], flow[some][shown].astype(complex)
    fastest, span = np.abs(velocities).max(), np.ptp(movie.times_mjd)
    unit, size = ("µas an hour", 24 * UAS) if span < 1.5 else ("µas a day", UAS)
    unit, size = ("mas a year", MAS / DAYS_PER_YEAR) if movie.is_wide and span > 60 else (unit, size)
    days, key = 1.1 * step * grid.pixel_rad / fastest, round_down(fastest / size)
    return Arrows(tails, tails + velocities * days, key * size * days, f"{key:g} {unit}")
