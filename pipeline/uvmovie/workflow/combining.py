"""The stage `combine`: members -> movie.h5 and its fit checks."""

import json
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from uvmovie import __version__
from uvmovie.analysis.beam import fitted_beam
from uvmovie.campaign import visibilities
from uvmovie.campaign.bandwidth import bandwidths_hz
from uvmovie.campaign.calibrated import write_calibrated
from uvmovie.campaign.observation import Observation, observation_of
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.checks.crosshands import ObservedPolarisation
from uvmovie.checks.observed import Observed
from uvmovie.checks.summary import summarise
from uvmovie.imaging.ensemble import Ensemble
from uvmovie.imaging.velocities import velocity_field
from uvmovie.products.moviefile import create_movie
from uvmovie.products.stacks import write_stacks
from uvmovie.storage import write_csv, write_json
from uvmovie.workflow.frozen import keep_frames
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.progress import Report
from uvmovie.workflow.saved import load, one_thread

PLOTTED_POINTS = 20_000


def combine(plan: Plan, report: Report) -> None:
    one_thread()
    (data, notes), setup, manifest = (
        visibilities.load(plan.at(plan.campaign_file)),
        load(plan.setup_file),
        plan.manifest,
    )
    observation, grid = observation_of(data, manifest), setup.grid
    free = setup.sighting is None and setup.model.instrument.gains is not None
    ensemble = Ensemble(
        [load(plan.at(name)) for name in plan.member_files], observation.coarse_beam_rad / grid.pixel_rad, free
    )
    stokes, best = ensemble.mean(), ensemble.best
    observed = Observed(data, observation, best.model, stokes[0])
    crossed = ObservedPolarisation(data, observed.posterior, stokes, ensemble) if best.polarisation else None

    # movie.h5 holds the middle band. With several, each also has a file of its own.
    bands_hz, main, provenance = observation.bands_hz, len(observation.bands_hz) // 2, _provenance(plan, best.facts)
    own = [(f"bands/{hz / 1e9:.4g}GHz.h5", band) for band, hz in enumerate(bands_hz)] * (len(bands_hz) > 1)
    epochs = [[Path(path) for path, _ in epoch] for epoch in plan.epochs]
    widths_hz = bandwidths_hz(epochs, manifest, bands_hz)
    with ExitStack() as opened:
        files = []
        for name, band in [("movie.h5", main), *own]:
            where = (
                data.source,
                grid,
                observation.times,
                float(bands_hz[band]),
                fitted_beam(data.uv[observation.band == band]),
            )
            files.append((opened.enter_context(create_movie(plan.at(name), *where, provenance)), band))
        images = observed.images() | {"beams": observed.beams()}
        for file, band in files:
            file.update((name, values[band]) for name, values in images.items())
            file.attrs.update({"bandwidth_hz": widths_hz[band]} if widths_hz[band] else {})
        scale_errors = observed.flux_scale_errors()
        samples, noise_jy = (ensemble.samples(), ensemble.sample_count), images["residual"].std((2, 3))
        motion_fixed = write_stacks(files, grid, stokes, *samples, bands_hz, scale_errors, noise_jy, report)
        polarisation = crossed.summary(main) if crossed else None
        checks = summarise(setup, ensemble, observed, manifest, stokes[0], motion_fixed, polarisation, notes)
        checks["epochs"] = _epochs(data, notes["files"], checks["chi2"]["by_frame"], stokes[0, main], noise_jy[main])
        if own:
            checks["bands"] = [
                {"frequency_hz": bands_hz[band], "file": name, "flux_scale_error": scale_errors[band]}
                | {"chi2": observed.comparison.chi2(observation.band == band, capped=True)}
                | ({"polarisation": crossed.by_band[band]} if crossed else {})
                for name, band in own
            ]
        _write_model(files[0][0], ensemble, observation, main)
        _write_plotted(files[0][0], observed)
        files[0][0]["checks"] = json.dumps(checks)
        for file, band in files[1:]:
            file["checks"] = json.dumps(checks | {"polarisation": crossed.by_band[band] if crossed else None})
    keep_frames(plan, provenance["continued"])
    write_csv(plan.at("gains.csv"), observed.gain_table()[0])
    if crossed is not None:
        crossed.write_leakage(plan.at("leakage.csv"))
    if observed.solution is not None or crossed is not None:
        leakage = crossed.leakage(manifest) if crossed else None
        write_calibrated(
            plan.at("selfcal"), epochs, manifest, data, observed.station_gains, leakage, observed.shifts_rad
        )
    write_json(plan.at("fit.json"), checks)


def _write_model(file: h5py.File, ensemble: Ensemble, data: Observation, band: int) -> None:
    """The other pictures that fit, the velocity field, and each member's decoder, latents and flow."""
    for group in range(1, len(ensemble.groups)):
        file[f"alternatives/{group}"] = ensemble.mean(group)[0, band]
    if ensemble.best.flows:
        file["velocity"], file["velocity_std"] = (values.astype("f4") for values in velocity_field(ensemble, data))
    for number, fit in enumerate(ensemble.fits):
        mesh = fit.model.sky.mesh
        saved = fit.decoder | {"mesh": [mesh.rows, mesh.columns]} | ({"flow": fit.flows[0].matrix} if fit.flows else {})
        file.update((f"members/{number}/{name}", values) for name, values in saved.items())


def _write_plotted(file: h5py.File, observed: Observed) -> None:
    """As many of the visibilities, closure phases and gains as a plot can show."""
    fit, data = observed.comparison, observed.data
    tables = {
        "visibilities": np.c_[data.uv, np.abs(observed.calibrated), np.abs(observed.sky), np.sqrt(fit.squares)],
        "closure_phases": fit.closure_phases,
        "gains": observed.gain_rows[:, [0, 2, 3]],
    }
    for name, table in tables.items():
        file[f"plotted/{name}"] = table[:: len(table) // PLOTTED_POINTS + 1]


def _epochs(
    data: Visibilities, files: list[list[str]], chi2: list[float], movie: np.ndarray, noise_jy: np.ndarray
) -> list[dict[str, Any]]:
    """An entry for each frame. `files` names those of each number in `data.epoch`."""
    entries = []
    for frame, mjd in enumerate(data.frame_mjd.tolist()):
        names = dict.fromkeys(name for epoch in np.unique(data.epoch[data.frame == frame]) for name in files[epoch])
        figures = {"chi2": chi2[frame], "flux_jy": float(movie[frame].sum()), "residual_rms_jy": float(noise_jy[frame])}
        entries.append({"mjd": mjd, "files": list(names)} | figures)
    return entries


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
        "continued": facts.get("continued"),
        "settings": plan.manifest.model_dump(mode="json", exclude={"files", "name", "credit", "path"}),
        "inputs": [{"file": Path(path).name, "sha256": digest} for epoch in plan.epochs for path, digest in epoch],
    }
