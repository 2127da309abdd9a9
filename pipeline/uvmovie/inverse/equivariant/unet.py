"""A small U-Net."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class UNet(nn.Module):
    """Images (B, N, N) of any size -> the same plus a correction, which starts at zero.

    SURE differentiates it twice and for each image apart, so it is smooth and has no batch normalisation.
    """

    def __init__(self, width: int = 16, levels: int = 3) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(levels)]
        self.down = nn.ModuleList(_block(old, new) for old, new in zip([1, *widths], widths, strict=False))
        self.narrow = nn.ModuleList(nn.Conv2d(2 * size, size, 1) for size in widths[-2::-1])
        self.up = nn.ModuleList(_block(size, size) for size in widths[-2::-1])
        self.output = nn.Conv2d(width, 1, 1, bias=False)
        nn.init.zeros_(self.output.weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        features, skips = images[..., None].permute(0, 3, 1, 2) * 4, []
        for level, block in enumerate(self.down):
            features = block(functional.avg_pool2d(features, 2) if level else features)
            skips.append(features)
        for narrow, block, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            features = block(skip + functional.interpolate(narrow(features), skip.shape[2:]))
        return images + self.output(features)[:, 0] / 4


def _block(old: int, new: int) -> nn.Sequential:
    first, second = nn.Conv2d(old, new, 3, padding=1), nn.Conv2d(new, new, 3, padding=1)
    for layer in (first, second):
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(first, nn.SiLU(), second, nn.SiLU())
