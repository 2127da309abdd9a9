"""Imaging without ground truth, for any differentiable operator. docs/inverse.md shows how these fit together."""

from uvmovie.inference.decoder import Architecture
from uvmovie.inference.equivariant.conditions import check_conditions
from uvmovie.inference.equivariant.losses import Consistency, Equivariance, Supervision, robust_ei
from uvmovie.inference.equivariant.training import train_inverter
from uvmovie.inference.equivariant.unet import UNet
from uvmovie.inference.selection import score_generator
from uvmovie.inference.shared import fit_shared
from uvops.noise import Noise
from uvops.operators import FourierMagnitude, GaussianMagnitude, Identity, Inpainting, Mri, PerImage
from uvops.symmetries import Flips, Rotations, Shifts
from uvops.tomography import Radon, Transmission

__all__ = [
    "Architecture", "Consistency", "Equivariance", "Flips", "FourierMagnitude", "GaussianMagnitude", "Identity",
    "Inpainting", "Mri", "Noise", "PerImage", "Radon", "Rotations", "Shifts", "Supervision", "Transmission", "UNet",
    "check_conditions", "fit_shared", "robust_ei", "score_generator", "train_inverter",
]  # fmt: skip
