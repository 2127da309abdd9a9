"""Denoising 95 faces at 15 dB, against three other methods."""

from typing import Any

from uvmovie import inverse
from uvmovie.experiments import baselines, images, scoring
from uvmovie.experiments.runner import Job

COUNT, SNR_DB = 95, 15


def denoising(job: Job) -> dict[str, Any]:
    pictures = images.faces() if job.images is None else images.own(job.images, 2)
    truth = images.squares(pictures[:COUNT], 64 if job.published else 25)
    noise = inverse.Noise(scoring.snr_sigma(truth, SNR_DB))
    noisy = noise(truth)
    fit = inverse.fit_shared(inverse.Identity(), noise, noisy, truth.shape[-1], steps=job.steps(3000, 50_000), seed=job.seed)
    smooth, weight = baselines.total_variation(noisy, truth)
    stopped, run_out, dip = baselines.deep_image_prior(noisy, truth, job.steps(600, 5000))
    forged, gan = baselines.ambient_gan(noisy, truth, noise, job.steps(1500, 30_000))
    results = {"noisy": noisy, "TV-RML": smooth, "AmbientGAN": forged, "DIP, stopped early": stopped}
    results |= {"DIP, run out": run_out, "shared generator": fit.mean(64)}
    scores = scoring.compare_in_rows(job.out, f"Denoising {len(truth)} images at {SNR_DB} dB", truth, results)
    tuning = {"TV-RML": {"weight": weight}, "DIP": dip, "AmbientGAN": gan}
    return {"psnr": scores, "best": max(scores, key=scores.__getitem__), "count": len(truth), "tuning": tuning}
