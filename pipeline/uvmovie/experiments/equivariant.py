"""Equivariant Imaging on MRI, inpainting and CT: five methods, scored on images that none was trained on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from uvmovie import inverse
from uvmovie.experiments import images, scoring
from uvmovie.experiments.runner import Job
from uvmovie.inverse.equivariant.losses import Loss
from uvops.operators import Invertible
from uvops.symmetries import Group

NOISE_LEVELS = (0.01, 0.1, 0.2)
PHOTONS, READ_NOISE, VIEWS = 5000, 10, 50


@dataclass(frozen=True)
class Task:
    """`weight` is that of Robust EI's equivariance loss. Plain EI's is 1, since nothing else denoises it."""

    training: Tensor
    held_out: Tensor
    operator: Invertible
    noise: inverse.Noise
    groups: tuple[Group, ...]
    weight: float = 1.0

    def losses(self) -> dict[str, list[Loss]]:
        return {
            "consistency alone": [inverse.Consistency()],
            "EI": [inverse.Consistency(), inverse.Equivariance(self.groups)],
            "Robust EI": inverse.robust_ei(self.noise, *self.groups, weight=self.weight),
            "supervised": [inverse.Supervision(self.training)],
        }

    def solve(self, job: Job, steps: int) -> dict[str, Tensor]:
        """Each method's held-out images. Every measurement's noise is drawn once, here."""
        measured, held_out = (self.noise(self.operator(truth)) for truth in (self.training, self.held_out))
        results = {"pseudo-inverse": self.operator.pseudo_inverse(held_out)}
        for name, losses in self.losses().items():
            torch.manual_seed(job.seed)
            network = inverse.UNet(64, 4) if job.published else inverse.UNet()
            options: dict[str, Any] = {"steps": job.steps(steps, 100_000), "batch_size": 2, "seed": job.seed}
            options |= {"rate": 5e-4} if job.published else {}
            inverter = inverse.train_inverter(self.operator, measured, losses, network=network, **options)
            results[name] = inverter(self.operator, held_out)
        return results

    def report(self, job: Job, title: str, steps: int) -> dict[str, Any]:
        return {"psnr": scoring.compare_in_rows(job.out, title, self.held_out, self.solve(job, steps)), **self.sizes()}

    def sizes(self) -> dict[str, int]:
        return {"pixels": self.training.shape[-1], "training": len(self.training), "held_out": len(self.held_out)}


def _split(job: Job, packaged: Callable[[], list[images.Picture]]) -> tuple[Sequence[images.Picture], ...]:
    """The last fifth is held out, in one piece, since neighbouring slices of a volume are alike."""
    pictures = packaged() if job.images is None else images.own(job.images, 2)
    count = max(1, round(len(pictures) / 5))
    return pictures[:-count], pictures[-count:]


def _patches(job: Job, packaged: Callable[[], list[images.Picture]], pixels: int, *shares: float) -> list[Tensor]:
    parts = zip(_split(job, packaged), (200, 24), strict=True)
    return [images.patches(part, count, pixels, (shares[0], shares[1])) for part, count in parts]


def _disc(pixels: int) -> Tensor:
    """1 within the circle that rotations keep, with a soft edge."""
    offsets = torch.arange(pixels) - (pixels - 1) / 2
    return ((pixels / 2 - 1 - torch.hypot(offsets[:, None], offsets)) / 2).clamp(0, 1)


def _mri(job: Job, acceleration: int, sigmas: Sequence[float]) -> list[Task]:
    pixels = 320 if job.published else 64
    training, held_out = (part * _disc(pixels) for part in _patches(job, images.brains, pixels, 0.8, 1))
    operator = inverse.Mri.random(pixels, acceleration)
    groups = inverse.Shifts(4), inverse.Flips(), inverse.Rotations()
    return [Task(training, held_out, operator, inverse.Noise(s), groups, 0.3 if s > 0.05 else 1.0) for s in sigmas]


def mri(job: Job) -> dict[str, Any]:
    return _mri(job, 2, [0.0])[0].report(job, "MRI from half of the Fourier columns, without noise", 1000)


def mri_noise(job: Job) -> dict[str, Any]:
    scores: dict[str, list[float]] = {}
    for task in _mri(job, 4, NOISE_LEVELS):
        results = task.solve(job, 1000)
        for name, found in results.items():
            scores.setdefault(name, []).append(scoring.psnr(task.held_out, found))
    figure = Figure((14, 6.5), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(1, 2.2))[0]
    ax = left.subplots()
    for name, values in scores.items():
        ax.plot(NOISE_LEVELS, values, "o-", label=name)
    ax.set(xlabel="noise sigma", ylabel="PSNR (dB)", title="MRI from a quarter of the columns")
    ax.legend()
    right.suptitle(f"sigma = {NOISE_LEVELS[-1]}")
    scoring.draw_rows(right, scoring.labelled(task.held_out, results))
    scoring.save(figure, job.out)
    return {"sigma": NOISE_LEVELS, "psnr": scores, **task.sizes()}


def inpainting(job: Job) -> dict[str, Any]:
    pixels = 256 if job.published else 48
    training, held_out = _patches(job, images.photographs, pixels, 0.2, 0.6)
    task = Task(
        training, held_out, inverse.Inpainting.random(pixels, 0.3), inverse.Noise(gain=0.1), (inverse.Shifts(),)
    )
    return task.report(job, "Inpainting of 30% under Poisson noise of rate 10", 1000)


def ct(job: Job) -> dict[str, Any]:
    pixels = 128 if job.published else 80
    training, held_out = (part * _disc(pixels) for part in _patches(job, images.ct_slices, pixels, 0.5, 1))
    operator = inverse.Transmission(inverse.Radon(pixels, VIEWS), attenuation=8 / pixels)
    noise = inverse.Noise(READ_NOISE / PHOTONS, 1 / PHOTONS)
    task = Task(training, held_out, operator, noise, (inverse.Rotations(),), 0.03)
    return task.report(job, f"CT from {VIEWS} views under Poisson-Gaussian noise", 600)
