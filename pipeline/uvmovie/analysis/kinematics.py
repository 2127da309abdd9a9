"""Components -> fluxes, places, sizes, brightness temperatures and motions, each with its 95% interval."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from uvmovie.analysis.components import FEWEST_EPOCHS, Component, Decomposition
from uvmovie.analysis.gaussians import BLENDED_BEAMS
from uvmovie.analysis.intervals import Interval, spread, student
from uvmovie.analysis.quantities import DAYS_PER_YEAR, MAS, decimal_year, kelvin_per_jy
from uvmovie.analysis.sampling import Array

# The share of the errors of place that may drift over the campaign, which no scatter about a line would show.
DRIFTING = 0.5
# A slow component takes in some of the steady jet under it, which makes its speed uncertain by this share.
DILUTION = 0.12
PARSEC_PER_YEAR_IN_C = 3.26156


def parsec_per_mas(redshift: float) -> float:
    from astropy.cosmology import Planck18

    return float(Planck18.angular_diameter_distance(redshift).to_value("pc")) * MAS


def _along(component: Component, direction: Any) -> tuple[Array, Array]:
    """The draws and the misfit of a component's places along a unit vector."""
    north, east = np.real(direction), np.imag(direction)
    draws, misfit = component.draws, component.misfit
    return draws[..., 1] * north + draws[..., 2] * east, np.hypot(misfit[:, 1] * north, misfit[:, 2] * east)


def _unit(vector: Any) -> Any:
    return np.exp(1j * np.angle(vector))


def _angle_deg(vector: Any, across: Any, about_deg: float) -> Interval:
    """Within 180 degrees of `about_deg`. A vector that is shorter than its error may point any way."""
    angle = (np.angle(vector, deg=True) - about_deg + 180) % 360 - 180 + about_deg
    ratio = across / np.maximum(np.abs(vector), 1e-30)
    return Interval.about(angle, np.where(ratio < 1, np.degrees(np.arcsin(np.minimum(ratio, 1))), 180))


class Motion(NamedTuple):
    """Place = `place_rad` + `velocity` (t - `mjd`), as north + i east, in radians and days. Each error is half a
    95% interval, and `sigma` is the speed's standard error."""

    mjd: float
    place_rad: complex
    velocity: complex
    place_error: float
    along_error: float
    across_error: float
    sigma: float

    @property
    def moves(self) -> bool:
        return abs(self.velocity) > max(self.along_error, 3 * self.sigma)

    def ejection_mjd(self) -> Interval | None:
        """When the line passed the core; None unless the motion is significant and within 30 degrees of outward."""
        outward = self.place_rad / _unit(self.velocity)
        if not self.moves or abs(np.angle(outward, deg=True)) > 30:
            return None
        speed = abs(self.velocity)
        age = outward.real / speed
        older, younger = (
            np.hypot(age * self.along_error, self.place_error) / (speed + sign * self.along_error) for sign in (-1, 1)
        )
        return Interval(self.mjd - age, self.mjd - age - older, self.mjd - age + younger)


def fit_motion(component: Component, times_mjd: Array, resolution_rad: float) -> Motion | None:
    """A weighted straight line. Its error adds the scatter about the line, the lines of the posterior samples, and
    a slow drift of the places within their errors."""
    if len(component.epochs) < FEWEST_EPOCHS:
        return None
    times, places = times_mjd[component.epochs], component.places_rad
    variances = (component.misfit[:, 1:3] ** 2).sum(1) + (1e-3 * resolution_rad) ** 2
    weights = 1 / (variances + np.median(variances))
    # An emerging knot is blended with the core, and hardly counts until it is clear of it.
    clear = np.abs(places) > BLENDED_BEAMS * resolution_rad
    weights *= np.where(clear, 1, 0.1)
    weights /= weights.sum()
    elapsed = times - weights @ times
    slope = weights * elapsed / (weights @ elapsed**2)
    middle, velocity = weights @ places, slope @ places
    # Each residual is taken from the line through the other epochs, so that one epoch cannot hide its own pull.
    left = (places - middle - velocity * elapsed) / np.sqrt((1 - weights - slope * elapsed).clip(0.02))

    def errors(operator: Array, direction: complex) -> tuple[float, float]:
        draws, misfit = _along(component, direction)
        scatter = np.sqrt((operator**2 / weights).sum() * np.mean(weights * (left / direction).real ** 2))
        drift, drawn = DRIFTING * np.abs(operator) @ misfit, draws @ operator
        sigma = np.sqrt(scatter**2 + drift**2 + (drawn**2).sum() / max(len(drawn), 1))
        return float(np.hypot(student(len(times) - 2) * scatter, spread(drawn, drift))), float(sigma)

    heading = _unit(velocity)
    along, sigma = errors(slope, heading)
    diluted = 0 if component.tracked else DILUTION * abs(velocity)
    along, sigma = float(np.hypot(along, 2 * diluted)), float(np.hypot(sigma, diluted))
    place, across = errors(weights, heading)[0], errors(slope, 1j * heading)[0]
    return Motion(float(weights @ times), complex(middle), complex(velocity), place, along, across, sigma)


class Followed(NamedTuple):
    label: str
    kind: str
    component: Component
    motion: Motion | None


@dataclass(frozen=True)
class Kinematics:
    """Tables are lists of rows. A row holds an `Interval` for each measured number, or None where there is none."""

    decomposition: Decomposition
    times_mjd: Array
    frequency_hz: float
    resolution_rad: float
    redshift: float | None = None

    @cached_property
    def parsec_per_mas(self) -> float | None:
        return parsec_per_mas(self.redshift) if self.redshift else None

    @cached_property
    def followed(self) -> list[Followed]:
        """The core; then C1, C2, ... outwards from it; then X1, X2, ..., which one epoch alone shows."""
        core, *others = self.decomposition.components
        followed, counts = [Followed("core", "core", core, None)], {"C": 0, "X": 0}
        for component in sorted(others, key=lambda own: (self._is_passing(own), np.abs(own.places_rad).mean())):
            motion = fit_motion(component, self.times_mjd, self.resolution_rad)
            letter = "X" if self._is_passing(component) else "C"
            counts[letter] += 1
            followed.append(Followed(f"{letter}{counts[letter]}", self._kind(component, motion), component, motion))
        return followed

    def _is_passing(self, component: Component) -> bool:
        return len(component.epochs) == 1 < len(self.times_mjd)

    def _kind(self, component: Component, motion: Motion | None) -> str:
        """The centre of a broad component wanders as its parts brighten, so a knot must move by its own size."""
        if motion is None or not motion.moves:
            return "smooth jet" if not component.distinct else "stationary" if motion else "not followed"
        travel = abs(motion.velocity) * np.ptp(self.times_mjd[component.epochs])
        size = np.hypot(np.median(component.fwhm_rad), self.resolution_rad)
        return "knot" if component.tracked or travel > size else "drifting"

    @cached_property
    def axis_deg(self) -> float:
        """The jet's mean position angle, about which angles are given so that they do not wrap."""
        parts = self.decomposition.components
        return float(np.angle(sum(own.flux_jy @ own.places_rad for own in parts), deg=True) + 90) % 360 - 90

    def _temperature_k(self, flux_jy: Array, fwhm_rad: Array) -> Array:
        """At a Gaussian's peak, in the source's frame if the redshift is known."""
        area = np.pi / (4 * np.log(2)) * fwhm_rad**2
        return flux_jy * kelvin_per_jy(area, self.frequency_hz) * (1 + (self.redshift or 0))

    def _measures(self, component: Component) -> dict[str, Interval]:
        places, draws, misfit = component.places_rad, component.draws, component.misfit
        flux = Interval.about(component.flux_jy, spread(draws[..., 0], misfit[:, 0]), 0)
        area = Interval.about(component.fwhm_rad**2, spread(draws[..., 3], misfit[:, 3]), 0)
        resolved = (component.fwhm_rad > component.finest_rad) & (area.low > 0)
        largest = np.maximum(np.sqrt(area.high), component.finest_rad)
        fwhm = Interval(
            np.where(resolved, component.fwhm_rad, np.nan), np.where(resolved, np.sqrt(area.low), np.nan), largest
        )
        temperature = (self._temperature_k(*pair) for pair in zip(flux, (fwhm.value, largest, fwhm.low), strict=True))
        outward = _unit(places)
        measures = {
            "flux_jy": flux,
            "east_mas": Interval.about(places.imag, spread(*_along(component, 1j))).times(1 / MAS),
            "north_mas": Interval.about(places.real, spread(*_along(component, 1))).times(1 / MAS),
            "distance_mas": Interval.about(np.abs(places), spread(*_along(component, outward)), 0).times(1 / MAS),
            "angle_deg": _angle_deg(places, spread(*_along(component, 1j * outward)), self.axis_deg),
            "fwhm_mas": fwhm.times(1 / MAS),
            "tb_k": Interval(*temperature),
        }
        if not places.any():
            measures["angle_deg"] = measures["angle_deg"].times(np.nan)
        if scale := self.parsec_per_mas:
            measures |= {"distance_pc": measures["distance_mas"].times(scale), "fwhm_pc": fwhm.times(scale / MAS)}
        return measures

    @cached_property
    def components(self) -> list[dict[str, Any]]:
        """A row for each component and epoch. An unresolved one has only an upper size and a lower temperature."""
        rows = []
        for label, kind, component, _ in self.followed:
            measures = self._measures(component)
            for k, epoch in enumerate(component.epochs.tolist()):
                row = {"component": label, "kind": kind, "frame": epoch, "mjd": float(self.times_mjd[epoch])}
                rows.append(row | {name: interval.at(k) for name, interval in measures.items()})
        return sorted(rows, key=lambda row: row["frame"])

    @cached_property
    def motions(self) -> list[dict[str, Any]]:
        """A row for each component that was followed through three epochs or more."""
        return [self._motion(*followed) for followed in self.followed if followed.motion is not None]

    def _motion(self, label: str, kind: str, component: Component, motion: Any) -> dict[str, Any]:
        times, rate = self.times_mjd[component.epochs], DAYS_PER_YEAR / MAS
        speed = Interval.about(abs(motion.velocity), motion.along_error, 0).times(rate)
        scatter = component.flux_jy.std(ddof=1) / np.sqrt(len(times)) * student(len(times) - 1)
        flux_error = np.hypot(scatter, spread(component.draws[..., 0].mean(1), component.misfit[:, 0].mean()))
        ejection = motion.ejection_mjd() if kind == "knot" else None
        row = {"component": label, "kind": kind, "epochs": len(times), "first_mjd": times[0], "last_mjd": times[-1]}
        row |= {
            "mean_flux_jy": Interval.about(component.flux_jy.mean(), flux_error, 0),
            "middle_mjd": motion.mjd,
            "distance_mas": Interval.about(abs(motion.place_rad), motion.place_error, 0).times(1 / MAS),
            "speed_mas_per_year": speed,
            "standard_error": motion.sigma * rate,
            "direction_deg": _angle_deg(motion.velocity, motion.across_error, self.axis_deg) if motion.moves else None,
            "ejection_mjd": ejection,
            "ejection_year": ejection and Interval(*map(decimal_year, ejection)),
        }
        if self.redshift and self.parsec_per_mas:
            row["speed_c"] = speed.times(self.parsec_per_mas * PARSEC_PER_YEAR_IN_C * (1 + self.redshift))
        return row
