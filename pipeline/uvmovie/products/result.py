"""A finished run, in Python. Opening one reads its header only; libraries are imported as they are needed."""

import contextlib
import io
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from uvmovie import units
from uvmovie.analysis import sampling
from uvmovie.analysis.beam import Beam
from uvmovie.analysis.interpolation import at_time
from uvmovie.analysis.measure import RING_COLUMNS, Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import degrees, mjd_of, offset_rad, size_rad
from uvmovie.analysis.ring import ANGLES, Ring, unwrap
from uvmovie.analysis.sampling import Array
from uvmovie.errors import InputError

if TYPE_CHECKING:
    import dask.array
    from astropy.table import QTable
    from astropy.time import Time
    from astropy.wcs import WCS
    from matplotlib.axes import Axes


class Result(Movie):
    """The results in a run's folder, or any movie file in ehtim's layout. Brightness is in Jy per pixel."""

    def __repr__(self) -> str:
        field = units.format_angle(self.grid.fov_rad)
        return f"<{self.source}: {len(self)} frames of {self.grid.pixels} pixels across {field}>"

    def _repr_html_(self) -> str:
        from uvmovie.products.player import notebook_html

        return notebook_html(self)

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
        mjd = mjd_of(time)
        first, last = self.times_mjd[[0, -1]]
        if not first - 1e-6 <= mjd <= last + 1e-6:
            raise InputError(f"MJD {mjd:.4f} is outside the movie. Give a time from MJD {first:.4f} to {last:.4f}.")
        return at_time(self.dataset("I"), self.times_mjd, mjd)

    def blurred(
        self, major: Any = None, minor: Any = None, angle_deg: Any = 0.0, name: str = "I"
    ) -> "dask.array.Array":
        """The frames convolved with a Gaussian of these FWHMs, by default the array's beam; still in Jy per pixel."""
        beam = self.beam
        if major is not None:
            beam = Beam(size_rad(major), size_rad(major if minor is None else minor), degrees(angle_deg))
        frames = self.array(name)
        return frames.map_blocks(sampling.blur, self.grid, beam, meta=frames._meta)

    def spacetime(self, diameter: Any = None, centre: Any = None, path: Any = None) -> tuple[Any, Array]:
        """Positions with their unit, and brightness (T, positions): along the ring or ridge that was found,
        round a circle of `diameter` about `centre` (east, north), or along a `path` of (east, north) corners."""
        import astropy.units as u

        if diameter is not None:
            found = self.measurements.ring
            middle = complex(*offset_rad(centre)[::-1]) if centre is not None else found.centre if found else 0j
            return np.degrees(ANGLES) * u.deg, unwrap(Ring(middle, size_rad(diameter) / 2), self.read("I"), self.grid)
        measurements = self._along(path)
        positions, brightness = measurements.spacetime(measurements.frames)
        unit = units.angle_unit(self.grid.fov_rad)[0]
        return positions * u.deg if measurements.track is None else (positions * u.rad).to(unit), brightness

    def _along(self, path: Any) -> Measurements:
        if path is None:
            return self.measurements
        corners = [offset_rad(corner) for corner in path]
        if len(set(corners)) < 2:
            raise InputError("A path needs two different corners or more, each given as east and north.")
        return Measurements(self, corners)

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
