"""A finished member: what passes from its fit to the ensemble."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.model.flow import Flow
from uvmovie.model.part import Part
from uvmovie.model.polarisation import Polarisation
from uvmovie.model.posterior import Model

Frames = NDArray[np.float32]


@dataclass
class Fit:
    """`draws` holds the brightness (B, T, n, n) on the model's mesh: of the MAP, and then of each posterior sample.

    In a polarised fit, `fractions` has the Q / I, U / I and V / I (C, B, T, n, n) of each draw, `feeds` its leakages
    (tracks, S, 3), and `polarisation` the MAP of each band.
    `flows` lists every candidate, the chosen one first, and `decoder` holds the weights and latents by name.
    """

    model: Model
    draws: list[Frames]
    parts: list[Part] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    flows: list[Flow] = field(default_factory=list)
    decoder: dict[str, Frames] = field(default_factory=dict)
    polarisation: list[Polarisation] = field(default_factory=list)
    fractions: list[Frames] = field(default_factory=list)
    feeds: list[NDArray[np.complex128]] = field(default_factory=list)

    def frames(self, draw: int) -> Frames:
        """(S, B, T, N, N): the Stokes parameters of one draw, on the grid."""
        total = self.draws[draw][None]
        stokes = np.concatenate([total, total * self.fractions[draw]]) if self.fractions else total
        return self.model.sky.mesh.draw(stokes)
