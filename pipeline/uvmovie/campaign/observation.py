"""A campaign's visibilities as the fit sees them. This holds data, and judges nothing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.assemble import zero_spacing
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.mounts import candidate_mounts, feed_angles
from uvmovie.campaign.visibilities import Visibilities, labels

Array = NDArray[np.float64]
Labels = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class CrossHands:
    """The products RL, LR and V (M, 3), whose sigma is infinite where they were not measured.

    `rotations` holds the feeds' angles (M, 2) for each table of mounts that may be right, the likeliest first.
    `linear` (S,) marks linear feeds, and `channels` is 2 for Q and U, or 3 with V.
    """

    vis: NDArray[np.complex128]
    sigma: Array
    rotations: dict[str, Array]
    linear: Mask
    channels: int

    @property
    def both_hands(self) -> Mask:
        return np.isfinite(self.sigma[:, 2])


@dataclass(frozen=True, eq=False)
class Observation:
    """M visibilities of B observing bands and T frames, sorted by band and then by frame.

    A cell is one time in one IF, and a track is the cells of one epoch and IF. `zero_spacing` (B, T) is the flux on
    the intra-site baselines, if there are any. `uv_spread` (M, 3) is the covariance of what was averaged in each row.
    """

    stations: list[str]
    sites: Labels
    times: Array
    bands_hz: Array
    uv: Array
    uv_spread: Array
    frequency_hz: Array
    band: Labels
    frame: Labels
    epoch: Labels
    vis: NDArray[np.complex128]
    sigma: Array
    pairs: Labels
    cell: Labels
    track: Labels
    intra_site: Mask
    zero_spacing: Array | None = None
    cross: CrossHands | None = None

    def __len__(self) -> int:
        return len(self.vis)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.bands_hz), len(self.times)

    @cached_property
    def plane(self) -> Labels:
        """Each row's image, among the B x T of a movie."""
        return self.band * len(self.times) + self.frame

    @cached_property
    def uv_distance(self) -> Array:
        return np.hypot(*self.uv.T)

    @cached_property
    def site_baselines(self) -> Labels:
        """Each row's pair of sites, numbered from 0."""
        return labels(*np.sort(self.sites[self.pairs], 1).T)

    @cached_property
    def beam_rad(self) -> float:
        """One fringe of the longest baseline."""
        return 1 / float(self.uv_distance.max())

    @cached_property
    def band_beams_rad(self) -> Array:
        return np.array([1 / self.uv_distance[self.band == band].max() for band in range(self.shape[0])])

    @cached_property
    def coarse_beam_rad(self) -> float:
        """The beam along the direction in which the array sees least."""
        moments = np.linalg.eigvalsh(self.uv.T @ self.uv)
        return self.beam_rad / float(np.clip(1.5 * np.sqrt(abs(moments[0]) / moments[1]), 0.2, 1))

    @cached_property
    def shortest_amplitude(self) -> float:
        """On the shortest baselines between sites."""
        amplitudes, distance = np.abs(self.vis[~self.intra_site]), self.uv_distance[~self.intra_site]
        return float(np.median(amplitudes[distance <= np.quantile(distance, 0.05)]))

    @cached_property
    def shortest_rows(self) -> list[Labels]:
        """For each band, the fiftieth of its rows that lie nearest the origin of the uv plane."""
        bands = (np.flatnonzero(self.band == band) for band in range(self.shape[0]))
        return [rows[np.argsort(self.uv_distance[rows])[: max(4, len(rows) // 50)]] for rows in bands]

    @cached_property
    def image_noise(self) -> Array:
        """(B, T): the error of a point source's flux in each image, if the gains were known."""
        weights = np.bincount(self.plane, np.maximum(self.sigma, np.median(self.sigma)) ** -2, np.prod(self.shape))
        return (weights.reshape(self.shape) + 1e-30) ** -0.5

    def select(self, rows: NDArray[Any], merge_frames: bool = False) -> Observation:
        """Some rows, with only the bands and frames that they use. Tracks keep their numbers."""
        bands, frames = np.unique(self.band[rows]), np.unique(self.frame[rows])
        kept = {name: getattr(self, name)[rows] for name in _COLUMNS}
        kept |= {"band": labels(kept["band"]), "frame": labels(kept["frame"]) * (not merge_frames)}
        total = None if self.zero_spacing is None else self.zero_spacing[np.ix_(bands, frames)]
        times = self.times[frames]
        if merge_frames:
            times, total = times.mean(keepdims=True), None if total is None else total.mean(1, keepdims=True)
        return replace(self, **kept, times=times, bands_hz=self.bands_hz[bands], zero_spacing=total, cross=None)


_COLUMNS = "uv uv_spread frequency_hz band frame epoch vis sigma pairs cell track intra_site".split()  # noqa: SIM905


def observation_of(data: Visibilities, manifest: Manifest) -> Observation:
    band = data.observing_band
    columns: dict[str, Any] = {name: getattr(data, name) for name in _COLUMNS} | {"band": band}
    return Observation(
        stations=data.names,
        sites=data.sites,
        times=data.frame_mjd,
        bands_hz=np.bincount(band, data.frequency_hz) / np.bincount(band),
        zero_spacing=zero_spacing(data),
        cross=None if manifest.stokes == "I" else _cross_hands(data, manifest),
        **columns,
    )


def _cross_hands(data: Visibilities, manifest: Manifest) -> CrossHands:
    tables, weights = candidate_mounts(data.stations, manifest.mounts), data.weights[:, 1:]
    return CrossHands(
        data.correlations[:, 1:],
        np.where(weights > 0, weights.clip(1e-300) ** -0.5, np.inf),
        {name: feed_angles(stations, data.source, data.time_mjd, data.pairs) for name, stations in tables.items()},
        np.array([station.linear_feeds for station in data.stations]),
        len(manifest.stokes) - 1,
    )
