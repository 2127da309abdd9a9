"""Faraday rotation: angle(wavelength) = intrinsic angle + rotation measure * wavelength^2, known modulo pi."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.index import common_sigma_pixels
from uvmovie.units import LIGHT_M_PER_S
from uvops.grid import Grid

Frames = NDArray[np.float32]
Array = NDArray[np.floating]
NAMES = ("rotation_measure", "rotation_measure_std", "intrinsic_angle", "intrinsic_angle_std")
# The usual error of a band's zero of angle, which comes from calibrators and which no fit can measure.
ZERO_ERROR_RAD = np.radians(2.0)
MOST_WRAPS = 12
# Without samples: the share of I that may be left in Q and U, and the largest error of a turn that is kept.
LEFT_LEAKAGE, WORST_TURN_RAD = 0.003, 0.5


def _wrapped(angle: Array) -> Array:
    """Into -pi / 2 to pi / 2."""
    return angle - np.pi * np.round(angle / np.pi)


def fit_rotation(angles: Array, variances: Array, squares_m2: Array) -> tuple[Array, Array, Array, Array]:
    """NAMES in rad / m^2 and rad, from each band's angles and their variances (B, ...), the lowest band first.

    A line is fitted for each number of half turns between the outer bands, and the best is taken. Its errors are the
    rms about it of all the lines, each weighted by its likelihood, so they span any other wrap that fits. Where even
    the best line misses, the variances are scaled up until it does not. Rotation measures are sought up to the one
    that turns the two closest bands by a right angle, and always one wrap to either side of the least.
    """
    squares = squares_m2.reshape(-1, *[1] * (angles.ndim - 1))
    weights, span = 1 / variances, np.ptp(squares_m2)
    total = weights.sum(0)
    middle = (weights * squares).sum(0) / total
    lever = squares - middle
    moment = (weights * lever**2).sum(0)
    least, reach = _wrapped(angles[0] - angles[-1]), span / np.abs(np.diff(squares_m2)).min() / 2
    lines, most = [], int(np.clip(np.ceil(reach), 1, MOST_WRAPS))
    for wraps in sorted(range(-most, most + 1), key=abs):
        guess = angles[-1] + (least + wraps * np.pi) * (squares - squares[-1]) / span
        unwrapped = guess + _wrapped(angles - guess)
        level, slope = (weights * unwrapped).sum(0) / total, (weights * lever * unwrapped).sum(0) / moment
        chi2 = (weights * (unwrapped - level - slope * lever) ** 2).sum(0)
        sought = (abs(wraps) <= 1) | (np.abs(least / np.pi + wraps) <= reach)
        # The small penalty settles a tie in favour of the least rotation.
        lines.append((slope, level - slope * middle, np.where(sought, chi2 + 1e-3 * abs(wraps), np.inf)))
    slopes, intercepts, chi2 = map(np.array, zip(*lines, strict=True))
    slope, intercept, best = (np.take_along_axis(x, chi2.argmin(0)[None], 0)[0] for x in (slopes, intercepts, chi2))
    scale = np.maximum(best / max(len(angles) - 2, 1), 1)
    odds = np.exp((best - chi2) / (2 * scale))
    odds /= odds.sum(0)
    slope_variance = scale / moment + (odds * (slopes - slope) ** 2).sum(0)
    intercept_variance = scale * (1 / total + middle**2 / moment)
    intercept_variance += (odds * _wrapped(intercepts - intercept) ** 2).sum(0)
    return slope, np.sqrt(slope_variance), intercept % np.pi, np.sqrt(intercept_variance)


class RotationSpread:
    """Gathers samples about a movie of Stokes frames (S, B, T, N, N), at the resolution of the spectral index."""

    def __init__(self, stokes: Frames, grid: Grid, bands_hz: Array, widest: Beam) -> None:
        self._stokes, self._sigma = stokes, common_sigma_pixels(grid, widest)
        self._squares_m2, self._beam_pixels = (LIGHT_M_PER_S / bands_hz) ** 2, widest.mean_rad / grid.pixel_rad
        self._angles = self._angles_of(stokes)
        self._squares, self._count = np.zeros_like(self._angles), 0

    def _blurred(self, frames: Frames) -> Frames:
        return gaussian_filter(frames, self._sigma, axes=(-2, -1))

    def _angles_of(self, stokes: Frames) -> Frames:
        return np.arctan2(self._blurred(stokes[2]), self._blurred(stokes[1])) / 2

    def add(self, sample: Frames) -> None:
        self._squares += _wrapped(self._angles_of(sample) - self._angles) ** 2
        self._count += 1

    def _rough_variances(self, noise_jy: Frames) -> Array:
        total, q, u = self._blurred(self._stokes[:3]) * np.float32(1.13 * self._beam_pixels**2)
        return (noise_jy[..., None, None] ** 2 + (LEFT_LEAKAGE * total) ** 2) / (4 * (q**2 + u**2) + 1e-20)

    def maps(self, noise_jy: Frames, zero_error_rad: float = ZERO_ERROR_RAD) -> dict[str, Frames]:
        """NAMES, (T, N, N) each, with angles in degrees.

        Without samples there are no errors to give. The values are then NaN wherever the noise of the images,
        `noise_jy` (B, T) per beam, would leave them open.
        """
        if self._count:
            variances = gaussian_filter(self._squares / self._count, self._sigma / 2, axes=(2, 3))
        else:
            variances = self._rough_variances(noise_jy)
        frames = zip(self._angles.swapaxes(0, 1), variances.swapaxes(0, 1) + zero_error_rad**2, strict=True)
        found = np.stack([np.array(fit_rotation(*frame, self._squares_m2), np.float32) for frame in frames], 1)
        found[2:] = np.degrees(found[2:])
        if self._count:
            return dict(zip(NAMES, found, strict=True))
        fixed = found[1] * np.ptp(self._squares_m2) < WORST_TURN_RAD
        return dict(zip(NAMES[::2], np.where(fixed, found[::2], np.nan), strict=True))
