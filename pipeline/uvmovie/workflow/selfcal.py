"""The final movie held against the data: its gains, the data with those gains removed, and dirty images."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from uvmovie.campaign.calibrated import Leakage, write_calibrated
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.checks.statistics import Comparison
from uvmovie.inference.problem import Calibration, Problem
from uvmovie.storage import write_csv
from uvmovie.workflow.plan import Plan
from uvops.fourier import FourierOperator
from uvops.grid import Grid

WIDER = 3


class Observed:
    def __init__(
        self, data: Visibilities, problem: Problem, calibration: Calibration, movie: NDArray[np.float32]
    ) -> None:
        self.data, self._problem, self._calibration, self._movie = data, problem, calibration, torch.from_numpy(movie)
        likelihood = problem.likelihood(problem.grid.pixels, calibration)
        sky = likelihood.sky(self._movie)
        self.gains = likelihood.solver(sky) if likelihood.solver else None
        self.sky = sky.numpy().astype(complex)
        factors = np.ones(len(data)) if self.gains is None else problem.network.baseline_gains(self.gains).numpy()
        sigma = np.sqrt(problem.variance(calibration.systematic))
        self.comparison = Comparison(data, self.sky * factors, sigma, likelihood.freedom().double().numpy())
        self._weights = (np.abs(factors) / likelihood.sigma.numpy()) ** 2
        factors = factors[:, None]
        self.calibrated = replace(
            data, correlations=data.correlations / factors, weights=data.weights * np.abs(factors) ** 2
        )

    def _imaging_weights(self) -> torch.Tensor:
        """Natural, but capped, so that the few baselines of one large station do not make the whole beam."""
        return self._problem.tensor(self._weights.clip(max=np.median(self._weights)) * (1e-6 + ~self.data.intra_site))

    def dirty_images(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        operator, weights = self._problem.operator(self._problem.grid.pixels), self._imaging_weights()
        dirty = operator.dirty_image(self._problem.tensor(self.calibrated.vis), weights)
        return dirty.numpy(), operator.dirty_beam(weights).numpy()

    def residual_outside(self) -> float:
        """The residual dirty image's peak beyond the field, over its peak within it."""
        side = int(3 * self._problem.beams)
        operator = FourierOperator(
            Grid(WIDER * side, WIDER * self._problem.grid.fov_rad), self.data.uv, backend="nufft"
        )
        image = operator.dirty_image(self._problem.tensor(self.calibrated.vis - self.sky), self._imaging_weights())[0]
        return float(image.max() / image[side:-side, side:-side].abs().max().clamp(min=1e-30))

    def chi2_with_gains(self) -> float:
        likelihood = replace(self._problem, calibrated=False).likelihood(self._problem.grid.pixels, self._calibration)
        model, freedom = likelihood.predict(self._movie)[0].numpy(), likelihood.freedom().double().numpy()
        return replace(self.comparison, model=model, freedom=freedom).chi2(capped=True)

    @cached_property
    def gain_rows(self) -> NDArray[np.float64]:
        """(K, 5): time, frequency, station, amplitude and phase in degrees, wherever a station has data."""
        if self.gains is None:
            return np.zeros((0, 5))
        data, size = self.data, len(self.data.stations)
        slots, first = np.unique(self._problem.cell[:, None] * size + data.pairs, return_index=True)
        gains = torch.polar(self.gains.log_amplitude.exp(), self.gains.phase).numpy().ravel()[slots]
        rows = first // 2
        return np.c_[
            data.time_mjd[rows], data.frequency_hz[rows], slots % size, np.abs(gains), np.angle(gains, deg=True)
        ]


def write_gains(path: Path, observed: Observed) -> dict[str, Any]:
    """Write the table, and return the median and scatter of each station's amplitudes."""
    time, frequency, station, amplitude, phase = observed.gain_rows.T
    names = np.array(observed.data.names)[station.astype(int)]
    columns = {"mjd": time.round(7), "frequency_hz": frequency.round(), "station": names}
    columns |= {"amplitude": amplitude.round(5), "phase_deg": phase.round(3)}
    write_csv(path, {name: column.tolist() for name, column in columns.items()})
    return {
        str(name): {"median": float(np.median(own)), "scatter": float(np.log(own).std())}
        for name in np.unique(names)
        for own in [amplitude[names == name]]
    }


def write_selfcal(plan: Plan, observed: Observed, leakage: Leakage | None) -> None:
    """The input files with the gains and any leakage removed; none where there is neither."""
    solved = observed.gains
    if solved is not None or leakage is not None:
        gains = None if solved is None else torch.polar(solved.log_amplitude.exp(), solved.phase).numpy()
        epochs = [[Path(path) for path, _ in epoch] for epoch in plan.epochs]
        write_calibrated(plan.at("selfcal"), epochs, plan.manifest, observed.data, gains, leakage)
