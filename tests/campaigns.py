"""Simulated campaigns, and fitting them in this process with nothing drawn."""

from dataclasses import replace

import numpy as np
import torch

import uvmovie
from uvmovie.api import prepare
from uvmovie.campaign import visibilities
from uvmovie.campaign.manifest import parse_manifest
from uvmovie.campaign.observation import observation_of
from uvmovie.imaging.member import Member
from uvmovie.model.choose import choose_model
from uvmovie.model.interferometer import Interferometer
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.observe import draw_sky, observe, write_campaign
from uvmovie.workflow.saved import load
from uvmovie.workflow.stages import run_stage


def simulated(sky, frames, gains, random, array="eht2017"):
    """The visibilities, grid and movie of a built-in sky, a day apart."""
    coverage = ARRAYS[array].coverage(np.arange(float(frames)))
    grid, movie = draw_sky(sky, coverage.uv_distance.max(), np.linspace(0, 1, frames), 0.6, random)
    return observe(coverage, grid, movie, gains, random), grid, movie


def written(folder, data, grid, movie, uncalibrated):
    write_campaign(folder, data, grid, movie, uncalibrated)
    return folder / "campaign.yaml"


def campaign(folder, sky, frames, gains, spoil=None, claim_calibrated=False):
    """`spoil(data, random)` gives the size, in sigmas, of an error that is added to each visibility."""
    random = np.random.default_rng(5)
    data, grid, movie = simulated(sky, frames, gains, random)
    if spoil:
        noise = data.sigma * np.exp(2j * np.pi * random.random(len(data)))
        data = with_vis(data, data.vis + spoil(data, random) * noise)
    return written(folder, data, grid, movie, gains > 0 and not claim_calibrated)


def with_vis(data, vis):
    return replace(data, correlations=vis[:, None])


def corrupted(data, gains):
    """`gains` is (cells, stations)."""
    first, second = (gains[data.cell, k] for k in data.pairs.T)
    return with_vis(data, data.vis * first * second.conj())


def thermal_noise(data, random):
    return data.sigma * (random.normal(size=(len(data), 2)) @ [1, 1j])


def gaussians(uv, parts):
    """The visibilities of round Gaussians, each given by its place (east, north) and sigma in radians, and its flux."""
    return sum(
        flux * np.exp(2j * np.pi * uv @ place - 2 * (np.pi * sigma) ** 2 * (uv**2).sum(1))
        for place, sigma, flux in parts
    )


def modelled(data, grid, **settings):
    """The model that these manifest keys give before any fit, and the array that it is seen through."""
    manifest = parse_manifest({"files": "x"} | settings, "test")
    observation = observation_of(data, manifest)
    return choose_model(observation, manifest, grid), Interferometer(observation)


def _staged(inputs, out, preset, settings, fit):
    plan = prepare(inputs, out, preset=preset, settings=settings, device="cpu")
    try:
        run_stage(plan, "ingest")
        run_stage(plan, "operators")
        if fit:
            for index in range(plan.recipe.members):
                run_stage(plan, "fit", index)
            run_stage(plan, "combine")
    finally:
        torch.set_flush_denormal(False)
    return plan


def fitted(inputs, out, preset="quick", **settings):
    """The movie and its checks. A run's video and report take longer than a small fit, and are left out."""
    return uvmovie.open(_staged(inputs, out, preset, settings, fit=True).at("movie.h5"))


def member(inputs, out, recipe, **settings):
    plan = _staged(inputs, out, "quick", settings, fit=False)
    data = observation_of(visibilities.load(plan.at(plan.campaign_file))[0], plan.manifest)
    return Member(load(plan.setup_file), Interferometer(data), recipe, 0, 0)


def findings(result):
    verdict = result.checks["verdict"]
    return verdict["level"], {finding["code"]: finding["text"] for finding in verdict["findings"]}
