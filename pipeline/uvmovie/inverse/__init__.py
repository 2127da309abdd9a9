"""Imaging without ground truth, for any differentiable operator. docs/inverse.md shows how these fit together."""

from uvmovie.inverse.equivariant.conditions import check_conditions
from uvmovie.inverse.equivariant.losses import Consistency, Equivariance, Supervision, robust_ei
from uvmovie.inverse.equivariant.training import train_inverter
from uvmovie.inverse.equivariant.unet import UNet
from uvmovie.inverse.selection import score_generator
from uvmovie.inverse.shared import fit_shared
from uvmovie.model.decoder import Architecture
from uvops.noise import Noise
from uvops.operators import FourierMagnitude, GaussianMagnitude, Identity, Inpainting, Mri, PerImage
from uvops.symmetries import Flips, Rotations, Shifts
from uvops.tomography import Radon, Transmission

__all__ = [
    "Architecture", "Consistency", "Equivariance", "Flips", "FourierMagnitude", "GaussianMagnitude", "Identity",
    "Inpainting", "Mri", "Noise", "PerImage", "Radon", "Rotations", "Shifts", "Supervision", "Transmission", "UNet",
    "check_conditions", "fit_shared", "robust_ei", "score_generator", "train_inverter",
]  # fmt: skip
