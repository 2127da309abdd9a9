"""One epoch's files -> flagged and averaged visibilities, split into frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie import limits
from uvmovie.campaign.averaging import amplitude_loss, average, without_spikes
from uvmovie.campaign.hands import choose_hands
from uvmovie.campaign.manifest import Flag, Manifest
from uvmovie.campaign.noise import measure_noise
from uvmovie.campaign.timing import Timeline, cadence_s
from uvmovie.campaign.uvfits import UvFile, open_uvfits
from uvmovie.campaign.visibilities import Visibilities, concatenate, labels
from uvmovie.errors import InputError

DURATIONS_S = (600.0, 300.0, 120.0, 60.0, 30.0, 10.0, 4.0)
# Wandering phases belong to stations, so where gains are solved they take up most of a small loss.
TOLERATED_LOSS = {"calibrated": 0.002, "uncalibrated": 0.03}
MERGED_BAND_WIDTH = 0.04
SAMPLE_ROWS = 600_000
TRUSTED_NOISE = (0.85, 1.2)


def ingest_epoch(paths: Sequence[Path], manifest: Manifest) -> tuple[Visibilities | None, list[dict[str, Any]]]:
    """The visibilities (None if the manifest flags them all), and what was chosen for each file."""
    looks = [_Look(path, manifest) for path in paths]
    looks = [look for look in looks if len(look.sample)]
    if not looks:
        return None, []
    timeline = Timeline(np.concatenate([k.times for k in looks]), min(k.cadence for k in looks), manifest.frames)
    parts, notes, bands = [], [], 0
    for look in looks:
        part, note = look.reduce(timeline)
        parts.append(replace(part, band=bands + labels(part.band)))
        notes.append({**note, "bands": np.unique(parts[-1].band).tolist()})
        bands = parts[-1].band.max() + 1
    return concatenate(parts), notes


def flagged(data: Visibilities, flags: Sequence[Flag]) -> NDArray[np.bool_]:
    result = np.zeros(len(data), bool)
    for flag in flags:
        hit = (data.time_mjd >= (flag.start or 0)) & (data.time_mjd <= (flag.end or np.inf))
        hit &= (data.uv_distance >= (flag.uv_min or 0)) & (data.uv_distance <= (flag.uv_max or np.inf))
        if flag.station:
            hit &= (np.array(data.names) == flag.station)[data.pairs].any(1)
        result |= hit
    return result


class _Look:
    """A file's times and a sample of its rows. The sample of a usual file is all of it, which is then read once."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        with open_uvfits(path, manifest.source, manifest.station_names) as file:
            self.band_hz, self._unflagged = file.band_hz, 0
            self.every = -(-file.groups.count * len(file.band_hz) // SAMPLE_ROWS)
            self._hands = choose_hands(file, manifest, self.every)
            chunks = list(self._chunks(file, self.every))
            if self.every > 1 and not any(map(len, chunks)):
                chunks = [next(filter(len, self._chunks(file, 1)), chunks[0])] if chunks else []
            if not self._unflagged:
                raise InputError(f"{path}: every visibility in it is flagged. Leave it out, or export it unflagged.")
            self.sample = concatenate(chunks, file.stations)
            times = [self.sample.time_mjd] if self.every == 1 else [np.unique(r.time_mjd) for r in file.rows()]
        self.times = np.unique(np.concatenate(times))
        self.cadence = cadence_s(self.sample.time_mjd, labels(*self.sample.pairs.T))

    def _chunks(self, file: UvFile, every: int) -> Iterator[Visibilities]:
        for chunk in file.chunks(every, self._hands):
            self._unflagged += len(chunk)
            yield chunk.select(~flagged(chunk, self.manifest.flags)) if self.manifest.flags else chunk

    def reduce(self, timeline: Timeline) -> tuple[Visibilities, dict[str, Any]]:
        measured, factors = measure_noise(self.sample)
        trusted = measured is None or TRUSTED_NOISE[0] < measured < TRUSTED_NOISE[1]
        scale = self.manifest.noise_scale or (1.0 if trusted or not measured else measured)

        def reweighted(chunk: Visibilities, by: float) -> Visibilities:
            return replace(chunk, weights=chunk.weights / (by * factors[tuple(chunk.pairs.T)][:, None]) ** 2)

        band_of, duration_s = self._choose_averaging(reweighted(self.sample, measured or scale), timeline)
        bin_times = timeline.bin_times(duration_s)

        def binned(chunk: Visibilities) -> Visibilities:
            instant = timeline.instant(chunk.time_mjd)
            times, frame, night = bin_times[instant], timeline.frame[instant], timeline.night[instant]
            chunk = replace(
                reweighted(chunk, scale), band=band_of[chunk.band], time_mjd=times, frame=frame, epoch=night
            )
            return average(chunk if self.manifest.stokes == "I" else without_spikes(chunk))

        data = binned(self.sample)
        limits.check_visibilities(str(self.path), len(data) * self.every)
        if self.every > 1:
            with open_uvfits(self.path, self.manifest.source, self.manifest.station_names) as file:
                data = average(concatenate([binned(chunk) for chunk in self._chunks(file, 1)]))
        note = {"file": self.path.name, "noise_scale": scale, "measured_noise": measured}
        note["feed_rotation"] = "removed" if self._hands.turning is None else "present"
        note["hands_aligned"] = self._hands.offsets is not None
        return data, {**note, "averaging_s": duration_s if np.isfinite(duration_s) else "scan"}

    def _choose_averaging(self, data: Visibilities, timeline: Timeline) -> tuple[NDArray[np.int64], float]:
        """Merge neighbouring IFs, and average for the longest time, as far as the amplitudes survive."""
        tolerated, instant = TOLERATED_LOSS[self.manifest.calibration], timeline.instant(data.time_mjd)
        band_of = labels(np.log(self.band_hz / self.band_hz.min()) // MERGED_BAND_WIDTH)
        # A minute's average has the signal to show a phase step between IFs that one integration hides.
        if band_of.max() + 1 < len(band_of):
            minutes = average(replace(data, time_mjd=timeline.bin_times(60)[instant]))
            if amplitude_loss(minutes, minutes.time_mjd, band_of[minutes.band]) > tolerated:
                band_of = np.arange(len(band_of))
        given = self.manifest.averaging
        if given is not None:
            return band_of, {"none": 0.0, "scan": np.inf}[given] if isinstance(given, str) else given
        unaveraged = timeline.bin_times(0)
        if np.array_equal(timeline.bin_times(DURATIONS_S[0]), unaveraged):
            return band_of, 0.0
        data = average(replace(data, time_mjd=unaveraged[instant], band=band_of[data.band]))
        for duration_s in DURATIONS_S:
            times = timeline.bin_times(duration_s)[timeline.instant(data.time_mjd)]
            if duration_s > 1.5 * self.cadence and amplitude_loss(data, times, data.band) <= tolerated:
                return band_of, duration_s
        return band_of, 0.0
