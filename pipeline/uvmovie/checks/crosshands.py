"""The final polarised movie held against the data: its fit and its leakages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from uvmovie.campaign.calibrated import Leakage
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.mounts import candidate_mounts
from uvmovie.campaign.visibilities import Station, Visibilities
from uvmovie.checks.statistics import OUTLIER_SIGMAS
from uvmovie.imaging.ensemble import Ensemble
from uvmovie.model.noise import outlier_inflation
from uvmovie.model.polarisation import CrossHandModel, Polarisation, terms_by_track
from uvmovie.model.posterior import Posterior
from uvmovie.storage import write_csv
from uvops.jones import TERMS, Complex
from uvops.leakage import Instrument

SOLVES = 3


class ObservedBand:
    """`polarised` (C, T, N, N) is one band's movie, and `fitted` says which mounts and noise its best member took."""

    def __init__(self, fit: CrossHandModel, polarised: NDArray[np.float32], fitted: Polarisation) -> None:
        self.fit, self.non_closing = fit, np.ravel(fitted.non_closing)
        model, count = fit.visibilities(torch.from_numpy(polarised)), len(fit.rows)
        self.instrument, inflation = Instrument.perfect(fit.feeds(fitted.mounts)), np.ones((count, 3))
        for _ in range(SOLVES):
            likelihood = fit.likelihood(model, self.instrument, fitted.mounts, inflation, self.non_closing)
            self.instrument = likelihood.solve(model)
            parts = likelihood.residuals(model)[: 6 * count].view(-1, 3, 2)
            self.squares = parts.square().sum(2).numpy() * inflation
            inflation = outlier_inflation(self.squares)

    def leakages(self, stations: Sequence[Station], samples: Complex) -> dict[str, dict[str, Any]]:
        """Each station's terms, as the mean over its tracks, with errors from `samples` (K, all tracks, S, 3)."""
        seen = np.zeros(self.instrument.by_track.shape[:2])
        seen[self.fit.track[:, None], self.fit.pairs] = 1
        weights = (seen / seen.sum(0).clip(1))[..., None]
        terms = (self.instrument.by_track * weights).sum(0)
        errors = (samples[:, self.fit.tracks] * weights).sum(1) - terms
        parts = {"real": terms.real, "imag": terms.imag}
        if len(errors):
            parts["std"] = np.sqrt((np.abs(errors) ** 2).mean(0) / 2)
        return {
            stations[k].name: {"feeds": "XY" if stations[k].linear_feeds else "RL"}
            | {f"{name}_{part}": round(float(parts[part][k, t]), 5) for t, name in enumerate(TERMS) for part in parts}
            for k in np.flatnonzero(seen.any(0)).tolist()
        }


def _chi2(bands: Sequence[ObservedBand]) -> dict[str, Any]:
    """Reduced, of RL and LR together and of V. `capped` counts each outlier as if it lay at the threshold."""
    columns = [(band.squares, np.isfinite(band.fit.cross.sigma), band.fit.frame) for band in bands]
    each, measured, frame = map(np.concatenate, zip(*columns, strict=True))
    squares, counts, frames = each[:, :2].sum(1), 2 * measured[:, :2].sum(1), len(bands[0].fit.images)
    return {
        "cross_hands": float(squares.sum() / max(counts.sum(), 1)),
        "capped": float(each[:, :2].clip(max=OUTLIER_SIGMAS**2).sum() / max(counts.sum(), 1)),
        "by_frame": (np.bincount(frame, squares, frames) / np.bincount(frame, counts, frames).clip(1)).tolist(),
        "circular": float(each[:, 2].sum() / max(2 * measured[:, 2].sum(), 1)),
    }


class ObservedPolarisation:
    """`stokes` (S, B, T, N, N) is the ensemble's movie. `by_band` holds each band's entry for fit.json."""

    def __init__(
        self, data: Visibilities, posterior: Posterior, stokes: NDArray[np.float32], ensemble: Ensemble
    ) -> None:
        fits, fitted = CrossHandModel.of_bands(posterior, torch.from_numpy(stokes[0])), ensemble.best.polarisation
        self._data, self._mounts, self._bands_hz = data, fitted[0].mounts, posterior.array.observation.bands_hz
        self._bands = [ObservedBand(*band) for band in zip(fits, stokes[1:].swapaxes(0, 1), fitted, strict=True)]
        samples = np.concatenate([np.array(fit.feeds)[1:] for fit in ensemble.allowed])
        self.by_band: list[dict[str, Any]] = [
            {"chi2": _chi2([band]), "mounts": self._mounts, "stray_noise": band.non_closing.tolist()}
            | {"leakage": band.leakages(data.stations, samples)}
            for band in self._bands
        ]

    def summary(self, band: int) -> dict[str, Any]:
        """The entry of one band, but with the fit of them all."""
        return self.by_band[band] | {"chi2": _chi2(self._bands)}

    def leakage(self, manifest: Manifest) -> Leakage:
        terms = terms_by_track([band.fit for band in self._bands], [band.instrument for band in self._bands])
        return Leakage(terms, candidate_mounts(self._data.stations, manifest.mounts)[self._mounts])

    def write_leakage(self, path: Path) -> None:
        """A row for each station, or for each band and station."""
        rows = [
            {"station": name, **terms} | ({"frequency_hz": round(hz)} if len(self._bands) > 1 else {})
            for hz, entry in zip(self._bands_hz, self.by_band, strict=True)
            for name, terms in entry["leakage"].items()
        ]
        write_csv(path, {key: [row[key] for row in rows] for key in rows[0]})
