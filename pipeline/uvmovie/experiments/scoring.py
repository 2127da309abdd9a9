"""Scoring images from 0 to 1, and drawing them in rows."""

from collections.abc import Mapping
from pathlib import Path

import torch
from matplotlib.figure import Figure, SubFigure
from torch import Tensor

from uvmovie.storage import atomic

SHOWN = 8


def psnr(truth: Tensor, images: Tensor) -> float:
    """The mean over images in dB, for a peak of 1."""
    return round(float(-10 * (images.detach() - truth).square().mean((-2, -1)).log10().mean()), 2)


def snr_sigma(clean: Tensor, decibels: float) -> float:
    return float(clean.square().mean().sqrt()) * 10 ** (-decibels / 20)


def draw_rows(figure: Figure | SubFigure, rows: Mapping[str, Tensor]) -> None:
    for ax, (title, images) in zip(figure.subplots(len(rows), squeeze=False)[:, 0], rows.items(), strict=True):
        shown = images[:: max(1, len(images) // SHOWN)][:SHOWN].detach()
        ax.imshow(torch.cat(list(shown), 1), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        ax.set(xticks=[], yticks=[])
        ax.set_ylabel(title, rotation=0, ha="right", va="center")
        ax.set_anchor("E")


def labelled(truth: Tensor, results: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {"truth": truth} | {f"{name}\n{psnr(truth, images):.1f} dB": images for name, images in results.items()}


def save(figure: Figure, out: Path) -> None:
    with atomic(out / "figure.png") as scratch:
        figure.savefig(scratch, format="png", dpi=110)


def compare_in_rows(out: Path, title: str, truth: Tensor, results: Mapping[str, Tensor]) -> dict[str, float]:
    """Write the figure, and return each method's PSNR."""
    figure = Figure((10.5, 1.05 * len(results) + 1.5), layout="constrained")
    figure.suptitle(title)
    draw_rows(figure, labelled(truth, results))
    save(figure, out)
    return {name: psnr(truth, images) for name, images in results.items()}
