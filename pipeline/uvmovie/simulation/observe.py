"""Observing a known movie: UVFITS files, the truth, and a manifest that images them."""

import os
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
from uvmovie.storage import remove_stale, write_text
from uvmovie.units import angle_unit
from uvmovie.workflow.folder import claim
from uvmovie.workflow.stages import run_stage
from uvops.fourier import FourierOperator
from uvops.grid import Grid

Movie = NDArray[np.float64]


def simulate(
    sky: Any,
    out: str | os.PathLike[str],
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
    out, random = Path(out), np.random.default_rng(seed)
    if like is not None and (array or frames is not None):
        raise InputError("The files given as like already fix the array and the frames. Leave out one or the other.")
    given = None if isinstance(sky, str) and sky in SKIES else _open_movie(sky)
    if like is None:
        data, flux, framing = *_named_array(array or ("vlba" if sky == "jet" else "eht2017"), frames, given), "epoch"
    else:
        data, framing = _real_coverage(like)
        flux = float(np.quantile(np.abs(data.vis[~data.intra_site]), 0.98)) * 1.3
    elapsed = data.frame_mjd - data.frame_mjd[0]
    progress = elapsed / (elapsed[-1] or 1)
    if given is None:
        grid, movie = draw_sky(sky, data.uv_distance.max(), progress, flux, random)
    else:
        grid, stored, times = given
        movie = np.array([at_time(stored, times, times[0] + share * np.ptp(times)) for share in progress], float)
    return write_campaign(out, observe(data, grid, movie, gains, random), grid, movie, gains > 0, framing)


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
) -> Path:
    if (out / "campaign.yaml").exists() and not (out / "truth.h5").exists():
        raise InputError(f"{out}: it holds a campaign that was not simulated. Give a new or empty folder for --out.")
    claim(out)
    with create_movie(
        out / "truth.h5", data.source, grid, data.frame_mjd, data.frequency_hz.mean(), fitted_beam(data.uv), {}
    ) as file:
        file["I"] = movie.astype(np.float32)
    track, names = data.track, []
    for number in range(track.max() + 1):
        names.append(f"epoch{number:04}.uvfits")
        write_uvfits(out / names[-1], data.select(track == number), "Simulated by uvmovie")
    remove_stale(out, r"epoch\d{4}\.uvfits", names)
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
    write_text(out / "campaign.yaml", yaml.safe_dump(manifest, sort_keys=False))
    return out / "campaign.yaml"


def _open_movie(sky: Any) -> tuple[Grid, Movie, NDArray[np.float64]]:
    if hasattr(sky, "frames") and hasattr(sky, "psize"):
        frames = np.reshape(sky.frames, (-1, sky.ydim, sky.xdim))
        grid, times = Grid(sky.xdim, sky.xdim * sky.psize), np.asarray(sky.times) / 24
    elif Path(sky).exists():
        result = Result(sky)
        grid, frames, times = result.grid, result.read("I"), result.times_mjd
    else:
        raise InputError(f"{sky}: no such file or built-in sky. The skies are {', '.join(SKIES)}.")
    if frames.shape[1] != frames.shape[2]:
        raise InputError(f"{sky}: its frames are not square. Pad or regrid them.")
    return grid, frames, times


def _named_array(name: str, frames: int | Sequence[float] | None, given: Any) -> tuple[Visibilities, float]:
    if name.lower() not in ARRAYS:
        raise InputError(
            f"There is no array {name!r}. Choose from {', '.join(ARRAYS)}, or give real files with --like."
        )
    array, frames = ARRAYS[name.lower()], frames if frames is not None else len(given[1]) if given else 20
    limits.check_movie(name, frames if isinstance(frames, int) else len(frames), 1)
    days = np.arange(frames) * array.cadence_days if isinstance(frames, int) else np.sort(frames)
    return array.coverage(days), array.flux_jy


def _real_coverage(like: Any) -> tuple[Visibilities, str]:
    with tempfile.TemporaryDirectory() as scratch:
        plan = prepare(like, scratch)
        run_stage(plan, "ingest")
        run_stage(plan, "operators")
        frames = plan.manifest.frames
        return visibilities.load(plan.at(plan.campaign_file))[0], frames if isinstance(frames, str) else f"{frames:g} s"
