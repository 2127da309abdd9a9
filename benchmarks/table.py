"""Speed beside ehtim, quality on the seven simulated cases, the real jets against CLEAN, and the ablation.

python benchmarks/table.py OUT [--parts speed quality jets ablation] [--cases ring night-orbit 3c111-U]
                               [--presets quick default] [--seeds 3]
Run nothing else during `speed`, which fits afresh. Otherwise, finished runs in OUT are scored again without a refit.
"""

import argparse
import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np

from harness import CASES, SHARED, head, outside, row, run, timed

PARTS = ["speed", "quality", "jets", "ablation"]
# Each real jet's file, and its owners' CLEAN model if there is one.
JETS = {f"3c111-{band}": (f"3c111/{band}.uvf", f"3c111/{band}.mod") for band in "CXUQW"}
JETS["m87-vlba"] = ("m87-vlba/mojave.uvfits",)
# ehtim's time with pynfft over its time without, which is how PyPI ships it.
FASTER_BUILD = {"ring": 1.0, "ring-gains": 71 / 290, "jet": 248 / 287}


def manifest(case: str) -> list[Path]:
    return [SHARED / "bench" / case / "campaign.yaml"]


def score(case: str, out: Path) -> dict[str, float]:
    return outside("score").score_files(SHARED / "bench" / case / "truth.h5", out / "movie.h5")


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def speed(out: Path, cases: list[str], presets: list[str], every: int) -> None:
    head("case", "preset", "cores", "seconds", "ehtim (s)", "share", "PSNR", "peak (MB)")
    for case in (case for case in cases if case in FASTER_BUILD):
        peer = timed(
            SHARED / "bench/peer_ehtim.py", SHARED / "bench" / case, out / "peer.h5", "--every", every, cores=1
        )
        theirs = float(peer.output.split()[-1]) * FASTER_BUILD[case]
        for preset, cores in [(preset, 1) for preset in presets] + [("default", 2)] * ("default" in presets):
            folder = fresh(out / f"{case}-{preset}-{cores - 1}")
            cost = run(manifest(case), folder, preset, seed=cores - 1, cores=cores)
            psnr = score(case, folder)["psnr"]
            row(case, preset, cores, cost.seconds, theirs, cost.seconds / theirs, psnr, round(cost.peak_mb))
        if case == "ring" and "quick" in presets:
            cost = run([SHARED / "data/m87-2017/campaign.yaml"], fresh(out / "m87-quick"), "quick", cores=1)
            row("M87, against ring", "quick", 1, cost.seconds, theirs, cost.seconds / theirs, "", round(cost.peak_mb))


def checks(folder: Path) -> dict:
    return json.loads((folder / "fit.json").read_text())


def rotation(folder: Path) -> str:
    found = (checks(folder)["flow"] or {}).get("rotation_deg_per_day")
    return "{value:.4g} ({low:.4g} to {high:.4g})".format(**found) if found else "none"


def quality(out: Path, cases: list[str], presets: list[str], seeds: int) -> None:
    """The scores are medians over the seeds, and the rotation is that of each."""
    keys = ["psnr", "motion", "flux", "coverage", "width"]
    head("case", "preset", *keys, "lowest psnr", "decoder's share", "called variable", "rotation (deg/day)")
    for case, preset in product(cases, presets):
        folders = [out / f"{case}-{preset}-{seed}" for seed in range(seeds)]
        for seed, folder in enumerate(folders):
            run(manifest(case), folder, preset, seed)
        scores, facts = [score(case, folder) for folder in folders], [checks(folder) for folder in folders]
        medians = (f"{np.median([own[key] for own in scores]):.4g}" if key in scores[0] else "" for key in keys)
        share = float(np.median([own["decoder_share"] or 0 for own in facts]))
        tested = [own["variability"]["variable"] for own in facts if own["variability"]]
        variable = f"{sum(tested)} of {len(tested)}" if tested else ""
        lowest = min(own["psnr"] for own in scores)
        row(case, preset, *medians, lowest, share, variable, "; ".join(map(rotation, folders)))


def jets(out: Path, cases: list[str], presets: list[str], seeds: int) -> None:
    """From bare files. `residual` is in Jy per beam, and the columns after it compare with the CLEAN model."""
    keys = ["chi2", "residual", "chi2_ratio", "residual_ratio", "lost", "invented", "flux", "passes"]
    head("case", "preset", "seed", *keys, "verdict")
    for case, preset, seed in product(cases, presets, range(seeds)):
        folder, files = out / f"{case}-{preset}-{seed}", [SHARED / "data" / name for name in JETS[case]]
        run(files[:1], folder, preset, seed)
        found = outside("check_jet").check(folder / "movie.h5", *files, plot=out / f"{folder.name}.png")
        row(case, preset, seed, *(found.get(key, "") for key in keys), checks(folder)["verdict"]["level"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--cases", nargs="+", default=[*CASES, *JETS], choices=[*CASES, *JETS])
    parser.add_argument("--presets", nargs="+", default=["quick", "default"], choices=["quick", "default", "paper"])
    parser.add_argument("--seeds", type=int, default=3, help="how many, from 0")
    parser.add_argument("--every", type=int, default=6, help="ehtim images each this-many-th epoch, and is scaled up")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    simulated, real = ([case for case in args.cases if case in known] for known in (CASES, JETS))
    if "speed" in args.parts and simulated:
        speed(args.out, simulated, args.presets, args.every)
    if "quality" in args.parts and simulated:
        quality(args.out, simulated, args.presets, args.seeds)
    if "jets" in args.parts and real:
        jets(args.out, real, args.presets, args.seeds)
    if "ablation" in args.parts and simulated:
        from ablation import ablate

        ablate(args.out, simulated)
