"""Stein's unbiased estimate of the error against clean measurements that nobody has."""

from collections.abc import Callable

import torch
from torch import Tensor

from uvops.noise import Noise

# The probe is HIGH with probability 1 / (1 + HIGH^2), else -1 / HIGH: mean 0, variance 1, third moment 1.
HIGH = (1 + 5**0.5) / 2
STEP = 0.1


def sure(measured: Tensor, predicted: Tensor, predict: Callable[[Tensor], Tensor], noise: Noise) -> Tensor:
    """An estimate of (h(y) - u)^2 for each measurement, where `predicted` is h(y) = `predict(measured)`:

        (h - y)^2 - v + 2 v h' - gain (sigma^2 + v) h'',   v = gain y + sigma^2

    h' and h'' are the derivatives of each output by its own input. For Gaussian noise this is exact;
    for counts it is exact up to the third derivative. One random probe b gives both: b . dh averages to h',
    and b . d2h to h'' times b's third moment, so a symmetric probe would lose that term. Gaussian noise has none,
    and there a symmetric probe lets a one-sided difference do.
    """
    variance = noise.gain * measured + noise.sigma**2
    high = HIGH if noise.gain else 1.0
    probe = torch.where(torch.rand(measured.shape) < 1 / (1 + high**2), high, -1 / high).to(measured)
    step = STEP * float(variance.mean().clamp(min=0)) ** 0.5
    plain = (predicted - measured).square() - variance
    if not step:
        return plain
    ahead = predict(measured + step * probe)
    if not noise.gain:
        return plain + 2 * variance * probe * (ahead - predicted) / step
    behind = predict(measured - step * probe)
    slope, bend = (ahead - behind) / (2 * step), (ahead - 2 * predicted + behind) / step**2
    return plain + probe * (2 * variance * slope - noise.gain * (noise.sigma**2 + variance) * bend)
