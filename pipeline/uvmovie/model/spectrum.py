"""How the fields of several bands are tied together: a common part, a spectral index, a curvature and so on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uvmovie.model.part import Part

Array = NDArray[np.float64]
FIRST_SIZES = (1.0, 0.2, 0.08)
LEAST_SIZE = 0.01


@dataclass(frozen=True, eq=False)
class BandMixing:
    """field_b = sum over c of P_c(log frequency of b) size_c field_c, for orthogonal polynomials P (B, B).

    `sizes` (2, B) are those of the still and of the pattern, relative to the common part, and are learned.
    Where `opaque` (n, n) is 1, about a core that moves with frequency, every term is as large as the common one.
    """

    polynomials: Tensor
    sizes: Array
    opaque: Tensor

    @classmethod
    def of(cls, bands_hz: Array, opaque: Tensor) -> BandMixing:
        logs = np.log(bands_hz / bands_hz.mean())
        polynomials = np.linalg.qr(np.vander(logs, increasing=True))[0] * len(logs) ** 0.5
        sizes = np.array([FIRST_SIZES[min(k, 2)] for k in range(len(logs))])
        return cls(torch.tensor(polynomials).to(opaque), np.array([sizes, sizes]), opaque)

    @cached_property
    def _maps(self) -> Tensor:
        sizes = torch.tensor(self.sizes).to(self.opaque)[..., None, None, None]
        return sizes + (1 - sizes) * self.opaque

    def mixed(self, terms: Tensor, block: int) -> Tensor:
        """(B, T, n, n), for the still (block 0) or the pattern (block 1)."""
        return torch.tensordot(self.polynomials, terms * self._maps[block], 1)

    def adjoint(self, fields: Tensor, block: int) -> Tensor:
        return torch.tensordot(self.polynomials.T, fields, 1) * self._maps[block]

    def terms(self, fields: Tensor, block: int) -> Tensor:
        return torch.tensordot(self.polynomials.T, fields, 1) / (len(fields) * self._maps[block])

    def learned(self, fitted: Array, expected: Array) -> BandMixing:
        """MacKay's update, from each term's sum (2, B) of squared white numbers, as fitted and as expected."""
        ratios = np.sqrt((fitted + 5) / (expected + 5))
        return replace(self, sizes=(self.sizes * (ratios / ratios[:, :1]).clip(0.5, 2)).clip(LEAST_SIZE, 1))

    def describe(self) -> list[Part]:
        equation = "log I(nu) = common + index x + curvature x^2 + ..., x = log nu; the terms are free about the core"
        sizes = {
            name: ", ".join(f"{size:.2g}" for size in own)
            for name, own in zip(("still", "change"), self.sizes, strict=True)
        }
        return [
            Part(
                "sky", "spectrum", equation, {f"sizes of the terms in the {name}": text for name, text in sizes.items()}
            )
        ]
