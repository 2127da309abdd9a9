"""Several bands: the spectral index and the Faraday rotation where the data fix them, and the core shift."""

from typing import Any

import numpy as np

from uvmovie.analysis.components import decompose
from uvmovie.analysis.intervals import Interval, spread, student
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import MAS
from uvmovie.analysis.sampling import Array, restore, sample
from uvmovie.units import LIGHT_M_PER_S

FAINTEST_SIGMAS = 5
# The unresolved start of the jet pulls on a core's Gaussian by about this much, alike in every epoch and sample.
BLENDING_BEAMS = 0.02
# The largest one-sigma errors at which maps are shown: of the Faraday rotation across the bands, and of each map.
WORST_TURN_RAD = 0.5
WORST = {"spectral_index": 0.3, "intrinsic_angle": 20.0}


def fixed(movie: Movie, name: str) -> Array:
    """(T, N, N): spectral_index, rotation_measure or intrinsic_angle, with NaN where the data do not fix it."""
    values, judged = movie.read(name), "spectral_index" if name == "spectral_index" else "intrinsic_angle"
    frames = zip(movie.read("I"), movie.noise_jy, strict=True)
    shown = np.array([restore(frame, movie.grid, movie.beam) > FAINTEST_SIGMAS * noise for frame, noise in frames])
    if f"{judged}_std" in movie:
        shown &= movie.read(f"{judged}_std") < WORST[judged]
    if judged == "intrinsic_angle" and "rotation_measure_std" in movie and len(bands := movie.bands) > 1:
        # An angle that may have wrapped between the bands shows in the error of its slope.
        span_m2 = np.ptp([(LIGHT_M_PER_S / band.frequency_hz) ** 2 for band in bands])
        shown &= movie.read("rotation_measure_std") * span_m2 < WORST_TURN_RAD
    return np.where(shown, values, np.nan)


def index_at(movie: Movie, places: Array) -> tuple[Array, Array]:
    """(T, places) each: the index at those places, and its one-sigma error. Both are NaN where they are not known."""
    index = sample(fixed(movie, "spectral_index"), movie.grid, places)
    if "spectral_index_std" not in movie:
        return index, np.full_like(index, np.nan)
    return index, sample(movie.read("spectral_index_std"), movie.grid, places) + 0 * index


def core_shift(movie: Movie, downstream: complex) -> list[dict[str, Any]]:
    """A row for each band: how far its core lies `downstream` (a unit vector) of the highest band's.

    The interval adds the posterior samples, the error of the core's Gaussian, and the scatter between epochs.
    """
    cores = [(band, found) for band in movie.bands if (found := decompose(band, band.read("I"))) is not None]
    if len(cores) < 2:
        return []
    rows, (top, reference) = [], cores[-1]
    for band, found in cores[:-1]:
        shifts = (found.core_rad - np.interp(band.times_mjd, top.times_mjd, reference.core_rad)) / downstream
        count = min(band.sample_count, top.sample_count)
        draws = (found.core_draws[:count].mean(1) - reference.core_draws[:count].mean(1)) / downstream
        blending = BLENDING_BEAMS * np.hypot(band.resolution_rad, top.resolution_rad)
        misfit, row = np.sqrt(found.core_misfit.mean() ** 2 + reference.core_misfit.mean() ** 2 + blending**2), {}
        for name, part in (("shift_mas", np.real), ("sideways_mas", np.imag)):
            scatter = student(len(band) - 1) * part(shifts).std(ddof=1) / np.sqrt(len(band)) if len(band) > 1 else 0
            half = np.hypot(spread(part(draws), misfit), scatter)
            row[name] = Interval.about(part(shifts).mean(), half).times(1 / MAS)
        rows.append({"frequency_hz": band.frequency_hz, "reference_hz": top.frequency_hz} | row)
    return rows
