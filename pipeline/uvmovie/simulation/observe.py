"""Observing a known movie: UVFITS files, the truth, and a manifest that images them."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from numpy.typing import NDArray

from uvmovie import limits
from uvmovie.analysis.beam import fitted_beam
from uvmovie.analysis.interpolation import at_time
from uvmovie.analysis.movie import squared
from uvmovie.analysis.sampling import place_of
from uvmovie.api import prepare
from uvmovie.campaign import visibilities
from uvmovie.campaign.export import write_uvfits
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.errors import InputError
from uvmovie.products.moviefile import create_movie
from uvmovie.products.result import Result
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.skies import SKIES
from uvmovie.storage import write_text
from uvmovie.units import angle_unit
from uvmovie.values import PathLike, as_path, listed, number, whole
from uvmovie.workflow.folder import Folder
from uvmovie.workflow.plan import MANIFEST_FILE, Plan
from uvmovie.workflow.stages import run_stage
from uvops.fourier import FourierOperator
from uvops.grid import Grid

Movie = NDArray[np.float64]


def simulate(
    sky: Any,
    out: PathLike,
    *,
    like: Any = None,
    array: str | None = None,
    frames: int | Sequence[float] | None = None,
    gains: float = 0.1,
    seed: int = 0,
) -> Path:
    """Write a simulated campaign into `out`, and return its manifest's path.

    `sky` is a built-in's name, an ehtim Movie or its HDF5 file; a movie is stretched in time to span the data.
    Coverage, noise and frames come from `like` (files or a manifest), or from `array`, for a number of `frames`
    or for a list of their days. `gains` is the error of the amplitudes; unless it is 0, phases are random.
    """
    out, random = as_path(out), np.random.default_rng(whole("The seed", seed, 0))
    gains = number("gains", gains, 0, 1)
    if like is not None and (array or frames is not None):
        raise InputError("The files given as like already fix the array and the frames. Leave out one or the other.")
    given = None if isinstance(sky, str) and sky in SKIES else _open_movie(sky)
    inputs = [Result(sky).path] if given and not hasattr(sky, "psize") else []
    with tempfile.TemporaryDirectory() as work:
        if like is None:
            plan, (data, flux) = None, _named_array(array or ("vlba" if sky == "jet" else "eht2017"), frames, given)
        else:
            plan = prepare(like, work)
        with Folder(out, "simulation", inputs + (plan.inputs if plan else [])).replacing([MANIFEST_FILE]) as scratch:
            framing = "epoch"
            if plan is not None:
                data, framing = _real_coverage(plan)
                flux = float(np.quantile(np.abs(data.vis[~data.intra_site]), 0.98)) * 1.3
            grid, movie = _sky_for(data, sky, given, flux, random)
            write_campaign(scratch, observe(data, grid, movie, gains, random), grid, movie, gains > 0, framing)
    return out / MANIFEST_FILE


def _sky_for(data: Visibilities, sky: Any, given: Any, flux: float, random: np.random.Generator) -> tuple[Grid, Movie]:
    elapsed = data.frame_mjd - data.frame_mjd[0]
    progress = elapsed / (elapsed[-1] or 1)
    if given is None:
        return draw_sky(sky, data.uv_distance.max(), progress, flux, random)
    grid, stored, times = given
    limits.check_movie("The simulation", len(progress), grid.pixels)
    return grid, np.array([at_time(stored, times, times[0] + share * np.ptp(times)) for share in progress], float)


def draw_sky(
    name: str, max_uv: float, progress: NDArray[np.float64], flux: float, random: np.random.Generator
) -> tuple[Grid, Movie]:
    sky, beams = SKIES[name]
    unit = angle_unit(beams / max_uv)[1]
    grid = Grid(64 if beams < 8 else 128, float(f"{beams / max_uv / unit:.2g}") * unit)
    limits.check_movie(name, len(progress), grid.pixels)
    movie = sky(place_of(grid, *np.indices((grid.pixels,) * 2)) * max_uv, progress[:, None, None], random)
    return grid, movie * flux * len(movie) / movie.sum()


def observe(data: Visibilities, grid: Grid, movie: Movie, gains: float, random: np.random.Generator) -> Visibilities:
    """Half of each gain's variance lasts for an epoch, and half changes from scan to scan."""
    vis = FourierOperator(grid, data.uv, data.frame, backend="nufft", dtype=torch.float64)(
        torch.from_numpy(movie)
    ).numpy()
    if gains:
        cell, track, size = data.cell, data.track, len(data.stations)
        lasting, passing = (random.normal(0, gains / np.sqrt(2), (group.max() + 1, size)) for group in (track, cell))
        phases = random.uniform(0, 2 * np.pi, passing.shape)
        first, second = (np.exp(lasting[track, k] + passing[cell, k] + 1j * phases[cell, k]) for k in data.pairs.T)
        vis = vis * first * second.conj()
    vis = vis + data.sigma * (random.normal(size=(len(data), 2)) @ [1, 1j])
    return replace(
        data, correlations=vis[:, None], weights=data.weights[:, :1], source=replace(data.source, name="simulated")
    )


def write_campaign(
    out: Path, data: Visibilities, grid: Grid, movie: Movie, uncalibrated: bool, frames: str = "epoch"
) -> None:
    with create_movie(
        out / "truth.h5", data.source, grid, data.frame_mjd, data.frequency_hz.mean(), fitted_beam(data.uv), {}
    ) as file:
        file["I"] = movie.astype(np.float32)
    track = data.track
    for index in range(track.max() + 1):
        write_uvfits(out / f"epoch{index:04}.uvfits", data.select(track == index), "Simulated by uvmovie")
    unit, size = angle_unit(grid.fov_rad)
    manifest: dict[str, Any] = {
        "files": ["epoch*.uvfits"],
        "calibration": "uncalibrated" if uncalibrated else "calibrated",
        "frames": frames,
    }
    manifest |= {
        "averaging": "none",
        "noise_scale": 1,
        "image": {"fov": f"{grid.fov_rad / size:.10g} {unit}", "pixels": grid.pixels},
    }
    write_text(out / MANIFEST_FILE, yaml.safe_dump(manifest, sort_keys=False))


def _open_movie(sky: Any) -> tuple[Grid, Movie, NDArray[np.float64]]:
    if hasattr(sky, "frames") and hasattr(sky, "psize"):
        side = max(sky.xdim, sky.ydim)
        frames = squared(np.reshape(sky.frames, (-1, sky.ydim, sky.xdim)), side)
        grid, times = Grid(side, side * sky.psize), np.asarray(sky.times) / 24
    elif as_path(sky).exists():
        result = Result(sky)
        grid, frames, times = result.grid, result.read("I"), result.times_mjd
    else:
        raise InputError(f"{sky}: no such file or built-in sky. The skies are {', '.join(SKIES)}.")
    if not np.isfinite(frames).all():
        raise InputError(f"{sky}: some of its pixels are not numbers. Set them to zero.")
    return grid, frames, times


def _named_array(name: str, frames: Any, given: Any) -> tuple[Visibilities, float]:
    if name.lower() not in ARRAYS:
        raise InputError(
            f"There is no array {name!r}. Choose from {', '.join(ARRAYS)}, or give real files with --like."
        )
    array, frames = ARRAYS[name.lower()], frames if frames is not None else len(given[1]) if given else 20
    if np.ndim(frames) == 0:
        count = whole("frames", frames, 1)
        limits.check_movie(name, count, 1)
        days = np.arange(count) * array.cadence_days
    else:
        limits.check_movie(
            name, len(frames := listed(frames.to_value("day") if hasattr(frames, "unit") else frames)), 1
        )
        days = np.sort([number("A day in frames", day, -10_000, 36_500) for day in frames])
        if not len(days) or (np.diff(days) < 1).any():
            raise InputError("The days in frames must be at least one, and a day or more apart. Give others.")
    return array.coverage(days), array.flux_jy


def _real_coverage(plan: Plan) -> tuple[Visibilities, str]:
    run_stage(plan, "ingest")
    run_stage(plan, "operators")
    frames = plan.manifest.frames
    return visibilities.load(plan.at(plan.campaign_file))[0], frames if isinstance(frames, str) else f"{frames:g} s"
