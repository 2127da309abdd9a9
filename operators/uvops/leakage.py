"""The likelihood of polarised visibilities, with leakage and the gain ratio between hands solved for any model."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from uvops.jones import HANDS_FROM_STOKES, PRODUCTS_FROM_HANDS, Complex, response
from uvops.linear import apply_linear

Array = NDArray[np.float64]
# Prior widths of the real and imaginary parts of the TERMS: for the campaign, and for each track about that.
LASTING, PASSING = np.array([0.1, 0.1, 0.05]), np.array([0.005, 0.005, 0.03])
# Of the polarised fraction of emission that only intra-site baselines see.
EXTENDED = 0.2
NUDGE = 1e-5


@dataclass(frozen=True)
class Feeds:
    """The two feeds (M, 2) of each visibility: their stations, and how far they were turned. `linear` is (S,).

    Rows marked `extended` also see emission from outside the field.
    """

    pairs: NDArray[np.int64]
    track: NDArray[np.int64]
    rotation: Array
    linear: NDArray[np.bool_]
    extended: NDArray[np.bool_]


class Instrument(NamedTuple):
    """Unit normal numbers behind the TERMS, (1 + tracks, S, 3) with the lasting part first, and behind
    each track's extended polarisation, (tracks, 3)."""

    terms: Complex
    extended: Array

    @classmethod
    def perfect(cls, feeds: Feeds) -> Instrument:
        tracks = feeds.track.max() + 1
        return cls(np.zeros((1 + tracks, len(feeds.linear), 3), complex), np.zeros((tracks, 3)))

    def flat(self) -> Array:
        return np.r_[self.terms.view(float).ravel(), self.extended.ravel()]

    def like(self, flat: Array) -> Instrument:
        count = 2 * self.terms.size
        return Instrument(flat[:count].view(complex).reshape(self.terms.shape), flat[count:].reshape(-1, 3))

    @property
    def by_track(self) -> Complex:
        return self.terms[0] * LASTING + self.terms[1:] * PASSING


class PolarisedLikelihood:
    """The products RL, LR and V (M, 3), with the gains that both hands share taken out, given the visibilities
    of Q, U and perhaps V. Those of total intensity, `stokes` [:, 0], are held fixed.

    The instrument enters linearly about `instrument` and the model `stokes` (M, 4), so its best value for
    any other model is one sparse solve. An infinite sigma marks a product that was not measured.
    """

    def __init__(self, feeds: Feeds, vis: Complex, sigma: Array, stokes: Complex, instrument: Instrument) -> None:
        self._feeds, self._vis, self._sigma, self._stokes, self._about = feeds, vis, sigma, stokes, instrument
        self._own = instrument.by_track[feeds.track[:, None], feeds.pairs]
        self._matrix = self._response(self._own)
        self._jacobian = self._linearise()
        self._normal = splu((self._jacobian.T @ self._jacobian + sparse.eye(self._jacobian.shape[1])).tocsc())

    def _response(self, own: Complex) -> Complex:
        return response(own, self._feeds.rotation, self._feeds.linear[self._feeds.pairs])

    def _linearise(self) -> sparse.csr_array:
        feeds, stations, count = self._feeds, len(self._feeds.linear), len(self._vis)
        seen = (self._matrix @ self._stokes[..., None])[:, 1:, 0]
        changes, columns = [], []
        for end, term, part in np.ndindex(2, 3, 2):
            own = self._own.copy()
            own[:, end, term] += NUDGE * 1j**part
            change = ((self._response(own) @ self._stokes[..., None])[:, 1:, 0] - seen) / NUDGE
            for level, width in ((0, LASTING), (1 + feeds.track, PASSING)):
                changes.append(change * width[term])
                columns.append((level * stations + feeds.pairs[:, end]) * 6 + 2 * term + part)
        for term in range(3):
            changes.append(self._matrix[:, 1:, 1 + term] * (EXTENDED * feeds.extended * self._stokes[:, 0])[:, None])
            columns.append(2 * self._about.terms.size + 3 * feeds.track + term)
        values = np.ascontiguousarray(np.array(changes) / self._sigma).view(float).ravel()
        places = np.tile(np.arange(6 * count), len(changes)), np.repeat(columns, 6)
        matrix = sparse.csr_array((values, places), shape=(6 * count, len(self._about.flat())))
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def _tensors(self) -> tuple[Tensor, Tensor]:
        """What is left of the data for the polarised sky and the instrument to explain, and the sky's weights."""
        settled = self._about._replace(extended=0 * self._about.extended).flat()
        left = (self._vis - self._matrix[:, 1:, 0] * self._stokes[:, :1]) / self._sigma
        left = left + (self._jacobian @ settled).view(complex).reshape(-1, 3)
        weights = (self._matrix[:, 1:, 1:] / self._sigma[..., None]).transpose(2, 0, 1)
        return torch.tensor(left, dtype=torch.complex64), torch.tensor(weights.copy(), dtype=torch.complex64)

    def _unexplained(self, polarised: Tensor) -> Tensor:
        left, weights = (tensor.to(polarised.device) for tensor in self._tensors)
        return torch.view_as_real(left - (weights[: len(polarised)] * polarised[..., None]).sum(0)).view(-1)

    def residuals(self, polarised: Tensor) -> Tensor:
        """For visibilities (C, M): the products' parts in sigmas (6 M,), followed by the instrument's numbers."""
        return apply_linear(self, self._unexplained(polarised))

    def forward(self, values: Tensor) -> Tensor:
        left = values.double().numpy(force=True)
        numbers = self._normal.solve(self._jacobian.T @ left)
        return torch.from_numpy(np.r_[left - self._jacobian @ numbers, numbers]).to(values)

    def adjoint(self, values: Tensor) -> Tensor:
        left, numbers = np.split(values.double().numpy(force=True), [self._jacobian.shape[0]])
        back = self._jacobian @ self._normal.solve(numbers - self._jacobian.T @ left)
        return torch.from_numpy(left + back).to(values)

    def solve(self, polarised: Tensor, noise: Array | None = None) -> Instrument:
        """The best instrument; with unit normal `noise` shaped like the residuals, a draw from its posterior."""
        target = self._jacobian.T @ self._unexplained(polarised).double().numpy(force=True)
        if noise is not None:
            left, numbers = np.split(noise, [self._jacobian.shape[0]])
            target += self._jacobian.T @ left + numbers
        return self._about.like(self._normal.solve(target))

    def spurious(self) -> Complex:
        """(M, 4): what the instrument adds to the products I, RL, LR and V of the model."""
        return ((self._matrix - PRODUCTS_FROM_HANDS @ HANDS_FROM_STOKES) @ self._stokes[..., None])[..., 0]
