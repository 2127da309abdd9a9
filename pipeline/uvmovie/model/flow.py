"""A steady velocity field that carries the changing part of the picture along."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import expm
from torch import Tensor

from uvmovie.campaign.observation import Array
from uvmovie.model.part import Part
from uvops.linear import SparseMap
from uvops.mesh import Mesh


@dataclass(frozen=True, eq=False)
class Flow:
    """v(x) = matrix @ [east, north, 1], with `matrix` (2, 3), x in radians and v in radians a day.

    `errors` (K, 2, 3) are independent one-sigma changes of the matrix. The pattern that it carries forgets itself
    in `lifetime_days`. `log_evidence` is relative to a source that does not change.
    """

    name: str
    matrix: Array
    errors: Array
    lifetime_days: float
    log_evidence: float

    def velocity(self, places_rad: Array) -> Array:
        return places_rad @ self.matrix[:, :2].T + self.matrix[:, 2]

    @property
    def rotation_deg_per_day(self) -> float:
        """The rate at which patterns go round, from north through east; 0 where the streamlines do not turn."""
        (a, b), (c, d) = self.matrix[:, :2]
        return float(np.degrees(np.sign(b - c) * np.sqrt(max(-b * c - (a - d) ** 2 / 4, 0))))

    @property
    def label(self) -> str:
        sense = "east" if self.rotation_deg_per_day > 0 else "west"
        return f"{self.name} from north through {sense}" if "turning" in self.name else self.name

    def describe(self, carries_pattern: bool) -> list[Part]:
        use = (
            "the prior's pattern, and the frames between their times"
            if carries_pattern
            else "the frames between their times"
        )
        settings = {"chosen": self.label, "lifetime of the pattern": f"{self.lifetime_days:.2g} days"}
        return [Part("sky", "flow", "v(x) = A x + b", settings | ({} if self.name == "none" else {"carries": use}))]


def carried(matrices: Array, days: Array) -> Array:
    """(..., 2, 3): the affine maps that take a place to where flows (..., 2, 3) have carried it after `days` (...)."""
    generators = np.concatenate([matrices, np.zeros_like(matrices[..., :1, :])], -2)
    return expm(generators * days[..., None, None])[..., :2, :]


class Advection:
    """Takes patterns (C, T, n, n), which are drawn as they would lie at the middle time, to their frames' times."""

    def __init__(self, flow: Flow, mesh: Mesh, times: Array, middle: float | None = None) -> None:
        self._flow, self._mesh, self._days = flow, mesh, times - (middle or (times[0] + times[-1]) / 2)
        self.map = self._sampling(-self._days)

    def later(self, first_time: float, times: Array) -> Advection:
        """For the same patterns at other times. `first_time` is that of this one's first frame."""
        return Advection(self._flow, self._mesh, times, first_time - self._days[0])

    def undo(self, frames: Tensor) -> Tensor:
        return self._sampling(self._days).forward(frames)

    def _sampling(self, days: Array) -> SparseMap:
        size, maps = len(self._mesh), carried(self._flow.matrix, days)
        places = self._mesh.places_rad.reshape(-1, 2) @ maps[..., :2].swapaxes(1, 2) + maps[:, None, :, 2]
        corner, part = np.divmod(self._mesh.index(places).clip(0, size - 1.001), 1)
        first = (np.arange(len(days))[:, None] * size + corner[0]) * size + corner[1]
        columns = (first.reshape(-1, 1) + [0, 1, size, size + 1]).astype(np.int32)
        shares = np.stack([np.abs((1 - a - part[0]) * (1 - b - part[1])) for a, b in np.ndindex(2, 2)], -1)
        starts = np.arange(0, columns.size + 1, 4, dtype=np.int32)
        return SparseMap(sparse.csr_array((shares.ravel().astype("f4"), columns.ravel(), starts), (first.size,) * 2))
