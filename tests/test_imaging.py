"""Whole runs on skies whose truth is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from uvmovie.imaging.trials import variability_sigma
from uvmovie.workflow.problems import load_campaign, pose

import uvmovie
from uvmovie.api import prepare
from uvmovie.campaign.ingest import ingest_epoch
from uvmovie.campaign.manifest import parse_manifest
from uvmovie.imaging.member import Member
from uvmovie.presets import PRESETS
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.observe import draw_sky, observe, write_campaign
from uvmovie.workflow.stages import run_stage


def campaign(folder, sky, frames, gains, spoil=None, claim_calibrated=False):
    random, coverage = np.random.default_rng(5), ARRAYS["eht2017"].coverage(np.arange(float(frames)))
    grid, movie = draw_sky(sky, coverage.uv_distance.max(), np.linspace(0, 1, frames), 0.6, random)
    data = observe(coverage, grid, movie, gains, random)
    if spoil:
        noise = data.sigma * np.exp(2j * np.pi * random.random(len(data)))
        data = replace(data, correlations=(data.vis + spoil(data, random) * noise)[:, None])
    return write_campaign(folder, data, grid, movie, gains > 0 and not claim_calibrated)


def findings(manifest, out, **options):
    verdict = uvmovie.run(manifest, out, preset="quick", quiet=True, **options).checks["verdict"]
    return verdict["level"], {finding["code"]: finding["text"] for finding in verdict["findings"]}


def test_default_finds_a_moving_spot_through_gains_with_honest_errors(tmp_path, ehtim):
    manifest = campaign(tmp_path / "data", "hotspot", 4, 0.1)
    result = uvmovie.run(manifest, tmp_path / "out", quiet=True)
    scores = uvmovie.compare(manifest.parent, result)
    assert scores["psnr"] > 30 and scores["motion"] > 0.85
    assert scores["coverage"] > 0.85 and scores["width"] < 2
    assert result.checks["verdict"]["level"] == "good" and result.checks["variability"]["variable"]
    assert result.samples.shape == (12, 4, 64, 64) and result.ring["diameter_low"].unit == "uas"
    assert json.loads((tmp_path / "out/fit.json").read_text()) == result.checks

    # Once self-calibrated, the data agree with the movie without any gains, as ehtim sees it.
    calibrated = ehtim.obsdata.load_uvfits(str(sorted((tmp_path / "out/selfcal").glob("*.uvfits"))[0]))
    image = result.to_ehtim().get_frame(0)
    image.pulse = ehtim.observing.pulses.deltaPulse2D
    assert calibrated.chisq(image, dtype="vis", ttype="direct") < 1.2


def test_a_still_source_is_not_called_variable(tmp_path):
    result = uvmovie.run(campaign(tmp_path / "data", "still", 3, 0.1), tmp_path / "out", quiet=True)
    frames = result.read("I")
    assert not result.checks["variability"]["variable"]
    assert np.linalg.norm(frames - frames.mean(0)) < 0.08 * np.linalg.norm(frames)


def test_a_disk_grows_no_hole_and_quick_claims_no_errors(tmp_path):
    result = uvmovie.run(campaign(tmp_path / "data", "disk", 4, 0.1), tmp_path / "out", preset="quick", quiet=True)
    assert result.read("I")[:, 30:34, 30:34].mean() > 0.6 * result.read("I").mean(0).max()
    assert result.ring is None and "I_std" not in result


def test_outliers_cost_little(tmp_path):
    spoils = {"clean": None, "spoilt": lambda data, random: 20 * (random.random(len(data)) < 0.01)}
    scores = {}
    for name, spoil in spoils.items():
        manifest = campaign(tmp_path / name, "black-hole", 8, 0, spoil)
        scores[name] = uvmovie.compare(manifest.parent, uvmovie.run(manifest, tmp_path / f"{name}-out", preset="quick"))
    assert scores["spoilt"]["psnr"] > scores["clean"]["psnr"] - 0.5


def test_gains_in_calibrated_data_are_named(tmp_path):
    level, found = findings(campaign(tmp_path / "data", "hotspot", 2, 0.1, claim_calibrated=True), tmp_path / "out")
    assert level == "bad" and "calibration: uncalibrated" in found["uncalibrated"]


@pytest.mark.parametrize("gains", [0, 0.1])
def test_a_small_field_is_named(tmp_path, gains):
    settings = {"image": {"fov": "40 uas", "pixels": 32}}
    level, found = findings(campaign(tmp_path / "data", "hotspot", 2, gains), tmp_path / "out", settings=settings)
    assert level == "bad" and "image.fov to 80 uas" in found["field"]


def test_a_ruined_station_is_named_and_its_flag_mends_the_fit(tmp_path):
    manifest = campaign(tmp_path / "data", "hotspot", 3, 0.1, lambda d, _: 8 * (d.pairs == d.names.index("AZ")).any(1))
    level, found = findings(manifest, tmp_path / "out")
    assert level == "bad" and "flags: [{station: AZ}]" in found["station"]
    assert findings(manifest, tmp_path / "out", settings={"flags": [{"station": "AZ"}]})[0] == "good"


def test_a_ruined_epoch_is_named(tmp_path):
    manifest = campaign(tmp_path / "data", "hotspot", 4, 0.1, lambda data, _: 8 * (data.epoch == 2))
    level, found = findings(manifest, tmp_path / "out")
    start = ingest_epoch([tmp_path / "data/epoch0002.uvfits"], parse_manifest({"files": "x"}, "m"))[0].time_mjd.min()
    assert level == "bad" and f"{uvmovie.units.to_datetime(start):%Y-%m-%d}" in found["epoch"]


def posed(manifest, folder):
    plan = prepare(manifest, folder, settings={"image": {"pixels": 32}})
    run_stage(plan, "ingest")
    run_stage(plan, "operators")
    return pose(*load_campaign(plan)[:2], plan.manifest)


def test_the_paper_preset_learns_from_the_data(small_campaign, tmp_path):
    problem = posed(small_campaign, tmp_path)
    state = Member(problem, replace(PRESETS["paper"], decoder_steps=300), 0, 0).run()
    truth = uvmovie.open(small_campaign.with_name("truth.h5")).read("I").reshape(3, 32, 2, 32, 2).sum((2, 4))
    assert state.work.latents.factor.shape == (3, 40, 40)
    assert np.corrcoef(state.fields.exp().ravel(), truth.ravel())[0, 1] > 0.9


def test_equivariant_imaging_learns_from_a_campaign_and_refuses_unknown_gains(small_campaign, tmp_path):
    result = uvmovie.run(small_campaign, tmp_path, preset="quick", settings={"method": "Equivariant"}, quiet=True)
    assert uvmovie.compare(small_campaign.parent, result)["correlation"] > 0.9
    assert "I_std" not in result and (tmp_path / "movie.mp4").exists()
    with pytest.raises(uvmovie.InputError, match="unknown station gains"):
        uvmovie.run(small_campaign, tmp_path, settings={"method": "equivariant", "calibration": "uncalibrated"})


def test_a_core_that_brightens_stays_in_place_and_no_glow_hides_the_jet(tmp_path):
    random, coverage = np.random.default_rng(1), ARRAYS["vlba"].coverage(100 * np.arange(3.0))
    coverage = coverage.select(coverage.uv_distance > 0.15 * coverage.uv_distance.max())
    grid, movie = draw_sky("jet", coverage.uv_distance.max(), np.linspace(0, 0.3, 3), 1.0, random)
    movie *= 1 + np.array([1.0, 3, 6])[:, None, None] * (movie > 0.5 * movie.max())
    manifest = write_campaign(tmp_path / "data", observe(coverage, grid, movie, 0.03, random), grid, movie, True)
    result = uvmovie.run(manifest, tmp_path / "out", preset="quick", quiet=True)
    found, true = (
        np.array([np.unravel_index(frame.argmax(), frame.shape) for frame in one.blurred().compute()])
        for one in (result, uvmovie.open(manifest.with_name("truth.h5")))
    )
    assert np.ptp(found - true, axis=0).max() <= 1
    assert uvmovie.compare(manifest.parent, result)["flux"] == pytest.approx(1, abs=0.15)


def test_change_is_seen_where_the_empty_sky_underflows(small_campaign, tmp_path):
    problem = posed(small_campaign, tmp_path)
    state = Member(problem, PRESETS["quick"], 0, 0).run()
    dark = state.work.prior.mean.clone()
    dark[..., :2, :] -= 200
    estimate = replace(state.work, prior=replace(state.work.prior, mean=dark))
    assert estimate.fields.exp().min() == 0
    assert variability_sigma(problem, estimate, state.calibration, PRESETS["quick"], torch.Generator()) > 10


def test_m87_has_its_ring(shared, tmp_path):
    result = uvmovie.run("m87-2017", tmp_path, preset="quick", data_dir=shared / "data", quiet=True)
    ring = result.ring
    assert result.provenance["fourier"] == "nufft"
    assert ((ring["diameter"].value > 38) & (ring["diameter"].value < 44)).all()
    assert 130 < ring["angle"][0].value < ring["angle"][-1].value - 5 < 180


def test_two_writers_of_one_observation_give_one_image(shared, tmp_path):
    settings = {"image": {"fov": "3 mas", "pixels": 96}}
    first, second = (
        uvmovie.run(shared / "data/writers" / name, tmp_path / name, preset="quick", settings=settings, quiet=True)
        for name in ("aips-3c273.UVP", "smili-3c273-stokes-i.uvfits")
    )
    assert np.corrcoef(first.blurred().compute().ravel(), second.blurred().compute().ravel())[0, 1] > 0.999
    np.testing.assert_allclose(first.to_ehtim().frames[0], first.read("I").ravel())
