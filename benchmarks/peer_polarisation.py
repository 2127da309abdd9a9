"""ehtim on the simulated polarised campaign, night by night as its users do: total intensity from closures,
self-calibration, then polarised imaging and leakage calibration in turns. It is told the flux and the mounts.

python benchmarks/peer_polarisation.py FOLDER OUT.npy [--every K] [--weights '[[hw, ptv], ...]']
Prints the seconds taken.
"""

import argparse
import contextlib
import io
import json
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from polarised_sky import STATIONS, UAS  # noqa: E402

with contextlib.redirect_stdout(io.StringIO()):
    import ehtim

FLUX, TURNS, BEST = 0.7, 4, [[100, 10]]
COMMON = {"ttype": "direct", "norm_reg": True, "maxit": 100, "stop": 1e-4, "flux": FLUX}


def total_intensity(path: Path):
    seen = ehtim.obsdata.load_uvfits(str(path))
    for row in seen.tarr:
        row["fr_par"], row["fr_elev"], row["fr_off"] = 1, *STATIONS[row["site"]][2:]
    seen = seen.add_fractional_noise(0.005)
    image = prior = ehtim.image.make_square(seen, 32, 144 * UAS).add_gauss(FLUX, (55 * UAS, 55 * UAS, 0, 0, 0))
    terms = {"data_term": {"amp": 0.2, "cphase": 1, "logcamp": 1}, "reg_term": {"simple": 1, "tv2": 1, "flux": 1e4}}
    imager = ehtim.imager.Imager(seen, image, prior, systematic_noise=0.1, **terms, **COMMON)
    for _ in range(4):
        image = imager.make_image_I(show_updates=False)
        imager.init_next = image.blur_circ(0.5 * seen.res())
    return image, ehtim.selfcal(seen, image, method="both", ttype="direct", processes=-1, gain_tol=0.2)


def polarise(image, seen, hw: float, ptv: float) -> np.ndarray:
    corrected, current = seen, image.add_const_pol(0.1, 0.3)
    for turn in range(TURNS):
        terms = {"data_term": {"pvis": 1}, "reg_term": {"hw": hw, "ptv": ptv}, "transform": ["mcv"], "pol": "P"}
        current = ehtim.imager.Imager(corrected, current, image, **terms, **COMMON).make_image_P(show_updates=False)
        if turn < TURNS - 1:
            corrected = ehtim.calibrating.pol_cal_new.leakage_cal_new(seen, current, show_solution=False)
    return np.stack([current.imarr(name) for name in "IQU"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--weights", type=json.loads, default=BEST)
    args = parser.parse_args()
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        nights = [total_intensity(path) for path in sorted(args.folder.glob("*.uvfits"))[:: args.every]]
        np.save(args.out, [np.stack([polarise(*night, *weights) for night in nights], 1) for weights in args.weights])
    print(time.perf_counter() - start)
