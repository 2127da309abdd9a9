"""What no sky and no station explains: thermal noise, non-closing errors and outliers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.observation import Array, Mask, Observation
from uvmovie.model.part import Part

OUTLIER_SIGMAS = 4
FIRST_NON_CLOSING, MOST_NON_CLOSING = 0.01, 0.05
# A row that is given up at once is never fitted, so unless it is gross, its variance grows by at most this a round.
PATIENCE, GROSS = 3.0, 300.0
# Held-out rows keep their place in every array, with their sigma multiplied by this.
IGNORED = 1e4


@dataclass(frozen=True)
class Noise:
    """variance = inflation (sigma^2 + (non_closing |V|)^2), for each of the real and imaginary parts.

    `non_closing` is learned, up to `ceiling`, unless that is None. `inflation` (M,) is over 1 for outliers.
    """

    non_closing: float = FIRST_NON_CLOSING
    ceiling: float | None = MOST_NON_CLOSING
    inflation: Array | float = 1.0
    held_out: Mask | bool = False

    def plain_variance(self, data: Observation) -> Array:
        return data.sigma**2 + (self.non_closing * np.abs(data.vis)) ** 2

    def sigma(self, data: Observation, floor: Array | float = 0.0) -> Array:
        """`floor` (Jy) is added in quadrature."""
        return np.sqrt((self.plain_variance(data) + floor**2) * self.inflation) * np.where(self.held_out, IGNORED, 1)

    def select(self, rows: NDArray[Any]) -> Noise:
        def part(values: Any) -> Any:
            return values[rows] if np.ndim(values) else values

        return replace(self, inflation=part(self.inflation), held_out=part(self.held_out))

    def without_spikes(self, data: Observation) -> Noise:
        """No visibility can exceed the total flux, so those far above all others are outliers for any sky."""
        amplitudes = np.abs(data.vis)
        limit = np.array([2.5 * np.quantile(amplitudes[data.band == k], 0.98) for k in range(data.shape[0])])[data.band]
        spikes = amplitudes > limit + 5 * data.sigma
        return replace(self, inflation=np.where(spikes, (100 * amplitudes / data.sigma) ** 2, self.inflation))

    def learned(
        self, data: Observation, squares: Array, freedom: Array | None = None, floor: Array | float = 0.0
    ) -> Noise:
        """From the squared residuals in the sigmas with this `floor`. The non-closing error is learned only if
        `freedom`, what the fit leaves of each visibility's two degrees, is given."""
        wanted = outlier_inflation(squares * self.inflation)
        new = replace(self, inflation=np.where(wanted > GROSS, wanted, np.minimum(wanted, PATIENCE * self.inflation)))
        if freedom is None or self.ceiling is None:
            return new
        good = (new.inflation == 1) & ~np.asarray(self.held_out)
        sigma, amplitudes, freedom = np.hypot(data.sigma, floor)[good], np.abs(data.vis[good]), freedom[good].copy()
        # Where the freedom comes from one random trial, only its mean over like visibilities means anything.
        for part in np.array_split(np.argsort(amplitudes / sigma), max(1, min(len(sigma) // 40, 8))):
            freedom[part] = max(freedom[part].mean(), 0.1)
        powers = (squares * self.inflation * (self.plain_variance(data) + floor**2))[good]
        return replace(new, non_closing=least_extra_noise(powers, sigma, amplitudes, freedom, self.ceiling))

    def describe(self) -> list[Part]:
        source = "given" if self.ceiling is None else f"learned, up to {self.ceiling:.1%}"
        settings = {"f": f"{self.non_closing:.2%} ({source})", "outliers": f"beyond {OUTLIER_SIGMAS} sigma"}
        return [Part("noise", "thermal, non-closing and outliers", "variance = k (sigma^2 + (f |V|)^2)", settings)]


def least_extra_noise(
    powers: Array, sigma: Array, amplitudes: Array, freedom: Array | float, most: float, cap: Array | float = np.inf
) -> float:
    """The least share of the amplitudes that, added to sigma in quadrature, explains residuals whose squared sizes
    are `powers`, to within one unit of log likelihood. No squared residual counts for more than `cap`."""
    choices = np.r_[0, np.geomspace(0.02, 1, 30)] * most
    variances = (sigma**2 + (share * amplitudes) ** 2 for share in choices)
    costs = np.array([((powers / variance).clip(max=cap) + freedom * np.log(variance)).sum() for variance in variances])
    return float(choices[np.argmax(costs <= costs.min() + 2)])


def outlier_inflation(squares: Array) -> Array:
    """The factor on each variance, from the squares of complex residuals in sigmas."""
    # While the whole fit is poor, a large residual does not mark an outlier.
    usual = max(1.0, float(np.median(squares)) / np.log(4))
    return (squares / (usual * OUTLIER_SIGMAS**2)).clip(1) ** 1.5
