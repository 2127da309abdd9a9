"""A jet in several bands: a synchrotron cone that is opaque at its base, behind a Faraday screen."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from uvmovie import limits
from uvmovie.analysis.sampling import place_of
from uvmovie.simulation.skies import Array, Places, direction, grid_of
from uvmovie.units import LIGHT_M_PER_S
from uvops.grid import Grid

# Each name, and whether that jet is polarised.
SPECTRAL_SKIES = {"jet-bands": False, "jet-faraday": True}
# The jet's lengths are in units of which the field has this many: about the beam of the highest band.
FIELD = 28.0
FIELD_LOWEST_BEAMS, FIELD_BEAMS = 10.0, (24.0, 64.0)
THIN_INDEX, THICK_INDEX = -0.7, 2.5


@dataclass(frozen=True)
class SpectralSky:
    """`stokes` is (S, B, T, N, N) in Jy per pixel, and `cores_rad` (B, 2) is east and north of the field's centre.

    `maps` holds the true rotation_measure and intrinsic_angle (T, N, N) of a polarised jet.
    """

    grid: Grid
    stokes: Array
    cores_rad: Array
    maps: dict[str, Array]


def draw_jet(name: str, max_uv: float, bands_hz: Array, progress: Array, flux: float, random: Generator) -> SpectralSky:
    """`flux` is the mean of the brightest band, and `progress` (T,) runs from 0 to 1."""
    beams = float(np.clip(FIELD_LOWEST_BEAMS * bands_hz[-1] / bands_hz[0], *FIELD_BEAMS))
    grid, polarised = grid_of(beams, max_uv, 128 if beams < 36 else 256), SPECTRAL_SKIES[name]
    limits.check_movie(name, len(progress), grid.pixels, len(bands_hz) * (1 + 2 * polarised))
    return jet_on(grid, bands_hz, progress, flux, polarised, random)


def jet_on(
    grid: Grid, bands_hz: Array, progress: Array, flux: float, polarised: bool, random: Generator
) -> SpectralSky:
    places, heading = place_of(grid, *np.indices((grid.pixels,) * 2)), direction(random)
    along = places / heading * FIELD / grid.fov_rad + 7
    # The jet bends, and from here on the imaginary part is the distance from its ridge.
    along -= 1j * random.uniform(-0.012, 0.012) * along.real.clip(0) ** 2
    total = _brightness(along, bands_hz / bands_hz[-1], progress[:, None, None], random)
    total *= flux / total.sum((2, 3)).mean(1).max()
    peaks = total.mean(1) ** 4
    cores = (peaks * places).sum((1, 2)) / peaks.sum((1, 2))
    stokes, maps = total[None], {}
    if polarised:
        squares_m2 = (LIGHT_M_PER_S / bands_hz) ** 2
        fraction, angle, turn = _polarisation(along, heading, random)
        measure = turn / (np.ptp(squares_m2) or squares_m2[0])
        linear = total * fraction * np.exp(2j * (angle + measure * squares_m2[:, None, None, None]))
        stokes = np.stack([total, linear.real, linear.imag])
        maps = {"rotation_measure": measure, "intrinsic_angle": np.degrees(angle) % 180}
        maps = {name: np.broadcast_to(values, total.shape[1:]) for name, values in maps.items()}
    return SpectralSky(grid, stokes, np.c_[cores.imag, cores.real], maps)


def _brightness(along: Places, frequencies: Array, progress: Array, random: Generator) -> Array:
    """(B, T, N, N): thin emission times (1 - exp(-tau)) / tau, with tau = 1 at a distance that goes as 1 / frequency.

    The emission falls with distance so that the core's spectrum is about flat (Blandford and Koenigl's cone).
    """
    distance, frequencies = along.real.clip(0.01), frequencies[:, None, None, None]
    width = 0.2 + random.uniform(0.06, 0.1) * distance
    thin = distance ** (THIN_INDEX - 1) * np.exp(-0.5 * (along.imag / width) ** 2 - (distance / 14) ** 4) / width
    knots = 1 + 0 * progress
    for start in np.arange(-1.5, 13, 3.5) + random.uniform(-0.8, 0.8, 5):
        place = (start + 4 * progress).clip(0)
        squares = np.abs(along - place - 0.05j * random.normal() * place) ** 2 / (0.3 + 0.05 * place) ** 2
        knots = knots + random.uniform(2, 5) * np.tanh(place / 3) ** 2 * np.exp(-0.5 * squares)
    index = THIN_INDEX - random.uniform(0.1, 0.4) * distance / 14
    depth = (random.uniform(0.35, 0.6) / (distance * frequencies)) ** (THICK_INDEX - THIN_INDEX)
    return thin * knots * frequencies**index * -np.expm1(-depth) / depth * (along.real > 0)


def _polarisation(along: Places, heading: complex, random: Generator) -> tuple[Array, Array, Array]:
    """(N, N) each: the fraction, the intrinsic angle, and the Faraday rotation from the highest band to the lowest.

    That rotation passes a quarter turn near the core, falls downstream, and has a gradient across the jet.
    """
    distance = along.real.clip(0)
    fraction = 0.03 + random.uniform(0.1, 0.2) * np.tanh(distance / 6)
    angle = np.angle(heading) + random.uniform(0, np.pi) + 0.4 * np.sin(distance / 3 + random.uniform(0, 2 * np.pi))
    turn = random.uniform(1.8, 2.6) * np.exp(-distance / 8) + random.uniform(0.5, 0.8) * np.tanh(along.imag / 2)
    return fraction, angle, random.choice([-1, 1]) * turn
