"""Knot speeds on simulated jets: python benchmarks/kinematics.py OUT [--preset quick] [--gains 0.05] [--jets 10]

Each jet has a flickering core, a steady cone that may be brighter at its limbs, a standing feature, and two to four
knots of their own speeds and directions that swell and fade. The VLBA sees it on eight unevenly spaced dates.
"""

import argparse
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import uvmovie
from uvmovie.analysis.beam import Beam
from uvmovie.analysis.quantities import MAS
from uvmovie.analysis.sampling import place_of
from uvmovie.products.moviefile import create_movie
from uvops.grid import Grid

# Lengths are in units of 0.35 mas, in which the beam at 43 GHz is about 0.7.
UNIT_MAS, EPOCHS, YEARS = 0.35, 8, 1.8
GRID = Grid(128, 12.8 * UNIT_MAS * MAS)
PLACES = place_of(GRID, *np.indices((128, 128))) / MAS / UNIT_MAS


def spot(place, fwhm):
    shape = np.exp(-4 * np.log(2) * np.abs(PLACES - place) ** 2 / fwhm**2)
    return shape / shape.sum()


def draw_jet(seed):
    """Years, frames, and each knot's speed and its place from the core at the middle of the campaign, in mas."""
    random = np.random.default_rng(seed)
    years = np.linspace(0, YEARS, EPOCHS) + np.r_[0, random.uniform(-0.07, 0.07, EPOCHS - 1)]
    axis = np.exp(2j * np.pi * random.random())
    core = -2.8 * axis
    along = (PLACES - core) / axis
    reach, limb = along.real.clip(0), random.choice([0, 1.2])
    across = np.abs(along.imag - random.uniform(-0.02, 0.02) * reach**2) / (0.08 + 0.07 * reach)
    cone = np.exp(-0.5 * (across - limb) ** 2 - reach / 2) / (1 + reach) * (along.real > 0)
    steady = random.uniform(0.15, 0.4) * cone / cone.sum()
    steady += random.uniform(0, 0.15) * spot(core + random.uniform(0.5, 0.9) * axis, 0.3)
    frames = steady + (1 + 0.15 * np.sin(4 * years + random.uniform(0, 6)))[:, None, None] * spot(core, 0.2)
    knots, distance = [], random.uniform(0.5, 1.2)
    for _ in range(random.integers(2, 5)):
        speed, heading = random.uniform(0.5, 1.1), axis * np.exp(1j * random.normal(0, 0.08))
        flux = random.uniform(0.2, 0.35)
        for frame, travelled in zip(frames, distance + speed * years, strict=True):
            frame += flux * np.exp(-travelled / 2.5) * spot(core + travelled * heading, 0.25 + 0.09 * travelled)
        knots.append((speed * UNIT_MAS, (distance + speed * years.mean()) * heading * UNIT_MAS))
        distance += random.uniform(1.3, 1.8)
    return years, frames, knots


def score(result, knots):
    """Each true knot takes the nearest found one within 0.14 mas. Any other that was found is invented."""
    found = [row for row in result.measurements.summary()["kinematics"] if row["kind"] == "knot"]
    rows = []
    for speed, place in knots:

        def miss(row, speed=speed, place=place):
            return abs(
                row["distance_mas"] - abs(place) - speed * (row["middle_mjd"] - result.times_mjd.mean()) / 365.25
            )

        nearest = min(found, key=miss, default=None)
        if nearest is None or miss(nearest) > 0.14:
            rows.append({"true": round(speed, 3), "inside": False})
            continue
        found.remove(nearest)
        value, low, high = (nearest[f"speed_mas_per_year{part}"] for part in ("", "_low", "_high"))
        rows.append({"true": round(speed, 3), "found": round(value, 3), "half": round(high - value, 3)})
        rows[-1]["inside"] = bool(low <= speed <= high)
    return rows, len(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--gains", type=float, default=0, help="the error of the amplitudes; phases are then random")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jets", type=int, default=10)
    args, speeds, invented = parser.parse_args(), [], 0
    for seed in range(args.first, args.first + args.jets):
        folder, (years, frames, knots) = args.out / f"jet{seed}", draw_jet(seed)
        if not (folder / args.preset / "movie.h5").exists():
            source = SimpleNamespace(name="jet", ra_deg=330.0, dec_deg=42.0, equinox=2000.0)
            where = source, GRID, 58000 + 365.25 * years, 43e9, Beam.circular(0.7 * UNIT_MAS * MAS)
            with create_movie(folder / "sky.h5", *where, {}) as file:
                file["I"] = frames
            days = np.round(365.25 * years).tolist()
            data = uvmovie.simulate(
                folder / "sky.h5", folder / "data", array="vlba", frames=days, gains=args.gains, seed=seed
            )
            uvmovie.run(data, folder / args.preset, preset=args.preset, quiet=True)
        rows, extra = score(uvmovie.open(folder / args.preset), knots)
        print(seed, json.dumps(rows), f"{extra} invented", flush=True)
        speeds, invented = speeds + rows, invented + extra
    errors = [abs(row["found"] / row["true"] - 1) for row in speeds if "found" in row]
    print(f"{len(errors)} of {len(speeds)} knots found, {sum(row['inside'] for row in speeds)} inside their intervals,")
    print(f"{invented} invented; the median speed is off by {np.median(errors):.1%} and the worst by {max(errors):.1%}")


if __name__ == "__main__":
    main()
