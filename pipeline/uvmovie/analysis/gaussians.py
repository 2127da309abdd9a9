"""Fitting circular Gaussians to a frame.

Least squares on a frame that is blurred with the beam over root two is least squares on visibilities whose
weights make that beam, which is what DIFMAP's modelfit does. Detail that no baseline saw does not count.

A set of Gaussians is an array (K, 4): flux in Jy, two coordinates along the beam's axes, and variance.
Lengths are in units of the beam's mean FWHM.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.sampling import Array, blur, place_of
from uvops.grid import Grid

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
KERNEL = 0.6
# No jet is a sum of Gaussians: a misfit of this share of the local brightness counts as one sigma.
MISFIT = 0.03
# The fall in chi-squared that one more Gaussian must earn.
PRICE = 25.0
MOST_GAUSSIANS, MOST_POINTS = 20, 2500
TRIAL_SIZES = (0.3, 1.2, 3.0)
LOWEST = np.array([0, -np.inf, -np.inf, 0])
# No size under the first is trusted, and features nearer each other than the second are blended.
FINEST_BEAMS, BLENDED_BEAMS = 0.2, 0.5


def places_of(gaussians: Array) -> Array:
    return gaussians[..., 1] + 1j * gaussians[..., 2]


class Patch:
    """The points of the sky at which frames are compared with Gaussians: wherever `brightest` (N, N) is lit."""

    def __init__(self, grid: Grid, beam: Beam, brightest: Array, noise_jy: float) -> None:
        from scipy.ndimage import maximum_filter

        self.grid, self.unit_rad, self._turn = grid, beam.mean_rad, np.exp(1j * np.radians(beam.angle_deg))
        major, minor = (max(KERNEL * fwhm, 1.8 * grid.pixel_rad) for fwhm in beam[:2])
        self._kernel = Beam(major, minor, beam.angle_deg)
        self.variances = (np.array([major, minor]) / self.unit_rad / FWHM_PER_SIGMA) ** 2
        step = max(1, int(minor / grid.pixel_rad / 1.8))
        self._spacing = step * grid.pixel_rad / self.unit_rad
        seen = self._blurred(brightest)[::step, ::step]
        lit = maximum_filter(seen > min(2 * noise_jy, seen.max() / 2), 2 * int(0.7 / self._spacing) + 1)
        rows, columns = np.nonzero(lit)
        # Faint emission is broad, so in a large source it is compared at fewer points, each counting for more.
        thin = int(np.ceil(np.sqrt(len(rows) / MOST_POINTS)))
        faint = maximum_filter(seen, 3)[lit] < 20 * noise_jy
        kept = ~faint | ((rows % thin == 0) & (columns % thin == 0))
        rows, columns = rows[kept], columns[kept]
        self._cells, self._pixels = (rows - rows.min(), columns - columns.min()), (rows * step, columns * step)
        self.shares = np.where(faint[kept], thin**2, 1) * step**2 / self._kernel.pixels(grid.pixel_rad)
        places = place_of(grid, *self._pixels) / self._turn / self.unit_rad
        self.points = np.array([places.real, places.imag], np.float32)

    def _blurred(self, frame: Array) -> Array:
        return blur(frame, self.grid, self._kernel) * self._kernel.pixels(self.grid.pixel_rad)

    def see(self, frames: Array) -> Array:
        """(T, N, N) in Jy per pixel -> (T, P), in which a point source peaks at its flux."""
        return np.array([self._blurred(frame)[self._pixels] for frame in frames], np.float32)

    def places_rad(self, gaussians: Array) -> Array:
        """North + i east."""
        return places_of(gaussians) * self._turn * self.unit_rad

    def own_axes(self, offset_rad: Array) -> Array:
        return offset_rad / self._turn / self.unit_rad

    def peaks(self, gaussians: Array) -> Array:
        return gaussians[..., 0] * np.sqrt((self.variances / (self.variances + gaussians[..., 3:])).prod(-1))

    def widths(self, gaussians: Array) -> Array:
        """The mean FWHM of each Gaussian as it is seen."""
        return FWHM_PER_SIGMA * (self.variances + gaussians[..., 3:]).prod(-1) ** 0.25

    def _shapes(self, gaussians: Array, points: Array) -> tuple[Array, Array, Array]:
        """Each Gaussian of unit flux (K, P); offsets over variances (K, 2, P); and the variances (K, 2, 1)."""
        variances = (self.variances + gaussians[:, 3:]).astype(np.float32)[..., None]
        offsets = points - gaussians[:, 1:3, None].astype(np.float32)
        slopes = offsets / variances
        heights = np.sqrt(np.float32(self.variances.prod()) / variances.prod(1))
        return heights * np.exp(-0.5 * (slopes * offsets).sum(1).clip(max=50)), slopes, variances

    def draw(self, gaussians: Array) -> Array:
        return gaussians[:, 0].astype(np.float32) @ self._shapes(gaussians, self.points)[0]

    def draw_at(self, gaussians: Array, places: Array) -> Array:
        """At other places than the patch's own."""
        return gaussians[:, 0] @ self._shapes(gaussians, np.array([places.real, places.imag]))[0]

    def jacobian(self, gaussians: Array) -> Array:
        """(4 K, P)."""
        shapes, slopes, variances = self._shapes(gaussians, self.points)
        drawn = (gaussians[:, :1].astype(np.float32) * shapes)[:, None]
        swelling = 0.5 * (slopes**2 - 1 / variances).sum(1, keepdims=True)
        return np.concatenate([shapes[:, None], drawn * slopes, drawn * swelling], 1).reshape(-1, shapes.shape[1])

    def correlate(self, values: Array, variance: float) -> Array:
        """The sum of `values` (P,) under a round Gaussian of unit height about each point."""
        from scipy.ndimage import gaussian_filter

        image = np.zeros([cells.max() + 1 for cells in self._cells], np.float32)
        image[self._cells], sigma = values, np.sqrt(variance) / self._spacing
        return gaussian_filter(image, sigma, mode="constant", truncate=3)[self._cells] * (2 * np.pi * sigma**2)


@dataclass(frozen=True)
class Frame:
    """One frame on a patch. Its weights come from `brightness`, whatever is later taken from it."""

    patch: Patch
    brightness: Array
    noise_jy: float

    @cached_property
    def weights(self) -> Array:
        """One over sigma, scaled so that chi-squared counts beams and not points."""
        return np.sqrt(self.patch.shares / (self.noise_jy**2 + (MISFIT * self.brightness) ** 2)).astype(np.float32)

    def normal(self, gaussians: Array, precision: Array) -> tuple[Array, Array]:
        """The weighted Jacobian, and the curvature of chi-squared with the prior's."""
        jacobian = self.patch.jacobian(gaussians) * self.weights
        wide = jacobian.astype(float)
        return jacobian, wide @ wide.T + np.diag(precision.ravel())

    def _weak_precision(self, gaussians: Array) -> Array:
        """Enough to keep a Gaussian that has lost its flux from wandering off."""
        widths = self.patch.widths(gaussians)
        return np.c_[gaussians[:, 0] * 3 + 10 * self.noise_jy, 2 * widths, 2 * widths, widths**2] ** -2.0

    def fit(
        self, target: Array, start: Array, steps: int = 12, prior: tuple[Array, Array] | None = None
    ) -> tuple[Array, float]:
        """Levenberg-Marquardt with flux and variance kept above zero. `prior` is a mean and a precision (K, 4)."""
        mean, precision = prior or (start, self._weak_precision(start))

        def cost(gaussians: Array) -> tuple[float, Array]:
            left = (target - self.patch.draw(gaussians)) * self.weights
            return float(left @ left + (precision * (gaussians - mean) ** 2).sum()), left

        best, (least, left), damping = start, cost(start), 1e-3
        for _ in range(steps if len(start) else 0):
            jacobian, curvature = self.normal(best, precision)
            pull = jacobian @ left - (precision * (best - mean)).ravel()
            free = (best > LOWEST).ravel() | (pull > 0)
            curvature, move = curvature[np.ix_(free, free)], np.zeros(best.size)
            for _ in range(6):
                move[free] = np.linalg.solve(curvature + damping * np.diag(np.diag(curvature)), pull[free])
                trial = np.maximum(best + move.reshape(-1, 4), LOWEST)
                tried, trial_left = cost(trial)
                if tried < least:
                    break
                damping *= 8
            else:
                break
            best, least, left, gain, damping = trial, tried, trial_left, least - tried, damping / 6
            if gain < 1e-3 + 2e-3 * least:
                break
        return best, float(left @ left)

    @cached_property
    def _powers(self) -> list[tuple[float, Array]]:
        variances = [(size / FWHM_PER_SIGMA) ** 2 for size in TRIAL_SIZES]
        blur = self.patch.variances.mean()
        return [(own, self.patch.correlate(self.weights**2, (own + blur) / 2) + 1e-20) for own in variances]

    def _candidates(self, left: Array) -> list[Array]:
        """For each trial size the Gaussian that would explain most of what is `left`, the best first."""
        found = []
        for variance, power in self._powers:
            overlap = self.patch.correlate(left * self.weights**2, variance + self.patch.variances.mean()).clip(0)
            gains = overlap**2 / power
            point = gains.argmax()
            gaussian = np.array([1, *self.patch.points[:, point], variance])
            gaussian[0] = overlap[point] / power[point] / self.patch.peaks(gaussian)
            found.append((gains[point], gaussian))
        return [gaussian for gain, gaussian in sorted(found, key=lambda pair: -pair[0]) if gain > PRICE / 25]

    def grow(self, target: Array, price: float = PRICE) -> Array:
        """Add Gaussians, refitting all of them, for as long as each lowers chi-squared by `price`."""
        gaussians, least = self.fit(target, np.zeros((0, 4)))
        while len(gaussians) < MOST_GAUSSIANS and least > price:
            for candidate in self._candidates(target - self.patch.draw(gaussians)):
                trial, tried = self.fit(target, np.r_[gaussians, [candidate]])
                if tried < least - price:
                    gaussians, least = trial[trial[:, 0] > 0], tried
                    break
            else:
                break
        return gaussians

    def response(self, gaussians: Array, precision: Array) -> Array:
        """(K, 4, P + 4 K): how the fitted numbers move for a small change of the frame at each point, and then for a
        change of one sigma in each of the prior's means."""
        jacobian, curvature = self.normal(gaussians, precision)
        pulls = np.c_[jacobian * self.weights, np.diag(np.sqrt(precision.ravel()))]
        return (np.linalg.inv(curvature) @ pulls).reshape(len(gaussians), 4, -1)
