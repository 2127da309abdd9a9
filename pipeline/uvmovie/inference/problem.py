"""A campaign as the fit sees it, and what the fit learns about its noise and gains."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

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

USUAL_GAIN_ERROR, SELF_CALIBRATED_ERROR, SELF_CALIBRATED_OFFSET = 0.1, 0.02, 0.005
# A station that is worse than usual errs one way, and for hours, so its many gains say far less than their number.
DISTRUST = 4.0
# Stations with a partner on their site measure the total flux whatever the picture, and are calibrated on it.
PAIRED_OFFSET = 0.035
SYSTEMATIC_CHOICES = np.r_[0, np.geomspace(0.001, 0.05, 30)]
OUTLIER_SIGMAS = 4
ENOUGH_FOR_A_STILL = 3000
RESOLVED_OUT = 0.55


@dataclass(frozen=True)
class Calibration:
    """`systematic` is a fraction of each amplitude, and `inflation` (M,) multiplies the variance of outliers.

    `extended` says that intra-site baselines see emission from outside the field. `emptiness` (N, N) is
    near 1 where the picture so far is fainter than the noise, if there is reason to keep such places dark.
    `leaked` (M,) is what imperfect feeds have added to the visibilities. `core` is the row and column,
    in fields from the centre, of a core that holds the frames in place.
    """

    systematic: float
    inflation: Tensor
    gain_prior: GainPrior
    extended: bool
    emptiness: Tensor | None = None
    leaked: Tensor | float = 0.0
    core: tuple[float, float] | None = None


@dataclass(frozen=True)
class CrossHands:
    """The products RL, LR and V (M, 3), whose sigma is infinite where they were not measured.

    `rotations` holds the feeds' angles (M, 2) for each table of mounts that may be right, the likeliest first.
    `linear` (S,) marks linear feeds, and `channels` is 2 for Q and U, or 3 with V.
    """

    vis: NDArray[np.complex128]
    sigma: Array
    rotations: dict[str, Array]
    linear: NDArray[np.bool_]
    channels: int

    @property
    def both_hands(self) -> NDArray[np.bool_]:
        return np.isfinite(self.sigma[:, 2])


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
    cross: CrossHands | None = None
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
        if self.zero_spacing is None:
            return self._shortest_amplitude
        total = float(self.zero_spacing.mean())
        return 1.4 * self._shortest_amplitude if self.starts_extended else total

    @cached_property
    def _shortest_amplitude(self) -> float:
        amplitudes, cycles = np.abs(self.vis[~self.intra_site]), self.cycles[~self.intra_site]
        return float(np.median(amplitudes[cycles <= np.quantile(cycles, 0.05)]))

    @cached_property
    def shortest_rows(self) -> Labels:
        return np.argsort(self.cycles)[: max(4, len(self.vis) // 50)]

    @property
    def flux_is_measured(self) -> bool:
        return self.zero_spacing is not None or self.flux is not None

    @property
    def starts_extended(self) -> bool:
        """Unless it is known: whether much of the flux is gone by the shortest baseline between sites."""
        if self.extended is None and self.zero_spacing is not None:
            return bool(self._shortest_amplitude < RESOLVED_OUT * self.zero_spacing.mean())
        return bool(self.extended)

    @cached_property
    def network(self) -> Network:
        return Network(self.pairs, self.cell, self.track, len(self.gain_priors), self.device)

    @cached_property
    def image_noise(self) -> Array:
        """(T,): the error of a point source's flux in each frame, if the gains were known."""
        return np.bincount(self.frame, 1 / np.maximum(self.sigma, np.median(self.sigma)) ** 2).astype(float) ** -0.5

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
            self.gain_prior(self.tensor(np.zeros(len(self.gain_priors)))),
            self.starts_extended,
        )

    def gain_prior(self, measured: Tensor, lossy: Tensor | bool = False) -> GainPrior:
        """From each station's measured scatter. Offsets trade against the picture, so they are never measured.

        In self-calibrated data only a `lossy` station's may be large: a gain above 1 would stand in for a core.
        """
        paired = np.isin(np.arange(len(measured)), self.pairs[self.intra_site])
        fitted = self.self_calibrated and not paired.any()
        usual, lasting = (SELF_CALIBRATED_ERROR, SELF_CALIBRATED_OFFSET) if fitted else (USUAL_GAIN_ERROR,) * 2
        excess = ((1 if fitted else DISTRUST) * (measured - usual)).clamp(0, USUAL_GAIN_ERROR if fitted else 1)
        offset, scatter = (
            self.tensor(np.where(paired, PAIRED_OFFSET, lasting)) + excess * (lossy | (not fitted)),
            usual + excess,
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
            self.tensor(self.vis) - calibration.leaked,
            (self.tensor(self.variance(calibration.systematic) + floor**2) * calibration.inflation).sqrt(),
            None if self.response is None else self.tensor(self.response),
            None if self.calibrated else self.network,
            calibration.gain_prior,
            torch.tensor(self.intra_site, device=self.device) if extended else None,
            self.tensor(np.asarray(self.zero_spacing)) if extended else None,
            None if self.flux is None else self.tensor(self.flux),
        )

    @cached_property
    def phase_coherence(self) -> float:
        """Near 1 if phases hold from sample to sample on the baselines with most flux, and near 0 if they jump."""
        order = np.lexsort((self.cell, self.track, *self.pairs.T))
        same = (np.diff(self.pairs[order], axis=0) == 0).all(1) & (np.diff(self.track[order]) == 0)
        products = (self.vis[order][1:] * self.vis[order][:-1].conj())[same & ~self.intra_site[order][1:]]
        return float(products.real.sum() / np.abs(products).sum()) if len(products) else 1.0

    @property
    def self_calibrated(self) -> bool:
        """Phases hold from scan to scan only in data that someone has already fitted gains to."""
        return self.phase_coherence > 0.8

    @property
    def coarse_beams(self) -> float:
        """The field's width in beams, along the direction in which the array sees least."""
        moments = np.linalg.eigvalsh(self.uv.T @ self.uv)
        return self.beams * float(np.clip(1.5 * np.sqrt(abs(moments[0]) / moments[1]), 0.2, 1))

    def as_one_frame(self) -> "Problem":
        """The same data, or as many whole cells as one picture needs, for a source that does not change."""
        stride = len(self.vis) // ENOUGH_FOR_A_STILL + 1
        kept = np.random.default_rng(0).permutation(self.cell.max() + 1) % stride == 0
        total, flux = (
            None if values is None else values.mean(keepdims=True) for values in (self.zero_spacing, self.flux)
        )
        return self._part(kept[self.cell], 0, times=self.times[:1], zero_spacing=total, flux=flux)

    def select(self, frames: slice) -> "Problem":
        rows = (self.frame >= frames.start) & (self.frame < frames.stop)
        total, flux = (None if values is None else values[frames] for values in (self.zero_spacing, self.flux))
        return self._part(
            rows, self.frame[rows] - frames.start, times=self.times[frames], zero_spacing=total, flux=flux
        )

    def _part(self, rows: NDArray[np.bool_], frame: Labels | int, **by_frame: Any) -> "Problem":
        names = ("uv", "vis", "sigma", "pairs", "cell", "track", "intra_site", "response")
        kept = {name: getattr(self, name)[rows] for name in names if getattr(self, name) is not None}
        return replace(self, frame=np.zeros(rows.sum(), int) + frame, cross=None, **kept, **by_frame)


def gain_scatter(likelihood: VisibilityLikelihood, images: Tensor) -> tuple[Tensor, Tensor]:
    """(S,): how much each station's log amplitude varies within a track, as far as a loose prior lets the data say;
    and whether it is mostly low."""
    assert likelihood.gain_prior is not None
    loose = GainPrior(*(width.clamp(min=0.5) for width in likelihood.gain_prior))
    solver = replace(likelihood, gain_prior=loose).solver
    assert solver is not None
    gains, unknown = solver(likelihood.sky(images)), solver.scatter_covariance.diagonal(0, 1, 2).float()
    known = (1 - unknown / loose.scatter**2).clamp(min=0)
    squares = (gains.log_amplitude - gains.offset[solver.network.track]).square() - unknown * known
    return ((squares * known).sum(0).relu() / (known.square().sum(0) + 3)).sqrt(), gains.offset.mean(0) < 0


def outlier_inflation(squares: Tensor) -> Tensor:
    """The factor on each variance, from the squares of complex residuals in sigmas."""
    # While the whole fit is poor, a large residual does not mark an outlier.
    usual = max(1.0, float(squares.median()) / 1.386)
    return (squares / (usual * OUTLIER_SIGMAS**2)).clamp(min=1) ** 1.5


def recalibrate(
    problem: Problem, old: Calibration, likelihood: VisibilityLikelihood, images: Tensor, rehearsed: Tensor | None
) -> Calibration:
    """Learn the outliers and gain priors from the residuals, and the systematic noise if a rehearsal's are given."""
    model = likelihood.predict(images)[0]
    squares = ((likelihood.vis - model).abs() / likelihood.sigma).square()
    new = replace(old, inflation=outlier_inflation(squares * old.inflation))
    if not problem.calibrated:
        new = replace(new, gain_prior=problem.gain_prior(*gain_scatter(likelihood, images)))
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
