"""From the fit's figures to plain words: whether to believe the movie, and the setting that mends it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.checks.statistics import Comparison
from uvmovie.units import format_angle, to_datetime
from uvops.grid import Grid

POOR_CHI2, TOO_GOOD_CHI2 = 1.6, 0.3
LARGE_SYSTEMATIC = 0.045
# Miscalibration mostly loses signal, so a gain far above 1 points at the picture.
LARGE_GAIN, ABSURD_GAIN = 1.5, 2.0
VARIABLE_SIGMA = 3.0
HEADLINES = {
    "good": "The movie fits the data.",
    "caution": "The movie fits the data, but read it with care.",
    "bad": "Do not believe this movie as it stands.",
}


@dataclass(frozen=True)
class Finding:
    code: str
    level: str
    text: str


@dataclass(frozen=True)
class Evidence:
    """`chi2_with_gains` is given for data that were claimed to be calibrated. `outside` is the peak of the
    residual dirty image beyond the field, over that within it. `systematic` is None if the user set it."""

    fit: Comparison
    grid: Grid
    mean_image: NDArray[np.float32]
    phase_coherence: float
    outside: float
    chi2_with_gains: float | None
    systematic: float | None
    pictures: int
    jumps: bool
    last_change: float
    variability_sigma: float | None
    motion_fixed: float | None
    has_error_bars: bool
    median_gains: dict[str, float]
    cross_hand_chi2: float | None = None
    hands_aligned: bool = False


def judge(evidence: Evidence) -> dict[str, Any]:
    findings = [*_misfit(evidence), *_polarisation(evidence), *_doubts(evidence)]
    level = next((level for level in ("bad", "caution") if any(f.level == level for f in findings)), "good")
    return {"level": level, "headline": HEADLINES[level], "findings": [asdict(finding) for finding in findings]}


def _misfit(evidence: Evidence) -> Iterator[Finding]:
    fit, chi2 = evidence.fit, evidence.fit.chi2(capped=True)
    strained = chi2 > POOR_CHI2 or (evidence.systematic or 0) > LARGE_SYSTEMATIC
    image, rim = evidence.mean_image, max(1, evidence.grid.pixels // 20)
    crowded = 1 - image[rim:-rim, rim:-rim].sum() / image.sum() > (0.03 if strained else 0.1)
    claimed = evidence.chi2_with_gains is not None and strained
    uncalibrated = Finding(
        "uncalibrated",
        "bad",
        "The data were given as calibrated, but station gains are still in them. Set calibration: uncalibrated.",
    )
    culprits = list(_culprits(fit))
    if claimed and evidence.phase_coherence < 0.4:
        yield uncalibrated
    elif culprits and not (crowded and strained):
        yield from culprits
    elif crowded or (strained and evidence.outside > 1.2):
        yield Finding(
            "field",
            "bad" if strained else "caution",
            "Emission reaches the edge of the field or lies beyond it. "
            f"Set image.fov to {format_angle(2 * evidence.grid.fov_rad)} "
            f"and image.pixels to {2 * evidence.grid.pixels}.",
        )
    elif claimed and evidence.chi2_with_gains is not None and evidence.chi2_with_gains < 0.6 * chi2:
        yield uncalibrated
    elif chi2 > POOR_CHI2:
        yield Finding(
            "misfit",
            "bad",
            f"The reduced chi-squared is {fit.chi2():.3g}. If the source changes within a frame, shorten frames; "
            "if it has distant parts, widen image.fov; "
            f"if the weights understate the noise, multiply noise_scale by {np.sqrt(fit.chi2()):.2g}.",
        )
    elif strained:
        yield Finding(
            "systematic",
            "caution",
            f"The data fit only with {evidence.systematic:.0%} of systematic noise. If the source changes within "
            "a frame, shorten frames; otherwise check the calibration.",
        )


def _culprits(fit: Comparison) -> Iterator[Finding]:
    """Stations or epochs that fit far worse than the rest."""

    def ruined(rows: NDArray[np.bool_]) -> bool:
        own = fit.chi2(rows, capped=True)
        return bool(
            fit.freedom[rows].sum() > 20 and not rows.all() and own > max(2.5, 2 * fit.chi2(~rows, capped=True))
        )

    data = fit.data
    stations = [k for k in range(len(data.stations)) if ruined(fit.rows_of_station(k))]
    epochs = [rows for rows in (data.epoch == k for k in range(data.epoch.max() + 1)) if ruined(rows)]
    if stations:
        worst = min(stations, key=lambda k: fit.chi2(~fit.rows_of_station(k), capped=True))
        rest = ~fit.rows_of_station(worst)
        epochs = [rows for rows in epochs if ruined(rows & rest)]
        name, chi2 = data.names[worst], fit.chi2(~rest)
        yield Finding(
            "station",
            "bad",
            f"Station {name} does not fit (reduced chi-squared {chi2:.3g}). Add flags: [{{station: {name}}}].",
        )
    for rows in epochs[:5]:
        start, end = (f"{to_datetime(t):%Y-%m-%dT%H:%M}" for t in data.time_mjd[rows].take([0, -1]) + [-0.002, 0.002])
        yield Finding(
            "epoch",
            "bad",
            f"The epoch of {start[:10]} does not fit (reduced chi-squared {fit.chi2(rows):.3g}). "
            f"Leave its files out, or add flags: [{{start: {start}, end: {end}}}].",
        )


def _polarisation(evidence: Evidence) -> Iterator[Finding]:
    if evidence.cross_hand_chi2 is None:
        return
    if evidence.cross_hand_chi2 > POOR_CHI2:
        yield Finding(
            "cross_hands",
            "bad",
            f"The cross hands do not fit (reduced chi-squared {evidence.cross_hand_chi2:.3g}). Check mounts and "
            "feed_rotation, and that the gain ratio between hands is steady within each epoch.",
        )
    if evidence.hands_aligned:
        yield Finding(
            "angle",
            "caution",
            "The phase between the hands differs from station to station, so the polarisation's angles may all be "
            "turned by one unknown amount in each file. Calibrate that phase on a source of known angle.",
        )


def _doubts(evidence: Evidence) -> Iterator[Finding]:
    fit = evidence.fit
    if evidence.pictures > 1:
        yield Finding(
            "ambiguous",
            "caution",
            f"Independent starts reached {evidence.pictures} different pictures that fit about equally well. "
            "The movie is one of them, the report shows each, and the error bars span them all.",
        )
    if large := {name: gain for name, gain in evidence.median_gains.items() if gain > LARGE_GAIN}:
        yield Finding(
            "gains",
            "bad" if max(large.values()) > ABSURD_GAIN else "caution",
            f"The fit needs gains of up to {max(large.values()):.2g} at {', '.join(large)}. Unless those "
            "amplitudes are really that high, the picture lacks compact flux: set their gain_priors to 0.1.",
        )
    if (unseen := 1 - np.abs(fit.model).max() / evidence.mean_image.sum()) > 0.5:
        yield Finding(
            "unseen",
            "caution",
            f"No baseline sees {unseen:.0%} of the movie's flux, so broad emission in it may be false. "
            "If you know the flux, set compact_flux.",
        )
    if evidence.jumps:
        text = "The source jumps between frames, but these data do not fix its position. Try another --seed."
        yield Finding("jumps", "caution", text)
    if fit.chi2() < TOO_GOOD_CHI2:
        yield Finding(
            "overfit",
            "caution",
            f"The reduced chi-squared is only {fit.chi2():.2g}, so the noise is overstated or the data are too few. "
            f"Lower systematic_noise, or multiply noise_scale by {np.sqrt(fit.chi2()):.2g}.",
        )
    if evidence.last_change > 0.1:
        text = f"The movie still moved by {evidence.last_change:.0%} in the last round. Try another --seed."
        yield Finding("unconverged", "caution", text)
    if evidence.motion_fixed is not None and (evidence.variability_sigma or 0) < VARIABLE_SIGMA:
        yield Finding(
            "still", "note", "The data do not show that the source changed: any motion in the movie may be noise."
        )
    elif evidence.motion_fixed is not None and evidence.motion_fixed < 0.6:
        yield Finding(
            "motion",
            "caution",
            f"The source changes, but the data fix only about {evidence.motion_fixed:.0%} of how. "
            "Do not read speeds or directions from the movie without their intervals.",
        )
    if 0.002 < fit.outliers.mean() < 0.1:
        yield Finding(
            "outliers", "note", f"{fit.outliers.mean():.1%} of the visibilities are outliers, and count for little."
        )
    if not evidence.has_error_bars:
        yield Finding(
            "no_error_bars", "note", "This run gives no error bars. Use the default preset before you publish."
        )
