"""Measuring a polarised movie. Its frames are complex, Q + iU, and the electric vector lies at half their phase."""

from typing import Any

import numpy as np

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.sampling import Array, blur, place_of
from uvops.grid import Grid

COLUMNS = ("net_fraction", "mean_fraction", "evpa_deg", "beta2_amplitude", "beta2_deg", "circular_fraction")
# Angles that are measured as a multiple of themselves.
FOLDS = {"evpa_deg": 2, "mean_evpa_deg": 2}


def linear(result: Movie, sample: int | None = None) -> Array:
    q, u = (result.read(name) if sample is None else result.read(f"samples_{name}", sample) for name in "QU")
    return q + 1j * u


def blur_linear(frames: Array, grid: Grid, beam: Beam) -> Array:
    return blur(frames.real, grid, beam) + 1j * blur(frames.imag, grid, beam)


def measure(result: Movie, total: Array, centre: complex | None, sample: int | None) -> dict[str, Any]:
    """For each frame. Angles are unit complex numbers. The mean fraction is taken at the array's resolution, and
    beta_2 = sum of (Q + iU) exp(-2 i azimuth) over the flux, about `centre` or else the centroid."""
    frames, grid, flux = linear(result, sample), result.grid, total.sum((1, 2), dtype=float)
    places = place_of(grid, *np.indices(total.shape[1:]))
    centre = (places * total.sum(0)).sum() / flux.sum() if centre is None else centre
    net, beta = frames.sum((1, 2)) / flux, (frames * np.exp(-2j * np.angle(places - centre))).sum((1, 2)) / flux
    smooth = blur_linear(frames, grid, Beam(result.resolution_rad, result.resolution_rad, 0))
    numbers = {"net_fraction": np.abs(net), "mean_fraction": np.abs(smooth).sum((1, 2)) / flux}
    numbers |= {"evpa_deg": np.exp(1j * np.angle(net)), "beta2_amplitude": np.abs(beta)}
    numbers["beta2_deg"] = np.exp(1j * np.angle(beta))
    if "V" in result:
        circular = result.read("V") if sample is None else result.read("samples_V", sample)
        numbers["circular_fraction"] = circular.sum((1, 2)) / flux
    return numbers
