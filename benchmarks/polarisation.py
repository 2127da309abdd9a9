"""Polarised movies: a campaign simulated through ehtim, beside ehtim's imager, and the public data.

python benchmarks/polarisation.py OUT [--parts tune simulated m87 txs] [--presets quick default]
"""

import argparse
import contextlib
import io
import itertools
import json
import sys
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

import uvmovie
from harness import SHARED, head, row, run, timed
from uvmovie.analysis.sampling import place_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import polarised_sky  # noqa: E402

FRAMES, IMAGE = 12, {"fov": "144 uas", "pixels": 32}
PEER = Path(__file__).with_name("peer_polarisation.py")
PICTURES = Path(__file__).parents[1] / "docs/pictures"


def manifest(folder: Path, files: object, **settings: object) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "campaign.yaml").write_text(yaml.safe_dump({"files": list(map(str, files)), "stokes": "IQU", **settings}))
    return folder / "campaign.yaml"


def campaign(out: Path, fraction: float) -> tuple[Path, np.ndarray, dict]:
    with contextlib.redirect_stdout(io.StringIO()):
        import ehtim
    truth, folder = polarised_sky.turning_sky(FRAMES, fraction), out.absolute() / f"sky-{fraction}"
    observations, _, leakages = polarised_sky.observe(ehtim, truth, seed=7)
    return manifest(folder, polarised_sky.save(observations, folder), image=IMAGE), truth, leakages


def tune(out: Path) -> None:
    """ehtim's weights, on two frames and with the truth in view."""
    path, truth, _ = campaign(out, 0.3)
    head("hw", "ptv", "correlation")
    weights = list(itertools.product((0, 10, 100, 1000), (1, 3, 10, 30, 100)))
    timed(PEER, path.parent, out / "peer.npy", "--every", FRAMES // 2, "--weights", json.dumps(weights), cores=1)
    for pair, found in zip(weights, np.load(out / "peer.npy"), strict=True):
        row(*pair, _each_aligned(truth[:, :: FRAMES // 2], found))


def _each_aligned(truth: np.ndarray, found: np.ndarray) -> float:
    """ehtim places each frame on its own, so each is aligned on its own."""
    return float(np.mean([polarised_sky.correlation(truth[:, [k]], found[:, [k]]) for k in range(truth.shape[1])]))


def simulated(out: Path, presets: list[str], every: int) -> None:
    head("sky", "imager", "seconds", "correlation", "mean fraction", "worst leakage error", "chi2", "coverage")
    for fraction in (0.3, 0.0):
        path, truth, leakages = campaign(out, fraction)
        if fraction:
            cost = timed(PEER, path.parent, out / "peer.npy", "--every", every, cores=1)
            score = _each_aligned(truth[:, ::every], np.load(out / "peer.npy")[0])
            row(fraction, "ehtim", float(cost.output.split()[-1]) * every, score, "", "", "", "")
        for preset in presets:
            cost = run([path], out / f"{preset}-{fraction}", preset, cores=1 if preset == "quick" else None)
            result = uvmovie.open(out / f"{preset}-{fraction}")
            found, worst = np.stack([result.read(name) for name in "IQU"]), 0.0
            for terms in result.leakage:
                for hand, true in zip(("first", "second"), leakages[terms["station"]], strict=True):
                    worst = max(worst, abs(terms[f"{hand}_leakage_real"] + 1j * terms[f"{hand}_leakage_imag"] - true))
            score = polarised_sky.correlation(truth, found) if fraction else ""
            mean, chi2 = np.hypot(*found[1:]).sum() / found[0].sum(), result.checks["polarisation"]["chi2"]
            row(
                fraction, preset, cost.seconds, score, float(mean), worst, chi2["cross_hands"], _coverage(truth, result)
            )


def _coverage(truth: np.ndarray, result) -> float | str:
    """The share of bright pixels whose true Q and U lie within two sigma."""
    from uvops.shifts import best_shift, shifted

    if "Q_std" not in result:
        return ""
    shift, bright = best_shift(truth[0], result.read("I")), truth[0] > 0.1 * truth[0].max()
    errors = [
        (shifted(result.read(s), shift) - truth[k]) / shifted(result.read(f"{s}_std"), shift)
        for k, s in ((1, "Q"), (2, "U"))
    ]
    return float(np.mean([np.abs(error[bright]) <= 2 for error in errors]))


def m87(out: Path, presets: list[str]) -> None:
    head("files", "preset", "April", "brightest at (deg)", "fraction there", "mean fraction", "beta_2", "phase", "chi2")
    for kind, preset in itertools.product(("casa", "hops"), presets):
        folder = out / f"m87-{kind}-{preset}"
        run(
            [manifest(out / f"m87-{kind}", sorted(SHARED.absolute().glob(f"data/m87-2017-pol/*{kind}*")))],
            folder,
            preset,
        )
        result = uvmovie.open(folder)
        totals, q, u = (result.blurred("20 uas", name=name).compute() for name in "IQU")
        places = place_of(result.grid, *np.indices(q.shape[1:])) - result.measurements.ring.centre
        chi2 = result.checks["polarisation"]["chi2"]["by_frame"]
        for k, (day, total, size, table) in enumerate(
            zip((5, 11), totals, np.hypot(q, u), result.polarisation, strict=True)
        ):
            peak = size.argmax()
            there = round(np.angle(places.flat[peak], deg=True) % 360), float(size.flat[peak] / total.flat[peak])
            beta = float(table["beta2_amplitude"]), round(table["beta2_deg"])
            row(kind, preset, day, *there, float(size.sum() / total.sum()), *beta, chi2[k])
    _picture(out / f"m87-casa-{presets[-1]}", "m87-2017-pol")


def txs(out: Path, presets: list[str]) -> None:
    head("preset", "seconds", "cross hands' chi2", "worst epoch", "net fraction by epoch", "verdict")
    for preset in presets:
        cost = run(
            [manifest(out / "txs", sorted(SHARED.absolute().glob("data/txs0506/*.uvf")))], out / f"txs-{preset}", preset
        )
        result = uvmovie.open(out / f"txs-{preset}")
        chi2, net = result.checks["polarisation"]["chi2"], np.round(result.polarisation["net_fraction"], 3).tolist()
        row(preset, cost.seconds, chi2["cross_hands"], max(chi2["by_frame"]), net, result.checks["verdict"]["level"])
    _picture(out / f"txs-{presets[-1]}", "txs0506-pol")


def _picture(folder: Path, name: str) -> None:
    Image.open(folder / "polarisation.png").convert("RGB").resize((1100, 420)).save(
        PICTURES / f"{name}.jpg", quality=88
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--parts", nargs="+", default=["simulated", "m87", "txs"])
    parser.add_argument("--presets", nargs="+", default=["quick", "default"])
    parser.add_argument("--every", type=int, default=3, help="ehtim images each this-many-th frame, and is scaled up")
    args = parser.parse_args()
    jobs = {"tune": lambda: tune(args.out), "simulated": lambda: simulated(args.out, args.presets, args.every)}
    jobs |= {"m87": lambda: m87(args.out, args.presets), "txs": lambda: txs(args.out, args.presets)}
    for part in args.parts:
        jobs[part]()
