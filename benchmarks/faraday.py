"""The rotation measure of simulated jets: how often the truth is within two sigma, on the pixels that are shown.

python benchmarks/faraday.py OUT [--seeds 11 12] [--epochs 2]

The simulated bands have no error in their zero of angle, so coverage is also given without that part of sigma.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import uvmovie
from harness import head, row, run
from uvmovie.analysis.faraday import RotationSpread

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import faraday_jet  # noqa: E402


def errors_of_samples(result: uvmovie.Result) -> dict[str, np.ndarray]:
    bands = list(result.bands)
    stokes = np.array([[band.read(name) for band in bands] for name in "IQU"])
    spread = RotationSpread(stokes, result.grid, np.array([band.frequency_hz for band in bands]), bands[0].beam)
    for k in range(result.sample_count):
        spread.add(np.array([[band.read(f"samples{end}", k) for band in bands] for end in ("", "_Q", "_U")]))
    return spread.maps(np.array([band.noise_jy for band in bands]), zero_error_rad=0)


def score(folder: Path) -> list[float]:
    result = uvmovie.open(folder / "out")
    measure, angle, shown = faraday_jet.misses(folder / "in", result)
    errors, alone = result.read("rotation_measure_std"), errors_of_samples(result)["rotation_measure_std"]
    pairs = (measure, errors), (measure, alone), (angle, result.read("intrinsic_angle_std"))
    inside = [float(np.mean(np.abs(miss[shown]) <= 2 * sigma[shown])) for miss, sigma in pairs]
    return [int(shown.sum()), *inside, *(float(np.median(np.abs(values[shown]))) for values in (measure, errors))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[11])
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    head("seed", "pixels shown", "RM inside", "without the zeros", "angle inside", "median miss", "median sigma")
    for seed in args.seeds:
        folder = args.out / f"jet-{seed}"
        run([faraday_jet.campaign(folder / "in", seed, args.epochs)], folder / "out", "default")
        row(seed, *score(folder))
