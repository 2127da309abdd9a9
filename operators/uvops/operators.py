"""Operators of other inverse problems. Each takes images (B, N, N) and gives real measurements (B, ...)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

Operator = Callable[[Tensor], Tensor]


class Invertible(Protocol):
    def __call__(self, images: Tensor, /) -> Tensor: ...
    def pseudo_inverse(self, measurements: Tensor, /) -> Tensor: ...


class Identity:
    """Denoising."""

    def __call__(self, images: Tensor) -> Tensor:
        return images

    def pseudo_inverse(self, measurements: Tensor) -> Tensor:
        return measurements


@dataclass(frozen=True)
class Inpainting:
    """The pixels where the boolean mask `kept` (N, N) is true."""

    kept: Tensor

    @classmethod
    def random(cls, pixels: int, dropped: float) -> Inpainting:
        return cls(torch.randperm(pixels**2).view(pixels, pixels) >= dropped * pixels**2)

    def __call__(self, images: Tensor) -> Tensor:
        return images[:, self.kept]

    def pseudo_inverse(self, measurements: Tensor) -> Tensor:
        blank = measurements.new_zeros(len(measurements), *self.kept.shape)
        return blank.masked_scatter(self.kept.to(blank.device), measurements)


@dataclass(frozen=True)
class Mri:
    """The columns `kept` (N,), a boolean mask, of the unitary Fourier transform, as real and imaginary parts."""

    kept: Tensor

    @classmethod
    def random(cls, pixels: int, acceleration: float) -> Mri:
        """A third of the columns lie at the centre. A real image's columns come in mirrored pairs, so these do too."""
        count = round(pixels / acceleration / 2)
        centre = max(1, round(count / 3) + 1)
        outer = centre + torch.randperm((pixels + 1) // 2 - centre)[: max(0, count - centre)]
        orders = torch.fft.fftfreq(pixels, 1 / pixels).abs().round()
        return cls((orders < centre) | torch.isin(orders, outer))

    def __call__(self, images: Tensor) -> Tensor:
        return torch.view_as_real(torch.fft.fft2(images, norm="ortho")[..., self.kept])

    def pseudo_inverse(self, measurements: Tensor) -> Tensor:
        values, kept = torch.view_as_complex(measurements.contiguous()), self.kept.to(measurements.device)
        # A column whose mirror was not measured stands for both.
        twice = 2 - kept.flip(0).roll(1)[kept].to(measurements.dtype)
        modes = values.new_zeros(*values.shape[:2], len(kept)).index_copy(2, kept.nonzero()[:, 0], values * twice)
        return torch.fft.ifft2(modes, norm="ortho").real


@dataclass(frozen=True)
class FourierMagnitude:
    """|F x| for the unitary Fourier transform of the image, padded to `oversampling` times its width."""

    oversampling: int = 1

    def __call__(self, images: Tensor) -> Tensor:
        return torch.fft.fft2(images, (self.oversampling * images.shape[-1],) * 2, norm="ortho").abs()


@dataclass(frozen=True)
class GaussianMagnitude:
    """|A x| for a complex matrix (N^2, M)."""

    matrix: Tensor

    @classmethod
    def random(cls, pixels: int, measurements: int) -> GaussianMagnitude:
        return cls(torch.randn(pixels**2, measurements, dtype=torch.complex64) / measurements**0.5)

    def __call__(self, images: Tensor) -> Tensor:
        return (images.flatten(1).to(self.matrix.dtype) @ self.matrix.to(images.device)).abs()


@dataclass(frozen=True)
class PerImage:
    """One operator for each image. Their measurements have one shape."""

    operators: Sequence[Any]

    def __call__(self, images: Tensor) -> Tensor:
        return torch.cat([operator(image) for operator, image in zip(self.operators, images.split(1), strict=True)])

    def pseudo_inverse(self, measurements: Tensor) -> Tensor:
        pairs = zip(self.operators, measurements.split(1), strict=True)
        return torch.cat([operator.pseudo_inverse(values) for operator, values in pairs])


def for_batch(operator: Any, batch: slice | Tensor) -> Any:
    """The operator of some of the images."""
    if not isinstance(operator, PerImage):
        return operator
    return PerImage([operator.operators[k] for k in torch.arange(len(operator.operators))[batch].tolist()])
