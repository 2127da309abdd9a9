"""What the verdict says of data whose fault is known."""

import numpy as np
import pytest

import uvmovie
from campaigns import campaign, findings, fitted, simulated, thermal_noise, with_vis, written
from uvmovie.campaign.export import write_uvfits
from uvmovie.campaign.ingest import ingest_epoch
from uvmovie.campaign.manifest import parse_manifest
from uvmovie.simulation.arrays import ARRAYS


def test_gains_in_calibrated_data_are_named(tmp_path):
    manifest = campaign(tmp_path / "data", "hotspot", 2, 0.1, claim_calibrated=True)
    level, found = findings(fitted(manifest, tmp_path / "out"))
    assert level == "bad" and "calibration: uncalibrated" in found["uncalibrated"]


@pytest.mark.parametrize("gains", [0, 0.1])
def test_a_small_field_is_named(tmp_path, gains):
    manifest = campaign(tmp_path / "data", "hotspot", 2, gains)
    level, found = findings(fitted(manifest, tmp_path / "out", image={"fov": "40 uas", "pixels": 32}))
    assert level == "bad" and "image.fov to 80 uas" in found["field"]


def test_a_ruined_station_is_named_and_its_flag_mends_the_fit(tmp_path):
    manifest = campaign(tmp_path / "data", "hotspot", 3, 0.1, lambda d, _: 8 * (d.pairs == d.names.index("AZ")).any(1))
    level, found = findings(fitted(manifest, tmp_path / "out"))
    assert level == "bad" and "flags: [{station: AZ}]" in found["station"]
    assert findings(fitted(manifest, tmp_path / "out", flags=[{"station": "AZ"}]))[0] == "good"


def test_a_ruined_epoch_is_named(tmp_path):
    manifest = campaign(tmp_path / "data", "hotspot", 4, 0.1, lambda data, _: 8 * (data.epoch == 2))
    level, found = findings(fitted(manifest, tmp_path / "out"))
    start = ingest_epoch([tmp_path / "data/epoch0002.uvfits"], parse_manifest({"files": "x"}, "m"))[0].time_mjd.min()
    assert level == "bad" and f"{uvmovie.units.to_datetime(start):%Y-%m-%d}" in found["epoch"]


@pytest.mark.parametrize("array", ["vlba", "eht2017"])
@pytest.mark.parametrize("flux_jy", [0, 1])
def test_noise_alone_is_bad_and_a_point_source_good(tmp_path, array, flux_jy):
    coverage = ARRAYS[array].coverage(np.zeros(1))
    vis = flux_jy + thermal_noise(coverage, np.random.default_rng(0))
    write_uvfits(tmp_path / "a.uvfits", with_vis(coverage, vis), "")
    result = fitted(tmp_path / "a.uvfits", tmp_path / "out")
    level, found = findings(result)
    assert (level, "undetected" in found) == (("good", False) if flux_jy else ("bad", True)), found
    assert not flux_jy or result.read("I").sum() == pytest.approx(flux_jy, rel=0.03)


def test_a_jump_in_the_flux_of_one_epoch_is_noted(tmp_path):
    data, grid, movie = simulated("still", 5, 0, np.random.default_rng(2))
    data = with_vis(data, data.vis * np.where(data.epoch == 3, 1.5, 1))
    _, found = findings(fitted(written(tmp_path / "data", data, grid, movie, False), tmp_path / "out"))
    assert f"{uvmovie.units.to_datetime(data.frame_mjd[3]):%Y-%m-%d}" in found["flux_jump"]
    assert "1.5 times" in found["flux_jump"]
