"""Interstellar scattering: a blur that multiplies visibilities, and refractive noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uvops.grid import RAD_PER_UAS

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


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
    """A Gaussian blur, given at a wavelength of 1 cm and growing as its square.

    Refractive substructure is taken as noise: `refractive` times the total flux on each resolving baseline.
    """

    major_rad: float
    minor_rad: float
    angle_deg: float
    refractive: float

    def response(self, uv: NDArray[np.float64], frequency_hz: NDArray[np.float64]) -> NDArray[np.float64]:
        growth = (29.9792458e9 / frequency_hz) ** 2
        return gaussian_response(uv, self.major_rad * growth, self.minor_rad * growth, np.radians(self.angle_deg))


SGRA = Screen(1380 * RAD_PER_UAS, 703 * RAD_PER_UAS, 81.9, 0.004)
