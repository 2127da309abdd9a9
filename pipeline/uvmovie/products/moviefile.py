"""movie.h5: ehtim's movie layout, with our additions beside it. docs/results.md describes the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import h5py
import numpy as np
from numpy.typing import NDArray

from uvmovie.errors import InputError
from uvmovie.storage import atomic, header_text
from uvops.grid import Grid

FORMAT_VERSION = 1


class Beam(NamedTuple):
    """A Gaussian's FWHMs, and the angle of its major axis east of north."""

    major_rad: float
    minor_rad: float
    angle_deg: float

    @property
    def mean_rad(self) -> float:
        return float(np.sqrt(self.major_rad * self.minor_rad))


class Target(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def ra_deg(self) -> float: ...
    @property
    def dec_deg(self) -> float: ...
    @property
    def equinox(self) -> float: ...


def fitted_beam(uv: NDArray[np.float64]) -> Beam:
    """The Gaussian with the curvature of the dirty beam when all visibilities weigh the same."""
    moments, axes = np.linalg.eigh(uv.T @ uv / len(uv))
    major, minor = np.sqrt(2 * np.log(2) / moments.clip(moments[1] / 400)) / np.pi
    return Beam(float(major), float(minor), float((np.degrees(np.arctan2(*axes[:, 0])) + 90) % 180 - 90))


@contextmanager
def create_movie(
    path: Path,
    source: Target,
    grid: Grid,
    times_mjd: NDArray[np.float64],
    frequency_hz: float,
    beam: Beam,
    provenance: dict[str, Any],
) -> Iterator[h5py.File]:
    """Yield a file that has its header and times, for the caller to add `I` and the rest."""
    day = int(times_mjd[0])
    header = {"mjd": day, "psize": grid.pixel_rad, "ra": source.ra_deg / 15, "dec": source.dec_deg, "rf": frequency_hz}
    texts = {**header, "source": header_text(source.name), "polrep": "stokes", "pol_prim": "I"}
    with atomic(path) as scratch, h5py.File(scratch, "w") as file:
        file.create_dataset("header", (0,), dtype="S10").attrs.update({k: np.bytes_(str(v)) for k, v in texts.items()})
        file["times"] = (times_mjd - day) * 24
        file.attrs.update(format_version=FORMAT_VERSION, provenance=json.dumps(provenance))
        file.attrs.update(beam=list(beam), equinox=source.equinox, source=source.name)
        yield file


class Dataset:
    """A dataset that opens its file for each read, and so can be sent to other processes."""

    def __init__(self, path: Path, name: str, provenance: str | None) -> None:
        self._path, self._name, self._provenance = path, name, provenance
        with self._open() as dataset:
            self.shape, self.dtype, self.ndim = dataset.shape, dataset.dtype, dataset.ndim

    @contextmanager
    def _open(self) -> Iterator[h5py.Dataset]:
        with h5py.File(self._path) as file:
            if file.attrs.get("provenance") != self._provenance:
                raise InputError(f"{self._path}: a later run has replaced this movie. Open it again.")
            yield file[self._name]

    def __getitem__(self, index: Any) -> Any:
        with self._open() as dataset:
            return dataset[index]
