"""Ten nights on the coverage and noise of Sgr A*: is a rotation found, and is a wrong one ever claimed?

python benchmarks/nights.py OUT [--preset quick] [--seed 0] [NAME ...]

Each is a copy of the case night-steady with other visibilities: a direct Fourier sum of the movie, with the
scattering blur, station gains, a non-closing error that stays with each baseline, and the file's own noise.
Rotation is counted from north through east. Finished runs in OUT are scored again without a refit.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from astropy.io import fits

import uvmovie
from harness import SHARED, head, outside, row, run
from uvops.grid import RAD_PER_UAS
from uvops.scattering import SGRA

LIKE = SHARED / "bench/night-steady"
FLUX_JY, GAIN_ERROR, NON_CLOSING = 2.4, 0.1, 0.01

# A sky takes places (north + i east, in microarcseconds) and the minutes (T, 1, 1) since the night began.
Sky = Callable[[np.ndarray, np.ndarray], np.ndarray]


def spot(places, centre, sigma=7.0):
    return np.exp(-0.5 * (np.abs(places - centre) / sigma) ** 2)


def ring(places, radius=25.0, sigma=6.5, bright=0.25j):
    return spot(np.abs(places), radius, sigma) * (1 + (np.exp(-1j * np.angle(places)) * bright).real)


def turned(places, minutes, period):
    """Where each place was at the start, in a pattern that turns from north through east once in `period` minutes."""
    return places * np.exp(-2j * np.pi * minutes / period)


def fast_spot(places, minutes):
    return ring(places) + 2 * spot(turned(places, minutes, 40), 25)


def slow_crescent(places, minutes):
    return ring(turned(places, minutes, -180), 26, 8, 0.7 - 0.2j)


def two_spots(places, minutes):
    moved = turned(places, minutes, -60)
    return ring(places, 24, 8) + 1.6 * spot(moved, 24j) + spot(moved, 17 - 19j)


def spirals(places, minutes):
    angle = np.angle(turned(places, minutes, 95)) + np.abs(places) / 30
    waves = sum(0.4 / order**0.7 * np.cos(order * angle + 1.7 * order**2) for order in (1, 2, 3, 4))
    return ring(places, 26, 7, -0.3) * np.exp(waves)


def disk(places, minutes):
    """Filled, with a bright patch."""
    return (1 + 2 * spot(turned(places, minutes, -120), -17, 9)) / (1 + np.exp((np.abs(places) - 33) / 3))


def double(places, minutes):
    return spot(places, 0, 13) + 0.9 * spot(turned(places, minutes, 150), 28j, 8)


def crossing(places, minutes):
    """In a straight line through the ring's centre."""
    return ring(places) + 1.8 * spot(places, (minutes / 200 - 0.5) * (50 - 40j))


def flickering(places, minutes):
    """Spots that come and go where they stand, at angles that follow no order."""
    flares = zip((15, 50, 80, 115, 150, 185), np.radians([20, 200, 110, 330, 150, 60]), strict=True)
    return ring(places) + sum(
        1.8 * spot(minutes, peak, 13) * spot(places, 25 * np.exp(1j * angle)) for peak, angle in flares
    )


def steady_ring(places, minutes):
    return ring(places, 26, 8, 0.4 + 0.2j) + 0.7 * spot(places, -20 + 15j) + 0 * minutes


def steady_disk(places, minutes):
    return disk(places, 0 * minutes + 40)


# Each sky with its period in minutes, which is negative from north through west, and None if nothing turns.
NIGHTS: dict[Sky, float | None] = {
    fast_spot: 40,
    slow_crescent: -180,
    two_spots: -60,
    spirals: 95,
    disk: -120,
    double: 150,
    crossing: None,
    flickering: None,
    steady_ring: None,
    steady_disk: None,
}


def draw(sky: Sky, truth: h5py.File) -> tuple[np.ndarray, np.ndarray]:
    """The movie at the times of `truth`, and the offsets of its rows to the north and its columns to the east."""
    pixels, minutes = truth["I"].shape[1], 60 * (truth["times"][:] - truth["times"][0])
    axis_rad = ((pixels - 1) / 2 - np.arange(pixels)) * float(truth["header"].attrs["psize"])
    movie = sky((axis_rad[:, None] + 1j * axis_rad) / RAD_PER_UAS, minutes[:, None, None])
    return movie * FLUX_JY / movie.sum((1, 2)).mean(), axis_rad


def corruption(days: np.ndarray, instant: np.ndarray, baseline: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Half of each amplitude's variance lasts for the night and half for a scan. Phases are new at every time."""
    scan = np.r_[0, np.cumsum(np.diff(days) > 90 / 86400)]
    first, second = np.divmod(baseline, 256)
    size = max(first.max(), second.max()) + 1
    amplitudes = random.normal(0, GAIN_ERROR / np.sqrt(2), (scan[-1] + 2, size))
    gains = np.exp(amplitudes[-1] + amplitudes[scan] + 2j * np.pi * random.random((len(days), size)))
    non_closing = random.normal(0, NON_CLOSING, (size, size, 2)) @ [1, 1j]
    return gains[instant, first] * gains[instant, second].conj() * (1 + non_closing[first, second])


def write_night(sky: Sky, folder: Path, random: np.random.Generator) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("truth.h5", "night.uvfits"):
        shutil.copyfile(LIKE / name, folder / name)
    with h5py.File(folder / "truth.h5", "r+") as truth:
        movie, axis_rad = draw(sky, truth)
        truth["I"][:] = movie
    with fits.open(folder / "night.uvfits", "update") as file:
        groups, frequency_hz = file[0].data, file[0].header["CRVAL4"]
        uv = np.c_[groups.par("UU---SIN"), groups.par("VV---SIN")].astype(float) * frequency_hz
        days, instant = np.unique(groups.par("DATE"), return_inverse=True)
        east, north = np.exp(2j * np.pi * uv.T[..., None] * axis_rad)
        vis = np.einsum("mr,mrc,mc->m", north, movie[instant], east) * SGRA.blur(uv, frequency_hz)
        vis *= corruption(days, instant, groups.par("BASELINE").astype(int), random)
        hands = groups.data[:, 0, 0, 0, 0, :2]
        vis += random.normal(size=(len(vis), 2)) @ [1, 1j] / np.sqrt(hands[..., 2].sum(1))
        hands[..., 0], hands[..., 1] = vis.real[:, None], vis.imag[:, None]
    shutil.copyfile(LIKE / "campaign.yaml", folder / "campaign.yaml")


def claim(true: float, low: float, high: float) -> str:
    """What an interval says of the sense of rotation. Without one, its ends are not numbers."""
    if not (low > 0 or high < 0):
        return "none"
    return "right" if true * low > 0 else "WRONG"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(sky.__name__ for sky in NIGHTS))
    parser.add_argument("--preset", default="default")
    parser.add_argument("--seed", type=int, default=0, help="of the fit; the data are always the same")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - {sky.__name__ for sky in NIGHTS}:
        parser.error(f"There is no night called {min(unknown)}.")
    head("night", "true (deg/day)", "found", "interval", "sense", "flow", "PSNR", "motion", "variable", "sigma")
    for number, (sky, period) in enumerate(NIGHTS.items()):
        if options.names and sky.__name__ not in options.names:
            continue
        folder, out = options.out / sky.__name__, options.out / f"{sky.__name__}-{options.preset}-{options.seed}"
        if not (folder / "campaign.yaml").exists():
            write_night(sky, folder, np.random.default_rng(8000 + number))
        run([folder / "campaign.yaml"], out, options.preset, options.seed)
        result, scores = uvmovie.open(out), outside("score").score_files(folder / "truth.h5", out / "movie.h5")
        true, found = 360 * 1440 / period if period else 0, result.measurements.numbers.get("rotation_deg_per_day", {})
        value, low, high = (found.get(key, np.nan) for key in ("value", "low", "high"))
        flow, change = result.checks.get("flow") or {}, result.checks["variability"] or {}
        rotation = f"{true:.0f}", f"{value:.0f}", f"{low:.0f} to {high:.0f}", claim(true, low, high)
        judged = change.get("variable", "not tested"), change.get("sigma", "")
        row(sky.__name__, *rotation, flow.get("chosen", ""), scores["psnr"], scores["motion"], *judged)


if __name__ == "__main__":
    main()
