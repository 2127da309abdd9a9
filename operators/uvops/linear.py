"""Making a linear map that is computed outside autograd differentiable."""

from typing import Any, Protocol

import torch
from torch import Tensor


class LinearMap(Protocol):
    def forward(self, values: Tensor, /) -> Tensor: ...
    def adjoint(self, values: Tensor, /) -> Tensor: ...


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
