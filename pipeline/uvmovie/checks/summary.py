"""The contents of fit.json: the figures of a finished fit, its model, and the verdict on them."""

from dataclasses import asdict
from typing import Any

import numpy as np

from uvmovie.campaign.assemble import Choice
from uvmovie.campaign.manifest import Manifest
from uvmovie.checks.observed import Frames, Observed
from uvmovie.checks.verdict import POOR_CHI2, VARIABLE_SIGMA, Evidence, judge
from uvmovie.imaging.ensemble import Ensemble
from uvmovie.imaging.setup import Setup
from uvmovie.imaging.velocities import flow_summary


def summarise(
    setup: Setup,
    ensemble: Ensemble,
    observed: Observed,
    manifest: Manifest,
    movie: Frames,
    motion_fixed: float | None,
    polarisation: dict[str, Any] | None,
    notes: dict[str, Any],
) -> dict[str, Any]:
    """`movie` (B, T, N, N) is the total intensity, and `notes` are those of the assembled campaign."""
    kept, model = [ensemble.fits[k].facts for k in ensemble.groups[0]], observed.model
    sigma, held_out = (_median(kept, key) for key in ("variability_sigma", "held_out_chi2"))
    gains, data = observed.gain_table()[1], observed.posterior.array.observation
    evidence = Evidence(
        fit=observed.comparison,
        grid=setup.grid,
        field_given=manifest.image.fov is not None,
        movie=movie,
        peak=observed.peak,
        beat=observed.beat() if observed.comparison.chi2(capped=True) > POOR_CHI2 else None,
        detection_sigma=observed.detection_sigma(),
        held_out_chi2=held_out,
        chi2_with_gains=observed.chi2_with_gains() if model.instrument.gains is None else None,
        phase_coherence=observed.phase_coherence(),
        non_closing=None if model.noise.ceiling is None else observed.noise.non_closing,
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
    variable, shifts = sigma is None or sigma >= VARIABLE_SIGMA, observed.shifts_rad
    return {
        "verdict": judge(evidence),
        "chi2": {**observed.comparison.summary(), "held_out": held_out},
        "residual": {"peak_sigma": observed.peak.sigma, "peak_jy": observed.peak.flux_jy},
        "detection_sigma": evidence.detection_sigma,
        "systematic_noise": observed.noise.non_closing,
        "variability": None if sigma is None else {"sigma": sigma, "variable": variable, "motion_fixed": motion_fixed},
        "flow": flow_summary(ensemble, variable) if ensemble.best.flows else None,
        "decoder_share": _median(kept, "decoder_share"),
        "gains": gains,
        "shifts_rad": None if shifts is None else shifts.tolist(),
        "polarisation": polarisation,
        "model": [asdict(part) for part in [*ensemble.best.parts, *ensemble.best.model.describe(data.stations)]],
        "cures": setup.cures + _cures(ensemble, notes),
        "members": [fit.facts for fit in ensemble.fits],
        "pictures": ensemble.groups,
        "rejected_members": ensemble.rejected,
        "choices": notes["choices"] + [asdict(choice) for choice in _learned(observed, manifest, movie)],
    }


def _median(members: list[dict[str, Any]], key: str) -> float | None:
    values = [facts[key] for facts in members if facts.get(key) is not None]
    return float(np.median(values)) if values else None


def _cures(ensemble: Ensemble, notes: dict[str, Any]) -> list[str]:
    counts = {
        "visibilities were given twice, and count once": notes["repeats"],
        "of the fits failed at first, and began again from other starts": sum(
            "restarted" in fit.facts for fit in ensemble.fits
        ),
        "of the fits ended far worse than the best, and are left out": len(ensemble.rejected),
    }
    return [f"{count} {what}." for what, count in counts.items() if count]


def _learned(observed: Observed, manifest: Manifest, movie: Frames) -> list[Choice]:
    model, data = observed.model, observed.posterior.array.observation
    choices, flux = [], float(movie.sum((2, 3)).mean())
    if manifest.compact_flux is None and data.zero_spacing is not None and len(movie) == 1:
        total = data.zero_spacing.mean()
        why = f"the longer baselines are fitted by {flux:.2g} Jy of the {total:.2g} Jy on intra-site baselines"
        choices.append(Choice("compact_flux", f"{flux:.3g} Jy" if model.sky.flux.extended else "all", why))
    if model.noise.ceiling is not None:
        choices.append(
            Choice("systematic_noise", round(model.noise.non_closing, 4), "the least that explains the residuals")
        )
    if (gains := model.instrument.gains) is not None and np.isnan(gains.given).any():
        widths = dict(zip(data.stations, gains.prior.scatter.round(3).tolist(), strict=True))
        choices.append(Choice("gain_priors", widths, "the scatter of the solved gains"))
    return choices
