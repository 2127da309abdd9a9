"""An assembled campaign and its manifest -> the problem that inference solves."""

import os
from typing import Any

import numpy as np
import torch

from uvmovie.campaign import visibilities
from uvmovie.campaign.assemble import zero_spacing
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.mounts import candidate_mounts, feed_angles
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.errors import InputError
from uvmovie.inference.problem import CrossHands, Problem
from uvmovie.workflow.plan import Plan
from uvops.grid import Grid
from uvops.scattering import SGRA, sgra_size_rad


def choose_device(name: str) -> str:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name != "cpu":
        if (torch.device(name).index or 0) >= torch.cuda.device_count():
            raise InputError(
                f"torch {torch.__version__} finds no device {name}. Install its CUDA build, or use --device cpu."
            )
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    return name


def load_campaign(plan: Plan) -> tuple[Visibilities, Grid, dict[str, Any]]:
    data, notes = visibilities.load(plan.at(plan.campaign_file))
    return data, Grid(**notes["grid"]), notes


def pose(data: Visibilities, grid: Grid, manifest: Manifest, device: str = "cpu") -> Problem:
    total, compact, frames = zero_spacing(data, grid), manifest.compact_flux, int(data.frame.max()) + 1
    sigma, response, intra_site = data.sigma, None, data.sees_a_point(grid.fov_rad)
    if manifest.scattering == "sgra":
        response = SGRA.blur(data.uv, data.frequency_hz)
        flux = np.quantile(np.abs(data.vis), 0.98) if total is None else total.mean()
        size_rad = sgra_size_rad(data.frequency_hz.mean())
        sigma = np.hypot(sigma, SGRA.refractive_noise(data.uv, data.frequency_hz, flux, size_rad))
    known = np.full(frames, compact) if isinstance(compact, float) else total if compact == "light curve" else None
    priors = manifest.gain_priors
    return Problem(
        grid=grid,
        times=data.frame_mjd,
        uv=data.uv,
        frame=data.frame,
        vis=data.vis,
        sigma=sigma,
        pairs=data.pairs,
        cell=data.cell,
        track=data.track,
        intra_site=intra_site,
        gain_priors=np.array([priors.get(name, priors.get("DEFAULT", np.nan)) for name in data.names]),
        calibrated=manifest.calibration == "calibrated",
        systematic=manifest.systematic_noise,
        response=response,
        zero_spacing=total,
        flux=known,
        extended=False if total is None else None if compact is None else isinstance(compact, float),
        cross=None if manifest.stokes == "I" else _cross_hands(data, manifest),
        device=device,
    )


def _cross_hands(data: Visibilities, manifest: Manifest) -> CrossHands:
    tables, weights = candidate_mounts(data.stations, manifest.mounts), data.weights[:, 1:]
    return CrossHands(
        data.correlations[:, 1:],
        np.where(weights > 0, weights.clip(1e-300) ** -0.5, np.inf),
        {name: feed_angles(stations, data.source, data.time_mjd, data.pairs) for name, stations in tables.items()},
        np.array([station.linear_feeds for station in data.stations]),
        len(manifest.stokes) - 1,
    )
