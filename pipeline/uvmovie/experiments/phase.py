"""Phase retrieval of 150 eights at 52 dB, from Fourier and from complex Gaussian magnitudes."""

from typing import Any

import torch
from torch import Tensor

from uvmovie import inverse
from uvmovie.experiments import images, scoring
from uvmovie.experiments.runner import Job
from uvmovie.model.decoder import PUBLISHED
from uvops.operators import Operator

COUNT, SNR_DB, PIXELS = 150, 52, 28
SMALL = inverse.Architecture(width=64, layers=3, smooth=True)


def phase_retrieval(job: Job) -> dict[str, Any]:
    truth = (images.digits()[8] if job.images is None else images.squares(images.own(job.images, 2), PIXELS))[:COUNT]
    operators: dict[str, Operator] = {
        "Gaussian": inverse.GaussianMagnitude.random(PIXELS, PIXELS**2 // 2),
        "Fourier": inverse.FourierMagnitude(2),
    }
    results = {"true mean": truth.mean(0).expand_as(truth)}
    offsets = (torch.arange(PIXELS) - (PIXELS - 1) / 2) / PIXELS
    blob = 0.5 * torch.exp(-0.5 * (offsets[:, None] ** 2 + offsets**2) / 0.15**2)
    for name, operator in operators.items():
        clean = operator(truth)
        noise, architecture = inverse.Noise(scoring.snr_sigma(clean, SNR_DB)), PUBLISHED if job.published else SMALL
        options: dict[str, Any] = {"architecture": architecture, "start": blob, "tempering": True, "seed": job.seed}
        options |= {"steps": job.steps(5000, 100_000), "rate": 2e-3}
        fit = inverse.fit_shared(operator, noise, noise(clean), PIXELS, **options)
        results[name] = fit.mean()
    results["Fourier, aligned"] = aligned(truth, results["Fourier"])
    title = f"Phase retrieval of {len(truth)} images at {SNR_DB} dB"
    return {"psnr": scoring.compare_in_rows(job.out, title, truth, results), "count": len(truth)}


def aligned(truth: Tensor, found: Tensor) -> Tensor:
    """Each image shifted and turned onto its truth, since Fourier magnitudes see neither a shift nor a half turn."""
    best = []
    for true, image in zip(truth, found, strict=True):
        both = torch.stack([image, image.flip(0, 1)])
        match = torch.fft.ifft2(torch.fft.fft2(true) * torch.fft.fft2(both).conj()).real
        turn, *shift = map(int, torch.unravel_index(match.argmax(), match.shape))
        best.append(both[turn].roll(shift, (0, 1)))
    return torch.stack(best)
