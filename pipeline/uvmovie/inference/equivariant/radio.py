"""`method: equivariant`: Robust EI with rotations, trained on a calibrated campaign's own visibilities."""

import torch
from torch import Tensor, nn

from uvmovie.inference.equivariant.losses import robust_ei
from uvmovie.inference.equivariant.training import Inverter
from uvmovie.inference.equivariant.unet import UNet
from uvmovie.inference.problem import Problem
from uvops.grid import resampler
from uvops.noise import Noise
from uvops.operators import PerImage
from uvops.symmetries import Rotations
from uvops.whitened import WhitenedFourier

PIXELS_PER_BEAM, BATCH = 6, 2
SPREAD = 0.3


class RadioInverse:
    """The campaign with one operator for each frame, in units that make the brightest pixels about 1."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._pixels = min(problem.grid.pixels, max(32, 8 * round(PIXELS_PER_BEAM * problem.beams / 8)))
        whole = problem.operator(self._pixels)
        dirty = whole.dirty_image(problem.tensor(problem.vis), problem.tensor(~problem.intra_site + 1e-6))
        self._unit = 3 * float(dirty.amax((1, 2)).median()) * (problem.beams / self._pixels) ** 2
        operators, values = [], []
        for frame in range(len(problem.times)):
            part = problem.select(slice(frame, frame + 1))
            sigma = part.tensor(part.variance(problem.systematic or 0) ** 0.5) / self._unit
            # Intra-site baselines that see emission from outside the field say nothing of the image.
            sigma *= part.tensor(1 + 1e6 * (part.intra_site & bool(problem.extended)))
            operators.append(WhitenedFourier(part.operator(self._pixels), sigma, SPREAD))
            values.append(part.tensor(part.vis) / self._unit)
        size = max(operator.size for operator in operators)
        for operator in operators:
            operator.size = size
        self._operator, self._noise = PerImage(operators), Noise(torch.cat([one.sigma for one in operators]))
        self._measured = torch.cat([one.reduce(vis) for one, vis in zip(operators, values, strict=True)])

    def begin(self, steps: int) -> Inverter:
        return Inverter(nn.Sequential(UNet(levels=4), nn.Softplus(100)).to(self._problem.device), steps)

    def train(self, inverter: Inverter, until: int) -> None:
        inverter.train(self._operator, self._measured, robust_ei(self._noise, Rotations()), BATCH, until)

    def frames(self, inverter: Inverter) -> Tensor:
        """(T, N, N) in Jy per pixel of the campaign's grid."""
        pixels = self._problem.grid.pixels
        finer = self._problem.tensor(resampler(self._pixels, pixels)) * self._pixels / pixels
        return (finer @ inverter(self._operator, self._measured) @ finer.T * self._unit).relu()
