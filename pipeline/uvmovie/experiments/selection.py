"""Which digit's generator explains a measurement best?"""

from typing import Any

import torch
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle
from torch import Tensor

from uvmovie import inverse
from uvmovie.experiments import images, scoring
from uvmovie.experiments.runner import Job
from uvmovie.model.decoder import PUBLISHED
from uvops.operators import Operator

SMALL = inverse.Architecture(latent=12, width=32, layers=3, dropout=0, smooth=True)
TRAINING, ROWS, EACH = 450, 5, 5
# The digits are clean. This noise in their likelihood sets how much detail the latents carry.
TRAINING_SIGMA = 0.25
PROBLEMS: dict[str, tuple[Operator, float]] = {
    "denoising": (inverse.Identity(), 0.5),
    "phase retrieval": (inverse.FourierMagnitude(2), 0.05),
}


def model_selection(job: Job) -> dict[str, Any]:
    """Generators learn from each digit's first 450 images. The tables take the next one of the digits 0 to 4."""
    digits, architecture = images.digits(), PUBLISHED if job.published else SMALL
    options: dict[str, Any] = {
        "architecture": architecture,
        "steps": job.steps(500, 20_000),
        "batch_size": 45,
        "seed": job.seed,
    }
    options |= {} if job.published else {"rate": 2e-2}
    noise = inverse.Noise(TRAINING_SIGMA)
    fits = [inverse.fit_shared(inverse.Identity(), noise, one[:TRAINING], 28, **options) for one in digits]
    truth = digits[:, TRAINING : TRAINING + EACH].transpose(0, 1).flatten(0, 1)
    labels = torch.arange(len(truth)) % len(digits)
    results: dict[str, Any] = {}
    figure = Figure((15, 7), layout="constrained")
    for panel, (name, (operator, variance)) in zip(
        figure.subfigures(2, squeeze=False)[:, 0], PROBLEMS.items(), strict=True
    ):
        noise = inverse.Noise(variance**0.5)
        measured, steps = noise(operator(truth)), job.steps(60, 2000)
        scores = [
            inverse.score_generator(fit.generator, architecture.latent, operator, noise, measured, steps=steps)
            for fit in fits
        ]
        table, means = (torch.stack(parts, 1) for parts in zip(*scores, strict=True))
        right = table.argmax(1) == labels
        results[name] = {
            "minus_elbo_proxy": (-table[:ROWS]).double().round(decimals=1).tolist(),
            "correct": int(right[:ROWS].sum()),
            "rate": round(float(right.float().mean()), 3),
            "rate_images": len(right),
        }
        seen = measured if name == "denoising" else torch.fft.fftshift(measured, (1, 2))[:, ::2, ::2]
        _draw(panel, name, torch.cat([truth[:, None], seen[:, None], means], 1)[:ROWS], -table[:ROWS])
    scoring.save(figure, job.out)
    return {"correct": sum(one["correct"] for one in results.values()), "total": ROWS * len(results), **results}


def _draw(panel: SubFigure, name: str, pictures: Tensor, table: Tensor) -> None:
    (left, right), digits = panel.subplots(1, 2), range(table.shape[1])
    left.imshow(pictures.permute(0, 2, 1, 3).flatten(2).flatten(0, 1), cmap="gray", vmin=0, vmax=1)
    left.set(title=f"{name}: each generator's posterior mean", yticks=[])
    left.set_xticks(range(14, 28 * (len(digits) + 2), 28), ["truth", "data", *map(str, digits)])
    right.imshow((table - table.amin(1, keepdim=True)).log1p(), cmap="Blues", vmax=10, aspect="auto")
    right.set(title="-ELBOProxy; the lowest wins", xticks=digits, xlabel="generator", ylabel="true digit")
    for row, values in enumerate(table):
        for column, value in enumerate(values):
            right.text(column, row, f"{value:.1f}", ha="center", va="center", size=8)
        colour = "green" if values.argmin() == row else "red"
        right.add_patch(Rectangle((int(values.argmin()) - 0.5, row - 0.5), 1, 1, fill=False, lw=2, color=colour))
