"""Finite groups of transformations of square images (B, N, N). Element 0 of each is the identity."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Group(Protocol):
    def order(self, pixels: int) -> int: ...
    def __call__(self, images: Tensor, element: int) -> Tensor: ...


@dataclass(frozen=True)
class Shifts:
    """By whole pixels, wrapping round: all of them, or those of at most `reach` pixels each way."""

    reach: int | None = None

    def order(self, pixels: int) -> int:
        return (pixels if self.reach is None else 2 * self.reach + 1) ** 2

    def __call__(self, images: Tensor, element: int) -> Tensor:
        side = math.isqrt(self.order(images.shape[-1]))
        return images.roll([(step + side // 2) % side - side // 2 for step in divmod(element, side)], (-2, -1))


@dataclass(frozen=True)
class Rotations:
    """Counter-clockwise by `count` even steps. Quarter turns are exact. Others are three shears by the Fourier
    shift theorem, which keep fine detail that interpolation would blur; the corners wrap round."""

    count: int = 360

    def order(self, pixels: int) -> int:
        return self.count

    def __call__(self, images: Tensor, element: int) -> Tensor:
        quarters = round(4 * element / self.count)
        images, angle = images.rot90(quarters, (-2, -1)), math.pi / 2 * (4 * element / self.count - quarters)
        if not angle:
            return images
        images = _shear(images, math.tan(angle / 2))
        return _shear(_shear(images.mT, -math.sin(angle)).mT, math.tan(angle / 2))


def _shear(images: Tensor, slope: float) -> Tensor:
    """Each row moves right by `slope` times its distance below the centre."""
    size = images.shape[-1]
    phases = torch.outer(torch.arange(size) - (size - 1) / 2, torch.fft.rfftfreq(size)).to(images)
    return torch.fft.irfft(torch.fft.rfft(images) * torch.exp(-2j * math.pi * slope * phases), size)


class Flips:
    """Left to right, top to bottom, and both."""

    def order(self, pixels: int) -> int:
        return 4

    def __call__(self, images: Tensor, element: int) -> Tensor:
        return images.flip([axis for axis in (-1, -2) if element & -axis])


def transform_randomly(images: Tensor, groups: tuple[Group, ...]) -> Tensor:
    """Each image through its own random element of each group in turn."""
    for group in groups:
        elements = torch.randint(group.order(images.shape[-1]), (len(images),)).tolist()
        images = torch.cat([group(image, k) for image, k in zip(images.split(1), elements, strict=True)])
    return images
