"""Epochs -> one campaign, with every setting that the manifest leaves open chosen from the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie import limits
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.visibilities import Visibilities, concatenate, labels
from uvmovie.errors import InputError
from uvmovie.units import SECONDS_PER_DAY, angle_unit, format_angle, format_baseline
from uvops.grid import Grid

FIELD_BEAMS = (6.0, 16.0)
PIXELS_PER_BEAM, FEWEST_PIXELS_PER_BEAM, FEWEST_PIXELS, MANY_PIXELS = 9.0, 3.5, 64, 512
# A movie of fewer pixels than this in all may have more than MANY_PIXELS on a side.
SMALL_MOVIE = 4 * 10**6
# Bands are moved onto one another by parts of a pixel, which only a well sampled core survives.
BAND_PIXELS_PER_BEAM = 5.0
# Bands that were observed this close in time share a frame: in days, and as a share of the usual step in one band.
SAME_FRAME_DAYS, SAME_FRAME_SHARE = 14.0, 0.25


@dataclass(frozen=True)
class Choice:
    """A manifest key, its value as a manifest would spell it, and the reason."""

    key: str
    value: Any
    why: str


def join_epochs(epochs: Sequence[Visibilities], frames: str | float) -> Visibilities:
    """Number frames and epochs through the campaign, and sort the rows by observing band and frame."""
    data = concatenate(epochs)
    order = np.repeat(np.arange(len(epochs)), [len(epoch) for epoch in epochs])
    data = replace(data, frame=labels(order, data.frame), epoch=labels(order, data.epoch))
    if not isinstance(frames, str) and frames > 1.5 * SECONDS_PER_DAY:
        elapsed_s = (data.frame_mjd - data.time_mjd.min()) * SECONDS_PER_DAY
        data = replace(data, frame=labels(elapsed_s // frames)[data.frame])
    band = data.observing_band
    if frames == "epoch" and band.any():
        data = replace(data, frame=_shared_frames(data.frame_mjd, data.frame, band)[data.frame])
    return data.select(np.lexsort((data.frame, band)))


def _shared_frames(times: NDArray[np.float64], frame: NDArray[np.int64], band: NDArray[np.int64]) -> NDArray[np.int64]:
    """A new number for each frame, which it shares with the frames of other bands from about the same date."""
    present = np.zeros((len(times), band.max() + 1), bool)
    present[frame, band] = True
    steps = np.concatenate([np.diff(times[own]) for own in present.T])
    reach = min(SAME_FRAME_DAYS, SAME_FRAME_SHARE * np.median(steps)) if len(steps) else SAME_FRAME_DAYS
    numbers, first = np.zeros(len(times), np.int64), 0
    for k in range(1, len(times)):
        if times[k] - times[first] > reach or (present[first:k].any(0) & present[k]).any():
            first = k
        numbers[k] = first
    return labels(numbers)


def usual_field(data: Visibilities) -> tuple[float, str]:
    """The width of field that the coverage suggests, and the reason. The lowest band sees the widest."""
    lowest = data.observing_band == 0
    distance = data.uv_distance[lowest]
    shortest = np.quantile(distance[~data.intra_site[lowest]], 0.02)
    beams = np.clip(1.15 * distance.max() / shortest, *FIELD_BEAMS)
    why = f"the shorter baselines ({format_baseline(shortest)}) see structure up to about this size"
    return float(beams / distance.max()), why


def choose_grid(
    data: Visibilities, manifest: Manifest, origin: str, wanted: tuple[float, str]
) -> tuple[Grid, list[Choice]]:
    """`wanted` is the field in radians and its reason, for a manifest that gives none."""
    choices, planes = [], (int(data.frame.max()) + 1) * (int(data.observing_band.max()) + 1)
    longest, fov_rad, pixels = data.uv_distance.max(), manifest.image.fov, manifest.image.pixels
    most = max(FEWEST_PIXELS, min(limits.PIXELS, math.isqrt(limits.MOVIE_PIXELS // (planes * len(manifest.stokes)))))
    if fov_rad is None:
        fov_rad = min(wanted[0], (pixels or most) / FEWEST_PIXELS_PER_BEAM / longest)
        if data.observing_band.any() and pixels is None and BAND_PIXELS_PER_BEAM * longest * wanted[0] > most:
            raise InputError(
                f"{origin}: the lowest band needs a field of {format_angle(wanted[0])} and the highest has a beam of "
                f"{format_angle(1 / longest)}, which would take over {most} pixels a side. Leave out the lowest or the "
                "highest band, or set a smaller image.fov."
            )
        size = angle_unit(fov_rad)[1]
        fov_rad = float(f"{fov_rad / size:.2g}") * size
        choices.append(Choice("image.fov", format_angle(fov_rad), wanted[1]))
    needed = Grid(1, fov_rad).pixels_needed(longest)
    if needed > limits.PIXELS:
        raise InputError(
            f"{origin}: a field of {format_angle(fov_rad)} needs {needed} pixels a side, and the limit is "
            f"{limits.PIXELS}. Set image.fov to {format_angle(limits.PIXELS / 4 / longest)} or less."
        )
    if pixels is None:
        beams = longest * fov_rad
        many = max(MANY_PIXELS, math.isqrt(SMALL_MOVIE // planes))
        count = max(min(PIXELS_PER_BEAM * beams, many), 1.3 * FEWEST_PIXELS_PER_BEAM * beams)
        pixels = max(needed, min(most, max(FEWEST_PIXELS, 32 * math.ceil(count / 32 - 0.1))))
        why = f"{pixels / (longest * fov_rad):.1f} pixels for each fringe of the longest baseline"
        choices.append(Choice("image.pixels", pixels, why))
    if pixels < needed:
        raise InputError(
            f"{origin}: the longest baseline ({format_baseline(longest)}) needs pixels under "
            f"{format_angle(0.5 / longest)}, and these are {format_angle(fov_rad / pixels)}. "
            f"Set image.pixels to {needed} or more."
        )
    if longest * fov_rad < 1:
        raise InputError(
            f"{origin}: a field of {format_angle(fov_rad)} is smaller than the beam. "
            f"Set image.fov to {format_angle(FIELD_BEAMS[0] / longest)} or more."
        )
    limits.check_movie(
        origin, int(data.frame.max()) + 1, pixels, len(manifest.stokes) * (int(data.observing_band.max()) + 1)
    )
    limits.check_visibilities(origin, len(data))
    return Grid(pixels, fov_rad), choices


def zero_spacing(data: Visibilities) -> NDArray[np.float64] | None:
    """(B, T): the total flux on the intra-site baselines, if every band has some."""
    band = data.observing_band
    fluxes = [_light_curve(data, np.flatnonzero(data.intra_site & (band == k))) for k in range(band.max() + 1)]
    return None if any(curve is None for curve in fluxes) else np.array(fluxes)


def _light_curve(data: Visibilities, rows: NDArray[np.int64]) -> NDArray[np.float64] | None:
    if not len(rows):
        return None
    frames, starts = np.unique(data.frame[rows], return_index=True)
    fluxes = []
    for part in np.split(rows, starts[1:]):
        # Thermal noise is all that favours one baseline over another, until gain errors of 2% take over.
        part = part[np.argsort(np.abs(data.vis[part]))]
        weights = np.cumsum(1 / (data.sigma[part] ** 2 + (0.02 * np.abs(data.vis[part]).mean()) ** 2))
        fluxes.append(np.interp(weights[-1] / 2, weights - np.diff(weights, prepend=0) / 2, np.abs(data.vis[part])))
    return np.interp(data.frame_mjd, data.frame_mjd[frames], fluxes)


def ingest_choices(notes: Sequence[dict[str, Any]], manifest: Manifest) -> list[Choice]:
    """What ingest chose. A value that differs between files is None: no one manifest line can say it."""
    choices = []
    if manifest.averaging is None:
        values = sorted({note["averaging_s"] for note in notes})
        spelled = [f"{value:g} s" if value else "none" for value in values]
        why = f"the longest time within a scan over which amplitudes survive ({', '.join(spelled)})"
        choices.append(Choice("averaging", spelled[0] if len(values) == 1 else None, why))
    turned = {note["feed_rotation"] for note in notes}
    if manifest.feed_rotation is None and (manifest.stokes != "I" or "present" in turned):
        why = "the two hands keep in step best that way"
        choices.append(Choice("feed_rotation", turned.pop() if len(turned) == 1 else None, why))
    if manifest.noise_scale is None:
        measured = [note["measured_noise"] for note in notes if note["measured_noise"]]
        scales = {round(note["noise_scale"], 3) for note in notes}
        why = (
            f"neighbouring samples scatter by {min(measured):.3g} to {max(measured):.3g} of the sigma in the weights"
            if measured
            else "no two samples are close enough to measure the noise, so the weights are taken as they are"
        )
        choices.append(Choice("noise_scale", scales.pop() if len(scales) == 1 else None, why))
    return choices
