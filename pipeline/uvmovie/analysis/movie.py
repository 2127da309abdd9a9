"""Reading movie.h5, or any movie file in ehtim's layout. docs/results.md describes the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.sampling import Array, restore
from uvmovie.errors import InputError
from uvops.grid import Grid

FORMAT_VERSION = 1
# The noise as a share of the peak: what is assumed with no residual image, and the least that is trusted with one.
ASSUMED_NOISE, LEAST_NOISE = 1e-3, 2e-4


class Dataset:
    """A dataset that opens its file for each read, and so can be sent to other processes.

    Frames that are not square are padded with empty sky about their centre, to `side` pixels.
    """

    def __init__(self, path: Path, name: str, provenance: str | None, side: int | None = None) -> None:
        self._path, self._name, self._provenance = path, name, provenance
        with self._open() as dataset:
            self.shape, self.dtype, self.ndim = dataset.shape, dataset.dtype, dataset.ndim
        self._side = side if self.ndim >= 3 else None
        if self._side:
            self.shape = (*self.shape[:-2], side, side)

    @contextmanager
    def _open(self) -> Iterator[h5py.Dataset]:
        with h5py.File(self._path) as file:
            if file.attrs.get("provenance") != self._provenance:
                raise InputError(f"{self._path}: a later run has replaced this movie. Open it again.")
            yield file[self._name]

    def __getitem__(self, index: Any) -> Any:
        with self._open() as dataset:
            return squared(dataset[()], self._side)[index] if self._side else dataset[index]


def squared(frames: Array, side: int) -> Array:
    """An odd margin is shared between neighbouring pixels, which keeps every centroid in its place."""
    for axis in (-2, -1):
        margin = side - frames.shape[axis]
        sides = [(margin // 2, margin - margin // 2), (margin - margin // 2, margin // 2)]
        padded = [np.pad(frames, [pad if k == axis else (0, 0) for k in range(-frames.ndim, 0)]) for pad in sides]
        frames = (padded[0] + padded[1]) / 2
    return frames


class Movie:
    """A movie file's header, and its datasets on demand. Brightness is in Jy per pixel."""

    def __init__(self, path: str | Path) -> None:
        path = Path(path).expanduser().absolute()
        self.path = path / "movie.h5" if path.is_dir() else path
        try:
            with h5py.File(self.path) as file:
                header = {key: np.bytes_(value).decode() for key, value in file["header"].attrs.items()}
                self._attributes, self._names = dict(file.attrs), set(file)
                self.times_mjd: Array = float(header["mjd"]) + file["times"][()] / 24
                _, rows, columns = file["I"].shape
                self.grid = Grid(max(rows, columns), max(rows, columns) * float(header["psize"]))
                self._padded_to = None if rows == columns else self.grid.pixels
                self.sample_count = len(file.get("samples", ()))
                self.alternative_names = [f"alternatives/{name}" for name in file.get("alternatives", ())]
        except OSError, KeyError, ValueError:
            raise InputError(
                f"{self.path}: there is no readable movie here. Give the folder of a finished run."
            ) from None
        if self._attributes.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{self.path}: a newer uvmovie wrote this. Upgrade uvmovie to open it.")
        self.source = str(self._attributes.get("source", header["source"]))
        self.ra_deg, self.dec_deg, self.frequency_hz = (
            float(header["ra"]) * 15,
            float(header["dec"]),
            float(header["rf"]),
        )
        self.bandwidth_hz = float(self._attributes.get("bandwidth_hz", 0)) or None
        self.equinox = float(self._attributes.get("equinox", 2000))
        self.beam = Beam(*map(float, self._attributes.get("beam", [10 * self.grid.pixel_rad] * 2 + [0])))
        self.resolution_rad = self.beam.mean_rad

    @property
    def is_wide(self) -> bool:
        """Whether the field spans so many beams that it is read restored with the beam, as a CLEAN image is."""
        return self.grid.fov_rad > 10 * self.resolution_rad

    def __len__(self) -> int:
        return len(self.times_mjd)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def read(self, name: str, index: Any = ()) -> Any:
        """A dataset of movie.h5, or a part of one, as a numpy array."""
        return self.dataset(name)[index]

    def dataset(self, name: str) -> Dataset:
        if name.split("/")[0] not in self:
            cure = (
                "Only the default preset gives error bars"
                if "_std" in name or "samples" in name
                else "See docs/results.md"
            )
            cure = "Set stokes: IQU or IQUV" if name[0] in "QUV" and name[0] not in self else cure
            raise InputError(f"{self.path}: it has no {name}. {cure}.")
        return Dataset(self.path, name, self._attributes.get("provenance"), self._padded_to)

    @property
    def provenance(self) -> dict[str, Any]:
        return json.loads(self._attributes.get("provenance", "{}"))

    @cached_property
    def checks(self) -> dict[str, Any]:
        """The content of fit.json; empty for a movie that uvmovie did not fit."""
        return json.loads(self.read("checks")) if "checks" in self else {}

    @property
    def chi2_by_frame(self) -> list[float]:
        self.dataset("checks")
        return self.checks["chi2"]["by_frame"]

    @cached_property
    def beams(self) -> list[Beam]:
        """Each frame's fitted beam, or for each the whole movie's if the file has no others."""
        return [Beam(*map(float, row)) for row in self.read("beams")] if "beams" in self else [self.beam] * len(self)

    @cached_property
    def residual_rms_jy(self) -> Array | None:
        """(T,): the rms of each frame's residual image in Jy per beam, if the file has them."""
        if "residual" not in self:
            return None
        return np.array([np.sqrt(np.mean(self.read("residual", k).astype(float) ** 2)) for k in range(len(self))])

    def velocity(self, index: int, significant: bool = False) -> Array | None:
        """(N, N): the flow at a frame as north + i east in radians a day; if `significant`, 0 under two sigma."""
        if "velocity" not in self:
            return None
        part = index if self.dataset("velocity").ndim == 4 else ()
        east, north = np.nan_to_num(self.read("velocity", part))
        flow = north + 1j * east
        if not significant or "velocity_std" not in self:
            return flow
        # The error along the direction of motion.
        east_std, north_std = self.read("velocity_std", part).astype(float)
        return flow * (np.abs(flow.astype(complex)) ** 2 > 2 * np.hypot(east * east_std, north * north_std))

    @cached_property
    def noise_jy(self) -> Array:
        """(T,): the brightness in Jy per beam that counts as one sigma when features are judged."""
        peak = float(restore(self.read("I").mean(0), self.grid, self.beam).max())
        measured = self.residual_rms_jy
        return np.full(len(self), ASSUMED_NOISE * peak) if measured is None else measured.clip(LEAST_NOISE * peak)

    @cached_property
    def round_beam(self) -> Beam:
        """The round beam with the frames' usual area, for maps of all epochs together."""
        return Beam.circular(float(np.median([beam.mean_rad for beam in self.beams])))

    def restored_frame(self, index: int, stokes: str = "I") -> Array:
        """In Jy per beam: the frame convolved with its own beam, plus its residual image if the file has one."""
        frame = restore(self.read(stokes, index), self.grid, self.beams[index])
        return frame + self.read("residual", index) if stokes == "I" and "residual" in self else frame

    @cached_property
    def stack(self) -> tuple[Array, float | None]:
        """The mean of all frames restored with `round_beam`, and the rms of the mean residual that it includes."""
        image = restore(self.read("I").mean(0), self.grid, self.round_beam)
        if "residual" not in self:
            return image, None
        residual = self.read("residual").mean(0)
        return image + residual, float(np.sqrt(np.mean(residual.astype(float) ** 2)))

    @property
    def bands(self) -> list[Self]:
        """Each band's own movie, from the lowest frequency up; empty for a run of one band."""
        listed = self.checks.get("bands") or []
        paths = [self.path.parent / "bands" / Path(band["file"]).name for band in listed]
        return sorted((type(self)(path) for path in paths if path.is_file()), key=lambda band: band.frequency_hz)
