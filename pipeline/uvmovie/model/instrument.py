"""All that stands between the sky's visibilities and the measured ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.observation import Array
from uvmovie.model.gains import Gains
from uvmovie.model.part import Part

Complex = NDArray[np.complex128]


@dataclass(frozen=True)
class Instrument:
    """V = gains (blur sky + smearing) + leaked, with `refractive_jy` of noise from the scattering screen.

    Each array is (M,). `smearing` is what averaging in time and frequency has done to emission far from the
    phase centre, and what pixels cannot draw of a point between them. `leaked` is what imperfect feeds have added.
    Calibrated data have no `gains`.
    """

    gains: Gains | None
    blur: Array | float = 1.0
    refractive_jy: Array | float = 0.0
    smearing: Complex | float = 0.0
    leaked: Complex | float = 0.0

    def select(self, rows: NDArray[Any]) -> Instrument:
        names = (name for name in ("blur", "refractive_jy", "smearing", "leaked") if np.ndim(getattr(self, name)))
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def describe(self, stations: list[str]) -> list[Part]:
        parts = self.gains.describe(stations) if self.gains else [Part("instrument", "calibrated data", "V = sky")]
        if np.ndim(self.blur):
            noise = {"refractive noise": f"up to {1e3 * np.max(self.refractive_jy):.2g} mJy"}
            parts.append(Part("instrument", "scattering (Johnson et al. 2018)", "sky -> blur(u, v) sky", noise))
        if np.any(self.smearing):
            size = {"size": f"up to {1e3 * np.abs(self.smearing).max():.2g} mJy"}
            parts.append(
                Part(
                    "instrument",
                    "smearing, and points between pixels",
                    "sky -> sky + what pixels miss of the first map",
                    size,
                )
            )
        return parts
