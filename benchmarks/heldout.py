"""python benchmarks/heldout.py OUT [--preset quick] [NAME ...]: campaigns that nothing is tuned on.

Each has a trait of real data that the other simulations lack. The skies, seeds and errors are frozen: add a
campaign if one is needed, but change none. They are imaged from bare files, as a user would.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

import uvmovie
from harness import head, row, run
from uvmovie.analysis.sampling import place_of
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.observe import draw_sky, observe, write_campaign
from uvops.grid import Grid
from uvops.shifts import best_shift, shifted


def spot(places, centre, sigma, flux):
    shape = np.exp(-0.5 * (np.abs(places - centre) / sigma) ** 2)
    return flux * shape / shape.sum()


def with_gains(data, random, offset, scatter, phase, drift):
    """Amplitudes with an offset for each track, and phases that begin anywhere within `phase` and then drift."""
    size = len(data.stations)
    lasting = random.normal(size=(data.track.max() + 1, size, 2)) @ [offset, 1j * phase]
    passing = random.normal(size=(data.cell.max() + 1, size, 2)) * [scatter, drift]
    passing = passing[..., 0] + 1j * passing[..., 1].cumsum(0)
    first, second = (np.exp(lasting[data.track, k] + passing[data.cell, k]) for k in data.pairs.T)
    return replace(data, correlations=data.correlations * (first * second.conj())[:, None])


def ring(random, without=()):
    coverage = ARRAYS["eht2017"].coverage(3 * np.arange(4.0))
    coverage = coverage.select(~np.isin(np.array(coverage.names)[coverage.pairs], without).any(1))
    grid, movie = draw_sky("black-hole", coverage.uv_distance.max(), np.linspace(0, 1, 4), 0.6, random)
    return observe(coverage, grid, movie, 0, random), grid, movie


def jet(random, beams, parts):
    """One VLBA epoch of Gaussians, each given by its place (north + i east) and sigma in beams, and its flux."""
    coverage = ARRAYS["vlba"].coverage(np.zeros(1))
    longest = coverage.uv_distance.max()
    grid = Grid(min(1023, 12 * beams - 1), beams / longest)
    places = place_of(grid, *np.indices((grid.pixels,) * 2)) * longest * np.exp(-2j * np.pi * random.random())
    movie = sum(spot(places, *part) for part in parts)[None]
    return observe(coverage, grid, movie, 0, random), grid, movie


INNER = [(0, 0.1, 1.0), (0.9, 0.25, 0.3), (2.4 + 0.2j, 0.5, 0.12), (5 + 0.6j, 0.9, 0.06)]


def phase_stable(random):
    data, *sky = ring(random)
    return with_gains(data, random, 0.1, 0.02, 2.0, 0.05), *sky


def no_intra_site(random):
    data, *sky = ring(random, ("AP", "JC"))
    return with_gains(data, random, 0.07, 0.07, 2.0, 2.0), *sky


def borderline_core(random):
    data, *sky = jet(random, 24, [(0, 0.12, 0.58), (1.3, 0.6, 0.7), (3 + 0.7j, 0.9, 0.5), (5.5 + 1j, 1.2, 0.22)])
    return with_gains(data, random, 0.07, 0.03, 2.0, 2.0), *sky


def far_knot(random):
    data, *sky = jet(random, 180, [*INNER, (80, 0.5, 0.03)])
    return with_gains(data, random, 0.005, 0.005, 0.01, 0.002), *sky


def sheath(random):
    broad = [(d + side * 0.3j * d, 0.15 * d, 0.25 / d) for d in (8, 12, 17, 23) for side in (-1, 1)]
    data, *sky = jet(random, 80, INNER + broad)
    return with_gains(data, random, 0.005, 0.005, 0.01, 0.002), *sky


def non_closing(random):
    data, *sky = jet(random, 24, INNER)
    errors = random.normal(0, 0.015, (len(data.stations),) * 2 + (2,)) @ [1, 1j]
    data = replace(data, correlations=data.correlations * (1 + errors[tuple(data.pairs.T)])[:, None])
    return with_gains(data, random, 0.02, 0.01, 0.02, 0.005), *sky


def spike(random):
    data, *sky = jet(random, 24, INNER)
    data.correlations[random.integers(len(data))] += 40
    return with_gains(data, random, 0.05, 0.02, 2.0, 0.05), *sky


CAMPAIGNS = (phase_stable, no_intra_site, borderline_core, far_knot, sheath, non_closing, spike)


def restored(movie, pixel_rad, side, beam_rad):
    """The mean frame in Jy per beam, blurred to half the beam, on `side` pixels of an eighth of the beam."""
    sigma = 0.5 * beam_rad / 2.355 / pixel_rad
    image = gaussian_filter(movie.mean(0), sigma, mode="constant") * 2 * np.pi * sigma**2
    axis = (np.arange(side) - (side - 1) / 2) * beam_rad / 8 / pixel_rad + (len(image) - 1) / 2
    return map_coordinates(image, np.meshgrid(axis, axis, indexing="ij"), order=3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--preset", default="default")
    options = parser.parse_intermixed_args()
    head("campaign", "error (% of peak)", "flux", "lost", "invented", "verdict")
    for number, make in enumerate(CAMPAIGNS):
        if options.names and make.__name__ not in options.names:
            continue
        data, grid, movie = make(np.random.default_rng(7000 + number))
        write_campaign(folder := options.out / make.__name__, data, grid, movie, True)
        run(sorted(folder.glob("*.uvfits")), out := options.out / f"{make.__name__}-{options.preset}", options.preset)
        result, beam = uvmovie.open(out), 1 / data.uv_distance.max()
        side = round(8 * max(grid.fov_rad, result.grid.fov_rad) / beam)
        true = restored(movie, grid.pixel_rad, side, beam)
        found = restored(result.read("I"), result.grid.pixel_rad, side, beam)
        found, level = shifted(found, best_shift(true, found)), 5 * data.weights[:, 0].sum() ** -0.5
        level = max(level, 1e-3 * true.max())
        error = np.sqrt(np.mean((found - true)[true > 0.03 * true.max()] ** 2)) / true.max()
        lost, invented = (found < true / 3)[true > level].mean(), found[(found > level) & (true < found / 5)].sum()
        flux, verdict = result.read("I").sum() / movie.sum(), result.checks["verdict"]["level"]
        row(make.__name__, 100 * float(error), float(flux), float(lost), float(invented / found.sum()), verdict)


if __name__ == "__main__":
    main()
