"""Other simulated skies, and whether the error bars and the test for change hold on them.

python benchmarks/skies.py OUT variety|intervals|stills [--first 0] [--count 20]
"""

import argparse
from pathlib import Path

import numpy as np

import uvmovie
from harness import head, row

VARIETY = {
    "another ring, 16 frames": {"sky": "black-hole", "frames": 16},
    "filled disk": {"sky": "disk", "frames": 8},
    "double": {"sky": "double", "frames": 8, "array": "eht2022"},
    "crescent, uneven epochs": {"sky": "crescent", "frames": [0, 1, 2, 9, 30, 31, 60, 100]},
    "flare": {"sky": "flare", "frames": 9},
    "jet, other direction": {"sky": "jet", "frames": 8},
    "2 frames": {"sky": "black-hole", "frames": 2, "gains": 0},
    "still": {"sky": "still", "frames": 6},
    "300 frames": {"sky": "black-hole", "frames": 300, "gains": 0},
}
NUMBERS = ["mean_diameter_uas", "mean_width_uas", "mean_angle_deg", "mean_flux_jy", "rotation_deg_per_day"]
SCORES = ["psnr", "motion", "flux", "coverage", "width"]


def image(folder: Path, seed: int, preset: str = "default", **simulation: object) -> tuple[object, object]:
    if not (folder / "data/campaign.yaml").exists():
        uvmovie.simulate(out=folder / "data", seed=seed, **simulation)
    return uvmovie.open(folder / "data/truth.h5"), uvmovie.run(
        folder / "data/campaign.yaml", folder / preset, preset=preset, quiet=True
    )


def variety(out: Path, seeds: range) -> None:
    head("sky", *SCORES, "ring", "sigma of change", "verdict")
    for number, (name, simulation) in enumerate(VARIETY.items()):
        if number in seeds:
            truth, result = image(
                out / f"variety-{number}", 100 + number, "quick" if "300" in name else "default", **simulation
            )
            scores, checks = uvmovie.compare(truth, result), result.checks
            sigma = (checks["variability"] or {}).get("sigma", "")
            row(
                name,
                *(scores.get(key, "") for key in SCORES),
                result.ring is not None,
                sigma,
                checks["verdict"]["level"],
            )


def intervals(out: Path, seeds: range) -> None:
    """Each number's error over the half width of its interval: under 1 where the truth is inside."""
    head("campaign", *NUMBERS, "coverage", "width")
    table = []
    for seed in seeds:
        sky = {"sky": ("black-hole", "hotspot")[seed % 2], "frames": 4, "gains": 0.1 * (seed % 4 < 2)}
        truth, result = image(out / f"interval-{seed}", 200 + seed, **sky)
        true, found, scores = truth.measurements.numbers, result.measurements.numbers, uvmovie.compare(truth, result)
        errors = dict.fromkeys(NUMBERS, np.inf)
        for name in set(NUMBERS) & set(true) & set(found):
            error = found[name]["value"] - true[name]["value"]
            error = (error + 180) % 360 - 180 if "angle" in name else error
            errors[name] = float(abs(error) / (found[name]["high"] - found[name]["value"]))
        table.append(list(errors.values()))
        row(seed, *table[-1], scores["coverage"], scores["width"])
    row("truth inside", *(f"{count} of {len(table)}" for count in (np.array(table) <= 1).sum(0)), "", "")


def stills(out: Path, seeds: range) -> None:
    head("campaign", "sigma of change", "called variable", "motion over brightness", "coverage", "width")
    for seed in seeds:
        truth, result = image(out / f"still-{seed}", 300 + seed, sky="still", frames=3)
        frames, change, scores = result.read("I"), result.checks["variability"], uvmovie.compare(truth, result)
        moved = float(np.linalg.norm(frames - frames.mean(0)) / np.linalg.norm(frames))
        row(seed, change["sigma"], change["variable"], moved, scores["coverage"], scores["width"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("part", choices=["variety", "intervals", "stills"])
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=20)
    args = parser.parse_args()
    globals()[args.part](args.out, range(args.first, args.first + args.count))
