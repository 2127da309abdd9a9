"""Q, U and V as fractions of the total intensity, drawn by the same fields and decoder, with the instrument."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from uvmovie.model.fields import Estimate
from uvmovie.model.noise import OUTLIER_SIGMAS, least_extra_noise, outlier_inflation
from uvmovie.model.part import Part
from uvmovie.model.posterior import Posterior
from uvmovie.solvers.laplace import Residuals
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
    """`mounts` names the feed rotations in use, `inflation` (M, 3) multiplies the variance of outliers,
    and `non_closing` (3,) is each product's added noise as a share of the total intensity."""

    estimate: Estimate
    instrument: Instrument
    mounts: str
    inflation: np.ndarray | float = 1.0
    non_closing: np.ndarray | float = 0.002

    def describe(self) -> list[Part]:
        shares = {"non-closing error in RL, LR and V": ", ".join(f"{f:.2%}" for f in np.ravel(self.non_closing))}
        return [
            Part("sky", "polarisation", "(Q, U, V) / I = f / sqrt(1 + |f|^2), for fields f like those of log I"),
            Part("instrument", "feeds", "J = diag(gain ratio) [[1, D_R], [D_L, 1]], turned with the mount", shares),
        ]


class CrossHandModel:
    """The polarised products, calibrated with the gains that a total-intensity movie `images` (1, T, n, n) implies."""

    def __init__(self, posterior: Posterior, images: Tensor) -> None:
        data, model = posterior.array.observation, posterior.model
        assert data.cross is not None
        self.array, self._data, self.cross, self.images = posterior.array, data, data.cross, images[0]
        self._operator, self._blur = posterior.operator, posterior.array.tensor(model.instrument.blur)
        total = posterior.sky(images)
        self._total, self.gains = total.numpy(force=True), posterior.gains(total)[0].numpy(force=True)[:, None]
        self.sigma = np.hypot(self.cross.sigma, model.noise.non_closing * np.abs(self.cross.vis)) / np.abs(self.gains)
        self._extended = data.intra_site & (model.sky.flux.extended > 0)

    def visibilities(self, polarised: Tensor) -> Tensor:
        """(C, T, N, N) in Jy per pixel -> (C, M)."""
        return torch.stack([self._operator(frames) for frames in polarised]) * self._blur

    def feeds(self, mounts: str) -> Feeds:
        return Feeds(
            self._data.pairs, self._data.track, self.cross.rotations[mounts], self.cross.linear, self._extended
        )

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
        """The outliers, and the least non_closing noise that explains the rest."""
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
