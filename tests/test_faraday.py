"""Faraday rotation, and the jet that is simulated in several bands."""

import csv

import h5py
import numpy as np
import pytest
from astropy.io import fits

import faraday_jet
import uvmovie
import writer
from conftest import quick
from uvmovie.analysis.faraday import fit_rotation
from uvmovie.campaign.bandwidth import bandwidths_hz
from uvmovie.campaign.manifest import parse_manifest

GHZ = np.array([8.4, 15.4, 23.8])


def fitted(measure, sigma_deg, ghz=GHZ, angle=0.7):
    """Of 2000 noisy draws of the angles, each known modulo pi."""
    squares, sigma = (0.299792458 / np.array(ghz)) ** 2, np.radians(sigma_deg)
    angles = angle + measure * squares[:, None] + np.random.default_rng(0).normal(0, sigma, (len(ghz), 2000))
    return fit_rotation(angles % np.pi, np.full(angles.shape, sigma**2), squares)


@pytest.mark.parametrize("measure", [0, 900, -2500, 5000])
def test_wraps_are_undone_and_the_errors_are_those_of_a_straight_line(measure):
    found, error, angle, angle_error = fitted(measure, 2)
    line = np.polyfit((0.299792458 / GHZ) ** 2, np.zeros(3), 1, w=np.full(3, 1 / np.radians(2)), cov="unscaled")[1]
    assert np.abs(found - measure).max() < 200 and np.abs(angle - 0.7).max() < 0.15
    np.testing.assert_allclose([np.median(error), np.median(angle_error)], np.sqrt(np.diag(line)), rtol=0.01)


def test_the_error_spans_wraps_that_fit_about_equally():
    found, error, *_ = fitted(2000, 14)
    wrong = np.abs(found - 2000) > 1400
    assert wrong.mean() > 0.05 and np.median(error[wrong]) > 1400
    assert np.mean(np.abs(found - 2000) < 2 * error) > 0.95


def test_two_bands_give_the_least_rotation_and_an_error_that_spans_the_next():
    found, error, *_ = fitted(500, 1, GHZ[::2])
    assert np.abs(found - 500).max() < 100 and error.min() > 2000


def test_bandwidth_sums_the_ifs_of_each_band_once(tmp_path):
    path = writer.write(tmp_path / "a.uvfits", offsets=(0, 1e9, 2e9))
    each = fits.getdata(path, "AIPS FQ")["CH WIDTH"].ravel() * fits.getdata(path).data.shape[-3]
    bands_hz, manifest = writer.FREQUENCY * np.array([0.5, 1]), parse_manifest({"files": "x"}, "m")
    np.testing.assert_allclose(bandwidths_hz([[path, path], [path]], manifest, bands_hz), [0, each.sum()])


def test_simulated_bands_are_each_centred_on_their_own_core(ehtim, tmp_path):
    uvmovie.simulate("jet-bands", tmp_path / "a", frames=1, gains=0.01)
    truths = [uvmovie.open(tmp_path / f"a/truth-{ghz}GHz.h5") for ghz in GHZ]
    with h5py.File(tmp_path / "a/truth.h5") as file:
        cores = file["cores_rad"][()]
    steps = np.linalg.norm(np.diff(cores, axis=0), axis=1)
    assert steps[0] > steps[1] > truths[0].grid.pixel_rad
    low, _, high = (truth.read("I")[0] for truth in truths)
    assert high.max() > low.max() and np.median((high / (low + 1e-30))[low > 1e-4]) < (GHZ[2] / GHZ[0]) ** -0.6
    for band, (truth, core) in enumerate(zip(truths, cores, strict=True)):
        seen = ehtim.obsdata.load_uvfits(str(tmp_path / f"a/epoch{band:04}.uvfits")).data[::20]
        east, north = (truth.grid.offsets_rad - offset for offset in core)
        down, across = np.exp(2j * np.pi * np.outer(seen["v"], north)), np.exp(2j * np.pi * np.outer(seen["u"], east))
        assert np.abs(((down @ truth.read("I")[0]) * across).sum(1) - seen["vis"]).max() < 0.1

    for sky in ("jet-faraday", "double"):
        uvmovie.simulate(sky, tmp_path / sky, like=tmp_path / "a/campaign.yaml")
        again = [uvmovie.open(tmp_path / sky / f"truth-{ghz}GHz.h5") for ghz in GHZ]
        assert all(("Q" in truth) == (sky == "jet-faraday") for truth in again)
        assert len(list((tmp_path / sky).glob("*.uvfits"))) == 3


def test_a_jet_gives_its_rotation_measure_and_the_leakages_of_each_band(tmp_path):
    quick(faraday_jet.campaign(tmp_path / "in", seed=3, epochs=1), tmp_path / "out")
    result = uvmovie.open(tmp_path / "out")
    measure, angle, shown = faraday_jet.misses(tmp_path / "in", result)
    # The screen spans 3000 rad / m^2, and one wrap is 2800.
    assert shown.sum() > 200 and np.quantile(np.abs(measure[shown]), 0.9) < 500
    assert np.median(np.abs(angle[shown])) < 6
    with h5py.File(tmp_path / "in/truth.h5") as truth, (tmp_path / "out/leakage.csv").open() as file:
        true, rows = truth["leakages"][()], list(csv.DictReader(file))
    columns = [[f"{hand}_leakage_{part}" for part in ("real", "imag")] for hand in ("first", "second")]
    found = np.array([[[float(row[name]) for name in hand] for hand in columns] for row in rows]) @ [1, 1j]
    np.testing.assert_allclose(found.reshape(true.shape), true, atol=0.005)
    assert [float(row["frequency_hz"]) for row in rows[::10]] == pytest.approx(GHZ * 1e9)
    for band, own in zip(result.bands, found.reshape(true.shape), strict=True):
        assert band.leakage["first_leakage_real"].tolist() == own[:, 0].real.tolist()
        assert band.bandwidth_hz == pytest.approx(0.004 * band.frequency_hz)
        assert band.checks["polarisation"]["chi2"]["cross_hands"] < 1.3
