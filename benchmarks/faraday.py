"""The rotation measure of simulated jets: how often the truth is within two sigma, on the pixels that are shown.

python benchmarks/faraday.py OUT [--seeds 11 12] [--epochs 2]

The simulated bands have no error in their zero of angle, so coverage is also given without that part of sigma.
Placing the bands by the truth shows how much of a miss comes from their registration.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import uvmovie
from harness import head, row, run
from uvmovie.analysis.faraday import NAMES, RotationSpread
from uvmovie.imaging.ensemble import moved_stokes
from uvmovie.products.result import Result
from uvops.shifts import best_shift

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import faraday_jet  # noqa: E402


def remade(result: Result, shifts: np.ndarray, **options: float) -> dict[str, np.ndarray]:
    """The maps again, from the bands' files, with each band moved by its shift (B, 2) in pixels."""
    bands = result.bands

    def stokes(names: tuple[str, ...], *sample: int) -> np.ndarray:
        each = [np.array([band.read(name, *sample) for name in names])[:, None] for band in bands]
        return np.concatenate([moved_stokes(own, shift[None]) for own, shift in zip(each, shifts, strict=True)], 1)

    bands_hz, beams = np.array([band.frequency_hz for band in bands]), [band.beam for band in bands]
    spread = RotationSpread(stokes(("I", "Q", "U")), result.grid, bands_hz, beams)
    for sample in range(result.sample_count):
        spread.add(stokes(("samples", "samples_Q", "samples_U"), sample))
    return spread.maps(np.array([band.noise_jy for band in bands]), **options)


def score(folder: Path) -> None:
    result = uvmovie.open(folder / "out")
    measure, angle = faraday_jet.true_maps(folder / "in", result)
    shown = np.isfinite(np.asarray(result.rotation_measure))
    truths = [uvmovie.open(folder / f"in/truth-{band.path.name}").read("I") for band in result.bands]
    shifts = np.array([best_shift(truth, band.read("I")) for truth, band in zip(truths, result.bands, strict=True)])
    shifts -= shifts[len(shifts) // 2]
    variants = {
        "as published": {name: result.read(name) for name in NAMES},
        "no error of the zeros": remade(result, 0 * shifts, zero_error_rad=0),
        "bands placed by the truth": remade(result, shifts),
        "both": remade(result, shifts, zero_error_rad=0),
    }
    for variant, maps in variants.items():
        found, error, turn, turn_error = (maps[name][shown] for name in NAMES)
        miss, turn_miss = np.abs(found - measure[shown]), np.abs((turn - angle[shown] + 90) % 180 - 90)
        inside = float(np.mean(miss <= 2 * error)), float(np.mean(turn_miss <= 2 * turn_error))
        row(folder.name, variant, int(shown.sum()), *inside, round(np.median(miss)), round(np.median(error)))
    misplaced_mas = np.linalg.norm(shifts[:, None] - shifts, axis=2).max() * np.degrees(result.grid.pixel_rad) * 3.6e6
    row(folder.name, f"the bands are misplaced by {misplaced_mas:.3f} mas", *[""] * 5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[11])
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    head("jet", "maps", "pixels shown", "RM inside", "angle inside", "median miss", "median sigma")
    for seed in args.seeds:
        folder = args.out / f"jet-{seed}"
        run([faraday_jet.campaign(folder / "in", seed, args.epochs)], folder / "out", "default")
        score(folder)
