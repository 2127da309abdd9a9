"""A finished run, in Python. Opening one reads its header only; libraries are imported as they are needed."""

import contextlib
import copy
import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from uvmovie import units
from uvmovie.analysis import sampling, spectra
from uvmovie.analysis.beam import Beam
from uvmovie.analysis.interpolation import Inbetweener
from uvmovie.analysis.intervals import columns
from uvmovie.analysis.measure import RING_COLUMNS, Measurements
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import degrees, mjd_of, offset_rad, redshift_of, size_rad
from uvmovie.analysis.ring import ANGLES, Ring, unwrap
from uvmovie.analysis.sampling import Array
from uvmovie.errors import InputError
from uvmovie.products.about import measurements_of, saved_about

if TYPE_CHECKING:
    import dask.array
    from astropy.table import QTable
    from astropy.time import Time
    from astropy.wcs import WCS
    from matplotlib.axes import Axes


# The unit of a column whose name ends so.
UNITS = {"mas_per_year": "mas / yr", "jy_per_beam": "Jy / beam", "jy": "Jy", "mas": "mas", "deg": "deg", "pc": "pc"}
UNITS |= {"k": "K", "hz": "Hz"}


def _table(rows: Sequence[Mapping[str, Any]]) -> QTable:
    """The columns of the CSV file, with units, and NaN for what is not known."""
    from astropy.table import Column, QTable

    table = QTable()
    for name, values in columns(rows).items():
        stem = name.removesuffix("_low").removesuffix("_high")
        unit = next((unit for ending, unit in UNITS.items() if stem.endswith(f"_{ending}")), None)
        table[name] = Column([np.nan if value is None else value for value in values], unit=unit)
    return table


class Result(Movie):
    """The results in a run's folder, or any movie file in ehtim's layout. Brightness is in Jy per pixel."""

    def __repr__(self) -> str:
        field = units.format_angle(self.grid.fov_rad)
        return f"<{self.source}: {len(self)} frames of {self.grid.pixels} pixels across {field}>"

    def _repr_html_(self) -> str:
        from uvmovie.products.player import notebook_html

        return notebook_html(self)

    def array(self, name: str) -> dask.array.Array:
        """A stack of frames in movie.h5 as a lazy array, which holds no file open."""
        import dask.array

        stack = self.dataset(name)
        chunks = (1,) * (stack.ndim - 3) + (max(1, 2**21 // self.grid.pixels**2), -1, -1)
        return dask.array.from_array(stack, chunks, name=False, meta=np.empty((0,) * stack.ndim, stack.dtype))

    @property
    def frames(self) -> dask.array.Array:
        return self.array("I")

    @property
    def spread(self) -> dask.array.Array:
        return self.array("I_std")

    @property
    def samples(self) -> dask.array.Array:
        return self.array("samples")

    @property
    def alternatives(self) -> list[dask.array.Array]:
        """Other movies that fit about as well."""
        return [self.array(name) for name in self.alternative_names]

    @property
    def unit(self) -> Any:
        import astropy.units

        return astropy.units.Unit("Jy / pix")

    @property
    def times(self) -> Time:
        from astropy.time import Time

        return Time(self.times_mjd, format="mjd")

    @property
    def wcs(self) -> WCS:
        """For the arrays as they are here, with row 0 to the north."""
        from astropy.wcs import WCS

        from uvmovie.products.fitsfiles import wcs_cards

        return WCS(wcs_cards(self, north_first=True))

    @cached_property
    def measurements(self) -> Measurements:
        """With the core, path and redshift that the run was given."""
        return measurements_of(self, saved_about(self))

    def measure(self, core: Any = None, redshift: Any = None) -> Result:
        """The same result, measured from another `core` (east, north) or at another `redshift`. No file changes."""
        changes: dict[str, Any] = {} if core is None else {"core_rad": offset_rad(core)}
        if redshift is not None:
            changes["redshift"] = redshift_of(redshift)
        other = copy.copy(self)
        other.measurements = replace(self.measurements, **changes)
        return other

    @property
    def components(self) -> QTable:
        """Gaussian components, with a row for each in each epoch."""
        kinematics = self.measurements.kinematics
        return _table(kinematics.components if kinematics else [])

    @property
    def kinematics(self) -> QTable:
        """Speeds, directions and ejection dates, with a row for each component that was followed."""
        kinematics = self.measurements.kinematics
        return _table(kinematics.motions if kinematics else [])

    @property
    def ridge(self) -> QTable:
        """The ridge line, and the width and opening angle along it."""
        return _table(self.measurements.ridge)

    @property
    def core_shift(self) -> QTable:
        """How far each band's core lies downstream of the highest band's."""
        return _table(self.measurements.core_shift)

    @property
    def ridge_spectrum(self) -> QTable:
        """The spectral index along the ridge or round the ring, in each frame."""
        return _table(self.measurements.index_rows)

    @property
    def spectral_index(self) -> Array:
        """(T, N, N), with NaN where the data do not fix it. `array("spectral_index")` has every pixel."""
        return spectra.fixed(self, "spectral_index")

    @property
    def rotation_measure(self) -> Array:
        """(T, N, N) in radians per square metre, with NaN where the data do not fix it."""
        return spectra.fixed(self, "rotation_measure")

    @property
    def ring(self) -> QTable | None:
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
    def polarisation(self) -> QTable:
        """Fractions, the electric vector's angle and beta_2 of each frame."""
        from astropy.table import QTable

        self.dataset("Q")
        return QTable({"time": self.times, **dict(list(self.measurements.polarisation_columns().items())[1:])})

    @property
    def leakage(self) -> QTable:
        from astropy.table import QTable

        self.dataset("Q")
        return QTable([{"station": name, **terms} for name, terms in self.checks["polarisation"]["leakage"].items()])

    @property
    def fit(self) -> QTable:
        from astropy.table import QTable

        return QTable({"time": self.times, "chi2": self.chi2_by_frame})

    @cached_property
    def _between(self) -> Inbetweener:
        return Inbetweener(self)

    def frame_at(self, time: Any) -> Array:
        """The frame at an astropy time, an ISO date or an MJD, between the first frame and the last."""
        mjd = mjd_of(time)
        first, last = self.times_mjd[[0, -1]]
        if not first - 1e-6 <= mjd <= last + 1e-6:
            raise InputError(f"MJD {mjd:.4f} is outside the movie. Give a time from MJD {first:.4f} to {last:.4f}.")
        return self._between.at(mjd)

    def blurred(
        self, major: Any = None, minor: Any = None, angle_deg: Any = 0.0, name: str = "I", unit: Any = "Jy/pixel"
    ) -> dask.array.Array:
        """The frames convolved with a Gaussian of these FWHMs, by default the array's beam, in Jy/pixel or Jy/beam."""
        spelt = str(unit).lower().replace(" ", "")
        if spelt not in ("jy/pixel", "jy/pix", "jy/beam"):
            raise InputError(f"There is no unit {str(unit)!r} for frames. Give Jy/pixel or Jy/beam.")
        beam = self.beam
        if major is not None:
            beam = Beam(size_rad(major), size_rad(major if minor is None else minor), degrees(angle_deg))
        frames = self.array(name)
        return frames.map_blocks(
            sampling.restore if spelt == "jy/beam" else sampling.blur, self.grid, beam, meta=frames._meta
        )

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
        return replace(self.measurements, corners=corners)

    def to_ehtim(self) -> Any:
        """Its pixels are point sources, as they were in the fit, so that it gives the fitted visibilities."""
        with contextlib.redirect_stdout(io.StringIO()):
            import ehtim

            return ehtim.movie.load_hdf5(str(self.path), pulse=ehtim.observing.pulses.deltaPulse2D)

    def plot_frame(self, index: int = 0, ax: Axes | None = None, layer: str = "I", **style: Any) -> Axes:
        """`layer` is dirty, residual, spectral_index, rotation_measure, or a Stokes parameter or its spread, such as
        Q or I_std. `style` takes cmap, stretch and beam, as `uvmovie render` does."""
        from uvmovie.products import bands, figures
        from uvmovie.products.style import Style, make_layer

        of_bands = str(layer).removesuffix("_std") in bands.MAPS
        drawn = bands.band_layer(self, layer) if of_bands else make_layer(self, layer, Style(**style))
        return figures.show_frame(ax or figures.new_axes(), self, drawn, self._index(index))

    def _index(self, index: Any) -> int:
        if not isinstance(index, int | np.integer) or not -len(self) <= index < len(self):
            raise InputError(f"There is no frame {index}. Give a whole number from 0 to {len(self) - 1}.")
        return int(index) % len(self)

    def plot_contours(self, index: int | None = None, ax: Axes | None = None, components: bool = False) -> Axes:
        """The restored map of one frame, or with no `index` the stacked map."""
        from uvmovie.products import contours, figures

        index = None if index is None else self._index(index)
        return contours.plot_contours(self.measurements, index, ax or figures.new_axes(), components)

    def plot_kinematics(self, ax: Axes | None = None) -> Axes:
        """Each component's distance from the core against time."""
        from uvmovie.products import figures, jets

        if (kinematics := self.measurements.kinematics) is None:
            raise InputError(
                f"{self.path}: it shows a ring or nothing, so it has no components. Give a core to measure."
            )
        return jets.plot_kinematics(kinematics, ax or figures.new_axes())

    def plot_spacetime(self, ax: Axes | None = None, path: Any = None, **style: Any) -> Axes:
        from uvmovie.products import figures
        from uvmovie.products.style import Style

        return figures.plot_spacetime(self._along(path), ax or figures.new_axes(), Style(**style))
