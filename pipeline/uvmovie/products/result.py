"""A finished run, in Python. Opening one reads its header only; libraries are imported as they are needed."""

import contextlib
import io
import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from uvmovie import units
from uvmovie.errors import InputError
from uvmovie.products import sampling
from uvmovie.products.measure import RING_COLUMNS, Measurements
from uvmovie.products.moviefile import FORMAT_VERSION, Beam, Dataset
from uvmovie.products.ring import ANGLES, Ring, unwrap
from uvmovie.products.sampling import Array
from uvops.grid import Grid

if TYPE_CHECKING:
    import dask.array
    from astropy.table import QTable
    from astropy.time import Time
    from astropy.wcs import WCS
    from matplotlib.axes import Axes


def angle_rad(angle: Any) -> float:
    """From text such as '20 uas', or an astropy quantity."""
    try:
        return float(angle.to_value("rad")) if hasattr(angle, "unit") else units.quantity(angle, units.ANGLE, "20 uas")
    except ValueError as error:
        raise InputError(f"{error}.") from None


class Result:
    """The results in a run's folder, or any movie file in ehtim's layout. Brightness is in Jy per pixel."""

    def __init__(self, path: str | Path) -> None:
        path = Path(path).expanduser().absolute()
        self.path = path / "movie.h5" if path.is_dir() else path
        try:
            with h5py.File(self.path) as file:
                header = {key: np.bytes_(value).decode() for key, value in file["header"].attrs.items()}
                self._attributes, self._names = dict(file.attrs), set(file)
                self.times_mjd: Array = float(header["mjd"]) + file["times"][()] / 24
                self.grid = Grid(file["I"].shape[-1], file["I"].shape[-1] * float(header["psize"]))
                self.sample_count = len(file.get("samples", ()))
                self._alternatives = [f"alternatives/{name}" for name in file.get("alternatives", ())]
        except (OSError, KeyError):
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

    def __repr__(self) -> str:
        field = units.format_angle(self.grid.fov_rad)
        return f"<{self.source}: {len(self)} frames of {self.grid.pixels} pixels across {field}>"

    def _repr_html_(self) -> str:
        from uvmovie.products.player import notebook_html

        return notebook_html(self)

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
        return Dataset(self.path, name, self._attributes.get("provenance"))

    def array(self, name: str) -> "dask.array.Array":
        """A stack of frames in movie.h5 as a lazy array, which holds no file open."""
        import dask.array

        stack = self.dataset(name)
        chunks = (1,) * (stack.ndim - 3) + (max(1, 2**21 // self.grid.pixels**2), -1, -1)
        return dask.array.from_array(stack, chunks, name=False, meta=np.empty((0,) * stack.ndim, stack.dtype))

    @property
    def frames(self) -> "dask.array.Array":
        return self.array("I")

    @property
    def spread(self) -> "dask.array.Array":
        return self.array("I_std")

    @property
    def samples(self) -> "dask.array.Array":
        return self.array("samples")

    @property
    def alternatives(self) -> list["dask.array.Array"]:
        """Other movies that fit about as well."""
        return [self.array(name) for name in self._alternatives]

    @property
    def unit(self) -> Any:
        import astropy.units

        return astropy.units.Unit("Jy / pix")

    @property
    def times(self) -> "Time":
        from astropy.time import Time

        return Time(self.times_mjd, format="mjd")

    @property
    def wcs(self) -> "WCS":
        """For the arrays as they are here, with row 0 to the north."""
        from astropy.wcs import WCS

        from uvmovie.products.fitsfiles import wcs_cards

        return WCS(wcs_cards(self, north_first=True))

    @property
    def provenance(self) -> dict[str, Any]:
        return json.loads(self._attributes.get("provenance", "{}"))

    @cached_property
    def checks(self) -> dict[str, Any]:
        return json.loads(self.read("checks"))

    @cached_property
    def measurements(self) -> Measurements:
        return Measurements(self)

    @property
    def ring(self) -> "QTable | None":
        """Diameter, width, bright-side angle and flux of each frame; None where there is no ring."""
        from astropy.table import QTable

        if self.measurements.ring is None:
            return None
        table = QTable({"time": self.times})
        for name, values in list(self.measurements.columns(*RING_COLUMNS).items())[1:]:
            quantity, unit, *bound = name.split("_")
            table["_".join([quantity, *bound])] = table.Column(values, unit={"jy": "Jy"}.get(unit, unit))
        return table

    @property
    def polarisation(self) -> "QTable":
        """Fractions, the electric vector's angle and beta_2 of each frame."""
        from astropy.table import QTable

        self.dataset("Q")
        return QTable({"time": self.times, **dict(list(self.measurements.polarisation_columns().items())[1:])})

    @property
    def leakage(self) -> "QTable":
        from astropy.table import QTable

        self.dataset("Q")
        return QTable([{"station": name, **terms} for name, terms in self.checks["polarisation"]["leakage"].items()])

    @property
    def fit(self) -> "QTable":
        from astropy.table import QTable

        return QTable({"time": self.times, "chi2": self.checks["chi2"]["by_frame"]})

    def frame_at(self, time: Any) -> Array:
        """The frame at an astropy time, an ISO date or an MJD, between the first frame and the last."""
        mjd = float(time.utc.mjd) if hasattr(time, "mjd") else units.parse_mjd(time)
        first, last = self.times_mjd[[0, -1]]
        if not first - 1e-6 <= mjd <= last + 1e-6:
            raise InputError(f"MJD {mjd:.4f} is outside the movie. Give a time from MJD {first:.4f} to {last:.4f}.")
        return sampling.at_time(self.dataset("I"), self.times_mjd, mjd)

    def blurred(
        self, major: Any = None, minor: Any = None, angle_deg: float = 0.0, name: str = "I"
    ) -> "dask.array.Array":
        """The frames convolved with a Gaussian of these FWHMs, by default the array's beam; still in Jy per pixel."""
        beam = self.beam
        if major is not None:
            beam = Beam(angle_rad(major), angle_rad(major if minor is None else minor), angle_deg)
        frames = self.array(name)
        return frames.map_blocks(sampling.blur, self.grid, beam, meta=frames._meta)

    def spacetime(self, diameter: Any = None, centre: Any = None, path: Any = None) -> tuple[Any, Array]:
        """Positions with their unit, and brightness (T, positions): along the ring or ridge that was found,
        round a circle of `diameter` about `centre` (east, north), or along a `path` of (east, north) corners."""
        import astropy.units as u

        if diameter is not None:
            found = self.measurements.ring
            middle = angle_rad(centre[1]) + 1j * angle_rad(centre[0]) if centre else found.centre if found else 0j
            return np.degrees(ANGLES) * u.deg, unwrap(Ring(middle, angle_rad(diameter) / 2), self.read("I"), self.grid)
        measurements = self._along(path)
        positions, brightness = measurements.spacetime(measurements.frames)
        unit = units.angle_unit(self.grid.fov_rad)[0]
        return positions * u.deg if measurements.track is None else (positions * u.rad).to(unit), brightness

    def _along(self, path: Any) -> Measurements:
        return (
            self.measurements if path is None else Measurements(self, [(angle_rad(e), angle_rad(n)) for e, n in path])
        )

    def to_ehtim(self) -> Any:
        with contextlib.redirect_stdout(io.StringIO()):
            import ehtim

            return ehtim.movie.load_hdf5(str(self.path))

    def plot_frame(self, index: int = 0, ax: "Axes | None" = None, layer: str = "I", **style: Any) -> "Axes":
        """`layer` is dirty, or a Stokes parameter or its spread, such as Q or I_std;
        `style` takes cmap, stretch and beam, as `uvmovie render` does."""
        from uvmovie.products import figures
        from uvmovie.products.style import Style

        return figures.plot_frame(self, index, ax or figures.new_axes(), layer, Style(**style))

    def plot_spacetime(self, ax: "Axes | None" = None, path: Any = None, **style: Any) -> "Axes":
        from uvmovie.products import figures
        from uvmovie.products.style import Style

        return figures.plot_spacetime(self._along(path), ax or figures.new_axes(), Style(**style))
