"""From the fit's figures to plain words: whether to believe the movie, and the setting that mends it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.checks.observed import Peak
from uvmovie.checks.statistics import Comparison
from uvmovie.units import format_angle, to_datetime
from uvops.grid import Grid

POOR_CHI2, TOO_GOOD_CHI2 = 1.6, 0.3
LARGE_NON_CLOSING = 0.045
# The residual image's peak, in sigmas and as a share of the flux, that earns a caution and that condemns a movie.
NOTABLE_PEAK, GRAVE_PEAK = (7.0, 0.002), (10.0, 0.01)
POOR_PREDICTION, NO_PREDICTION = 4.0, 10.0
DETECTED_SIGMA, BEAT_SIGMA, FLUX_JUMP = 4.0, 5.5, 0.25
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
    """`movie` is (B, T, N, N). `chi2_with_gains` is given for data that were claimed to be calibrated, and
    `non_closing` is None if the user set it."""

    fit: Comparison
    grid: Grid
    field_given: bool
    movie: NDArray[np.float32]
    peak: Peak
    beat: Peak | None
    detection_sigma: float
    held_out_chi2: float | None
    chi2_with_gains: float | None
    phase_coherence: float
    non_closing: float | None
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
    if evidence.detection_sigma < DETECTED_SIGMA:
        text = (
            "Nothing is detected: the visibilities are like noise alone, and self-calibration makes a source of that."
        )
        findings = [Finding("undetected", "bad", text)]
    else:
        findings = [*_misfit(evidence), *_polarisation(evidence), *_flux_jumps(evidence), *_doubts(evidence)]
    level = next((level for level in ("bad", "caution") if any(f.level == level for f in findings)), "good")
    return {"level": level, "headline": HEADLINES[level], "findings": [asdict(finding) for finding in findings]}


def _misfit(evidence: Evidence) -> Iterator[Finding]:
    """The likeliest cause of a poor fit. A station is blamed only if no light is missing from the picture."""
    fit, chi2, peak, grid = evidence.fit, evidence.fit.chi2(capped=True), evidence.peak, evidence.grid
    strained = chi2 > POOR_CHI2 or (evidence.non_closing or 0) > LARGE_NON_CLOSING
    image, rim = evidence.movie.mean((0, 1)), max(1, grid.pixels // 20)
    crowded = 1 - image[rim:-rim, rim:-rim].sum() / image.sum() > (0.03 if strained else 0.1)
    notable, grave = (
        peak.sigma > sigma and peak.flux_jy > share * image.sum() for sigma, share in (NOTABLE_PEAK, GRAVE_PEAK)
    )
    reach, held_out = 2 * np.abs(peak.place_rad).max(), evidence.held_out_chi2 or 0
    level = "bad" if strained or grave else "caution"
    with_gains = evidence.chi2_with_gains
    if (
        strained
        and with_gains is not None
        and (evidence.phase_coherence < 0.4 or with_gains < (0.25 if crowded else 0.6) * chi2)
    ):
        text = "The data were given as calibrated, but station gains are still in them. Set calibration: uncalibrated."
        yield Finding("uncalibrated", "bad", text)
    elif (beat := evidence.beat) and beat.sigma > BEAT_SIGMA and np.abs(beat.place_rad).max() > grid.fov_rad:
        yield Finding(
            "field",
            "bad",
            f"The amplitudes beat as if the source had two parts {format_angle(float(np.hypot(*beat.place_rad)))} "
            f"apart, and the field is {format_angle(grid.fov_rad)} wide. No map of so wide a field could be made from "
            "these data.",
        )
    elif crowded or (notable and reach > grid.fov_rad):
        factor = max(2, int(np.ceil(1.3 * reach / grid.fov_rad)) if notable and not crowded else 2)
        cure = f"Set image.fov to {format_angle(factor * grid.fov_rad)} and image.pixels to {factor * grid.pixels}."
        cure = cure if evidence.field_given else "The search for a wider field did not settle on one that fits."
        yield Finding("field", level, f"Emission reaches the edge of the field or lies beyond it. {cure}")
    elif notable:
        east, north = (format_angle(abs(offset)) for offset in peak.place_rad)
        sides = "east" if peak.place_rad[0] > 0 else "west", "north" if peak.place_rad[1] > 0 else "south"
        yield Finding(
            "residual",
            level,
            f"The residual image has a peak of {1e3 * peak.flux_jy:.2g} mJy ({peak.sigma:.0f} sigma), {east} "
            f"{sides[0]} and {north} {sides[1]} of the centre, which the movie lacks.",
        )
    elif culprits := list(_culprits(fit)):
        yield from culprits
    elif chi2 > POOR_CHI2:
        yield Finding(
            "misfit",
            "bad",
            f"The reduced chi-squared is {chi2:.3g}, and the residual image shows no missing light. The errors do not "
            f"belong to stations, the source changes within a frame, or the noise is {np.sqrt(chi2):.2g} times what "
            "the weights say, which noise_scale would allow for.",
        )
    elif strained:
        text = f"The data fit only with {evidence.non_closing:.0%} of non-closing error. Check their calibration."
        yield Finding("systematic", "caution", text)
    if held_out > POOR_PREDICTION and not strained:
        yield Finding(
            "held_out",
            "bad" if held_out > NO_PREDICTION else "caution",
            f"The visibilities that were held out of the fit have a chi-squared of {held_out:.2g}, so the picture "
            "matches the data that it saw but does not predict the rest.",
        )


def _flux_jumps(evidence: Evidence) -> Iterator[Finding]:
    """Frames whose flux leaves that of both neighbours by far more than is usual."""
    times = evidence.fit.data.frame_mjd
    for logs in np.log(evidence.movie.sum((2, 3))) if len(times) > 3 else []:
        steps = np.diff(logs)
        jumps = np.where(steps[:-1] * steps[1:] < 0, np.abs([steps[:-1], steps[1:]]).min(0), 0)
        usual = np.array([np.median(np.abs(np.delete(steps, [k, k + 1]))) for k in range(len(jumps))])
        for frame in np.flatnonzero(jumps > np.maximum(np.log(1 + FLUX_JUMP), 4 * usual))[:3] + 1:
            ratio = np.exp(logs[frame] - (logs[frame - 1] + logs[frame + 1]) / 2)
            yield Finding(
                "flux_jump",
                "note",
                f"The flux on {to_datetime(times[frame]):%Y-%m-%d at %H:%M} is {ratio:.2g} times that of its "
                "neighbours. That is a flare or an error in that epoch's flux scale; these data cannot say which.",
            )


def _culprits(fit: Comparison) -> Iterator[Finding]:
    """Stations or epochs that fit far worse than the rest."""

    def ruined(rows: NDArray[np.bool_]) -> bool:
        # The median keeps a few outliers from condemning all the data of a station.
        own = min(fit.chi2(rows, capped=True), np.median(fit.squares[rows]) / np.log(2) / fit.freedom[rows].mean())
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
            "bad" if fit.chi2(capped=True) > POOR_CHI2 else "caution",
            f"Station {name} does not fit (reduced chi-squared {chi2:.3g}). Add flags: [{{station: {name}}}].",
        )
    for rows in epochs[:5]:
        start, end = (
            f"{to_datetime(t):%Y-%m-%dT%H:%M}" for t in np.quantile(data.time_mjd[rows], [0, 1]) + [-0.002, 0.002]
        )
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
    if (unseen := 1 - np.abs(fit.model).max() / evidence.movie.sum((2, 3)).mean(1).max()) > 0.5:
        yield Finding(
            "unseen",
            "caution",
            f"No baseline sees {unseen:.0%} of the movie's flux, so broad emission in it may be false. "
            "If you know the flux, set compact_flux.",
        )
    if evidence.jumps:
        text = "The source jumps between frames, but these data do not fix its position."
        yield Finding("jumps", "caution", text)
    if fit.chi2() < TOO_GOOD_CHI2:
        yield Finding(
            "overfit",
            "caution",
            f"The reduced chi-squared is only {fit.chi2():.2g}, so the noise is overstated or the data are too few. "
            f"Lower systematic_noise, or multiply noise_scale by {np.sqrt(fit.chi2()):.2g}.",
        )
    if evidence.last_change > 0.1:
        text = f"The movie still moved by {evidence.last_change:.0%} in the last round, so it has not settled."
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
