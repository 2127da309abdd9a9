"""`method: equivariant`: Robust EI with rotations, trained on a calibrated campaign's own visibilities."""

import numpy as np
import torch
from torch import Tensor, nn

from uvmovie.inverse.equivariant.losses import robust_ei
from uvmovie.inverse.equivariant.training import Inverter
from uvmovie.inverse.equivariant.unet import UNet
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.posterior import Model
from uvops.fourier import FourierOperator
from uvops.grid import Grid, resampler
from uvops.noise import Noise
from uvops.operators import PerImage
from uvops.symmetries import Rotations
from uvops.whitened import WhitenedFourier

PIXELS_PER_BEAM, BATCH = 6, 2
SPREAD = 0.3


class RadioInverse:
    """The campaign with one operator for each frame, in units that make the brightest pixels about 1."""

    def __init__(self, model: Model, array: Interferometer) -> None:
        data, self._array, self._grid = array.observation, array, model.sky.mesh.grid
        beams = max(2.0, self._grid.fov_rad / data.beam_rad)
        self._pixels = min(self._grid.pixels, max(32, 8 * round(PIXELS_PER_BEAM * beams / 8)))
        coarse = Grid(self._pixels, self._grid.fov_rad)
        whole = FourierOperator(coarse, data.uv, data.frame, device=array.device)
        dirty = whole.dirty_image(array.tensor(data.vis), array.tensor(~data.intra_site + 1e-6))
        self._unit = 3 * float(dirty.amax((1, 2)).median()) * (beams / self._pixels) ** 2
        sigma = np.sqrt(model.noise.plain_variance(data)) if model.noise.ceiling is None else data.sigma
        # Intra-site baselines that see emission from outside the field say nothing of the image.
        sigma = sigma / self._unit * (1 + 1e6 * data.intra_site * model.sky.flux.extended)
        operators, values = [], []
        for rows in (data.frame == frame for frame in range(len(data.times))):
            fourier = FourierOperator(coarse, data.uv[rows], device=array.device)
            operators.append(WhitenedFourier(fourier, array.tensor(sigma[rows]), SPREAD))
            values.append(array.tensor(data.vis[rows]) / self._unit)
        size = max(operator.size for operator in operators)
        for operator in operators:
            operator.size = size
        self._operator, self._noise = PerImage(operators), Noise(torch.cat([one.sigma for one in operators]))
        self._measured = torch.cat([one.reduce(vis) for one, vis in zip(operators, values, strict=True)])

    def begin(self, steps: int) -> Inverter:
        return Inverter(nn.Sequential(UNet(levels=4), nn.Softplus(100)).to(self._array.device), steps)

    def train(self, inverter: Inverter, until: int) -> None:
        inverter.train(self._operator, self._measured, robust_ei(self._noise, Rotations()), BATCH, until)

    def frames(self, inverter: Inverter) -> Tensor:
        """(T, N, N) in Jy per pixel of the campaign's grid."""
        pixels = self._grid.pixels
        finer = self._array.tensor(resampler(self._pixels, pixels)) * self._pixels / pixels
        return (finer @ inverter(self._operator, self._measured) @ finer.T * self._unit).relu()
