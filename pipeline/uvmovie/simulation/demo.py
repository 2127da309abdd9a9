"""The experiment of Gao et al. (2023): an evolving black hole, seen by the EHT at 32 dB."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uvmovie.analysis.sampling import low_pass
from uvmovie.api import execute, prepare
from uvmovie.products.result import Result
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.compare import compare, psnr
from uvmovie.simulation.observe import draw_sky, observe, write_campaign
from uvmovie.simulation.sheet import write_sheet
from uvmovie.storage import write_json
from uvmovie.workflow.batch import Batch
from uvmovie.workflow.folder import Folder, locked
from uvmovie.workflow.plan import MANIFEST_FILE, Request

FRAMES, SNR_DB = 60, 32


def run_demo(out: Path, preset: str, cores: int | None, seed: int, device: str) -> dict[str, Any]:
    Request.of_options(preset, seed, device)
    folder = Folder(out, "demo")
    folder.claim()
    folder.check({MANIFEST_FILE, *folder.ledger.files})
    array, random = ARRAYS["eht2017"], np.random.default_rng(seed)
    data = array.coverage(np.arange(FRAMES) * array.cadence_days)
    longest = data.uv_distance.max()
    grid, movie = draw_sky("black-hole", longest, np.linspace(0, 1, FRAMES), array.flux_jy, random)
    signal = np.mean(np.abs(observe(replace(data, weights=data.weights * 1e12), grid, movie, 0, random).vis) ** 2)
    data = replace(data, weights=np.full_like(data.weights, 2 * 10 ** (SNR_DB / 10) / signal))
    with Folder(out / "simulation", "simulation").replacing() as scratch:
        write_campaign(scratch, observe(data, grid, movie, 0, random), grid, movie, uncalibrated=False)
    plan = prepare(out / "simulation" / MANIFEST_FILE, out, preset=preset, seed=seed, device=device, kind="demo")
    execute([Batch.of(plan)], cores)
    result = Result(out)
    target = low_pass(movie, grid, longest)
    rows = {"truth": movie, "low-pass target": target, "dirty image": None, "uvmovie": result.read("I")}
    scores = {**compare(out / "simulation", result), "target_psnr": psnr(movie, target)}
    with locked(out), folder.staging(None) as scratch:
        write_sheet(scratch / "demo.png", result, rows)
        write_json(scratch / "demo.json", scores)
    return scores
