"""Movie files that are drawn and not fitted, so that every answer is known. Places are north + i east in mas."""

import json
from types import SimpleNamespace

import numpy as np
from scipy.ndimage import gaussian_filter

import uvmovie
from uvmovie.analysis.beam import Beam
from uvmovie.analysis.quantities import MAS
from uvmovie.products.moviefile import create_movie
from uvops.grid import Grid

GRID, BEAM = Grid(96, 9.6 * MAS), Beam(0.8 * MAS, 0.55 * MAS, 20.0)
PLACES = np.add.outer(GRID.offsets_rad, 1j * GRID.offsets_rad) / MAS
YEARS = np.array([0, 0.3, 0.55, 0.9, 1.2, 1.5])
CORE, AXIS = 2.5 - 1.0j, np.exp(1j * np.radians(160))
# Each knot's distance in the first frame, its speed in mas a year, and its flux.
KNOTS = [(1.0, 0.8, 0.25), (3.0, 1.1, 0.1)]


def write(path, frames, days, grid=GRID, beam=BEAM, frequency_hz=15e9, checks=None, provenance=None, **datasets):
    source = SimpleNamespace(name="test", ra_deg=187.7, dec_deg=60.0, equinox=2000.0)
    path = path if path.suffix else path / "movie.h5"
    with create_movie(
        path, source, grid, 58000 + np.asarray(days, float), frequency_hz, beam, provenance or {}
    ) as file:
        file["I"] = np.asarray(frames, np.float32)
        file.update(datasets | ({"checks": json.dumps(checks)} if checks else {}))
    return uvmovie.open(path)


def gaussian(place, fwhm):
    shape = np.exp(-4 * np.log(2) * np.abs(PLACES - place) ** 2 / fwhm**2)
    return shape / shape.sum()


def cone(opening_deg=20, core=CORE):
    """Its FWHM across grows as that of a cone with this full opening angle."""
    along = (PLACES - core) / AXIS
    reach = along.real.clip(0.3)
    fwhm = 2 * np.tan(np.radians(opening_deg) / 2) * reach
    shape = np.exp(-4 * np.log(2) * (along.imag / fwhm) ** 2 - reach / 2.5) / fwhm * (along.real > 0)
    return shape / shape.sum()


def jet(years=YEARS, knots=KNOTS, core=CORE):
    """A flickering core, a steady cone, and knots of FWHM 0.4 mas."""
    frames = 0.3 * cone() + (1 + 0.2 * np.sin(5 * years))[:, None, None] * gaussian(core, 0.1)
    for start, speed, flux in knots:
        frames += flux * np.array([gaussian(CORE + (start + speed * year) * AXIS, 0.4) for year in years])
    return frames


def noise(shape, rms, seed=0):
    """Correlated over about a beam."""
    field = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2, axes=(-2, -1), mode="wrap")
    return (field * rms / field.std()).astype(np.float32)


def outflow(mas_per_year):
    velocity = mas_per_year * MAS / 365.25 * np.exp(1j * np.angle(PLACES - CORE))
    return np.array([velocity.imag, velocity.real])


def full_jet(folder, level="good"):
    """A jet with all that a result can hold but polarisation. Its core lies 0.3 mas downstream at 8 GHz."""
    frames, days, count = jet(), 365.25 * YEARS, len(YEARS)
    random = np.random.default_rng(0)

    def samples(movie):
        return (movie * (1 + noise((4, *movie.shape), 0.03))).astype(np.float32)

    for name, frequency, core in (("8GHz", 8e9, CORE + 0.3 * AXIS), ("15GHz", 15e9, CORE)):
        write(
            folder / f"bands/{name}.h5", jet(core=core), days, frequency_hz=frequency, samples=samples(jet(core=core))
        )
    chi2 = {"all": 1.31, "judged": 1.12, "outlier_share": 0.001, "by_product": {"visibility": 1.31}, "held_out": 1.2}
    chi2 |= {"by_frame": [1.1 + 0.1 * k for k in range(count)], "by_station": {"BR": 1.0, "$x{": 1.4}}
    checks = {
        "verdict": {"level": level, "headline": "A headline.", "findings": [{"text": "A <b>finding</b>."}]},
        "chi2": chi2,
        "systematic_noise": 0.003,
        "cures": ["The field was doubled."],
        "residual": {"peak_sigma": 4.2, "rms_jy": 3e-4},
        "epochs": [{"files": [f"a_rather_long_name_of_a_file_{k}.uvfits"]} for k in range(count)],
        "model": [{"part": "sky", "name": "flow", "equation": "log I = s + moved[G(z)]", "settings": {"rank": "4"}}],
        "flow": {
            "chosen": "outflow",
            "candidates": [{"name": "none", "log_evidence": -50}, {"name": "outflow", "log_evidence": -8}],
        },
        "bands": [
            {"frequency_hz": nu * 1e9, "file": f"bands/{nu}GHz.h5", "chi2": 1.0, "flux_scale_error": 0.05}
            for nu in (15, 8)
        ],
    }
    distance = np.abs(PLACES - CORE)
    plotted = {"visibilities": random.uniform(1, 3, (200, 5)) * [1e8, 1e8, 1, 1, 1], "closure_phases": np.zeros((0, 3))}
    plotted["gains"] = np.c_[58000 + np.repeat(days, 4), np.tile([0, 1], 2 * count), random.normal(1, 0.05, 4 * count)]
    return write(
        folder,
        frames,
        days,
        checks=checks,
        provenance={
            "versions": {"uvmovie": "0"},
            "preset": "default",
            "seed": 0,
            "inputs": [{"file": "a", "sha256": "f" * 64}],
        },
        samples=samples(frames),
        I_std=0.03 * frames,
        residual=noise(frames.shape, 3e-4),
        beams=[(BEAM.major_rad * (1 + 0.05 * k), BEAM.minor_rad, 20 + k) for k in range(count)],
        velocity=outflow(0.9),
        velocity_std=np.ones((2, *PLACES.shape)) * np.where(distance < 4, 0.1, 1) * MAS / 365.25,
        spectral_index=np.broadcast_to(0.4 - 0.3 * distance, frames.shape),
        spectral_index_std=np.broadcast_to(0.02 + 0.07 * distance, frames.shape),
        **{f"plotted/{name}": table for name, table in plotted.items()},
    )
