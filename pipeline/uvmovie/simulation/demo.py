"""The experiment of Gao et al. (2023): an evolving black hole, seen by the EHT at 32 dB."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uvmovie.analysis.sampling import low_pass
from uvmovie.api import run
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.compare import compare, psnr
from uvmovie.simulation.observe import draw_sky, observe, write_campaign
from uvmovie.simulation.sheet import write_sheet
from uvmovie.storage import write_json
from uvmovie.workflow.folder import claim

FRAMES, SNR_DB = 60, 32


def run_demo(out: Path, preset: str, cores: int | None, seed: int, device: str) -> dict[str, Any]:
    claim(out)
    array, random = ARRAYS["eht2017"], np.random.default_rng(seed)
    data = array.coverage(np.arange(FRAMES) * array.cadence_days)
    longest = data.uv_distance.max()
    grid, movie = draw_sky("black-hole", longest, np.linspace(0, 1, FRAMES), array.flux_jy, random)
    signal = np.mean(np.abs(observe(replace(data, weights=data.weights * 1e12), grid, movie, 0, random).vis) ** 2)
    data = replace(data, weights=np.full_like(data.weights, 2 * 10 ** (SNR_DB / 10) / signal))
    manifest = write_campaign(
        out / "simulation", observe(data, grid, movie, 0, random), grid, movie, uncalibrated=False
    )
    result = run(manifest, out, preset=preset, cores=cores, seed=seed, device=device)
    target = low_pass(movie, grid, longest)
    rows = {"truth": movie, "low-pass target": target, "dirty image": None, "uvmovie": result.read("I")}
    write_sheet(out / "demo.png", result, rows)
    scores = {**compare(manifest.parent, result), "target_psnr": psnr(movie, target)}
    write_json(out / "demo.json", scores)
    return scores
