"""Built-in movies. Each takes places (north + i east, in beams), times from 0 to 1, and a random generator."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from uvmovie.units import angle_unit
from uvops.grid import Grid

Places = NDArray[np.complex128]
Array = NDArray[np.float64]
Sky = Callable[[Places, Array, Generator], Array]


def grid_of(beams: float, max_uv: float, pixels: int) -> Grid:
    """A field of about so many beams, rounded to two figures."""
    unit = angle_unit(beams / max_uv)[1]
    return Grid(pixels, float(f"{beams / max_uv / unit:.2g}") * unit)


def _spot(places: Places, centre: NDArray[np.complex128] | complex, sigma: Array | float) -> Array:
    return np.exp(-0.5 * (np.abs(places - centre) / sigma) ** 2)


def _band(places: Places, radius: float, sigma: float) -> Array:
    return np.exp(-0.5 * ((np.abs(places) - radius) / sigma) ** 2)


def direction(random: Generator) -> complex:
    return np.exp(2j * np.pi * random.random())


def black_hole(places: Places, progress: Array, random: Generator) -> Array:
    """A thin ring with a bright side and a faint halo, stirred by spiral waves that turn with it."""
    radius, spin, angle = random.uniform(0.75, 1.1), random.choice([-1, 1]), np.angle(places)
    turn = spin * 2 * np.pi * progress * np.clip(len(progress) / 28, 0.15, 4)
    steady = _band(places, radius, random.uniform(0.08, 0.14)) + 0.12 * _band(places, 1.15 * radius, 0.4 * radius)
    waves = np.zeros((len(progress), *places.shape))
    for order in range(1, 6):
        phase = (
            order * (angle - turn * random.uniform(0.85, 1.15))
            + 2 * spin * np.abs(places)
            + 2 * np.pi * random.random()
        )
        waves += 0.4 / order**0.7 * np.cos(phase)
    return steady * (1 + 0.55 * np.cos(angle - np.angle(direction(random)))) * np.exp(waves)


def hotspot(places: Places, progress: Array, random: Generator) -> Array:
    radius, turns = random.uniform(0.85, 1.15), random.choice([-1, 1]) * np.clip(len(progress) / 20, 0.3, 3)
    centre = radius * direction(random) * np.exp(2j * np.pi * turns * progress)
    return _band(places, radius, 0.2) * (1 + 0.3 * np.cos(np.angle(places * direction(random)))) + 2 * _spot(
        places, centre, 0.22
    )


def disk(places: Places, progress: Array, random: Generator) -> Array:
    """Filled and evenly lit, but for a tilt that turns."""
    radius = random.uniform(1.0, 1.3)
    tilt = (places * direction(random) * np.exp(2j * progress)).real / radius
    return np.exp(0.3 * tilt) / (1 + np.exp((np.abs(places) - radius) / 0.07))


def double(places: Places, progress: Array, random: Generator) -> Array:
    apart = direction(random) * (random.uniform(1.2, 1.6) + 0.5 * progress) * np.exp(0.4j * progress)
    return _spot(places, -0.4 * apart[0], 0.2) + 0.45 * _spot(places, apart - 0.4 * apart[0], 0.26)


def crescent(places: Places, progress: Array, random: Generator) -> Array:
    """A disk less a smaller one whose offset turns."""
    offset = 0.22 * direction(random) * np.exp(1.2j * progress)
    return 1 / (1 + np.exp((np.abs(places) - 1.15) / 0.07)) / (1 + np.exp((0.75 - np.abs(places - offset)) / 0.07))


def still(places: Places, progress: Array, random: Generator) -> Array:
    """One frame of another sky, which never changes."""
    sky = (black_hole, hotspot, disk, double, crescent)[random.integers(5)]
    return np.repeat(sky(places, progress[:1], random), len(progress), 0)


def flare(places: Places, progress: Array, random: Generator) -> Array:
    """A steady ring, and a spot that lights up for the middle frame alone."""
    lit = (np.arange(len(progress)) == len(progress) // 2)[:, None, None]
    ring = _band(places, 0.9, 0.17) * (1 + 0.4 * np.cos(np.angle(places * direction(random))))
    return ring + 4 * lit * _spot(places, 0.9 * direction(random), 0.2)


def jet(places: Places, progress: Array, random: Generator) -> Array:
    """A core and a cone, down which knots travel 6 beams in the campaign, swelling and fading."""
    along = places * direction(random) + 2.5
    reach = along.real.clip(0)
    cone = np.exp(-0.5 * (along.imag / (0.2 + 0.15 * reach)) ** 2 - reach / 2.2) / (1 + np.exp(-along.real / 0.1))
    movie = _spot(along, 0, 0.17) + 0.08 * cone + 0 * progress
    for start in np.arange(-4.5, 5, 2.5) + random.uniform(-0.3, 0.3, 4):
        distance = (start + 6 * progress).clip(0)
        size = 0.2 + 0.05 * distance
        movie += (
            0.6 * np.tanh(2 * distance) * np.exp(-distance / 3) * (0.2 / size) ** 2 * _spot(along, distance + 0j, size)
        )
    return movie


# Each sky with the field that holds it, in beams.
SKIES: dict[str, tuple[Sky, float]] = {
    sky.__name__.replace("_", "-"): (sky, 12.0 if sky is jet else 6.4)
    for sky in (black_hole, hotspot, disk, double, crescent, still, flare, jet)
}
