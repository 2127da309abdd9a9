"""Station gains: their hierarchical prior, and learning its widths from the gains that a picture needs."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from uvmovie.campaign.observation import Array, Observation
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.part import Part
from uvops.gains import GainPrior, GainSolver

LOOSE, USUAL_ERROR, LEAST_ERROR, LEAST_PHASE_RAD = 0.5, 0.1, 0.01, 0.01
# A picture takes up part of any gain error, so a width is this many times what is measured.
MARGIN = 2.0
# A station that is worse than usual errs one way, and for hours, so its many gains say far less than their number.
# That way is nearly always a loss of signal. Gains far above 1 point at the picture, and get no such room.
DISTRUST = 4.0
# Stations with a partner on their site measure the total flux whatever the picture, and are calibrated on it.
PAIRED_OFFSET = 0.035
GROSS_OFFSET = 0.15
CLEAR_SIGMAS = 4.0
# Beyond this scatter, phases can no longer be solved as small corrections to the file's own.
MOST_PHASE_RAD = 0.3


@dataclass(frozen=True)
class Gains:
    """V = g1 conj(g2) exp(2 pi i uv . shift) sky, with g = exp(offset + scatter + i phase) for each cell.

    `given` (S,) holds the amplitude errors that the user set, and NaN for those that are learned. No width
    is learned to be under `least`, since on a sparse array a wrong picture can take up the gains' errors. The
    usual offset is at most `most_offset`, or the gains would grow to spare the prior a sharp core.
    """

    prior: GainPrior
    given: Array
    paired: np.ndarray
    least: float = USUAL_ERROR
    most_offset: float = USUAL_ERROR

    @classmethod
    def unknown(cls, data: Observation, given: Array) -> Gains:
        """Amplitudes as an a priori calibration leaves them, and free phases."""
        tracks, size = data.track.max() + 1, len(data.stations)
        usual, paired = np.full(size, USUAL_ERROR), np.isin(np.arange(size), data.pairs[data.intra_site])
        prior = GainPrior(usual, usual, np.full((tracks, size), np.inf), np.zeros((tracks, 2)))
        return cls(prior, given, paired).with_widths(usual, usual)

    def with_widths(self, offset: Array, scatter: Array, excess: Array | float = 0.0) -> Gains:
        offset = np.where(self.paired, offset.clip(max=PAIRED_OFFSET), offset)
        offset, scatter = (np.where(np.isnan(self.given), width + excess, self.given) for width in (offset, scatter))
        return replace(self, prior=self.prior._replace(offset=offset, scatter=scatter))

    def shifted(self, shift_rad: Array) -> Gains:
        return replace(self, prior=self.prior._replace(shift_rad=self.prior.shift_rad + shift_rad))

    def solver(self, array: Interferometer, vis: Tensor, sigma: Tensor) -> GainSolver:
        tracks = array.network.tracks
        prior = self.prior._replace(phase=self.prior.phase[:tracks], shift_rad=self.prior.shift_rad[:tracks])
        return GainSolver(array.network, array.observation.uv, vis, sigma, prior)

    def scale_weights(self, data: Observation) -> Array:
        """(B, tracks, S): the inverse variance of each offset that a band has, as a measure of its flux scale.

        Noise raises weak amplitudes, and with them a weak station's gain, so such a station counts for little.
        """
        clear, counts = np.zeros((2, data.shape[0], data.track.max() + 1, len(self.given)))
        places, powers = (data.band[:, None], data.track[:, None], data.pairs), np.abs(data.vis / data.sigma) ** 2
        np.add.at(clear, places, (powers / (powers + CLEAR_SIGMAS**2))[:, None])
        np.add.at(counts, places, 1)
        shares = clear / counts.clip(1)
        return (shares / (shares.max(2, keepdims=True) + 1e-30) / self.prior.offset) ** 2

    def learned(
        self, array: Interferometer, vis: Tensor, sigma: Tensor, sky: Tensor, distrust: float = DISTRUST
    ) -> Gains:
        """Empirical Bayes: solve the gains of the visibilities `sky` under loose priors, and measure them."""
        solver = self._loose(array, vis, sigma)
        offset, scatter, lossy = _amplitude_errors(solver, sky)
        typical = np.median(scatter)
        # An outer station's offset trades against the size of a core, so only a gross one is taken as its own.
        lasting = np.clip(max(typical / 2, np.median(offset)), self.least, self.most_offset) + (
            offset - GROSS_OFFSET
        ).clip(0, 0.1) * (self.least < USUAL_ERROR)
        passing = (MARGIN * np.maximum(scatter, typical)).clip(self.least, USUAL_ERROR)
        new = self.with_widths(
            lasting, passing, (np.minimum(distrust, 1 + DISTRUST * lossy) * (scatter - USUAL_ERROR)).clip(0, 1)
        )
        return new._with_phases(array.observation, solver, vis, sky)

    def with_bad_stations(self, array: Interferometer, vis: Tensor, sigma: Tensor, sky: Tensor) -> Gains:
        """From a rough picture, which shows only the stations that are far worse than the rest."""
        _, scatter, lossy = _amplitude_errors(self._loose(array, vis, sigma), sky)
        excess = (DISTRUST * (scatter - USUAL_ERROR)).clip(0, 1) * (scatter > 1.5 * np.median(scatter)) * lossy
        return self.with_widths(self.prior.offset, self.prior.scatter, excess)

    def _loose(self, array: Interferometer, vis: Tensor, sigma: Tensor) -> GainSolver:
        wide = np.full(len(self.given), LOOSE)
        prior = GainPrior(wide, wide, np.full_like(self.prior.phase, np.inf), self.prior.shift_rad)
        return replace(self, prior=prior).solver(array, vis, sigma)

    def _with_phases(self, data: Observation, free: GainSolver, vis: Tensor, sky: Tensor) -> Gains:
        """Each track's phases are held to the file's as closely as they agree with the picture, after a shift."""
        weights, solution = free.weights.double().numpy(force=True), free(sky)
        turns = (vis * sky.conj()).sgn().numpy(force=True)
        best = (turns * free.baseline_gains(solution).sgn().conj().numpy(force=True)).real
        leverage = free.leverage().numpy(force=True) / 2
        phase, shift = self.prior.phase.copy(), self.prior.shift_rad.copy()
        for track in np.unique(data.track):
            rows = np.flatnonzero((data.track == track) & ~data.intra_site)
            found = find_shift(data.uv[rows], turns[rows], weights[rows], shift[track], np.isinf(phase[track, 0]))
            plain = (turns[rows] * np.exp(-2j * np.pi * data.uv[rows] @ found)).real
            ends, size = data.pairs[rows].ravel(), len(data.stations)
            gained = np.bincount(ends, (2 * weights[rows] * (best[rows] - plain) - leverage[rows]).repeat(2), size)
            # A station whose signal is too weak to say anything is given the benefit of the doubt.
            error = np.sqrt(gained.clip(0) / (np.bincount(ends, weights[rows].repeat(2), size) + 100))
            held = len(rows) > 0 and error.max() < MOST_PHASE_RAD
            phase[track] = (MARGIN * error).clip(LEAST_PHASE_RAD) if held else np.inf
            shift[track] = found if held else shift[track]
        return replace(self, prior=self.prior._replace(phase=phase, shift_rad=shift))

    def describe(self, stations: list[str]) -> list[Part]:
        def listed(widths: Array) -> str:
            return ", ".join(f"{name} {width:.1%}" for name, width in zip(stations, widths, strict=True))

        held = np.isfinite(self.prior.phase[:, 0])
        phases = f"free in {(~held).sum()} of {len(held)} tracks"
        if held.any():
            phases += f"; otherwise within about {np.degrees(np.median(self.prior.phase[held])):.1f} deg of the file's"
        settings = {"offset": listed(self.prior.offset), "scatter": listed(self.prior.scatter), "phase": phases}
        equation = "V = g1 conj(g2) exp(2 pi i uv.shift) sky, log g = offset + scatter + i phase"
        return [Part("instrument", "station gains", equation, settings)]


def _amplitude_errors(solver: GainSolver, sky: Tensor) -> tuple[Array, Array, np.ndarray]:
    """(S,): the rms of each station's offsets and of its scatter about them, as far as the data measure these;
    and whether it mostly loses signal."""
    solution, track = solver(sky), solver.network.track
    unknown = solver.scatter_covariance.diagonal(0, 1, 2).numpy(force=True)
    known = (1 - unknown / LOOSE**2).clip(0)
    squares = (solution.log_amplitude - solution.offset[track]).square().numpy(force=True) - unknown * known
    scatter = np.sqrt((squares * known).sum(0).clip(0) / ((known**2).sum(0) + 3))
    counts = solver.network.to_tracks(torch.tensor(known, device=sky.device))
    means = solver.network.to_tracks(solution.log_amplitude * torch.tensor(known, device=sky.device)) / (counts + 1e-3)
    seen = (counts > 0.5).numpy(force=True)
    # What all stations share is the picture's flux, and no error of theirs.
    offsets = means.numpy(force=True) - (means.numpy(force=True) * seen).sum(1, keepdims=True) / seen.sum(
        1, keepdims=True
    ).clip(1)
    return np.sqrt((offsets**2 * seen).sum(0) / seen.sum(0).clip(1)), scatter, (offsets * seen).sum(0) < 0


def find_shift(uv: Array, turns: np.ndarray, weights: Array, near_rad: Array, search: bool) -> Array:
    """The shift that best explains the unit phasors `turns`: close to `near_rad`, or within 4 beams if `search`."""
    if len(uv) < 3:
        return near_rad
    beam, shift = 1 / np.hypot(*uv.T).max(), near_rad.copy()
    weights = weights.clip(max=np.quantile(weights, 0.7))
    if search:
        steps = np.linspace(-4, 4, 41) * beam
        east, north = (np.exp(-2j * np.pi * np.outer(steps + shift[k], uv[:, k]).astype("f4")) for k in (0, 1))
        agreement = ((east * (weights * turns)) @ north.T).real
        shift += steps[list(np.unravel_index(agreement.argmax(), agreement.shape))]
    slopes = 2 * np.pi * uv * beam
    for _ in range(3):
        left = (turns * np.exp(-2j * np.pi * uv @ shift)).imag
        shift += beam * np.linalg.solve((slopes.T * weights) @ slopes + np.eye(2), slopes.T @ (weights * left))
    return shift
