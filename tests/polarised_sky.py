"""A turning polarisation pattern, observed by ehtim through imperfect feeds. The benchmark uses it too."""

import contextlib
import io
from pathlib import Path

import numpy as np

UAS = np.pi / 180 / 3600e6
# Position in metres, SEFD in Jy, the elevation's share of the feed rotation, and the feed's angle in degrees.
STATIONS = {
    "AA": ((2225061, -5440057, -2481681), 90, 0, 0),
    "AP": ((2225040, -5441198, -2479303), 3500, 1, 0),
    "AZ": ((-1828796, -5054407, 3427865), 5000, 1, 0),
    "JC": ((-5464585, -2493001, 2150654), 6000, 0, 0),
    "LM": ((-768716, -5988507, 2063355), 600, -1, 0),
    "PV": ((5088968, -301681, 3825012), 1400, -1, 0),
    "SM": ((-5464555, -2492928, 2150797), 4900, -1, 45),
}


def turning_sky(frames, fraction=0.3, circular=0.0, pixels=32, fov_uas=144):
    """Stokes frames (4, T, N, N): a lopsided ring and a knot, under a spiral of ticks that turns 90 degrees in all."""
    offsets = ((pixels - 1) / 2 - np.arange(pixels)) * fov_uas / pixels
    places, time = offsets[:, None] + 1j * offsets, np.linspace(0, 1, frames)[:, None, None]
    azimuth = np.angle(places)
    total = np.exp(-0.5 * ((np.abs(places) - 21) / 5.5) ** 2) * (1 + 0.5 * np.cos(azimuth - 2.6 - 0.8 * time))
    total += 0.6 * np.exp(-0.5 * (np.abs(places - 14 - 24j) / 6) ** 2)
    total *= 0.7 / total.sum((1, 2), keepdims=True)
    angle = azimuth + 0.6 + np.pi / 2 * time + 0.5 * np.sin(azimuth + 1)
    linear = total * fraction * (1 + 0.5 * np.cos(azimuth - 4)) * np.exp(2j * angle)
    return np.stack([total, linear.real, linear.imag, total * circular * np.sin(azimuth - 0.5)])


def observe(ehtim, stokes, seed=0, leakage=0.05, gains=0.1, rotated=False, nasmyth=True, step_s=1200, fov_uas=144):
    """One Obsdata and Image for each frame, and each station's true leakages. `rotated` leaves feed rotation in."""
    random, table = np.random.default_rng(seed), np.zeros(len(STATIONS), ehtim.const_def.DTARR)
    true = leakage * np.exp(2j * np.pi * random.random((len(STATIONS), 2)))
    for row, (name, (position, sefd, elevation, angle)), (right, left) in zip(
        table, STATIONS.items(), true, strict=True
    ):
        row["site"], row["x"], row["y"], row["z"], row["sefdr"], row["sefdl"] = name, *position, sefd, sefd
        row["dr"], row["dl"], row["fr_par"], row["fr_elev"], row["fr_off"] = (
            right,
            left,
            1,
            elevation * nasmyth,
            angle * nasmyth,
        )
    observations, images = [], []
    with contextlib.redirect_stdout(io.StringIO()):
        for day, (total, *polarised) in enumerate(stokes.swapaxes(0, 1)):
            size = fov_uas * UAS / len(total)
            image = ehtim.image.Image(total, size, 12.5137, 12.3911, rf=230e9, source="sim", mjd=57848 + day)
            image.pulse = ehtim.observing.pulses.deltaPulse2D
            for name, frame in zip("QUV", polarised, strict=True):
                image.add_pol_image(frame, name)
            errors = {"ampcal": not gains, "phasecal": not gains, "gain_offset": gains, "gainp": gains / 2}
            errors |= {"dcal": False, "dterm_offset": 0.0, "frcal": not rotated, "seed": 1000 * seed + day + 1}
            np.random.seed(errors["seed"])
            array = ehtim.array.Array(table.copy())
            observations.append(
                image.observe(array, 60, step_s, 0, 12, 2e9, ttype="direct", jones=True, verbose=False, **errors)
            )
            images.append(image)
    return observations, images, dict(zip(STATIONS, true, strict=True))


def save(observations, folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder, f"day{day:02}.uvfits") for day in range(len(observations))]
    with contextlib.redirect_stdout(io.StringIO()):
        for observation, path in zip(observations, paths, strict=True):
            observation.save_uvfits(str(path))
    return paths


def correlation(truth, found):
    """Of Q + iU, as the mean over frames, after the one shift that best aligns total intensity. Angles must agree."""
    frequencies = np.fft.fftfreq(truth.shape[-1])
    cross = (np.fft.fft2(truth[0]) * np.fft.fft2(found[0]).conj()).sum(0)
    steps = np.arange(-8, 8, 0.05)
    waves = np.exp(2j * np.pi * np.outer(steps, frequencies))
    down, right = np.unravel_index((waves @ cross @ waves.T).real.argmax(), (len(steps),) * 2)
    moved = np.fft.ifft2(np.fft.fft2(found[1] + 1j * found[2]) * np.outer(waves[down], waves[right]).conj())
    true = truth[1] + 1j * truth[2]
    norms = np.linalg.norm(true, axis=(1, 2)) * np.linalg.norm(moved, axis=(1, 2))
    return float(np.mean((true * moved.conj()).real.sum((1, 2)) / norms))
