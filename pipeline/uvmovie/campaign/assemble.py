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

FIELD_BEAMS = (6.0, 64.0)
CORE_SHARE, JET_BEAMS = 0.5, 16.0
PIXELS_PER_BEAM, FEWEST_PIXELS = 4.5, 64


@dataclass(frozen=True)
class Choice:
    """A manifest key, its value as a manifest would spell it, and the reason."""

    key: str
    value: Any
    why: str


def join_epochs(epochs: Sequence[Visibilities], frames: str | float) -> Visibilities:
    """Number frames and epochs through the campaign, and sort the rows by frame."""
    data = concatenate(epochs)
    order = np.repeat(np.arange(len(epochs)), [len(epoch) for epoch in epochs])
    data = replace(data, frame=labels(order, data.frame), epoch=labels(order, data.epoch))
    if not isinstance(frames, str) and frames > 1.5 * SECONDS_PER_DAY:
        elapsed_s = (data.frame_mjd - data.time_mjd.min()) * SECONDS_PER_DAY
        data = replace(data, frame=labels(elapsed_s // frames)[data.frame])
    return data.select(np.argsort(data.frame, kind="stable"))


def choose_grid(data: Visibilities, manifest: Manifest, origin: str) -> tuple[Grid, list[Choice]]:
    distance, choices = data.uv_distance, []
    longest, fov_rad, pixels = distance.max(), manifest.image.fov, manifest.image.pixels
    if fov_rad is None:
        shortest = np.quantile(distance[~data.intra_site], 0.02)
        widest = FIELD_BEAMS[1] if pixels is None else min(FIELD_BEAMS[1], pixels / PIXELS_PER_BEAM)
        amplitudes, beams = np.abs(data.vis), max(1.15 * longest / shortest, FIELD_BEAMS[0])
        why = f"the shorter baselines ({format_baseline(shortest)}) see structure up to about this size"
        kept = np.median(amplitudes[distance > longest / 2]) / np.quantile(amplitudes[~data.intra_site], 0.98)
        if kept > CORE_SHARE and beams < JET_BEAMS:
            beams, why = JET_BEAMS, f"{kept:.0%} of the flux is unresolved, and such a core needs room for a jet"
        fov_rad = min(beams, widest) / longest
        size = angle_unit(fov_rad)[1]
        fov_rad = float(f"{fov_rad / size:.2g}") * size
        choices.append(Choice("image.fov", format_angle(fov_rad), why))
    needed = Grid(1, fov_rad).pixels_needed(longest)
    if needed > limits.PIXELS:
        raise InputError(
            f"{origin}: a field of {format_angle(fov_rad)} needs {needed} pixels a side, and the limit is "
            f"{limits.PIXELS}. Set image.fov to {format_angle(limits.PIXELS / 4 / longest)} or less."
        )
    if pixels is None:
        pixels = min(limits.PIXELS, max(FEWEST_PIXELS, 64 * math.ceil(PIXELS_PER_BEAM * longest * fov_rad / 64 - 0.1)))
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
    limits.check_movie(origin, int(data.frame.max()) + 1, pixels, len(manifest.stokes))
    limits.check_visibilities(origin, len(data))
    return Grid(pixels, fov_rad), choices


def zero_spacing(data: Visibilities, grid: Grid) -> NDArray[np.float64] | None:
    """Each frame's total flux, from the intra-site baselines to which the whole field is a point."""
    rows = np.flatnonzero(data.sees_a_point(grid.fov_rad))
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
