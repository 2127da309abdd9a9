"""Quality and speed on the four benchmark cases, beside ehtim, with an ablation.

python benchmarks/table.py OUT [--parts speed quality ablation] [--cases ring jet] [--seeds 3]
Run nothing else during `speed`. Finished runs in OUT are scored again without a refit.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

from harness import SHARED, head, outside, row, run, timed

CASES = ["ring", "ring-gains", "hotspot", "jet"]
# ehtim's time with pynfft over its time without, which is how PyPI ships it.
FASTER_BUILD = {"ring": 1.0, "ring-gains": 71 / 290, "jet": 248 / 287}


def manifest(case: str) -> list[Path]:
    return [SHARED / "bench" / case / "campaign.yaml"]


def score(case: str, out: Path) -> dict[str, float]:
    return outside("score").score_files(SHARED / "bench" / case / "truth.h5", out / "movie.h5")


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def speed(out: Path, cases: list[str], every: int, default_cases: list[str]) -> None:
    head("case", "preset", "cores", "seconds", "ehtim (s)", "share", "PSNR", "peak (MB)")
    for case in (case for case in cases if case in FASTER_BUILD):
        peer = timed(
            SHARED / "bench/peer_ehtim.py", SHARED / "bench" / case, out / "peer.h5", "--every", every, cores=1
        )
        theirs = float(peer.output.split()[-1]) * FASTER_BUILD[case]
        for preset, cores in [("quick", 1), *[("default", 1), ("default", 2)] * (case in default_cases)]:
            folder = fresh(out / f"{case}-{'quick' if preset == 'quick' else cores - 1}")
            cost = run(manifest(case), folder, preset, seed=cores - 1, cores=cores)
            psnr = score(case, folder)["psnr"]
            row(case, preset, cores, cost.seconds, theirs, cost.seconds / theirs, psnr, round(cost.peak_mb))
        if case == "ring":
            cost = run([SHARED / "data/m87-2017/campaign.yaml"], fresh(out / "m87-quick"), "quick", cores=1)
            row("M87, against ring", "quick", 1, cost.seconds, theirs, cost.seconds / theirs, "", round(cost.peak_mb))


def quality(out: Path, cases: list[str], seeds: int) -> None:
    keys = ["psnr", "motion", "flux", "coverage", "width"]
    head("case", *keys, "lowest psnr")
    for case in cases:
        scores = []
        for seed in range(seeds):
            run(manifest(case), out / f"{case}-{seed}", seed=seed)
            scores.append(score(case, out / f"{case}-{seed}"))
        row(case, *(f"{np.median([s[key] for s in scores]):.4g}" for key in keys), min(s["psnr"] for s in scores))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--parts", nargs="+", default=["speed", "quality", "ablation"])
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--every", type=int, default=6, help="ehtim images each this-many-th epoch, and is scaled up")
    parser.add_argument(
        "--time-default", nargs="*", default=CASES, help="the cases on which `speed` times the default preset"
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    if "speed" in args.parts:
        speed(args.out, args.cases, args.every, args.time_default)
    if "quality" in args.parts:
        quality(args.out, args.cases, args.seeds)
    if "ablation" in args.parts:
        from ablation import ablate

        ablate(args.out, args.cases)
