"""A small polarised jet in three bands, and the score of its rotation measure. The benchmark uses it too."""

import h5py
import numpy as np
from scipy import ndimage

from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.observe import write_jet
from uvmovie.simulation.skies import grid_of
from uvmovie.simulation.spectral import jet_on
from uvops.shifts import best_shift


def campaign(folder, seed, epochs=2, scan_minutes=37):
    """The manifest of VLBA data at 8.4, 15.4 and 23.8 GHz, with 5% errors of gain and 2% of leakage."""
    array, random = ARRAYS["vlba"], np.random.default_rng(seed)
    data = array.coverage_in_bands(np.arange(epochs) * array.cadence_days, scan_minutes / 1440)
    grid, progress = grid_of(18, data.uv_distance.max(), 64), np.linspace(0, 0.3, epochs)
    folder.mkdir(parents=True, exist_ok=True)
    return write_jet(folder, data, jet_on(grid, np.array(array.bands_hz), progress, 2, True, random), 0.05, random)


def true_maps(folder, result):
    """The screen's rotation measure and the intrinsic angle, unblurred, and moved onto the result's centre."""
    with h5py.File(folder / "truth.h5") as truth:
        shift = (0, *best_shift(result.read("I"), truth["I"][()]))
        maps = truth["rotation_measure"][()], np.exp(2j * np.radians(truth["intrinsic_angle"][()]))
    measure, turn = (ndimage.shift(values, shift, order=1, mode="nearest") for values in maps)
    return measure, np.angle(turn, deg=True) / 2


def misses(folder, result):
    """The errors of the rotation measure and of the angle, (T, N, N) each, and which pixels are shown."""
    measure, angle = true_maps(folder, result)
    shown = np.isfinite(np.asarray(result.rotation_measure))
    return result.read("rotation_measure") - measure, (result.read("intrinsic_angle") - angle + 90) % 180 - 90, shown
