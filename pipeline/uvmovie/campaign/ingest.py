"""One epoch's files -> flagged and averaged visibilities, split into frames."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie import limits
from uvmovie.campaign.averaging import amplitude_loss, average, without_spikes
from uvmovie.campaign.bands import observing_bands
from uvmovie.campaign.hands import choose_hands
from uvmovie.campaign.manifest import Flag, Manifest
from uvmovie.campaign.noise import measure_noise
from uvmovie.campaign.repeats import Coverage, exact_copies, shared_bands
from uvmovie.campaign.timing import LONGEST_CADENCE_S, Timeline, cadence_s
from uvmovie.campaign.uvfits import UvFile, open_uvfits
from uvmovie.campaign.visibilities import Visibilities, concatenate, labels
from uvmovie.errors import InputError
from uvmovie.units import SECONDS_PER_DAY

DURATIONS_S = (600.0, 300.0, 120.0, 60.0, 30.0, 10.0, 4.0)
# Wandering phases belong to stations, so where gains are solved they take up most of a small loss.
TOLERATED_LOSS = {"calibrated": 0.002, "uncalibrated": 0.03}
MERGED_BAND_WIDTH = 0.04
SAMPLE_ROWS = 600_000
TRUSTED_NOISE = (0.85, 1.2)


def ingest_epoch(paths: Sequence[Path], manifest: Manifest) -> tuple[Visibilities | None, list[dict[str, Any]]]:
    """The visibilities (None if the manifest flags them all), and what was chosen for each file."""
    reductions = plan_epoch(paths, manifest)
    if not reductions:
        return None, []
    return concatenate([each.averaged() for each in reductions]), [each.note for each in reductions]


def plan_epoch(paths: Sequence[Path], manifest: Manifest) -> list[Reduction]:
    """How each file is reduced. Files with nothing unflagged, or nothing that another does not hold, are left out."""
    looks = [look for path in paths if len((look := Look(path, manifest)).sample)]
    # Of measurements that are given twice, those of the fuller file are kept.
    ranked = sorted(looks, key=lambda look: (-look.file.groups.header.data_size, look.path.name))
    for rank, look in enumerate(ranked):
        for fuller in ranked[:rank]:
            look.leave_to(fuller)
    looks = [look for look in looks if len(look.sample)]
    if not looks:
        return []
    timeline = Timeline(np.concatenate([k.times for k in looks]), min(k.cadence for k in looks), manifest.frames)
    reductions: list[Reduction] = []
    for look in looks:
        reductions.append(Reduction(look, timeline, max(reductions[-1].note["bands"]) + 1 if reductions else 0))
    return reductions


def flagged(data: Visibilities, flags: Sequence[Flag]) -> NDArray[np.bool_]:
    result = np.zeros(len(data), bool)
    for flag in flags:
        hit = (data.time_mjd >= (flag.start or 0)) & (data.time_mjd <= (flag.end or np.inf))
        hit &= (data.uv_distance >= (flag.uv_min or 0)) & (data.uv_distance <= (flag.uv_max or np.inf))
        if flag.station:
            hit &= (np.array(data.names) == flag.station)[data.pairs].any(1)
        result |= hit
    return result


class Look:
    """A file's times and a sample of its rows. The sample of a usual file is all of it, which is then read once."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest, self.repeats = path, manifest, 0
        self._taken: list[Coverage] = []
        with self.open() as file:
            # Its tables stay usable once it is closed.
            self.file, self._unflagged = file, 0
            self.every = -(-file.groups.count * len(file.band_hz) // SAMPLE_ROWS)
            self.hands = choose_hands(file, manifest, self.every)
            chunks = list(self._chunks(file, self.every))
            if self.every > 1 and not any(map(len, chunks)):
                chunks = [next(filter(len, self._chunks(file, 1)), chunks[0])] if chunks else []
            if not self._unflagged:
                raise InputError(f"{path}: every visibility in it is flagged. Leave it out, or export it unflagged.")
            self.sample = concatenate(chunks, file.stations)
            if len(chunks) > 1:
                self.sample = self.sample.select(~exact_copies(self.sample))
            times = [self.sample.time_mjd] if self.every == 1 else [np.unique(r.time_mjd) for r in file.rows()]
        self.times = np.unique(np.concatenate(times))
        self.cadence = cadence_s(self.sample.time_mjd, labels(*self.sample.pairs.T))

    def open(self) -> AbstractContextManager[UvFile]:
        return open_uvfits(self.path, self.manifest.source, self.manifest.station_names)

    def wanted(self, chunk: Visibilities) -> NDArray[np.bool_]:
        """The rows that the manifest does not flag, and that were not given before."""
        keep = ~flagged(chunk, self.manifest.flags) & ~exact_copies(chunk)
        for coverage in self._taken:
            keep &= ~coverage.holds(chunk)
        for name, feeds in self.file.odd_feeds.items():
            if (chunk.pairs[keep] == chunk.names.index(name)).any():
                raise InputError(
                    f"{self.path}: the feeds of {name} are {feeds}, unlike the other stations'. Convert them first, "
                    f"as PolConvert does, or put {name} under flags in a manifest."
                )
        return keep

    def _chunks(self, file: UvFile, every: int) -> Iterator[Visibilities]:
        for chunk in file.chunks(every, self.hands):
            self._unflagged += len(chunk)
            yield chunk if (keep := self.wanted(chunk)).all() else chunk.select(keep)

    def whole(self) -> Iterator[Visibilities]:
        if self.every == 1:
            yield self.sample
        else:
            with self.open() as file:
                yield from filter(len, self._chunks(file, 1))

    def leave_to(self, other: Look) -> None:
        """Drop the measurements that another file holds too."""
        shared, margin = shared_bands(other.file, self.file), LONGEST_CADENCE_S / SECONDS_PER_DAY
        apart = max(self.times[0] - other.times[-1], other.times[0] - self.times[-1]) > margin
        if shared.any() and len(other.sample) and not apart:
            self._taken.append(Coverage(other.whole(), shared, max(self.cadence, other.cadence)))
            held = self._taken[-1].holds(self.sample)
            self.sample, self.repeats = self.sample.select(~held), self.repeats + int(held.sum()) * self.every
            if self.every > 1 and not len(self.sample):
                self.sample = next(self.whole(), self.sample)


class Reduction:
    """The noise scale, bands and time bins that are chosen for one file. Its bands are numbered from `first_band`."""

    def __init__(self, look: Look, timeline: Timeline, first_band: int) -> None:
        self.look, self.manifest, self._timeline = look, look.manifest, timeline
        measured, self._factors = measure_noise(look.sample)
        trusted = measured is None or TRUSTED_NOISE[0] < measured < TRUSTED_NOISE[1]
        self._scale = self.manifest.noise_scale or (1.0 if trusted or not measured else measured)
        band_of, duration_s = self._choose_averaging(self._reweighted(look.sample, measured or self._scale), timeline)
        used = np.unique(band_of[look.sample.band] if look.every == 1 else band_of)
        self.band_of, self._bin_times = first_band + np.searchsorted(used, band_of), timeline.bin_times(duration_s)
        self.note: dict[str, Any] = {"file": look.path.name, "noise_scale": self._scale, "measured_noise": measured}
        self.note["feed_rotation"] = "removed" if look.hands.turning is None else "present"
        self.note |= {"hands_aligned": look.hands.offsets is not None, "repeats": look.repeats}
        self.note["averaging_s"] = duration_s if np.isfinite(duration_s) else "scan"
        self.note["bands"] = list(range(first_band, first_band + len(used)))

    def _reweighted(self, chunk: Visibilities, scale: float) -> Visibilities:
        return replace(chunk, weights=chunk.weights / (scale * self._factors[tuple(chunk.pairs.T)][:, None]) ** 2)

    def binned(self, chunk: Visibilities) -> Visibilities:
        """The same rows with their true weights, each under the time and band of the average that it joins."""
        timeline, source = self._timeline, replace(chunk.source, astrometric=self.manifest.calibration == "calibrated")
        instant = timeline.instant(chunk.time_mjd)
        chunk = replace(self._reweighted(chunk, self._scale), source=source, band=self.band_of[chunk.band])
        return replace(
            chunk, time_mjd=self._bin_times[instant], frame=timeline.frame[instant], epoch=timeline.night[instant]
        )

    def night_of(self, time_mjd: NDArray[np.float64]) -> NDArray[np.int64]:
        return self._timeline.night[self._timeline.instant(time_mjd).clip(0)]

    def bin_times_of(self, night: int) -> NDArray[np.float64]:
        return self._bin_times[self._timeline.night == night]

    def averaged(self) -> Visibilities:
        def reduced(chunk: Visibilities) -> Visibilities:
            return average(self.binned(chunk) if self.manifest.stokes == "I" else without_spikes(self.binned(chunk)))

        data = reduced(self.look.sample)
        limits.check_visibilities(str(self.look.path), len(data) * self.look.every)
        return data if self.look.every == 1 else average(concatenate([reduced(chunk) for chunk in self.look.whole()]))

    def _choose_averaging(self, data: Visibilities, timeline: Timeline) -> tuple[NDArray[np.int64], float]:
        """Merge neighbouring IFs, and average for the longest time, as far as the amplitudes survive."""
        tolerated, instant = TOLERATED_LOSS[self.manifest.calibration], timeline.instant(data.time_mjd)
        band_hz = self.look.file.band_hz
        observing = observing_bands(band_hz)
        lowest_hz = np.array([band_hz[observing == k].min() for k in range(observing.max() + 1)])[observing]
        band_of = labels(observing, np.log(band_hz / lowest_hz) // MERGED_BAND_WIDTH)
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
            if duration_s > 1.5 * self.look.cadence and amplitude_loss(data, times, data.band) <= tolerated:
                return band_of, duration_s
        return band_of, 0.0
