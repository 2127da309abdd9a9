"""Scoring a result against the movie that was simulated."""

from typing import Any

import numpy as np

from uvmovie.analysis.sampling import Array, place_of, sample
from uvmovie.errors import InputError
from uvmovie.products.result import Result
from uvmovie.values import PathLike, as_path
from uvmovie.workflow.folder import plot_file
from uvops.grid import Grid
from uvops.shifts import best_shift, shifted

BRIGHT = 0.1


def _open(movie: PathLike | Result) -> Result:
    if isinstance(movie, Result):
        return movie
    path = as_path(movie)
    return Result(path / "truth.h5" if (path / "truth.h5").exists() else path)


def _regridded(frames: Array, old: Grid, new: Grid) -> Array:
    if old.pixels == new.pixels and np.isclose(old.fov_rad, new.fov_rad, rtol=1e-4, atol=0):
        return frames
    split = int(np.ceil(new.pixel_rad / old.pixel_rad))
    fine = Grid(new.pixels * split, new.fov_rad)
    places, shape = place_of(fine, *np.indices((fine.pixels,) * 2)), (new.pixels, split, new.pixels, split)
    return (
        np.array([sample(f, old, places).reshape(shape).sum((1, 3)) for f in frames])
        * (fine.pixel_rad / old.pixel_rad) ** 2
    )


def matched_truth(truth: Result, result: Result) -> Array:
    """The true frames nearest in time to the result's, on its grid."""
    times, true_times = result.times_mjd, truth.times_mjd
    reach = max(np.ptp(true_times), 1)
    if times[0] > true_times[-1] + reach or times[-1] < true_times[0] - reach:
        raise InputError(f"{truth.path}: its dates are far from the result's. Give the truth.h5 that simulate wrote.")
    frames = truth.read("I")[np.abs(times[:, None] - true_times).argmin(1)].astype(float)
    return _regridded(frames, truth.grid, result.grid)


def psnr(truth: Array, movie: Array) -> float:
    """The mean over frames in dB, the peak being each true frame's."""
    return float(np.mean(10 * np.log10(truth.max((1, 2)) ** 2 / (((movie - truth) ** 2).mean((1, 2)) + 1e-60))))


def _correlation(first: Array, second: Array) -> float:
    a, b = (x - x.mean((1, 2), keepdims=True) for x in (first, second))
    return float(np.mean((a * b).sum((1, 2)) / (np.sqrt((a * a).sum((1, 2)) * (b * b).sum((1, 2))) + 1e-18)))


def compare(truth: PathLike | Result, result: PathLike | Result, plot: PathLike | None = None) -> dict[str, Any]:
    """psnr, correlation, motion (the correlation once each movie's mean is taken away) and flux (a ratio);
    with error bars, coverage (bright true pixels within two sigma) and width (sigma over the rms error)."""
    truth, result = _open(truth), result if isinstance(result, Result) else Result(as_path(result))
    true, movie = matched_truth(truth, result), result.read("I").astype(float)
    shift = best_shift(true, movie)
    movie = shifted(movie, shift)
    scores = {"psnr": psnr(true, movie), "correlation": _correlation(true, movie)}
    scores |= {
        "motion": _correlation(true - true.mean(0), movie - movie.mean(0)),
        "flux": float(movie.sum() / true.sum()),
    }
    if "I_std" in result:
        bright = true > BRIGHT * true.max((1, 2), keepdims=True)
        spread, error = shifted(result.read("I_std"), shift)[bright], (movie - true)[bright]
        scores |= {
            "coverage": float(np.mean(np.abs(error) <= 2 * spread)),
            "width": float(spread.mean() / np.sqrt(np.mean(error**2))),
        }
    with plot_file(plot, "comparison-plot", [truth.path, result.path]) as picture:
        if picture is not None:
            from uvmovie.simulation.sheet import write_sheet

            write_sheet(picture, result, {"truth": shifted(true, -shift), "result": result.read("I")})
    return {name: round(value, 4) for name, value in scores.items()}
