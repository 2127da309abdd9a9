"""Denoising 95 faces at 15 dB, against three other methods."""

from typing import Any

from matplotlib.figure import Figure
from torch import Tensor

from uvmovie import inverse
from uvmovie.experiments import baselines, images, scoring
from uvmovie.experiments.runner import Job

COUNT, SNR_DB = 95, 15
SMALL = inverse.Architecture(latent=12, width=16, layers=3, smooth=True)


def denoising(job: Job) -> dict[str, Any]:
    """The paper's faces are all of one person. No package holds such a set, so two stand in for it."""
    pixels = 64 if job.published else 25
    if job.images is None:
        sets = {
            "one face": images.poses(COUNT, pixels),
            "different people": images.squares(images.faces()[:COUNT], pixels),
        }
    else:
        sets = {"your images": images.squares(images.own(job.images, 2)[:COUNT], pixels)}
    figure, summary = Figure((9 * len(sets), 8), layout="constrained"), {}
    for panel, (name, truth) in zip(figure.subfigures(1, len(sets), squeeze=False)[0], sets.items(), strict=True):
        results, tuning = _denoise(job, truth)
        panel.suptitle(f"{name}: {len(truth)} images at {SNR_DB} dB")
        scoring.draw_rows(panel, scoring.labelled(truth, results))
        scores = {method: scoring.psnr(truth, found) for method, found in results.items()}
        summary[name] = {
            "psnr": scores,
            "best": max(scores, key=scores.__getitem__),
            "count": len(truth),
            "tuning": tuning,
        }
    scoring.save(figure, job.out)
    return summary


def _denoise(job: Job, truth: Tensor) -> tuple[dict[str, Tensor], dict[str, Any]]:
    noise = inverse.Noise(scoring.snr_sigma(truth, SNR_DB))
    noisy = noise(truth)
    smooth, weight = baselines.total_variation(noisy, truth)
    stopped, run_out, dip = baselines.deep_image_prior(noisy, truth, job.steps(500, 5000))
    forged, gan = baselines.ambient_gan(noisy, truth, noise, job.steps(1200, 30_000))
    given = inverse.Identity(), noise, noisy, truth.shape[-1]
    plain = inverse.fit_shared(*given, steps=job.steps(2000, 50_000), seed=job.seed)
    steps = job.steps(1000, 10_000)
    added = inverse.fit_shared(
        *given, architecture=SMALL, residual=True, steps=steps, batch_size=48, rate=1e-2, seed=job.seed
    )
    results = {
        "noisy": noisy,
        "TV-RML": smooth,
        "AmbientGAN": forged,
        "DIP, stopped early": stopped,
        "DIP, run out": run_out,
    }
    results |= {"shared generator": plain.mean(64), "with a residual": added.mean(256)}
    return results, {"TV-RML": {"weight": weight}, "DIP": dip, "AmbientGAN": gan}
