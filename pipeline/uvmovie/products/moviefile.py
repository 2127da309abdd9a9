"""movie.h5: ehtim's movie layout, with our additions beside it. docs/results.md describes the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
from numpy.typing import NDArray

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.movie import FORMAT_VERSION
from uvmovie.storage import atomic, header_text
from uvops.grid import Grid


class Target(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def ra_deg(self) -> float: ...
    @property
    def dec_deg(self) -> float: ...
    @property
    def equinox(self) -> float: ...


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
