"""Interstellar scattering: a blur that multiplies visibilities, and refractive noise."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from uvops.grid import RAD_PER_UAS

Array = NDArray[np.float64]
FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
LIGHT_CM_PER_S, CM_PER_KPC = 2.99792458e10, 3.086e21


def gaussian_response(
    uv: NDArray[np.float64],
    major_rad: NDArray[np.float64] | float,
    minor_rad: NDArray[np.float64] | float,
    angle: float,
) -> NDArray[np.float64]:
    """The Fourier transform at uv (..., 2) of a Gaussian of unit flux: FWHMs, and its angle east of north."""
    along = uv[..., 0] * np.sin(angle) + uv[..., 1] * np.cos(angle)
    across = uv[..., 0] * np.cos(angle) - uv[..., 1] * np.sin(angle)
    return np.exp(-2 * (np.pi / FWHM_PER_SIGMA) ** 2 * ((along * major_rad) ** 2 + (across * minor_rad) ** 2))


@dataclass(frozen=True)
class Screen:
    """A thin screen with the dipole spectrum of Psaltis et al. 2018, as Johnson et al. 2018 fitted it to Sgr A*.

    The phase has the power spectrum (lambda / 2 pi)^2 Q(q), with q in radians per cm and

        Q(q) = Qbar (q r_in)^-(alpha + 2) exp(-(q r_in)^2) P(phi),   P ~ (1 + k sin^2 phi)^-(alpha + 2) / 2,

    where phi is counted from the major axis. `major_rad` and `minor_rad` are the FWHMs of the Gaussian blur that
    short baselines see at a wavelength of 1 cm; they fix Qbar and k. `angle_deg` is east of north.
    """

    major_rad: float
    minor_rad: float
    angle_deg: float
    alpha: float
    inner_scale_cm: float
    observer_to_screen_cm: float
    screen_to_source_cm: float

    def blur(self, uv: Array, frequency_hz: Array | float) -> Array:
        """The factor exp(-D / 2) on visibilities at uv (..., 2) in wavelengths, where D is the structure function.

        Along each axis, with x the baseline on the screen over the inner scale and lambda in cm,

            D = lambda^2 B s^(-alpha / 2) [(1 + s x^2)^(alpha / 2) - 1],   s = (2 A / alpha B)^(2 / (2 - alpha)),

        which goes from A x^2, a Gaussian blur, to the power law B x^alpha.
        """
        return self._blur(self._on_axes(uv), LIGHT_CM_PER_S / np.asarray(frequency_hz))

    def refractive_noise(self, uv: Array, frequency_hz: Array | float, flux_jy: float, size_rad: float) -> Array:
        """The sigma (M,) in Jy that substructure adds to each of the real and imaginary parts at uv (M, 2).

        The source is taken as a round Gaussian whose FWHM before scattering is `size_rad`. What only changes its
        flux or its position is left out, since an image takes that up. One screen lasts for hours at 1 mm, and
        neighbouring baselines share it, so this noise does not average down.
        """
        # Imported here because nothing else in this module needs scipy.
        from scipy.interpolate import RegularGridInterpolator

        baselines, noise = self._on_axes(uv), np.empty(len(uv))
        # The noise is smooth, so it is tabulated: in steps of 1% in frequency, and over a quadrant of the uv plane.
        steps = np.broadcast_to(np.round(100 * np.log(frequency_hz)), len(uv))
        for step in np.unique(steps):
            rows, wavelength_cm = steps == step, LIGHT_CM_PER_S / np.exp(step / 100)
            own, reach = baselines[rows], self._reach(wavelength_cm, size_rad)
            lengths = np.arcsinh(np.abs(own) / (0.3 * reach.real))
            axes = np.linspace(0, max(lengths.max(), 0.1), 25), np.linspace(0, np.pi / 2, 9)
            nodes = 0.3 * reach.real * np.sinh(axes[0])[:, None] * np.exp(1j * axes[1])
            table = np.array([self._refractive_sigma(ring, wavelength_cm, size_rad, reach) for ring in nodes])
            angles = np.arctan2(np.abs(own.imag), np.abs(own.real))
            noise[rows] = RegularGridInterpolator(axes, table)(np.c_[lengths, angles])
        return flux_jy * noise

    def _on_axes(self, uv: Array) -> NDArray[np.complex128]:
        """Baselines as complex numbers: along the major axis, and across it."""
        return (uv[..., 1] + 1j * uv[..., 0]) * np.exp(-1j * np.radians(self.angle_deg))

    @property
    def _projection(self) -> float:
        """A length on the screen over the baseline that samples it."""
        return self.screen_to_source_cm / (self.observer_to_screen_cm + self.screen_to_source_cm)

    @cached_property
    def _quadratic(self) -> Array:
        """A, for the major and minor axes."""
        sigmas = np.array([self.major_rad, self.minor_rad]) / FWHM_PER_SIGMA
        return (2 * np.pi * sigmas * self.inner_scale_cm / self._projection) ** 2

    @cached_property
    def _anisotropy(self) -> tuple[float, float, Array]:
        """k, the mean of P before it is normalised, and the means under P of |cos phi|^alpha and |sin phi|^alpha."""
        phi, trials = (np.arange(400) + 0.5) * np.pi / 800, np.r_[0, np.geomspace(0.01, 1000, 1000)]
        sides, power = np.c_[np.cos(phi), np.sin(phi)], -self.alpha / 2 - 1
        moments = (1 + trials[:, None] * np.sin(phi) ** 2) ** power @ sides**2
        k = float(np.interp((self.major_rad / self.minor_rad) ** 2, moments[:, 0] / moments[:, 1], trials))
        density = (1 + k * np.sin(phi) ** 2) ** power
        return k, float(density.mean()), density @ sides**self.alpha / density.sum()

    def _blur(self, baselines: NDArray[np.complexfloating], wavelength_cm: Array | float) -> Array:
        alpha = self.alpha
        strength = self._quadratic.sum() * 2 ** (2 - alpha) * math.sqrt(math.pi) / (alpha * math.gamma((alpha + 1) / 2))
        squared = (np.abs(baselines) * wavelength_cm * self._projection / self.inner_scale_cm) ** 2
        major, minor = (
            b * s ** (-alpha / 2) * np.expm1(alpha / 2 * np.log1p(s * squared))
            for a, b in zip(self._quadratic, strength * self._anisotropy[2], strict=True)
            for s in [(2 * a / (alpha * b)) ** (2 / (2 - alpha))]
        )
        return np.exp(-0.5 * wavelength_cm**2 * (minor + (major - minor) * np.cos(np.angle(baselines)) ** 2))

    def _mean_visibility(self, baselines: NDArray[np.complexfloating], wavelength_cm: float, size_rad: float) -> Array:
        intrinsic = np.exp(-2 * (np.pi / FWHM_PER_SIGMA * size_rad * np.abs(baselines)) ** 2)
        return intrinsic * self._blur(baselines, wavelength_cm)

    def _reach(self, wavelength_cm: float, size_rad: float) -> complex:
        """The baselines along and across the major axis at which the blurred source has fallen to 1%."""
        lengths = np.geomspace(1e2, 1e13, 400)
        along, across = (self._mean_visibility(lengths * axis, wavelength_cm, size_rad) for axis in (1 + 0j, 1j))
        return complex(np.interp(-0.01, -along, lengths), np.interp(-0.01, -across, lengths))

    def _refractive_sigma(
        self, baselines: NDArray[np.complex128], wavelength_cm: float, size_rad: float, reach: complex
    ) -> Array:
        """For a unit flux. The screen adds r_F^2 grad(phase) . grad(I) to the blurred image (Johnson and Narayan 2016),
        so its mode w adds w . (u - w) V(u - w) to the visibility at u. The modes' variances are summed on a grid."""
        steps = (np.arange(40) - 19.5) / 14
        u = baselines[:, None]
        modes = u - (reach.real * steps[:, None] + 1j * reach.imag * steps).ravel()

        def added(at: NDArray[np.complex128]) -> Array:
            return (modes.conj() * (at - modes)).real * self._mean_visibility(at - modes, wavelength_cm, size_rad)

        # The value at u = 0 is a change of flux, and the slope there is a shift.
        flux_and_shift = added(0 * u) + (added(1e-4 * u) - added(-1e-4 * u)) / 2e-4
        response = added(u) - flux_and_shift * self._mean_visibility(u, wavelength_cm, size_rad)
        per_cm, (k, mean, _) = 2 * np.pi / self.observer_to_screen_cm, self._anisotropy
        scaled = np.abs(modes) * per_cm * self.inner_scale_cm
        strength = (
            (2 * np.pi) ** 4 * 2 * self._quadratic.sum() * self.inner_scale_cm**2 / math.gamma(1 - self.alpha / 2)
        )
        spectrum = (scaled**2 * (1 + k * np.sin(np.angle(modes)) ** 2)) ** (-self.alpha / 2 - 1) * np.exp(-(scaled**2))
        spectrum *= strength / (2 * np.pi * mean) * (wavelength_cm / (2 * np.pi)) ** 2
        fresnel_cm2 = self.observer_to_screen_cm * self._projection * wavelength_cm / (2 * np.pi)
        cell = reach.real * reach.imag * (steps[1] - steps[0]) ** 2 / self.observer_to_screen_cm**2
        return fresnel_cm2 * per_cm**2 * np.sqrt(cell * (spectrum * response**2).sum(1) / 2)


SGRA = Screen(1380 * RAD_PER_UAS, 703 * RAD_PER_UAS, 81.9, 1.38, 800e5, 2.82 * CM_PER_KPC, 5.53 * CM_PER_KPC)


def sgra_size_rad(frequency_hz: float) -> float:
    """The FWHM of Sgr A* before scattering, 0.4 mas for each cm of wavelength (Johnson et al. 2018)."""
    return 400 * RAD_PER_UAS * LIGHT_CM_PER_S / frequency_hz
