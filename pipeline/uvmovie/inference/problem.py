"""A campaign as the fit sees it, and what the fit learns about its noise and gains."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uvops.fourier import FourierOperator
from uvops.gains import Network
from uvops.grid import Grid
from uvops.likelihood import GainPrior, VisibilityLikelihood

Array = NDArray[np.float64]
Labels = NDArray[np.int64]

USUAL_OFFSET, USUAL_SCATTER = 0.07, 0.05
# Stations with a partner on their site measure the total flux whatever the picture, and are calibrated on it.
PAIRED_OFFSET = 0.035
GAIN_PSEUDO_COUNTS = 3
SYSTEMATIC_CHOICES = np.r_[0, np.geomspace(0.001, 0.05, 30)]
OUTLIER_SIGMAS = 4


@dataclass(frozen=True)
class Calibration:
    """`systematic` is a fraction of each amplitude, and `inflation` (M,) multiplies the variance of outliers.

    `extended` says that intra-site baselines see emission from outside the field.
    """

    systematic: float
    inflation: Tensor
    gain_prior: GainPrior
    extended: bool


@dataclass(frozen=True)
class Problem:
    """M visibilities sorted by frame. Options that are None, and gain priors that are NaN, are learned.

    `zero_spacing` (T,) is the flux on intra-site baselines, and `flux` (T,) the image's flux where it is known.
    """

    grid: Grid
    times: Array
    uv: Array
    frame: Labels
    vis: NDArray[np.complex128]
    sigma: Array
    pairs: Labels
    cell: Labels
    track: Labels
    intra_site: NDArray[np.bool_]
    gain_priors: Array
    calibrated: bool
    systematic: float | None = None
    response: Array | None = None
    zero_spacing: Array | None = None
    flux: Array | None = None
    extended: bool | None = False
    device: str = "cpu"
    _operators: dict[int, FourierOperator] = field(default_factory=dict, init=False, repr=False)

    def tensor(self, values: ArrayLike) -> Tensor:
        array = np.asarray(values)
        return torch.tensor(
            array, dtype=torch.complex64 if array.dtype.kind == "c" else torch.float32, device=self.device
        )

    @cached_property
    def cycles(self) -> Array:
        """Each baseline's fringes across the field."""
        return np.hypot(*self.uv.T) * self.grid.fov_rad

    @cached_property
    def beams(self) -> float:
        return max(float(self.cycles.max()), 2.0)

    @cached_property
    def rough_flux(self) -> float:
        if self.flux is not None:
            return float(self.flux.mean())
        return float(np.median(np.abs(self.vis[self.cycles <= np.quantile(self.cycles, 0.05)])))

    @cached_property
    def network(self) -> Network:
        return Network(self.pairs, self.cell, self.track, len(self.gain_priors), self.device)

    def operator(self, pixels: int) -> FourierOperator:
        if pixels not in self._operators:
            self._operators[pixels] = FourierOperator(
                Grid(pixels, self.grid.fov_rad), self.uv, self.frame, device=self.device
            )
        return self._operators[pixels]

    def first_calibration(self) -> Calibration:
        return Calibration(
            0.01 if self.systematic is None else self.systematic,
            self.tensor(np.ones(len(self.vis))),
            self.gain_prior(self.tensor(np.full(len(self.gain_priors), USUAL_SCATTER))),
            self.extended is not False,
        )

    def gain_prior(self, scatter: Tensor) -> GainPrior:
        """Offsets trade against the picture, so their width follows the scatter and is not fitted to them."""
        paired = np.isin(np.arange(len(scatter)), self.pairs[self.intra_site])
        offset = (
            self.tensor(np.where(paired, PAIRED_OFFSET, USUAL_OFFSET)) * (scatter / USUAL_SCATTER).clamp(min=1).sqrt()
        )
        given = self.tensor(self.gain_priors)
        return GainPrior(torch.where(given.isnan(), offset, given), torch.where(given.isnan(), scatter, given))

    def variance(self, systematic: float) -> Array:
        return self.sigma**2 + (systematic * np.abs(self.vis)) ** 2

    def likelihood(self, pixels: int, calibration: Calibration, floor: float = 0.0) -> VisibilityLikelihood:
        """`floor` (Jy) is added to the noise, which smooths the way while the fit is still far off."""
        extended = calibration.extended and self.zero_spacing is not None
        return VisibilityLikelihood(
            self.operator(pixels),
            self.tensor(self.vis),
            (self.tensor(self.variance(calibration.systematic) + floor**2) * calibration.inflation).sqrt(),
            None if self.response is None else self.tensor(self.response),
            None if self.calibrated else self.network,
            calibration.gain_prior,
            torch.tensor(self.intra_site, device=self.device) if extended else None,
            self.tensor(np.asarray(self.zero_spacing)) if extended else None,
            None if self.flux is None else self.tensor(self.flux),
        )

    def select(self, frames: slice) -> "Problem":
        rows = (self.frame >= frames.start) & (self.frame < frames.stop)
        by_row = ("uv", "vis", "sigma", "pairs", "cell", "track", "intra_site", "response")
        parts = {name: (rows if name in by_row else frames) for name in (*by_row, "times", "zero_spacing", "flux")}
        kept = {name: getattr(self, name)[part] for name, part in parts.items() if getattr(self, name) is not None}
        return replace(self, frame=self.frame[rows] - frames.start, **kept)


def recalibrate(
    problem: Problem, old: Calibration, likelihood: VisibilityLikelihood, images: Tensor, rehearsed: Tensor | None
) -> Calibration:
    """Learn the outliers and gain priors from the residuals, and the systematic noise if a rehearsal's are given."""
    model, gains = likelihood.predict(images)
    squares = ((likelihood.vis - model).abs() / likelihood.sigma).square()
    plain = squares * old.inflation
    # While the whole fit is poor, a large residual does not mark an outlier.
    usual = max(1.0, float(plain.median()) / 1.386)
    new = replace(old, inflation=(plain / (usual * OUTLIER_SIGMAS**2)).clamp(min=1) ** 1.5)
    if gains is not None and likelihood.solver is not None:
        solver, width = likelihood.solver, old.gain_prior.scatter
        scatter = gains.log_amplitude - gains.offset[solver.network.track]
        measured = (1 - solver.scatter_covariance.diagonal(0, 1, 2) / width**2).sum(0).float()
        learned = (scatter.square().sum(0) + GAIN_PSEUDO_COUNTS * USUAL_SCATTER**2) / (measured + GAIN_PSEUDO_COUNTS)
        new = replace(new, gain_prior=problem.gain_prior(learned.sqrt().clamp(max=1)))
    if rehearsed is not None and problem.systematic is None:
        expected = rehearsed[: 2 * len(squares)].view(-1, 2).square().sum(1) - (2 - likelihood.freedom())
        good = (new.inflation == 1).numpy(force=True)
        seen, freedom = squares.numpy(force=True)[good], expected.numpy(force=True)[good]
        ratios = (problem.variance(f)[good] / problem.variance(old.systematic)[good] for f in SYSTEMATIC_CHOICES)
        # The rehearsal's residuals are random; their mean over like visibilities is what counts.
        order = np.argsort((np.abs(problem.vis) / problem.sigma)[good])
        for part in np.array_split(order, min(len(order), 8)):
            freedom[part] = max(freedom[part].mean(), 0.1)
        costs = np.array([(seen / ratio + freedom * np.log(ratio)).sum() for ratio in ratios])
        new = replace(new, systematic=float(SYSTEMATIC_CHOICES[np.argmax(costs <= costs.min() + 2)]))
    return new
