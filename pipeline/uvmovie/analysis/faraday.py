"""Faraday rotation: angle(wavelength) = intrinsic angle + rotation measure * wavelength^2, known modulo pi."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from uvmovie.analysis.beam import Beam
from uvmovie.units import LIGHT_M_PER_S
from uvops.grid import Grid

Frames = NDArray[np.float32]
Array = NDArray[np.floating]
NAMES = ("rotation_measure", "rotation_measure_std", "intrinsic_angle", "intrinsic_angle_std")
# The usual error of a band's zero of angle, which comes from calibrators and which no fit can measure.
ZERO_ERROR_RAD = np.radians(2.0)
MOST_WRAPS = 12
# How well a band is placed on the others, in its own beams; and over how much of the widest beam samples are pooled.
PLACE_ERROR_BEAMS, POOLED_BEAMS = 0.04, 0.08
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
    weights, span = 1 / variances.astype(float), np.ptp(squares_m2)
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


def _angles(stokes: Frames) -> Frames:
    return np.arctan2(stokes[2], stokes[1]) / 2


class RotationSpread:
    """Gathers samples about a movie of Stokes frames (S, B, T, N, N), whose bands have these `beams`.

    Nothing is blurred: that would paint the angles of bright light onto its faint neighbours, and flatten a gradient
    with no error to show for it. The samples already hold what each band does not resolve.
    """

    def __init__(self, stokes: Frames, grid: Grid, bands_hz: Array, beams: Sequence[Beam]) -> None:
        self._stokes, self._angles, self._squares_m2 = stokes, _angles(stokes), (LIGHT_M_PER_S / bands_hz) ** 2
        self._beam_pixels = np.array([beam.mean_rad / grid.pixel_rad for beam in beams], "f4")[:, None, None, None]
        self._squares, self._count = np.zeros_like(self._angles), 0

    def add(self, sample: Frames) -> None:
        self._squares += _wrapped(_angles(sample) - self._angles) ** 2
        self._count += 1

    def _variances(self, noise_jy: Frames) -> Array:
        """(B, T, N, N), of the angles. A band that is slightly out of place is wrong by the slope of its angles."""
        if self._count:
            pooling = POOLED_BEAMS * float(self._beam_pixels.max())
            variances = gaussian_filter(self._squares / self._count, pooling, axes=(2, 3))
        else:
            total, q, u = self._stokes[:3] * 1.13 * self._beam_pixels**2
            variances = (noise_jy[..., None, None] ** 2 + (LEFT_LEAKAGE * total) ** 2) / (4 * (q**2 + u**2) + 1e-12)
            # A band that is missing from a frame has no residual image, and no say.
            variances[noise_jy == 0] = np.pi**2
        steps = (_wrapped(np.diff(self._angles, axis=k, append=self._angles.take([-1], k))) for k in (2, 3))
        return variances + (PLACE_ERROR_BEAMS * self._beam_pixels) ** 2 * sum(step**2 for step in steps)

    def maps(self, noise_jy: Frames, zero_error_rad: float = ZERO_ERROR_RAD) -> dict[str, Frames]:
        """NAMES, (T, N, N) each, with angles in degrees.

        Without samples there are no errors to give. The values are then NaN wherever the noise of the images,
        `noise_jy` (B, T) per beam, would leave them open.
        """
        variances = self._variances(noise_jy) + zero_error_rad**2
        frames = zip(self._angles.swapaxes(0, 1), variances.swapaxes(0, 1), strict=True)
        found = np.stack([np.array(fit_rotation(*frame, self._squares_m2), np.float32) for frame in frames], 1)
        found[2:] = np.degrees(found[2:])
        if self._count:
            return dict(zip(NAMES, found, strict=True))
        fixed = found[1] * np.ptp(self._squares_m2) < WORST_TURN_RAD
        return dict(zip(NAMES[::2], np.where(fixed, found[::2], np.nan), strict=True))
