"""What the flow gives on the case `jet`: the frames between every third epoch, and the velocity at each knot.

python benchmarks/between.py OUT [--preset default]
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates, maximum_filter

import uvmovie
from harness import SHARED, head, row, run, timed

CASE = SHARED / "bench/jet"
STRIDE, PEAK_SHARE, LARGEST_STEP_PIXELS = 3, 0.15, 12


def between(out: Path, preset: str) -> None:
    (data := out / "every-third").mkdir(parents=True, exist_ok=True)
    for path in [CASE / "campaign.yaml", *sorted(CASE.glob("*.uvfits"))[::STRIDE]]:
        shutil.copyfile(path, data / path.name)
    run([data / "campaign.yaml"], folder := out / f"every-third-{preset}", preset)
    scores = json.loads(timed(SHARED / "bench/score_between.py", CASE / "truth.h5", folder).output)
    head("psnr between", "motion between")
    row(f"{scores['psnr']:.1f}", scores["motion"])


def peaks(change: np.ndarray, away: np.ndarray) -> np.ndarray:
    """(K, 2): the rows and columns of a frame's knots, to a part of a pixel."""
    found = np.argwhere((change == maximum_filter(change, 5)) & away & (change > PEAK_SHARE * change[away].max()))
    slope, bend = (
        np.array([gaussian_filter(change, 0.7, order=order * axis)[tuple(found.T)] for axis in np.eye(2, dtype=int)])
        for order in (1, 2)
    )
    return found - (slope / bend).T


def velocities(out: Path, preset: str) -> None:
    """A true knot is a peak in what changes, away from the core. Its velocity is its step to a later frame."""
    run([CASE / "campaign.yaml"], folder := out / f"jet-{preset}-0", preset)
    truth, field = uvmovie.open(CASE / "truth.h5"), uvmovie.open(folder).read("velocity")
    movie, days = truth.read("I").astype(float), truth.times_mjd
    still = np.quantile(movie, 0.2, 0)
    away = maximum_filter(still, 9) < 0.2 * still.max()
    knots, misses = [peaks(frame - still, away) for frame in movie], []
    for first in range(len(movie) - 2):
        for place in knots[first]:
            step = min(knots[first + 2] - place, key=np.linalg.norm, default=np.inf)
            if np.linalg.norm(step) < LARGEST_STEP_PIXELS:
                true = -step[::-1] * truth.grid.pixel_rad / (days[first + 2] - days[first])
                found = [map_coordinates(part, (place + step / 2)[:, None], order=1)[0] for part in field]
                misses.append(np.linalg.norm(found - true) / np.linalg.norm(true))
    head("sightings of knots", "median miss of the velocity", "share within 15%", "worst")
    row(len(misses), float(np.median(misses)), float(np.mean(np.array(misses) < 0.15)), float(max(misses)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--preset", default="default")
    args = parser.parse_args()
    between(args.out, args.preset)
    velocities(args.out, args.preset)
