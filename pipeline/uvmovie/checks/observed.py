"""The final movie held against the data: its gains, and its dirty and residual images."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from uvmovie.analysis.beam import fitted_beam
from uvmovie.campaign.observation import Array, Observation
from uvmovie.campaign.visibilities import Visibilities, labels
from uvmovie.checks.statistics import OUTLIER_SIGMAS, Comparison
from uvmovie.imaging.components import Search
from uvmovie.imaging.field import search_reach_rad
from uvmovie.model.gains import Gains
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.noise import MOST_NON_CLOSING, Noise, least_extra_noise
from uvmovie.model.posterior import Model, Posterior
from uvops.mesh import Mesh

Frames = NDArray[np.float32]
SEARCHED_EPOCHS, FLUX_SCALE_ERROR, BEAT_BEAMS = 3, 0.05, 400


@dataclass(frozen=True)
class Peak:
    """The brightest point of the residual images at any scale, with its offset east and north of the centre."""

    sigma: float
    flux_jy: float
    place_rad: Array


NO_PEAK = Peak(0.0, 0.0, np.zeros(2))
GROSS_MISS = 0.1


def _judging_noise(posterior: Posterior, movie: torch.Tensor) -> Noise:
    """The fit was held to less non-closing error than the hybrid map left, to make it find all the light.
    It is judged with as much as its residuals need, up to about twice what that map left."""
    noise, refractive = posterior.model.noise, posterior.model.instrument.refractive_jy
    if noise.ceiling is None or noise.ceiling == MOST_NON_CLOSING:
        return noise
    data, most = posterior.array.observation, min(2.5 * noise.ceiling + 0.002, MOST_NON_CLOSING)
    powers = posterior.squares(movie) * posterior.sigma.numpy() ** 2
    known = np.hypot(data.sigma, refractive), np.abs(data.vis), posterior.freedom()
    # A bright visibility that is missed by a few per cent shows a non-closing error, however many sigmas that is.
    cap = np.where(powers < (GROSS_MISS * np.abs(data.vis)) ** 2, np.inf, OUTLIER_SIGMAS**2)
    return replace(noise, non_closing=max(noise.non_closing, least_extra_noise(powers, *known, most, cap)))


class Observed:
    """`movie` is (B, T, N, N)."""

    def __init__(self, data: Visibilities, observation: Observation, model: Model, movie: Frames) -> None:
        grid, self._array = model.sky.mesh.grid, Interferometer(observation)
        self.data, self._movie, self.model = data, torch.from_numpy(movie), model.on(Mesh.uniform(grid, grid.pixels))
        self.posterior = posterior = Posterior(self.model, self._array)
        sky = posterior.sky(self._movie)
        gains, self.solution = posterior.gains(sky)
        self.sky, factors = sky.numpy().astype(complex), gains.numpy().astype(complex)
        self.calibrated = posterior.vis.numpy() / factors
        self.noise = _judging_noise(posterior, self._movie)
        sigma = np.sqrt(self.noise.plain_variance(observation) + model.instrument.refractive_jy**2)
        predicted = self.sky * factors + model.instrument.leaked
        self.comparison = Comparison(data, predicted, sigma, posterior.freedom())
        # Natural, but capped, so that the few baselines of one large station do not make the whole beam.
        self._weights = (np.abs(factors) / posterior.sigma.numpy()) ** 2 * (1e-6 + ~observation.intra_site)
        for rows in (observation.band == band for band in range(observation.shape[0])):
            self._weights[rows] = self._weights[rows].clip(max=np.median(self._weights[rows]))

    def images(self) -> dict[str, Frames]:
        """(B, T, N, N) in Jy per beam, by their names in movie.h5."""
        values = {"dirty": self.calibrated, "dirty_beam": self.sky**0, "residual": self.calibrated - self.sky}
        operator, tensor = self.posterior.operator, self._array.tensor
        return {
            name: operator.dirty_image(tensor(vis), tensor(self._weights)).numpy().reshape(self._movie.shape)
            for name, vis in values.items()
        }

    def beams(self) -> Array:
        """(B, T, 3): each image's fitted beam. Where a band has no data, it is that of all the band's frames."""
        data = self._array.observation
        beams = np.zeros((*data.shape, 3))
        for band, frame in np.ndindex(data.shape):
            rows = data.band == band
            rows = rows & (data.frame == frame) if (rows & (data.frame == frame)).sum() > 2 else rows
            beams[band, frame] = fitted_beam(data.uv[rows], self._weights[rows])
        return beams

    @cached_property
    def peak(self) -> Peak:
        """Sought far beyond the field: in all the data of each band together, and in its worst epochs alone."""
        data, peaks, left = self._array.observation, [], self.calibrated - self.sky
        for band in (data.band == k for k in range(data.shape[0])):
            chi2 = np.bincount(data.epoch[band], self.comparison.squares[band]) / np.bincount(data.epoch[band]).clip(1)
            worst = np.argsort(-chi2)[: SEARCHED_EPOCHS * (np.count_nonzero(chi2) > 1)]
            for rows in [band, *(band & (data.epoch == epoch) for epoch in worst if chi2[epoch])]:
                reach = max(search_reach_rad(data.select(band)), 0.8 * self.model.sky.mesh.grid.fov_rad)
                found, heights = Search(data.uv[rows], reach).peaks(left[rows], self._weights[rows], 2.0)
                if len(found):
                    best = heights.argmax()
                    peaks.append(Peak(float(heights[best]), float(found.flux_jy[best]), found.places_rad[best]))
        return max(peaks, key=lambda peak: peak.sigma, default=NO_PEAK)

    def beat(self) -> Peak:
        """The strongest ripple in the squared amplitudes along each baseline's track. Light far from the rest makes
        one whatever the gains' phases, and its place is their separation, up to a sign."""
        data = self._array.observation
        rows = np.flatnonzero((data.epoch == np.bincount(data.epoch).argmax()) & ~data.intra_site)
        powers, baseline = np.abs(data.vis[rows]) ** 2, labels(data.band[rows], *data.pairs[rows].T)
        ripples = powers / (np.bincount(baseline, powers) / np.bincount(baseline))[baseline] - 1
        found, heights = Search(data.uv[rows], BEAT_BEAMS * data.beam_rad).peaks(
            ripples + 0j, np.full(len(rows), 1e6), 2.0
        )
        # A real quantity has a symmetric image, whose noise is larger by the square root of 2.
        return Peak(heights.max() / 2**0.5, 0.0, found.places_rad[heights.argmax()]) if len(found) else NO_PEAK

    def detection_sigma(self) -> float:
        """How surely the data hold anything but noise, by tests in which no gain and no picture has a say.

        One is on the visibilities' power, of which a tenth may be a wrong noise level. The other is on the dirty
        image with the file's own phases, less what the search of a wide field finds by chance.
        """
        data = self._array.observation
        powers = np.abs(data.vis / data.sigma) ** 2 / 2
        power = (powers.clip(max=25).mean() - 1) / np.hypot(len(data) ** -0.5, 0.1)
        if power > 10:
            return float(power)
        heights = Search(data.uv, search_reach_rad(data)).peaks(data.vis, data.sigma**-2, 2.0)[1]
        return float(max(power, np.sqrt(max(heights.max(initial=0) ** 2 - 25, 0))))

    def flux_scale_errors(self) -> Array:
        """(B,): the share by which all the stations of a band may be wrong together. No fit can measure it."""
        return np.full(len(self._movie), 0.0 if self.solution is None else FLUX_SCALE_ERROR)

    def phase_coherence(self) -> float:
        """Near 1 if phases hold from sample to sample on the baselines with most flux, and near 0 if they jump."""
        data = self._array.observation
        order = np.lexsort((data.cell, data.track, *data.pairs.T))
        same = (np.diff(data.pairs[order], axis=0) == 0).all(1) & (np.diff(data.track[order]) == 0)
        products = (data.vis[order][1:] * data.vis[order][:-1].conj())[same & ~data.intra_site[order][1:]]
        return float(products.real.sum() / np.abs(products).sum()) if len(products) else 1.0

    def chi2_with_gains(self) -> float:
        data = self._array.observation
        gains = Gains.unknown(data, np.full(len(data.stations), np.nan))
        posterior = Posterior(self.model.with_instrument(gains=gains), self._array)
        sky = posterior.sky(self._movie)
        predicted = (sky * posterior.gains(sky)[0]).numpy()
        return replace(self.comparison, model=predicted, freedom=posterior.freedom()).chi2(capped=True)

    @property
    def station_gains(self) -> NDArray[Any] | None:
        """(cells, S)."""
        return (
            None
            if self.solution is None
            else torch.polar(self.solution.log_amplitude.exp(), self.solution.phase).numpy()
        )

    @property
    def shifts_rad(self) -> Array | None:
        """(tracks, 2): where each track's data place the image's centre."""
        if self.solution is None or (gains := self.model.instrument.gains) is None:
            return None
        return gains.prior.shift_rad + self.solution.step.numpy() * self._array.observation.beam_rad

    @cached_property
    def gain_rows(self) -> Array:
        """(K, 5): time, frequency, station, amplitude and phase in degrees, wherever a station has data."""
        if (gains := self.station_gains) is None:
            return np.zeros((0, 5))
        data, size = self.data, len(self.data.stations)
        slots, first = np.unique(data.cell[:, None] * size + data.pairs, return_index=True)
        own, rows = gains.ravel()[slots], first // 2
        return np.c_[data.time_mjd[rows], data.frequency_hz[rows], slots % size, np.abs(own), np.angle(own, deg=True)]

    def gain_table(self) -> tuple[dict[str, list[Any]], dict[str, Any]]:
        """The columns of gains.csv, and the median and scatter of each station's amplitudes."""
        time, frequency, station, amplitude, phase = self.gain_rows.T
        names = np.array(self.data.names)[station.astype(int)]
        columns = {"mjd": time.round(7), "frequency_hz": frequency.round(), "station": names}
        columns |= {"amplitude": amplitude.round(5), "phase_deg": phase.round(3)}
        summary = {
            str(name): {"median": float(np.median(own)), "scatter": float(np.log(own).std())}
            for name in np.unique(names)
            for own in [amplitude[names == name]]
        }
        return {name: column.tolist() for name, column in columns.items()}, summary
