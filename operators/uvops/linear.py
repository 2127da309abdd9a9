"""Making a linear map that is computed outside autograd differentiable."""

from typing import Any, Protocol

import torch
from torch import Tensor


class LinearMap(Protocol):
    def forward(self, values: Tensor, /) -> Tensor: ...
    def adjoint(self, values: Tensor, /) -> Tensor: ...


class SparseMap:
    """A square scipy matrix, applied to the last axes of a tensor, whose sizes multiply to the matrix's."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, self._transpose = matrix, matrix.T

    def forward(self, values: Tensor) -> Tensor:
        return self._multiply(self._matrix, values)

    def adjoint(self, values: Tensor) -> Tensor:
        return self._multiply(self._transpose, values)

    @staticmethod
    def _multiply(matrix: Any, values: Tensor) -> Tensor:
        rows = values.reshape(-1, matrix.shape[1]).numpy(force=True)
        product = matrix @ rows[0] if len(rows) == 1 else (matrix @ rows.T).T
        return torch.from_numpy(product).reshape(values.shape).to(values.device)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, linear: LinearMap, adjoint: bool) -> Tensor:
        ctx.linear, ctx.adjoint = linear, adjoint
        return linear.adjoint(values.resolve_conj()) if adjoint else linear.forward(values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return apply_linear(ctx.linear, gradients[0], not ctx.adjoint), None, None


def apply_linear(linear: LinearMap, values: Tensor, adjoint: bool = False) -> Tensor:
    """The map or its adjoint. Each is the other's gradient, so derivatives of any order exist."""
    return _Linear.apply(values, linear, adjoint)
