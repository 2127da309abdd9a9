"""One frame's visibilities, turned into the independent numbers that say something about the image."""

import torch
from torch import Tensor
from torch.nn import functional

from uvops.fourier import FourierOperator

WEAKEST = 0.1


class WhitenedFourier:
    """Images (1, N, N) -> real measurements (1, size), by the singular vectors of the noise-weighted operator.

    Each is scaled so that the transpose is the damped pseudo-inverse for pixels of rms `spread`: the best linear
    estimate. Their noise, `sigma` (size,), stays independent. Those that are nearly all noise are dropped, and
    zeros fill up to `size`, which may be raised to match other frames.
    """

    def __init__(self, operator: FourierOperator, sigma: Tensor, spread: float) -> None:
        self._operator, weights = operator, 1 / sigma.repeat_interleave(2)
        seen = torch.stack([self._measure(self._back(row)) for row in torch.diag(weights)]) * weights
        values, vectors = torch.linalg.eigh(seen.double())
        kept = values > max(WEAKEST / spread**2, 1e-5 * float(values[-1]))
        self._sigma = (values[kept] + spread**-2).rsqrt().to(sigma.dtype)
        self._axes = vectors[:, kept].to(sigma.dtype) * weights[:, None] * self._sigma
        self.size = len(self._sigma)

    def _measure(self, images: Tensor) -> Tensor:
        return torch.view_as_real(self._operator(images)).view(-1)

    def _back(self, parts: Tensor) -> Tensor:
        return self._operator.adjoint(torch.view_as_complex(parts.view(-1, 2)))

    def _filled(self, values: Tensor) -> Tensor:
        return functional.pad(values, (0, self.size - len(values)))[None]

    @property
    def sigma(self) -> Tensor:
        return self._filled(self._sigma)

    def reduce(self, vis: Tensor) -> Tensor:
        return self._filled(torch.view_as_real(vis).view(-1) @ self._axes)

    def __call__(self, images: Tensor) -> Tensor:
        return self.reduce(self._operator(images))

    def pseudo_inverse(self, measurements: Tensor) -> Tensor:
        return self._back(self._axes @ measurements[0, : len(self._sigma)])
