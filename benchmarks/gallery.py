"""Image the public campaigns, measure them against the published answers, and draw the gallery's pictures.

python benchmarks/gallery.py OUT [--campaigns m87-2017 txs0506] [--seeds 1] [--preset default]
"""

import argparse
import json
from pathlib import Path

import numpy as np
from astropy.io import fits
from PIL import Image

import uvmovie
from harness import SHARED, outside, run
from uvmovie.analysis.beam import Beam
from uvmovie.analysis.sampling import blur, place_of, sample
from uvops.grid import RAD_PER_UAS

DATA, PICTURES = SHARED / "data", Path(__file__).parents[1] / "docs/pictures"
CAMPAIGNS = {
    "m87-2017": [DATA / "m87-2017/campaign.yaml"],
    "m87-2017-bare": sorted(DATA.glob("m87-2017/*.uvfits")),
    "m87-2018": sorted(DATA.glob("m87-2018/*.uvfits")),
    "m87-2017-2018": ["m87-2017-2018", "--data-dir", DATA],
    "sgra-2017": sorted(DATA.glob("sgra-2017/*.uvfits")),
    "txs0506": sorted(DATA.glob("txs0506/*.uvf")),
    "m87-ngeht": sorted(DATA.glob("m87-ngeht/*_230GHz.uvfits")),
    "m87-2017-flagged": sorted(DATA.glob("m87-2017/*.uvfits")),
    "m87-2018-flagged": sorted(DATA.glob("m87-2018/*.uvfits")),
}
PATCHES_BEYOND_UAS = 45


def without_intra_site(files: list[Path], manifest: Path) -> list[Path]:
    manifest.parent.mkdir(parents=True, exist_ok=True)
    keys = {"files": [str(path.absolute()) for path in files], "flags": [{"uv_max": "0.1 Glambda"}]}
    manifest.write_text(json.dumps(keys))
    return [manifest]


def against_clean(result) -> dict[str, float]:
    """Restored with the CLEAN beam, on the CLEAN grid, peak on peak."""
    clean, header = fits.getdata(DATA / "txs0506/0506+056.u.2010_07_12.icn.fits", header=True)
    clean, grid, frame = clean[0, 0], result.grid, result.read("I", 2)
    beam = Beam(*np.radians([header["BMAJ"], header["BMIN"]]), header["BPA"])
    restored = blur(frame, grid, beam) * np.pi / np.log(16) * beam.major_rad * beam.minor_rad / grid.pixel_rad**2
    rows, columns = np.indices(clean.shape) + 1
    places = (
        np.pi
        / 180
        * ((rows - header["CRPIX2"]) * header["CDELT2"] + 1j * (columns - header["CRPIX1"]) * header["CDELT1"])
    )
    places += place_of(grid, *np.unravel_index(restored.argmax(), restored.shape)) - places.flat[clean.argmax()]
    nudges = grid.pixel_rad * np.add.outer(np.arange(-2, 3), 1j * np.arange(-2, 3)).ravel() / 4
    ours = max((sample(restored, grid, places + nudge) for nudge in nudges), key=lambda image: (image * clean).sum())
    noise = 1.4826 * np.median(np.abs(clean))
    cores = [np.unravel_index(f.argmax(), f.shape) for f in result.blurred("0.3 mas").compute()]
    return {
        "correlation": float(np.corrcoef(ours.ravel(), clean.ravel())[0, 1]),
        "flux_jy": float(frame.sum()),
        "clean_noise_jy": float(noise),
        "share_of_clean_5_sigma_seen_at_2_sigma": float(np.mean(ours[clean > 5 * noise] > 2 * noise)),
        "core_wander_pixels": int(np.ptp(cores, axis=0).max()),
    }


def measure(name: str, folder: Path) -> dict[str, object]:
    result, checker = uvmovie.open(folder), outside("check_ring")
    frames, checks = result.read("I").astype(float), result.checks
    facts = {
        "verdict": [checks["verdict"]["level"], *(f["code"] for f in checks["verdict"]["findings"])],
        "chi2": checks["chi2"]["all"],
    }
    facts |= {
        "variability": checks["variability"],
        "pixels": result.grid.pixels,
        "fourier": result.provenance["fourier"],
    }
    facts |= {key: entry for key, entry in result.measurements.numbers.items() if np.ndim(entry["value"]) == 0}
    if name == "txs0506":
        return facts | {"chi2_by_epoch": checks["chi2"]["by_frame"]} | against_clean(result)
    if ring := result.measurements.ring:
        apart = np.abs(place_of(result.grid, *np.indices(frames.shape[1:])) - ring.centre) / RAD_PER_UAS
        facts["flux_away_from_ring"] = frames[:, apart > PATCHES_BEYOND_UAS].sum() / frames.sum()
        facts["by_frame"] = [[row["diameter"].value, row["angle"].value] for row in result.ring][:5]
    facts["flow"] = checks["flow"]
    if name == "m87-ngeht":
        return facts
    shown = [frames.mean(0)] if name == "sgra-2017" else frames
    facts["rings"] = [list(checker.ring(frame, result.grid.pixel_rad / RAD_PER_UAS).values()) for frame in shown]
    if name == "m87-2017":
        fits_ = (
            checker.closure_fit(path, result.times_mjd, frames, result.grid.pixel_rad)
            for path in DATA.glob("m87-2017/*_lo_*")
        )
        facts["largest_closure_chi2"] = max(max(fit.values()) for fit in fits_)
    return facts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--campaigns", nargs="+", default=list(CAMPAIGNS), choices=list(CAMPAIGNS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--preset", default="default")
    args = parser.parse_args()
    for name in args.campaigns:
        for seed in range(args.seeds):
            folder = args.out / f"{name}-{seed}"
            inputs = CAMPAIGNS[name]
            inputs = without_intra_site(inputs, args.out / f"{name}.yaml") if name.endswith("flagged") else inputs
            cost = run(inputs, folder, args.preset, seed)
            facts = {"seconds": cost.seconds, "peak_mb": cost.peak_mb} | measure(name, folder)
            print(
                name,
                seed,
                json.loads(json.dumps(facts, default=float), parse_float=lambda x: float(f"{float(x):.4g}")),
                flush=True,
            )
        if not name.endswith(("bare", "flagged")) and args.preset == "default":
            PICTURES.mkdir(exist_ok=True)
            Image.open(args.out / f"{name}-0/spacetime.png").convert("RGB").resize((1100, 420)).save(
                PICTURES / f"{name}.jpg", quality=88
            )
