"""Parallel-beam tomography, on the interferometer's Fourier operator by the projection-slice theorem."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uvops.fourier import FourierOperator
from uvops.grid import Grid


class Radon:
    """Images (B, N, N) -> line integrals (B, views, D) in pixels, at angles spread evenly over half a turn.

    View 0 sums down the columns. The D detectors, a pixel apart, span the diagonal.
    """

    def __init__(self, pixels: int, views: int, dtype: torch.dtype = torch.float32) -> None:
        self._views, self._detectors = views, int(pixels * 2**0.5) // 2 * 2 + 3
        frequencies = np.fft.rfftfreq(self._detectors)
        slices = np.outer(np.exp(1j * np.pi * np.arange(views) / views), frequencies).ravel()
        self._fourier = FourierOperator(Grid(pixels, pixels), np.c_[slices.real, slices.imag], dtype=dtype)
        # The area of the Fourier plane that each sample and its mirror stand for.
        areas = 2 * np.pi / views * frequencies[1] * np.r_[frequencies[1] / 12, frequencies[1:]]
        self._ramp = torch.tensor(areas, dtype=dtype)

    def __call__(self, images: Tensor) -> Tensor:
        slices = torch.stack([self._fourier(image) for image in images.cpu().split(1)]).unflatten(1, (self._views, -1))
        return torch.fft.fftshift(torch.fft.irfft(slices, self._detectors), -1).to(images.device)

    def pseudo_inverse(self, sinograms: Tensor) -> Tensor:
        """Filtered back-projection."""
        slices = torch.fft.rfft(torch.fft.ifftshift(sinograms.cpu(), -1)) * self._ramp
        return torch.cat([self._fourier.adjoint(one) for one in slices.flatten(1)]).to(sinograms.device)


@dataclass(frozen=True)
class Transmission:
    """The share of X-rays that pass, exp(-attenuation * line integral), which is not linear in the image."""

    radon: Radon
    attenuation: float

    def __call__(self, images: Tensor) -> Tensor:
        return torch.exp(-self.attenuation * self.radon(images))

    def pseudo_inverse(self, measurements: Tensor) -> Tensor:
        return self.radon.pseudo_inverse(-measurements.clamp(min=1e-4).log() / self.attenuation)
