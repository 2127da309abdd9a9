"""The Gaussian beam."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Beam(NamedTuple):
    """A Gaussian's FWHMs, and the angle of its major axis east of north."""

    major_rad: float
    minor_rad: float
    angle_deg: float

    @property
    def mean_rad(self) -> float:
        return float(np.sqrt(self.major_rad * self.minor_rad))

    def pixels(self, pixel_rad: float) -> float:
        """Its solid angle in pixels, which turns Jy per pixel into Jy per beam."""
        return float(np.pi / (4 * np.log(2)) * self.major_rad * self.minor_rad / pixel_rad**2)

    @classmethod
    def circular(cls, fwhm_rad: float) -> Beam:
        return cls(fwhm_rad, fwhm_rad, 0.0)


def fitted_beam(uv: NDArray[np.float64], weights: NDArray[np.float64] | None = None) -> Beam:
    """The Gaussian with the curvature of the dirty beam. Without `weights`, all visibilities weigh the same."""
    moments, axes = np.linalg.eigh(np.average(uv[:, :, None] * uv[:, None], 0, weights))
    major, minor = np.sqrt(2 * np.log(2) / moments.clip(moments[1] / 400)) / np.pi
    return Beam(float(major), float(minor), float((np.degrees(np.arctan2(*axes[:, 0])) + 90) % 180 - 90))
