"""The stage `combine`: members -> movie.h5 and its fit checks."""

import json
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from uvmovie import __version__
from uvmovie.analysis.beam import fitted_beam
from uvmovie.analysis.spread import Spread
from uvmovie.campaign.assemble import Choice
from uvmovie.campaign.calibrated import Leakage
from uvmovie.campaign.mounts import candidate_mounts
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.checks.verdict import VARIABLE_SIGMA, Evidence, judge
from uvmovie.inference.ensemble import Ensemble, Frames
from uvmovie.inference.problem import Calibration, Problem
from uvmovie.products.moviefile import create_movie
from uvmovie.storage import write_json
from uvmovie.workflow.crosshands import ObservedPolarisation
from uvmovie.workflow.members import median_fact, open_member, pooled_calibration, read
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.problems import load_campaign, pose
from uvmovie.workflow.progress import Report
from uvmovie.workflow.selfcal import Observed, write_gains, write_selfcal
from uvops.grid import Grid

PLOTTED_POINTS = 20_000


def combine(plan: Plan, report: Report) -> None:
    torch.set_num_threads(1)
    data, grid, notes = load_campaign(plan)
    problem, paths = pose(data, grid, plan.manifest), [plan.at(name) for name in plan.member_files]
    ensemble = Ensemble(
        [open_member(path) for path in paths], grid.pixels, problem.coarse_beams, not problem.calibrated
    )
    stokes, kept = ensemble.mean(), [ensemble.fits[k].facts for k in ensemble.groups[0]]
    movie, kept_paths = stokes[0], [paths[k] for k in ensemble.groups[0]]
    if problem.cross is not None:
        data.correlations[:, 0] -= np.mean([read(path, "leaked") for path in kept_paths], 0)
        problem = replace(problem, vis=data.vis)
    calibration = pooled_calibration(problem, kept_paths, kept)
    observed, provenance = Observed(data, problem, calibration, movie), _provenance(plan, kept[0])
    feeds = None
    polarisation: dict[str, Any] | None = None
    if problem.cross is not None:
        crossed = ObservedPolarisation(data, problem, calibration, stokes, kept)
        drawn = np.concatenate([read(paths[k], "feed_terms")[1:] for group in ensemble.groups for k in group])
        leakage = crossed.write_leakage(plan.at("leakage.csv"), drawn)
        mounted = candidate_mounts(data.stations, plan.manifest.mounts)[kept[0]["mounts"]]
        feeds = Leakage(crossed._instrument.by_track, mounted)
        polarisation = {"chi2": crossed.chi2(), "mounts": kept[0]["mounts"], "leakage": leakage}
        polarisation["stray_noise"] = crossed.stray.tolist()
    where = data.source, grid, data.frame_mjd, float(data.frequency_hz.mean()), fitted_beam(data.uv)
    with create_movie(plan.at("movie.h5"), *where, provenance) as file:
        file.update(zip("IQUV", stokes, strict=False))
        file["dirty"], file["dirty_beam"] = observed.dirty_images()
        motion_fixed = _write_errors(file, ensemble, stokes, grid, where[-1].mean_rad, report)
        for group in range(1, len(ensemble.groups)):
            file[f"alternatives/{group}"] = ensemble.mean(group)[0]
        _write_plotted(file, observed)
        sigma = median_fact(kept, "variability_sigma")
        gains = write_gains(plan.at("gains.csv"), observed)
        evidence = Evidence(
            fit=observed.comparison,
            grid=grid,
            mean_image=movie.mean(0),
            phase_coherence=problem.phase_coherence,
            outside=observed.residual_outside(),
            chi2_with_gains=observed.chi2_with_gains() if problem.calibrated else None,
            systematic=calibration.systematic if problem.systematic is None else None,
            pictures=len(ensemble.groups),
            jumps=any(facts.get("jumps") for facts in kept),
            last_change=max((facts["changes"] or [0])[-1] for facts in kept) if ensemble.sample_count else 0,
            variability_sigma=sigma,
            motion_fixed=motion_fixed,
            has_error_bars=ensemble.sample_count > 0,
            median_gains={name: gain["median"] for name, gain in gains.items()},
            cross_hand_chi2=polarisation["chi2"]["capped"] if polarisation else None,
            hands_aligned=notes["hands_aligned"],
        )
        checks = {
            "verdict": judge(evidence),
            "chi2": {**observed.comparison.summary(), "held_out": median_fact(kept, "held_out_chi2")},
            "systematic_noise": calibration.systematic,
            "variability": None
            if sigma is None
            else {"sigma": sigma, "variable": sigma >= VARIABLE_SIGMA, "motion_fixed": motion_fixed},
            "gains": gains,
            "polarisation": polarisation,
            "members": [fit.facts for fit in ensemble.fits],
            "pictures": ensemble.groups,
            "rejected_members": ensemble.rejected,
            "choices": notes["choices"]
            + [asdict(choice) for choice in _learned(plan, data, problem, calibration, movie)],
        }
        file["checks"] = json.dumps(checks)
        write_selfcal(plan, observed, feeds)
    write_json(plan.at("fit.json"), checks)


def _write_errors(
    file: h5py.File, ensemble: Ensemble, stokes: Frames, grid: Grid, resolution_rad: float, report: Report
) -> float | None:
    """Samples, spread and the map of variability. Returns the share of the motion that the data fix."""
    if not ensemble.sample_count:
        return None
    spreads = [Spread(movie, grid, resolution_rad) for movie in stokes]
    names = ("samples", "samples_Q", "samples_U", "samples_V")
    stacks = [
        file.create_dataset(name, (ensemble.sample_count, *stokes.shape[1:]), "f4") for name in names[: len(stokes)]
    ]
    for index, sample in enumerate(ensemble.samples()):
        for stack, spread, frames in zip(stacks, spreads, sample, strict=True):
            stack[index] = frames
            spread.add(frames)
        report(0.9 * index / ensemble.sample_count)
    file.update((f"{name}_std", spread.std()) for name, spread in zip("IQUV", spreads, strict=False))
    spread = spreads[0]
    if stokes.shape[1] == 1:
        return None
    file["variability"] = spread.variability()
    return spread.motion_fixed()


def _write_plotted(file: h5py.File, observed: Observed) -> None:
    """As many of the visibilities, closure phases and gains as a plot can show."""
    fit, data = observed.comparison, observed.data
    amplitudes = np.abs(observed.calibrated.vis), np.abs(observed.sky)
    tables = {
        "visibilities": np.c_[data.uv, *amplitudes, np.sqrt(fit.squares)],
        "closure_phases": fit.closure_phases,
        "gains": observed.gain_rows[:, [0, 2, 3]],
    }
    for name, table in tables.items():
        file[f"plotted/{name}"] = table[:: len(table) // PLOTTED_POINTS + 1]


def _learned(plan: Plan, data: Visibilities, problem: Problem, calibration: Calibration, movie: Frames) -> list[Choice]:
    choices, flux = [], float(movie.sum() / len(movie))
    if plan.manifest.compact_flux is None and problem.zero_spacing is not None:
        total = problem.zero_spacing.mean()
        why = f"the longer baselines are fitted by {flux:.2g} Jy of the {total:.2g} Jy on intra-site baselines"
        choices.append(Choice("compact_flux", f"{flux:.3g} Jy" if calibration.extended else "all", why))
    if problem.systematic is None:
        choices.append(
            Choice("systematic_noise", round(calibration.systematic, 4), "the least that explains the residuals")
        )
    if not problem.calibrated and np.isnan(problem.gain_priors).any():
        widths = dict(zip(data.names, calibration.gain_prior.scatter.tolist(), strict=True))
        choices.append(
            Choice("gain_priors", {k: round(w, 3) for k, w in widths.items()}, "the scatter of the solved gains")
        )
    return choices


def _provenance(plan: Plan, facts: dict[str, Any]) -> dict[str, Any]:
    request = plan.request
    return {
        "versions": {
            "uvmovie": __version__,
            **{name: version(name) for name in ("torch", "numpy", "ducc0", "astropy")},
        },
        "preset": request.preset,
        "seed": request.seed,
        "device": facts["device"],
        "fourier": facts["fourier"],
        "settings": plan.manifest.model_dump(mode="json", exclude={"files", "name", "credit", "path"}),
        "inputs": [{"file": Path(path).name, "sha256": digest} for epoch in plan.epochs for path, digest in epoch],
    }
