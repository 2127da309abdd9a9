"""Finite groups of transformations of square images (B, N, N). Element 0 of each is the identity."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional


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
    """Counter-clockwise by `count` even steps. Quarter turns are exact; others interpolate and lose the corners."""

    count: int = 360

    def order(self, pixels: int) -> int:
        return self.count

    def __call__(self, images: Tensor, element: int) -> Tensor:
        quarters, rest = divmod(4 * element, self.count)
        images = images.rot90(quarters, (-2, -1))
        if not rest:
            return images
        angle = math.pi / 2 * rest / self.count
        turn = images.new_tensor([[[math.cos(angle), -math.sin(angle), 0], [math.sin(angle), math.cos(angle), 0]]])
        places = functional.affine_grid(turn, [1, *images.shape], align_corners=False)
        return functional.grid_sample(images[None], places, "bicubic", align_corners=False)[0]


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
