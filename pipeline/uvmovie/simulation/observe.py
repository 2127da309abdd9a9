"""Observing a known movie: UVFITS files, the truth, and a manifest that images them."""

import tempfile
from collections.abc import Mapping, Sequence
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
from uvmovie.campaign.mounts import candidate_mounts, feed_angles
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.errors import InputError
from uvmovie.products.moviefile import create_movie
from uvmovie.products.result import Result
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.skies import SKIES, grid_of
from uvmovie.simulation.spectral import SPECTRAL_SKIES, SpectralSky, draw_jet
from uvmovie.storage import write_text
from uvmovie.units import angle_unit
from uvmovie.values import PathLike, as_path, listed, number, whole
from uvmovie.workflow.folder import Folder
from uvmovie.workflow.plan import MANIFEST_FILE, Plan
from uvmovie.workflow.stages import run_stage
from uvops.fourier import FourierOperator
from uvops.grid import Grid
from uvops.jones import Complex, response

Movie = NDArray[np.float64]
BUILT_IN = (*SKIES, *SPECTRAL_SKIES)
# The scatter of the real and imaginary parts of D_R and D_L.
LEAKAGE = 0.02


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
    `jet-bands` and the polarised `jet-faraday` have a spectrum, and each band comes self-calibrated on its own core.
    """
    out, random = as_path(out), np.random.default_rng(whole("The seed", seed, 0))
    gains = number("gains", gains, 0, 1)
    if like is not None and (array or frames is not None):
        raise InputError("The files given as like already fix the array and the frames. Leave out one or the other.")
    given = None if isinstance(sky, str) and sky in BUILT_IN else _open_movie(sky)
    spectral = given is None and sky in SPECTRAL_SKIES
    inputs = [Result(sky).path] if given and not hasattr(sky, "psize") else []
    with tempfile.TemporaryDirectory() as work:
        if like is None:
            usual = "vlba" if spectral or sky == "jet" else "eht2017"
            plan, (data, flux) = None, _named_array(array or usual, frames, given, spectral)
        else:
            plan = prepare(like, work)
        with Folder(out, "simulation", inputs + (plan.inputs if plan else [])).replacing([MANIFEST_FILE]) as scratch:
            framing = "epoch"
            if plan is not None:
                data, framing = _real_coverage(plan)
                flux = float(np.quantile(np.abs(data.vis[~data.intra_site]), 0.98)) * 1.3
            if spectral:
                jet = draw_jet(sky, data.uv_distance.max(), _bands_hz(data), _progress(data), flux, random)
                write_jet(scratch, data, jet, gains, random, framing)
            else:
                grid, movie = _sky_for(data, sky, given, flux, random)
                write_campaign(scratch, observe(data, grid, movie, gains, random), grid, movie, gains > 0, framing)
    return out / MANIFEST_FILE


def _progress(data: Visibilities) -> NDArray[np.float64]:
    elapsed = data.frame_mjd - data.frame_mjd[0]
    return elapsed / (elapsed[-1] or 1)


def _bands_hz(data: Visibilities) -> NDArray[np.float64]:
    band = data.observing_band
    return np.bincount(band, data.frequency_hz) / np.bincount(band)


def _sky_for(data: Visibilities, sky: Any, given: Any, flux: float, random: np.random.Generator) -> tuple[Grid, Movie]:
    progress = _progress(data)
    if given is None:
        return draw_sky(sky, data.uv_distance.max(), progress, flux, random)
    grid, stored, times = given
    limits.check_movie("The simulation", len(progress), grid.pixels, len(_bands_hz(data)))
    return grid, np.array([at_time(stored, times, times[0] + share * np.ptp(times)) for share in progress], float)


def draw_sky(
    name: str, max_uv: float, progress: NDArray[np.float64], flux: float, random: np.random.Generator
) -> tuple[Grid, Movie]:
    sky, beams = SKIES[name]
    grid = grid_of(beams, max_uv, 64 if beams < 8 else 128)
    limits.check_movie(name, len(progress), grid.pixels)
    movie = sky(place_of(grid, *np.indices((grid.pixels,) * 2)) * max_uv, progress[:, None, None], random)
    return grid, movie * flux * len(movie) / movie.sum()


def _stokes(data: Visibilities, movie: Movie) -> Movie:
    """(S, B, T, N, N). A movie (T, N, N) is the total intensity of every band."""
    return movie if movie.ndim == 5 else np.broadcast_to(movie, (1, len(_bands_hz(data)), *movie.shape))


def observe(
    data: Visibilities,
    grid: Grid,
    movie: Movie,
    gains: float,
    random: np.random.Generator,
    centres_rad: NDArray[np.float64] | None = None,
    feeds: Complex | None = None,
) -> Visibilities:
    """Half of each gain's variance lasts for an epoch, and half changes from scan to scan.

    With `centres_rad` (B, 2), each band is as if self-calibrated about that place: its phases are not random, but as
    wrong as the passing amplitudes. A polarised movie is seen through `feeds` (B, stations, 3), which are TERMS.
    """
    stokes, band = _stokes(data, movie), data.observing_band
    frames = stokes.shape[2]
    options: dict[str, Any] = {"backend": "nufft", "dtype": torch.float64, "frames": frames * stokes.shape[1]}
    operator = FourierOperator(grid, data.uv, band * frames + data.frame, **options)
    vis = np.stack([operator(torch.tensor(planes).flatten(0, 1)).numpy() for planes in stokes], 1)
    weights = data.weights[:, :1]
    if len(stokes) > 1:
        vis, weights = _products(data, vis, feeds), weights * [1, 0.5, 0.5, 1]
    if gains:
        cell, track, size = data.cell, data.track, len(data.stations)
        lasting, passing = (random.normal(0, gains / np.sqrt(2), (group.max() + 1, size)) for group in (track, cell))
        if centres_rad is None:
            phases = random.uniform(0, 2 * np.pi, passing.shape)
        else:
            phases = random.normal(0, gains / np.sqrt(2), passing.shape)
            vis = vis * np.exp(-2j * np.pi * (data.uv * centres_rad[band]).sum(1))[:, None]
        first, second = (np.exp(lasting[track, k] + passing[cell, k] + 1j * phases[cell, k]) for k in data.pairs.T)
        vis = vis * (first * second.conj())[:, None]
    vis = vis + weights**-0.5 * (random.normal(size=(*vis.shape, 2)) @ [1, 1j])
    return replace(data, correlations=vis, weights=weights, source=replace(data.source, name="simulated"))


def _products(data: Visibilities, stokes: Complex, feeds: Complex | None) -> Complex:
    """I, RL, LR and V (M, 4) from the visibilities of I, Q and U, on circular feeds whose rotation was removed."""
    terms = np.zeros((len(data), 2, 3), complex) if feeds is None else feeds[data.observing_band[:, None], data.pairs]
    mounted = next(iter(candidate_mounts(data.stations, {}).values()))
    rotation = feed_angles(mounted, data.source, data.time_mjd, data.pairs)
    return (response(terms, rotation, np.zeros(rotation.shape, bool))[..., :3] @ stokes[..., None])[..., 0]


def write_jet(
    out: Path, data: Visibilities, jet: SpectralSky, gains: float, random: np.random.Generator, frames: str = "epoch"
) -> Path:
    """Observe a jet in several bands. Unless the data are calibrated, each band has its own centre and leakages."""
    feeds, truths = None, dict[str, NDArray[Any]](jet.maps)
    if gains and len(jet.stokes) > 1:
        parts = random.normal(0, LEAKAGE, (len(jet.cores_rad), len(data.stations), 6))
        feeds = parts.view(np.complex128) * [1, 1, 0]
        truths = truths | {"leakages": feeds[..., :2]}
    seen = observe(data, jet.grid, jet.stokes, gains, random, jet.cores_rad, feeds)
    return write_campaign(out, seen, jet.grid, jet.stokes, gains > 0, frames, truths | {"cores_rad": jet.cores_rad})


def write_campaign(
    out: Path,
    data: Visibilities,
    grid: Grid,
    movie: Movie,
    uncalibrated: bool,
    frames: str = "epoch",
    truths: Mapping[str, NDArray[Any]] | None = None,
) -> Path:
    """Return the manifest's path. truth.h5 holds the middle band, as movie.h5 does, and any other `truths`."""
    stokes, bands_hz, band = _stokes(data, movie), _bands_hz(data), data.observing_band
    own = [(f"truth-{hz / 1e9:.4g}GHz.h5", k) for k, hz in enumerate(bands_hz)] * (len(bands_hz) > 1)
    for name, k in [("truth.h5", len(bands_hz) // 2), *own]:
        where = data.source, grid, data.frame_mjd, bands_hz[k], fitted_beam(data.uv[band == k])
        with create_movie(out / name, *where, {}) as file:
            file.update(zip("IQU", stokes[:, k].astype(np.float32), strict=False))
            file.update(truths if truths and name == "truth.h5" else {})
    track = data.track
    for index in range(track.max() + 1):
        write_uvfits(out / f"epoch{index:04}.uvfits", data.select(track == index), "Simulated by uvmovie")
    unit, size = angle_unit(grid.fov_rad)
    manifest: dict[str, Any] = {
        "files": ["epoch*.uvfits"],
        "calibration": "uncalibrated" if uncalibrated else "calibrated",
        "frames": frames,
    }
    manifest |= {"stokes": "IQU", "feed_rotation": "removed"} if len(stokes) > 1 else {}
    manifest |= {
        "averaging": "none",
        "noise_scale": 1,
        "image": {"fov": f"{grid.fov_rad / size:.10g} {unit}", "pixels": grid.pixels},
    }
    write_text(out / MANIFEST_FILE, yaml.safe_dump(manifest, sort_keys=False))
    return out / MANIFEST_FILE


def _open_movie(sky: Any) -> tuple[Grid, Movie, NDArray[np.float64]]:
    if hasattr(sky, "frames") and hasattr(sky, "psize"):
        side = max(sky.xdim, sky.ydim)
        frames = squared(np.reshape(sky.frames, (-1, sky.ydim, sky.xdim)), side)
        grid, times = Grid(side, side * sky.psize), np.asarray(sky.times) / 24
    elif as_path(sky).exists():
        result = Result(sky)
        grid, frames, times = result.grid, result.read("I"), result.times_mjd
    else:
        raise InputError(f"{sky}: no such file or built-in sky. The skies are {', '.join(BUILT_IN)}.")
    if not np.isfinite(frames).all():
        raise InputError(f"{sky}: some of its pixels are not numbers. Set them to zero.")
    return grid, frames, times


def _named_array(name: str, frames: Any, given: Any, in_bands: bool) -> tuple[Visibilities, float]:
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
    return (array.coverage_in_bands if in_bands else array.coverage)(days), array.flux_jy


def _real_coverage(plan: Plan) -> tuple[Visibilities, str]:
    run_stage(plan, "ingest")
    run_stage(plan, "operators")
    frames = plan.manifest.frames
    return visibilities.load(plan.at(plan.campaign_file))[0], frames if isinstance(frames, str) else f"{frames:g} s"
