"""Chi-squared of a model, by frame, station and data product."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.closures import closure_rows
from uvmovie.campaign.visibilities import Visibilities

Array = NDArray[np.float64]
OUTLIER_SIGMAS = 5.0
CLEAR_SIGMAS = 3.0


@dataclass(frozen=True)
class Comparison:
    """`model` has the solved gains applied, `sigma` includes the non-closing error, and `freedom` is what
    the gains leave of each visibility's two degrees. The picture's own parameters are not subtracted."""

    data: Visibilities
    model: NDArray[np.complex128]
    sigma: Array
    freedom: Array

    @cached_property
    def squares(self) -> Array:
        return np.abs((self.data.vis - self.model) / self.sigma) ** 2

    @cached_property
    def outliers(self) -> NDArray[np.bool_]:
        return self.squares > OUTLIER_SIGMAS**2

    def chi2(self, rows: Any = slice(None), capped: bool = False) -> float:
        """Reduced; `capped` counts each outlier as if it lay at the threshold."""
        squares = self.squares[rows].clip(max=OUTLIER_SIGMAS**2 if capped else None)
        return float(squares.sum() / max(self.freedom[rows].sum(), 1))

    def rows_of_station(self, index: int) -> NDArray[np.bool_]:
        return (self.data.pairs == index).any(1)

    @cached_property
    def _closures(self) -> tuple[NDArray[np.int64], ...]:
        return closure_rows(self.data)

    @cached_property
    def closure_phases(self) -> Array:
        """(K, 3): the data's, the model's and the error, in degrees, where each baseline is clearly seen."""
        rows, signs, _ = self._closures
        noise = self.sigma / np.abs(self.data.vis)
        clear = (noise[rows] < 1 / CLEAR_SIGMAS).all(1) & ~self.data.intra_site[rows].any(1)
        rows, signs = rows[clear], signs[clear]
        seen, drawn = (np.angle(np.exp(1j * (np.angle(v)[rows] * signs).sum(1))) for v in (self.data.vis, self.model))
        return np.degrees(np.c_[seen, drawn, np.linalg.norm(noise[rows], axis=1)])

    def by_product(self) -> dict[str, float | None]:
        seen, drawn, error = np.radians(self.closure_phases.T)
        noise, rows = self.sigma / np.abs(self.data.vis), self._closures[2]
        rows = rows[(noise[rows] < 1 / CLEAR_SIGMAS).all(1)]
        logs = np.log(np.abs(self.data.vis) / (np.abs(self.model) + 1e-30))
        terms = {
            "amplitude": ((np.abs(self.data.vis) - np.abs(self.model)) / self.sigma) ** 2 * 2 / self.freedom.mean(),
            "closure_phase": 2 * (1 - np.cos(seen - drawn)) / error**2,
            "log_closure_amplitude": (logs[rows] @ [1, 1, -1, -1]) ** 2 / (noise[rows] ** 2).sum(1),
        }
        return {"visibility": self.chi2(), **{name: float(t.mean()) if len(t) else None for name, t in terms.items()}}

    def summary(self) -> dict[str, Any]:
        frame = self.data.frame
        return {
            "all": self.chi2(),
            "judged": self.chi2(capped=True),
            "without_outliers": self.chi2(~self.outliers),
            "outlier_share": float(self.outliers.mean()),
            "by_product": self.by_product(),
            "by_frame": (np.bincount(frame, self.squares) / np.bincount(frame, self.freedom).clip(1)).tolist(),
            "by_station": {name: self.chi2(self.rows_of_station(k)) for k, name in enumerate(self.data.names)},
        }
