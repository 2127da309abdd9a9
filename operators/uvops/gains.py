"""Station gains, solved for any model so that they need no place among a fit's parameters."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor

# A shift is solved linearly, so it is kept small; the prior's shift takes it up between rounds of a fit.
STEP_FRINGES = 0.02


class Network:
    """The stations that each visibility joins.

    A cell is one time in one band: it has its own gains, and holds each baseline at most once.
    A track is the cells of one epoch and band. Sums over baselines are in double precision,
    because weights span many decades and the terms nearly cancel.
    """

    def __init__(
        self,
        pairs: NDArray[np.int64],
        cell: NDArray[np.int64],
        track: NDArray[np.int64],
        stations: int,
        device: torch.device | str = "cpu",
    ) -> None:
        _, first_rows, cell = np.unique(cell, return_index=True, return_inverse=True)
        track, self.first_rows = track[first_rows], first_rows
        self.cells, self.tracks, self.stations = len(first_rows), int(track.max()) + 1, stations
        self._ends = cell * stations + pairs.T
        self.first, self.second = torch.tensor(self._ends, device=device)
        self.track = torch.tensor(track, device=device)
        self.row_track = torch.tensor(track[cell], device=device)

    def to_baselines(self, values: Tensor, sign: int) -> Tensor:
        """(cells, S) -> (M,): the first station's value plus (log amplitudes) or minus (phases) the second's."""
        flat = values.reshape(-1)
        return torch.add(flat.index_select(0, self.first), flat.index_select(0, self.second), alpha=sign)

    def to_stations(self, values: Tensor, sign: int) -> Tensor:
        """The transpose of `to_baselines`."""
        wide = values.double()
        sums = wide.new_zeros(self.cells * self.stations).index_add(0, self.first, wide)
        return sums.index_add(0, self.second, sign * wide).view(self.cells, self.stations)

    def to_tracks(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.tracks, *values.shape[1:]).index_add(0, self.track, values)

    def covariance(self, weights: Tensor, sign: int, precision: Tensor | float) -> Tensor:
        """(cells, S, S): the inverse of the normal matrix of a weighted fit with a Gaussian prior."""
        size, wide = self.stations, weights.double()
        normal = wide.new_zeros(self.cells * size * size).index_add_(0, self.first * size + self.second % size, wide)
        normal = sign * normal.view(-1, size, size)
        return torch.linalg.inv(normal + normal.mT + torch.diag_embed(self.to_stations(wide, 1) + precision))

    def spanning_tree(self, weights: Tensor) -> Tensor:
        """1 on the strongest baselines that link each cell's stations without a loop, 0 elsewhere."""
        order = np.argsort(-weights.numpy(force=True), kind="stable")
        nodes = self.cells * self.stations
        ends = tuple(self._ends[:, order].astype(np.int32))
        tree = minimum_spanning_tree(coo_array((np.arange(1.0, len(order) + 1), ends), shape=(nodes, nodes)))
        mask = torch.zeros_like(weights)
        mask[torch.tensor(order[tree.data.astype(int) - 1], device=mask.device)] = 1
        return mask


class GainPrior(NamedTuple):
    """Gaussian widths. `offset` (S,) is that of the log amplitude which lasts for a track, and `scatter` (S,) that
    about it. `phase` (tracks, S) is about the file's own phases, and infinite in a track whose phases are free.
    `shift_rad` (tracks, 2) is where each track's data place the image's centre, east and north."""

    offset: NDArray[np.float64]
    scatter: NDArray[np.float64]
    phase: NDArray[np.float64]
    shift_rad: NDArray[np.float64]


class Solution(NamedTuple):
    """g = exp(log_amplitude + i phase), (cells, S); `offset` (tracks, S) is the lasting part of the former.

    `step` (tracks, 2) is a further shift, in fringes of the longest baseline.
    """

    log_amplitude: Tensor
    phase: Tensor
    offset: Tensor
    step: Tensor


class GainSolver:
    """The gains that carry a model onto the data, as a differentiable function of the model M:

        V = g1 conj(g2) exp(2 pi i uv . shift) M

    Free phases are read off the strongest baselines and then refined with all, so any station phase in the data
    passes wholly into the gains. Other phases are refined from zero, together with their track's shift.
    """

    def __init__(self, network: Network, uv: NDArray[np.float64], vis: Tensor, sigma: Tensor, prior: GainPrior) -> None:
        def wide(values: NDArray[np.float64]) -> Tensor:
            return torch.tensor(values, dtype=torch.float64, device=vis.device)

        self.network, self._softening, self.longest = network, sigma**2, float(np.hypot(*uv.T).max())
        self._offset_sigma, self._scatter_sigma = wide(prior.offset).float(), wide(prior.scatter).float()
        self._centring = ((wide(uv) * wide(prior.shift_rad)[network.row_track]).sum(1) % 1 * 2 * np.pi).float()
        self._phase, power = vis.angle() - self._centring, vis.abs() ** 2
        self._log_power = torch.log(power + self._softening)
        self.weights = power / self._softening + 1e-6
        self._precision = wide(prior.scatter) ** -2
        self.scatter_covariance = network.covariance(self.weights, 1, self._precision)
        known = torch.diag(self._precision) - self._precision[:, None] * self.scatter_covariance * self._precision
        self.offset_covariance = torch.linalg.inv(network.to_tracks(known) + torch.diag(wide(prior.offset) ** -2))

        held = wide(np.isfinite(prior.phase[:, 0]))[network.row_track]
        self._any_free, self._any_held = bool((held == 0).any()), bool(held.any())
        self._phase_pull = (1 / wide(prior.phase))[network.track].float()
        self._phase_covariance = network.covariance(self.weights, -1, self._phase_pull.double() ** 2 + 1e-4)
        if self._any_free:
            self._tree = network.spanning_tree(self.weights) * (1 - held)
            self._tree_covariance = network.covariance(self._tree + held, -1, 1e-9)
        if self._any_held:
            self._slopes = wide(2 * np.pi * uv / self.longest) * held[:, None]
            taken = torch.stack([network.to_baselines(self._phases(slope), -1) for slope in self._slopes.T], 1)
            self._lever = self.weights[:, None] * (self._slopes - taken)
            normal = self._by_track(self._lever[:, :, None] * self._slopes[:, None])
            self._step_covariance = torch.linalg.inv(normal + torch.eye(2, device=vis.device) / STEP_FRINGES**2)

    def _phases(self, turns: Tensor) -> Tensor:
        return _times(self._phase_covariance, self.network.to_stations(self.weights * turns, -1))

    def _by_track(self, rows: Tensor) -> Tensor:
        return rows.new_zeros(self.network.tracks, *rows.shape[1:]).index_add(0, self.network.row_track, rows)

    def _stepped(self, step: Tensor) -> Tensor:
        return (self._slopes * step.index_select(0, self.network.row_track)).sum(1)

    def __call__(self, model: Tensor) -> Solution:
        network = self.network
        real, imaginary = model.real.contiguous(), model.imag.contiguous()
        log_ratio = (self._log_power - torch.log(real * real + imaginary * imaginary + self._softening)) / 2
        free = _times(self.scatter_covariance, network.to_stations(self.weights * log_ratio, 1))
        offset = _times(self.offset_covariance, network.to_tracks(free * self._precision))
        amplitude = free + _times(self.scatter_covariance, (offset * self._precision).index_select(0, network.track))

        turn = (self._phase - torch.atan2(imaginary, real + 1e-12)).double()
        rough, step = torch.zeros_like(amplitude), turn.new_zeros(network.tracks, 2)
        if self._any_free:
            rough = _times(self._tree_covariance, network.to_stations(self._tree * turn, -1))
            turn = turn - network.to_baselines(rough, -1)
        left = torch.sin(turn)
        if self._any_held:
            step = _times(self._step_covariance, self._by_track(self._lever * left[:, None]))
            left = left - self._stepped(step)
        return Solution(*(part.to(real.dtype) for part in (amplitude, rough + self._phases(left), offset, step)))

    def baseline_gains(self, solution: Solution) -> Tensor:
        """(M,): all that multiplies the model."""
        size = self.network.to_baselines(solution.log_amplitude, 1).exp()
        turn = self.network.to_baselines(solution.phase, -1) + self._centring
        turn = turn + self._stepped(solution.step).to(turn.dtype) if self._any_held else turn
        return torch.complex(size * turn.cos(), size * turn.sin())

    def prior_residuals(self, solution: Solution) -> dict[str, Tensor]:
        scatter = solution.log_amplitude - solution.offset.index_select(0, self.network.track)
        blocks = {"gain scatter": scatter / self._scatter_sigma, "gain offsets": solution.offset / self._offset_sigma}
        if self._any_held:
            blocks |= {"gain phases": solution.phase * self._phase_pull, "shifts": solution.step / STEP_FRINGES}
        return blocks

    def leverage(self) -> Tensor:
        """(M,): the degrees of freedom that the gains take from each visibility."""
        first, second, size = self.network.first, self.network.second, self.network.stations
        variance = torch.zeros_like(self.weights, dtype=torch.float64)
        for covariance, sign in ((self.scatter_covariance, 1), (self._phase_covariance, -1)):
            rows = covariance.reshape(-1, size)
            variance += rows[first, first % size] + rows[second, second % size] + 2 * sign * rows[first, second % size]
        return (self.weights * variance).to(self.weights.dtype)


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices * vectors[:, None]).sum(2)
