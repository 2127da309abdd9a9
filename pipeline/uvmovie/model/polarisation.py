"""Q, U and V as fractions of the total intensity, drawn by the same fields and decoder, with the instrument."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from uvmovie.model.fields import Estimate
from uvmovie.model.noise import OUTLIER_SIGMAS, least_extra_noise, outlier_inflation
from uvmovie.model.part import Part
from uvmovie.model.posterior import Posterior
from uvmovie.solvers.laplace import Residuals
from uvops.fourier import FourierOperator
from uvops.jones import Complex
from uvops.leakage import Feeds, Instrument, PolarisedLikelihood

# Circular polarisation is expected to be weaker than linear.
CHANNEL_SCALES = (1.0, 1.0, 0.25)
# Errors that do not belong to a station also leak total intensity: by at most these shares, into RL, LR and V.
MOST_NON_CLOSING = np.array([0.01, 0.01, 0.05])


def fractions(fields: Tensor) -> Tensor:
    """(C, ...) -> Q / I, U / I and perhaps V / I, whose squares sum to under 1."""
    scaled = fields * fields.new_tensor(CHANNEL_SCALES[: len(fields)]).view(-1, *[1] * (fields.ndim - 1))
    return scaled * (1 + scaled.square().sum(0)).rsqrt()


@dataclass(frozen=True)
class Polarisation:
    """Of one band. `mounts` names the feed rotations in use, `inflation` (M, 3) multiplies the variance of outliers,
    and `non_closing` (3,) is each product's added noise as a share of the total intensity."""

    estimate: Estimate
    instrument: Instrument
    mounts: str
    inflation: np.ndarray | float = 1.0
    non_closing: np.ndarray | float = 0.002

    def describe(self, band: str = "") -> list[Part]:
        shares = {"non-closing error in RL, LR and V": ", ".join(f"{f:.2%}" for f in np.ravel(self.non_closing))}
        return [
            Part("sky", f"polarisation{band}", "(Q, U, V) / I = f / sqrt(1 + |f|^2), for fields f like those of log I"),
            Part(
                "instrument", f"feeds{band}", "J = diag(gain ratio) [[1, D_R], [D_L, 1]], turned with the mount", shares
            ),
        ]


class CrossHandModel:
    """One band's polarised products, calibrated with the gains that its total intensity implies.

    `images` (T, n, n) is that band's movie, `total` its visibilities and `gains` their factors, both for all bands.
    `rows` and `tracks` are the band's, among those of the whole observation.
    """

    def __init__(self, posterior: Posterior, band: int, images: Tensor, total: np.ndarray, gains: np.ndarray) -> None:
        array, data, model = posterior.array, posterior.array.observation, posterior.model
        assert data.cross is not None
        self.rows = rows = np.flatnonzero(data.band == band)
        self.array, self.images, self.frame, self.pairs = array, images, data.frame[rows], data.pairs[rows]
        self.tracks, self.track = np.unique(data.track[rows], return_inverse=True)
        rotations = {name: angles[rows] for name, angles in data.cross.rotations.items()}
        self.cross = replace(data.cross, vis=data.cross.vis[rows], sigma=data.cross.sigma[rows], rotations=rotations)
        self._operator = posterior.operator
        if data.shape[0] > 1:
            mesh, frames = model.sky.mesh, len(images)
            self._operator = FourierOperator(mesh, data.uv[rows], self.frame, device=array.device, frames=frames)
        self._blur = array.tensor(np.broadcast_to(model.instrument.blur, len(data))[rows])
        self._total, self.gains = total[rows], gains[rows, None]
        self.sigma = np.hypot(self.cross.sigma, model.noise.non_closing * np.abs(self.cross.vis)) / np.abs(self.gains)
        self._extended = data.intra_site[rows] & (model.sky.flux.extended > 0)

    @classmethod
    def of_bands(cls, posterior: Posterior, images: Tensor) -> list[CrossHandModel]:
        """One for each band of a total-intensity movie (B, T, n, n)."""
        total = posterior.sky(images)
        solved = total.numpy(force=True), posterior.gains(total)[0].numpy(force=True)
        return [cls(posterior, band, own, *solved) for band, own in enumerate(images)]

    def visibilities(self, polarised: Tensor) -> Tensor:
        """(C, T, N, N) in Jy per pixel -> (C, M)."""
        return torch.stack([self._operator(frames) for frames in polarised]) * self._blur

    def feeds(self, mounts: str) -> Feeds:
        return Feeds(self.pairs, self.track, self.cross.rotations[mounts], self.cross.linear, self._extended)

    def _variance(self, non_closing: np.ndarray | float) -> np.ndarray:
        return self.sigma**2 + (non_closing * np.abs(self._total)[:, None]) ** 2

    def likelihood(
        self,
        model: Tensor,
        instrument: Instrument,
        mounts: str,
        inflation: np.ndarray | float,
        non_closing: np.ndarray | float,
    ) -> PolarisedLikelihood:
        stokes = np.c_[self._total, model.numpy(force=True).T, np.zeros((len(self._total), 3 - len(model)))]
        sigma = np.sqrt(self._variance(non_closing) * inflation)
        return PolarisedLikelihood(self.feeds(mounts), self.cross.vis / self.gains, sigma, stokes, instrument)

    def learn_noise(self, residuals: Tensor, state: Polarisation) -> Polarisation:
        """The outliers, and the least non-closing noise that explains the rest."""
        squares = residuals[: 2 * self.sigma.size].view(-1, 3, 2).square().sum(2).numpy(force=True) * state.inflation
        powers, shares = squares * np.nan_to_num(self._variance(state.non_closing), posinf=0), np.zeros(3)
        for k, rows in enumerate(np.isfinite(self.sigma).T):
            columns = self.sigma[rows, k], np.abs(self._total[rows])
            shares[k] = least_extra_noise(powers[rows, k], *columns, 2.0, MOST_NON_CLOSING[k], OUTLIER_SIGMAS**2)
        inflation = outlier_inflation(np.nan_to_num(powers / self._variance(shares)))
        return replace(state, inflation=inflation, non_closing=shares)

    def model(self, fields: Tensor) -> Tensor:
        return self.visibilities(fractions(fields) * self.images)

    def about(self, state: Polarisation) -> PolarisedLikelihood:
        return self.likelihood(
            self.model(state.estimate.fields), state.instrument, state.mounts, state.inflation, state.non_closing
        )

    def residuals(self, likelihood: PolarisedLikelihood) -> Residuals:
        return lambda fields: likelihood.residuals(self.model(fields))

    def leaked(self, state: Polarisation) -> np.ndarray:
        """(M,): what the feeds have added to the total intensity that was measured."""
        return self.about(state).spurious()[:, 0] * self.gains[:, 0] * self.cross.both_hands


def terms_by_track(models: Sequence[CrossHandModel], instruments: Sequence[Instrument]) -> Complex:
    """(tracks, S, 3): the feeds of all bands, with the tracks numbered as in the whole observation."""
    order = np.concatenate([model.tracks for model in models]).argsort()
    return np.concatenate([instrument.by_track for instrument in instruments])[order]
