"""The conditions without which no method can learn from one operator's measurements (Tachella et al. 2022)."""

from typing import NamedTuple

import torch
from torch import Tensor

from uvops.operators import Operator
from uvops.symmetries import Group

LARGEST = 48**2
TOLERANCE = 1e-4


class Conditions(NamedTuple):
    """The number of pixels, the rank of A, and the rank of all A T_g stacked."""

    unknowns: int
    rank: int
    stacked_rank: int

    @property
    def equivariant(self) -> bool:
        """Whether every A T_g is blind to what A is blind to, so that the group adds nothing."""
        return self.stacked_rank == self.rank

    @property
    def learnable(self) -> bool:
        """Necessary, but not sufficient."""
        return self.stacked_rank == self.unknowns


def check_conditions(operator: Operator, group: Group, pixels: int, support: Tensor | None = None) -> Conditions:
    """For a linear operator, on images that are zero outside the boolean mask `support` (N, N).

    A support keeps shifts from wrapping round and rotations from losing corners. Singular values under
    TOLERANCE of the largest count as zero.
    """
    places = torch.arange(pixels**2) if support is None else support.flatten().nonzero()[:, 0]
    if len(places) > LARGEST:
        raise ValueError(f"{len(places)} pixels are too many for a dense matrix: check a version of at most {LARGEST}")
    basis = torch.nn.functional.one_hot(places, pixels**2).float().view(-1, pixels, pixels)
    gram, ranks = torch.zeros(len(places), len(places), dtype=torch.float64), []
    last = group.order(pixels) - 1
    for element in range(last + 1):
        columns = operator(group(basis, element)).flatten(1).double()
        gram += columns @ columns.T
        if element in (0, last):
            ranks.append(int(torch.linalg.matrix_rank(gram, rtol=TOLERANCE**2, hermitian=True)))
    return Conditions(len(places), ranks[0], ranks[-1])
