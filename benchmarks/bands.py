"""Several bands in one fit: the simulated jet, 3C 111 against its owners' CLEAN, and the ngEHT simulation of M87.

python benchmarks/bands.py OUT [--parts jet 3c111 ngeht] [--preset default] [--seed 0]
Finished runs in OUT are scored again without a refit.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np

import uvmovie
from harness import SHARED, head, outside, row, run
from uvmovie.analysis.index import IndexSpread
from uvops.shifts import best_shift, shifted

PARTS = ["jet", "3c111", "ngeht"]
NGEHT_EPOCHS = 6
ENDS = ("", "_low", "_high")


def jet(out: Path, preset: str, seed: int) -> None:
    """The true index is taken at the same resolution as the fitted one, on the pixels that a picture shows."""
    case = SHARED / "bench/jet-bands"
    run([case / "campaign.yaml"], out, preset, seed)
    result, truths = uvmovie.open(out), sorted(case.glob("truth-*.h5"))
    scores = outside("score_bands").score_bands(case, list(out.glob("bands/*.h5")))
    true = np.array([uvmovie.open(path).read("I") for path in truths])
    found = np.concatenate([band.read("I") for band in result.bands])
    true = shifted(true, best_shift(found, np.concatenate(true))).clip(0).astype("f4")
    bands_hz = np.array([band.frequency_hz for band in result.bands])
    error = result.spectral_index - IndexSpread(true, result.grid, bands_hz, result.bands[0].beam).value
    shown = np.isfinite(error)
    spread = result.read("spectral_index_std")[shown] if "spectral_index_std" in result else 0
    apex = [h5py.File(path).attrs["core_from_apex_mas"] for path in truths]
    shift = "{:.3f} ({:.3f} to {:.3f})".format(*(result.core_shift[f"shift_mas{end}"][0].value for end in ENDS))
    head(*scores, "index's coverage", "core shift (mas)", "true")
    row(*scores.values(), float(np.mean(np.abs(error[shown]) <= 2 * spread)), shift, float(apex[0] - apex[-1]))


def real_jet(out: Path, preset: str, seed: int) -> None:
    files = [SHARED / f"data/3c111/{band}.uvf" for band in "CXU"]
    cost = run(files, out, preset, seed)
    result, keys = uvmovie.open(out), ["chi2_ratio", "residual_ratio", "lost", "invented", "flux", "passes"]
    head(f"band ({cost.seconds:.0f} s, {cost.peak_mb:.0f} MB, {result.checks['verdict']['level']})", *keys)
    for file, band in zip(files, result.bands, strict=True):
        found = outside("check_jet").check(band.path, file, file.with_suffix(".mod"))
        row(file.stem, *(found[key] for key in keys))
    for table in (result.core_shift, result.ridge_spectrum[:: len(result.ridge_spectrum) // 20 + 1]):
        print()
        table.pprint_all()


def ngeht(out: Path, preset: str, seed: int) -> None:
    """Were the bands of one sky, the index on the ring would be zero."""
    cost = run(sorted(SHARED.glob("data/m87-ngeht/*.uvfits"))[: 3 * NGEHT_EPOCHS], out, preset, seed)
    result = uvmovie.open(out)
    mean, index = result.read("I").mean(0), result.read("spectral_index").mean(0)
    ring = index[mean > 0.3 * mean.max()]
    head("seconds", "verdict", "fluxes (Jy)", "index on the ring", "its rms")
    fluxes = ", ".join(f"{band.read('I').sum((1, 2)).mean():.3f}" for band in result.bands)
    row(cost.seconds, result.checks["verdict"]["level"], fluxes, float(ring.mean()), float(ring.std()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for part in args.parts:
        folder = args.out / f"bands-{part}-{args.preset}-{args.seed}"
        {"jet": jet, "3c111": real_jet, "ngeht": ngeht}[part](folder, args.preset, args.seed)
