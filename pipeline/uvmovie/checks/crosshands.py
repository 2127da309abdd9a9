"""The final polarised movie held against the data: its fit and its leakages."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from uvmovie.campaign.calibrated import Leakage
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.mounts import candidate_mounts
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.checks.statistics import OUTLIER_SIGMAS
from uvmovie.model.noise import outlier_inflation
from uvmovie.model.polarisation import CrossHandModel, Polarisation
from uvmovie.model.posterior import Posterior
from uvmovie.storage import write_csv
from uvops.jones import TERMS, Complex
from uvops.leakage import Instrument

SOLVES = 3


class ObservedPolarisation:
    def __init__(
        self, data: Visibilities, posterior: Posterior, stokes: NDArray[np.float32], fitted: Polarisation
    ) -> None:
        """`stokes` (S, T, N, N) is the movie, and `fitted` says which mounts and noise its best member took."""
        self._data, fit = data, CrossHandModel(posterior, torch.from_numpy(stokes[:1]))
        self.mounts = mounts = fitted.mounts
        self.non_closing = np.ravel(fitted.non_closing)
        model = fit.visibilities(torch.from_numpy(stokes[1:]))
        self._instrument, inflation = Instrument.perfect(fit.feeds(mounts)), np.ones((len(data), 3))
        for _ in range(SOLVES):
            likelihood = fit.likelihood(model, self._instrument, mounts, inflation, self.non_closing)
            self._instrument = likelihood.solve(model)
            parts = likelihood.residuals(model)[: 6 * len(data)].view(-1, 3, 2)
            self._squares = parts.square().sum(2).numpy() * inflation
            inflation = outlier_inflation(self._squares)

    def leakage(self, manifest: Manifest) -> Leakage:
        return Leakage(self._instrument.by_track, candidate_mounts(self._data.stations, manifest.mounts)[self.mounts])

    def chi2(self) -> dict[str, Any]:
        """Reduced, of RL and LR together and of V. `capped` counts each outlier as if it lay at the threshold."""
        measured, frame = self._data.weights[:, 1:] > 0, self._data.frame
        squares, counts = self._squares[:, :2].sum(1), 2 * measured[:, :2].sum(1)
        return {
            "cross_hands": float(squares.sum() / max(counts.sum(), 1)),
            "capped": float(self._squares[:, :2].clip(max=OUTLIER_SIGMAS**2).sum() / max(counts.sum(), 1)),
            "by_frame": (np.bincount(frame, squares) / np.bincount(frame, counts).clip(1)).tolist(),
            "circular": float(self._squares[:, 2].sum() / max(2 * measured[:, 2].sum(), 1)),
        }

    def write_leakage(self, path: Path, samples: Complex) -> dict[str, Any]:
        """Write each station's terms, as the mean over its tracks, with errors from `samples` (K, tracks, S, 3)."""
        data, seen = self._data, np.zeros(self._instrument.by_track.shape[:2])
        seen[data.track[:, None], data.pairs] = 1
        weights = (seen / seen.sum(0))[..., None]
        terms = (self._instrument.by_track * weights).sum(0)
        errors = (samples * weights).sum(1) - terms
        columns: dict[str, list[Any]] = {"station": data.names}
        columns["feeds"] = ["XY" if station.linear_feeds else "RL" for station in data.stations]
        for k, name in enumerate(TERMS):
            columns[f"{name}_real"], columns[f"{name}_imag"] = (
                p.round(5).tolist() for p in (terms[:, k].real, terms[:, k].imag)
            )
            if len(errors):
                columns[f"{name}_std"] = np.sqrt((np.abs(errors[..., k]) ** 2).mean(0) / 2).round(5).tolist()
        write_csv(path, columns)
        return {
            name: {key: column[k] for key, column in list(columns.items())[1:]} for k, name in enumerate(data.names)
        }
