"""Power spectra of the Gaussian fields, and learning them from the data."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
SPACE_KNOTS, TIME_KNOTS = 6, 5
# Detail finer than half the longest baseline must fade at least this fast with frequency. On a flatter spectrum
# the optimum is a field of specks, which hides flux between the baselines and so seems to confirm that spectrum.
FINE, SHALLOWEST = np.log(0.5), -4.0
STIFFNESS, PULL, LARGEST_STEP = 1.0, 0.02, 1.5


@dataclass(frozen=True)
class Spectrum:
    """Log variance, piecewise linear in log frequency. `start` is where the hyperprior pulls `values`."""

    knots: Array
    values: Array
    start: Array
    spatial: bool

    @classmethod
    def power_law(
        cls, log_frequency: Array, knots: int, index: float, corner: float, rms: float, spatial: bool = True
    ) -> Spectrum:
        """(f^2 + corner^2)^-index, scaled so that modes at these frequencies sum to a field of this rms."""
        places = np.linspace(log_frequency.min(), max(log_frequency.max(), log_frequency.min() + 1), knots)
        values = -index * np.log(np.exp(2 * places) + corner**2)
        values += np.log(rms**2 / np.exp(np.interp(log_frequency, places, values)).sum())
        return cls(places, values, values, spatial)

    def amplitude(self, log_frequency: Array) -> Array:
        return np.exp(np.interp(log_frequency, self.knots, self.values) / 2)

    def capped(self, growth: float) -> Spectrum:
        """With no more fine detail than `growth` (in log variance) above its start."""
        return replace(
            self, values=np.minimum(self.values, self.start + growth + 4 * (FINE - 0.3 - self.knots).clip(0))
        )

    def learn(self, log_frequency: Array, fitted: Array, expected: Array, pull: float = 0) -> tuple[Spectrum, Array]:
        """One step up the evidence (MacKay's update), and the factor by which it changes each mode's variance.

        `fitted` is the square of each whitened mode at the optimum, and `expected` its mean for skies
        drawn from the prior. The evidence peaks where they agree, band by band. `pull` holds
        the spectrum closer to its start.
        """
        size = len(self.knots)
        hats = np.stack([np.interp(log_frequency, self.knots, row) for row in np.eye(size)], -1)
        bend = np.diff(np.eye(size), 2, axis=0)
        precision = STIFFNESS * bend.T @ bend + (PULL + pull) * np.eye(size)
        slope = np.diff(np.eye(size), axis=0) / np.diff(self.knots)[:, None]
        slope, step = slope[self.spatial & (self.knots[1:] > FINE + 0.3)], np.zeros(size)
        for _ in range(20):
            left = fitted * np.exp(-hats @ step)
            gradient = hats.T @ (expected - left) + 2 * precision @ (self.values + step - self.start)
            curvature = (hats.T * np.maximum(left, expected)) @ hats + 2 * precision
            flat = slope[slope @ (self.values + step) > SHALLOWEST]
            gradient += 300 * flat.T @ (flat @ (self.values + step) - SHALLOWEST)
            curvature += 300 * flat.T @ flat
            step = np.clip(step - np.linalg.solve(curvature, gradient), -LARGEST_STEP, LARGEST_STEP)
        return replace(self, values=self.values + step), np.exp(hats @ step)


def space_frequencies(modes: int, beams: float) -> Array:
    """(modes, modes): the log frequency of each cosine mode, in units of the longest baseline."""
    cycles = np.hypot(*np.mgrid[:modes, :modes]) / 2
    return np.log(np.hypot(cycles, 0.5) / beams)


def time_modes(times: Array, steady: bool = False) -> tuple[Array, Array]:
    """Modes (T, T - 1) of zero mean and mean square 1, and their log frequencies, for uneven times.
    If `steady`, a constant comes before them.

    They diagonalise a random walk through the times, and are cosines when the times are even.
    Frequencies are in radians for each usual step.
    """
    if len(times) < 2:
        return np.zeros((1, 0)), np.zeros(0)
    links = np.median(np.diff(times)) / np.diff(times)
    walk = np.diag(np.r_[links, 0] + np.r_[0, links]) - np.diag(links, 1) - np.diag(links, -1)
    squares, modes = np.linalg.eigh(walk)
    squares[0], first = squares[1] / 4, int(not steady)
    return modes[:, first:] * np.sqrt(len(times)), np.log(squares[first:].clip(1e-12)) / 2
