"""Whole runs on skies whose truth is known."""

import json
from dataclasses import replace

import numpy as np
import pytest

import uvmovie
from campaigns import campaign, fitted, member, written
from conftest import quick
from uvmovie.presets import EQUIVARIANT_STEPS, PRESETS
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.observe import draw_sky, observe


def test_default_finds_a_moving_spot_through_gains_with_honest_errors(tmp_path, ehtim):
    manifest = campaign(tmp_path / "data", "hotspot", 4, 0.1)
    result = uvmovie.run(manifest, tmp_path / "out", quiet=True)
    scores = uvmovie.compare(manifest.parent, result)
    assert scores["psnr"] > 30 and scores["motion"] > 0.85
    assert scores["coverage"] > 0.85 and scores["width"] < 2
    assert result.checks["verdict"]["level"] == "good" and result.checks["variability"]["variable"]
    assert result.samples.shape == (12, 4, 64, 64) and result.ring["diameter_low"].unit == "uas"
    assert len(result.checks["members"]) >= 2
    assert json.loads((tmp_path / "out/fit.json").read_text()) == result.checks

    # Once self-calibrated, the data agree with the movie without any gains, as ehtim sees it.
    calibrated = ehtim.obsdata.load_uvfits(str(sorted((tmp_path / "out/selfcal").glob("*.uvfits"))[0]))
    image = result.to_ehtim().get_frame(0)
    image.pulse = ehtim.observing.pulses.deltaPulse2D
    assert calibrated.chisq(image, dtype="vis", ttype="direct") < 1.2


def test_a_disk_grows_no_hole_and_quick_claims_no_errors(tmp_path, monkeypatch):
    # Small campaigns choose the DFT, so this fit is the one that goes through the NUFFT.
    monkeypatch.setattr("uvops.fourier.choose_backend", lambda *_: "nufft")
    result = fitted(campaign(tmp_path / "data", "disk", 4, 0.1), tmp_path / "out")
    assert result.read("I")[:, 30:34, 30:34].mean() > 0.6 * result.read("I").mean(0).max()
    assert result.ring is None and "I_std" not in result and result.provenance["fourier"] == "nufft"


def test_outliers_cost_little(tmp_path):
    spoils = {"clean": None, "spoilt": lambda data, random: 20 * (random.random(len(data)) < 0.01)}
    scores = {}
    for name, spoil in spoils.items():
        manifest = campaign(tmp_path / name, "black-hole", 8, 0, spoil)
        scores[name] = uvmovie.compare(manifest.parent, fitted(manifest, tmp_path / f"{name}-out"))
    assert scores["spoilt"]["psnr"] > scores["clean"]["psnr"] - 0.5


def test_the_paper_preset_learns_from_the_data(small_campaign, tmp_path):
    state = member(small_campaign, tmp_path, replace(PRESETS["paper"], decoder_steps=300), image={"pixels": 32}).run()
    truth = uvmovie.open(small_campaign.with_name("truth.h5")).read("I").reshape(3, 32, 2, 32, 2).sum((2, 4))
    assert state.network.latents.factor.shape == (3, 40, 40)
    assert np.corrcoef(state.fit.frames(0).ravel(), truth.ravel())[0, 1] > 0.9


def test_equivariant_imaging_learns_from_a_campaign_and_refuses_unknown_gains(small_campaign, tmp_path, monkeypatch):
    monkeypatch.setitem(EQUIVARIANT_STEPS, "quick", 160)
    quick(small_campaign, tmp_path, {"method": "Equivariant"})
    result = uvmovie.open(tmp_path)
    assert uvmovie.compare(small_campaign.parent, result)["correlation"] > 0.9
    assert "I_std" not in result and (tmp_path / "movie.mp4").exists()
    with pytest.raises(uvmovie.InputError, match="unknown station gains"):
        uvmovie.run(small_campaign, tmp_path, settings={"method": "equivariant", "calibration": "uncalibrated"})


def test_a_core_that_brightens_stays_in_place_and_no_glow_hides_the_jet(tmp_path):
    random, coverage = np.random.default_rng(1), ARRAYS["vlba"].coverage(100 * np.arange(3.0))
    coverage = coverage.select(coverage.uv_distance > 0.15 * coverage.uv_distance.max())
    grid, movie = draw_sky("jet", coverage.uv_distance.max(), np.linspace(0, 0.3, 3), 1.0, random)
    movie *= 1 + np.array([1.0, 3, 6])[:, None, None] * (movie > 0.5 * movie.max())
    manifest = written(tmp_path / "data", observe(coverage, grid, movie, 0.03, random), grid, movie, True)
    result = fitted(manifest, tmp_path / "out")
    found, true = (
        np.array([np.unravel_index(frame.argmax(), frame.shape) for frame in one.blurred().compute()])
        for one in (result, uvmovie.open(manifest.with_name("truth.h5")))
    )
    assert np.ptp(found - true, axis=0).max() <= 1
    assert uvmovie.compare(manifest.parent, result)["flux"] == pytest.approx(1, abs=0.15)


def test_m87_has_its_ring(shared, tmp_path):
    quick("m87-2017", tmp_path, data_dir=shared / "data")
    result = uvmovie.open(tmp_path)
    ring = result.ring
    assert ((ring["diameter"].value > 38) & (ring["diameter"].value < 44)).all()
    assert 130 < ring["angle"][0].value < ring["angle"][-1].value - 5 < 180


def test_two_writers_of_one_observation_give_one_image(shared, tmp_path):
    first, second = (
        fitted(shared / "data/writers" / name, tmp_path / name, image={"fov": "3 mas", "pixels": 96})
        for name in ("aips-3c273.UVP", "smili-3c273-stokes-i.uvfits")
    )
    assert np.corrcoef(first.blurred().compute().ravel(), second.blurred().compute().ravel())[0, 1] > 0.999
    np.testing.assert_allclose(first.to_ehtim().frames[0], first.read("I").ravel())
