"""Station gains, solved for any model so that they need no place among a fit's parameters."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor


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
        tracks, track = np.unique(track[first_rows], return_inverse=True)
        self.cells, self.tracks, self.stations = len(first_rows), len(tracks), stations
        self._ends = cell * stations + pairs.T
        self.first, self.second = torch.tensor(self._ends, device=device)
        self.track = torch.tensor(track, device=device)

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

    def baseline_gains(self, gains: "Gains") -> Tensor:
        """g1 conj(g2) for each visibility."""
        size, turn = self.to_baselines(gains.log_amplitude, 1).exp(), self.to_baselines(gains.phase, -1)
        return torch.complex(size * turn.cos(), size * turn.sin())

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


class Gains(NamedTuple):
    """g = exp(log_amplitude + i phase), (cells, S); `offset` (tracks, S) is the lasting part of the former."""

    log_amplitude: Tensor
    phase: Tensor
    offset: Tensor


class GainSolver:
    """The gains that carry a model onto the data, V = g1 conj(g2) M, as a differentiable function of M.

    Phases are free. They are read off the strongest baselines and then refined with all, so any station
    phase in the data passes wholly into the gains. A log amplitude is an offset that lasts for a track
    plus a scatter from cell to cell; each has a Gaussian prior, with one width (S,) for each station.
    """

    def __init__(self, network: Network, vis: Tensor, sigma: Tensor, offset_sigma: Tensor, scatter_sigma: Tensor):
        self.network, self._softening = network, sigma**2
        self.offset_sigma, self.scatter_sigma = offset_sigma, scatter_sigma
        self._phase, power = vis.angle(), vis.abs() ** 2
        self._log_power = torch.log(power + self._softening)
        self._weights = power / self._softening + 1e-6
        self._tree = network.spanning_tree(self._weights)
        self._tree_covariance = network.covariance(self._tree, -1, 1e-9)
        self._phase_covariance = network.covariance(self._weights, -1, 1e-4)
        self._precision = scatter_sigma.double() ** -2
        self.scatter_covariance = network.covariance(self._weights, 1, self._precision)
        known = torch.diag(self._precision) - self._precision[:, None] * self.scatter_covariance * self._precision
        self.offset_covariance = torch.linalg.inv(network.to_tracks(known) + torch.diag(offset_sigma.double() ** -2))

    def __call__(self, model: Tensor) -> Gains:
        network = self.network
        real, imaginary = model.real.contiguous(), model.imag.contiguous()
        log_ratio = (self._log_power - torch.log(real * real + imaginary * imaginary + self._softening)) / 2
        free = _times(self.scatter_covariance, network.to_stations(self._weights * log_ratio, 1))
        offset = _times(self.offset_covariance, network.to_tracks(free * self._precision))
        amplitude = free + _times(self.scatter_covariance, (offset * self._precision).index_select(0, network.track))

        turn = (self._phase - torch.atan2(imaginary, real + 1e-12)).double()
        rough = _times(self._tree_covariance, network.to_stations(self._tree * turn, -1))
        left = torch.sin(turn - network.to_baselines(rough, -1))
        phase = rough + _times(self._phase_covariance, network.to_stations(self._weights * left, -1))
        return Gains(amplitude.to(real.dtype), phase.to(real.dtype), offset.to(real.dtype))

    def prior_residuals(self, gains: Gains) -> Tensor:
        scatter = gains.log_amplitude - gains.offset.index_select(0, self.network.track)
        return torch.cat([scatter / self.scatter_sigma, gains.offset / self.offset_sigma]).view(-1)

    def leverage(self) -> Tensor:
        """(M,): the degrees of freedom that the gains take from each visibility."""
        first, second, size = self.network.first, self.network.second, self.network.stations
        variance = torch.zeros_like(self._weights, dtype=torch.float64)
        for covariance, sign in ((self.scatter_covariance, 1), (self._phase_covariance, -1)):
            rows = covariance.reshape(-1, size)
            variance += rows[first, first % size] + rows[second, second % size] + 2 * sign * rows[first, second % size]
        return (self._weights * variance).to(self._weights.dtype)


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices * vectors[:, None]).sum(2)
