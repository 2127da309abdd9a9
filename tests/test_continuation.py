"""One more epoch: going on from the saved fit, frozen frames, and when a fresh fit is needed."""

import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch

import uvmovie
from conftest import contents, quick
from uvmovie.api import prepare
from uvmovie.campaign.export import write_uvfits
from uvmovie.model.fields import FieldPrior
from uvmovie.model.forecast import Forecast
from uvmovie.presets import PRESETS
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.compare import psnr
from uvmovie.simulation.observe import draw_sky, observe, write_campaign
from uvmovie.workflow import fitting
from uvmovie.workflow.folder import Folder
from uvmovie.workflow.stages import run_stage
from uvops.shifts import best_shift, shifted

OLD = 5


@pytest.fixture(scope="module", autouse=True)
def with_error_bars():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PRESETS, "quick", replace(PRESETS["quick"], samples=3, evaluations=45))
        yield


class Campaign:
    """Seven calibrated epochs of a jet, of which the first five are published in `out`."""

    def __init__(self, folder):
        random, self.folder = np.random.default_rng(0), folder
        coverage = ARRAYS["vlba"].coverage(30.0 * np.arange(OLD + 2), 0.05)
        grid, self.truth = draw_sky("jet", coverage.uv_distance.max(), np.linspace(0, 0.3, OLD + 2), 0.3, random)
        self.data, self.grid = observe(coverage, grid, self.truth, 0, random), grid
        manifest = write_campaign(folder / "data", self.data, grid, self.truth, False)
        self.files = sorted(manifest.parent.glob("*.uvfits"))
        self.settings = {"calibration": "calibrated", "averaging": "none", "noise_scale": 1}
        self.settings["image"] = {"fov": f"{grid.fov_rad} rad", "pixels": grid.pixels}
        self.out = quick(self.files[:OLD], folder / "out", self.settings).out

    def run(self, count, out, **options):
        return quick(self.files[:count], out, self.settings, **options)

    def plan(self, files, out, settings=None, **options):
        return prepare(files, out, settings=self.settings | (settings or {}), **{"preset": "quick"} | options)

    def epoch(self, frame):
        return self.data.select(self.data.frame == frame)


@pytest.fixture(scope="module")
def campaign(tmp_path_factory, with_error_bars):
    return Campaign(tmp_path_factory.mktemp("monitoring"))


@pytest.fixture
def out(campaign, tmp_path):
    return shutil.copytree(campaign.out, tmp_path / "out", symlinks=True)


def combined(plan):
    for stage, *part in [("ingest",), ("operators",), ("fit", 0), ("combine",)]:
        run_stage(plan, stage, *part)
    torch.set_flush_denormal(False)
    return uvmovie.open(plan.at("movie.h5"))


def test_the_forecast_is_the_prior_given_the_old_frames():
    """Against a regression on draws from the prior itself. The still cancels in differences between frames."""
    prior = FieldPrior.generic(1.0, np.array([0.0, 1, 2.5, 3, 6]), torch.zeros(1, 1, 6, 6).double(), 1, 1)
    random, old, new = torch.Generator().manual_seed(0), np.array([0, 1, 3]), np.array([2, 4])
    draws = torch.cat([prior(torch.randn(prior.size, generator=random).double()) for _ in range(3000)])
    steps = (draws - draws[:, :1]).permute(0, 2, 3, 1).reshape(-1, 5).numpy()
    weights = np.linalg.lstsq(steps[:, old[1:]], steps[:, new])[0]
    forecast, fields = Forecast(prior, old, new), draws[:1, old]
    expected = forecast.expected(fields, fields)[0]
    regressed = steps[:36, old[1:]] @ weights
    np.testing.assert_allclose((expected - fields[:, :1])[0, new].reshape(2, -1).T, regressed, atol=0.06)
    surprise = forecast.surprise(0 * expected, new)
    found = torch.cat([surprise(torch.randn(len(surprise.blank()), generator=random).double()) for _ in range(3000)])
    left = steps[:, new] - steps[:, old[1:]] @ weights
    np.testing.assert_allclose(np.cov(found.transpose(0, 1).reshape(2, -1)), np.cov(left.T), rtol=0.1, atol=0.01)


def test_one_more_epoch_is_as_good_as_a_fresh_fit(campaign, out, tmp_path):
    campaign.run(OLD + 1, out)
    result, truth = uvmovie.open(out), campaign.truth[: OLD + 1]
    assert result.provenance["continued"] == {"frames": list(range(OLD)), "frozen": False}
    assert "continued from a saved one of 5 frames" in result.checks["cures"][0]
    assert campaign.plan(campaign.files[: OLD + 1], out).key == Folder(out, "run").ledger.key

    plan = campaign.plan(campaign.files[: OLD + 1], out, fresh=True)
    assert plan.member_files == campaign.plan(campaign.files[: OLD + 1], tmp_path / "elsewhere").member_files
    fresh = combined(plan)
    assert fresh.provenance["continued"] is None
    assert psnr(truth, result.read("I")) > psnr(truth, fresh.read("I")) - 0.3
    for frames in (slice(OLD), slice(OLD, None)):
        bright = truth[frames] > 0.1 * truth[frames].max()
        error, spread = (result.read("I") - truth)[frames][bright], result.read("I_std")[frames][bright]
        assert 0.4 < spread.mean() / np.sqrt(np.mean(error**2)) < 2.5


def test_frozen_frames_do_not_change_by_a_bit(campaign, out):
    for count in (OLD + 1, OLD + 2):
        with h5py.File(out / "movie.h5") as file:
            before = {name: file[name][:] for name in ("I", "I_std", "samples", "residual")}
        images = {name: digest for name, digest in contents(out).items() if name.endswith(".fits") and "/" in name}
        campaign.run(count, out, freeze=True)
        with h5py.File(out / "movie.h5") as file:
            assert all(np.array_equal(file[name][:][..., :-1, :, :], old) for name, old in before.items())
            assert psnr(campaign.truth[[count - 1]], file["I"][-1:]) > psnr(campaign.truth[:OLD], file["I"][:OLD]) - 2
        assert len(images) >= 3 * (count - 1) and images.items() <= contents(out).items()
    assert uvmovie.open(out).provenance["continued"]["frozen"]

    published = contents(out)
    shutil.rmtree(out / "work/progress")
    for options in ({"freeze": True}, {}):
        campaign.run(OLD + 2, out, **options)
    assert contents(out) == published and not (out / "work/progress").exists()


def test_a_continued_fit_resumes_from_its_checkpoint(campaign, out, monkeypatch):
    plan = campaign.plan(campaign.files[: OLD + 1], out)
    whole = combined(plan).read("samples")
    monkeypatch.setattr(fitting, "CHECKPOINT_INTERVAL_S", 0)
    for stop in (0.3, 0.8):
        with pytest.raises(ZeroDivisionError):
            fitting.fit(plan, lambda share: 1 / (share < stop), 0)  # noqa: B023
    again = campaign.plan(campaign.files[: OLD + 1], out)
    assert again.key == plan.key
    np.testing.assert_array_equal(combined(again).read("samples"), whole)


def test_only_the_same_settings_code_and_files_are_continued(campaign, out, monkeypatch):
    files = campaign.files[: OLD + 1]

    def refused(why, files=files, **options):
        assert campaign.plan(files, out, **options).earlier is None
        with pytest.raises(uvmovie.InputError, match=f"cannot be kept frozen, because .*{why}"):
            campaign.plan(files, out, freeze=True, **options)

    assert campaign.plan(files, out, {"name": "renamed"}).earlier is not None
    for options in ({"seed": 1}, {"preset": "default"}, {"settings": {"systematic_noise": 0.1}}):
        refused("other settings", **options)
    refused("left out", files[1:])
    with monkeypatch.context() as patch:
        patch.setattr("uvmovie.workflow.planning.code_key", lambda module: "newer")
        refused("version")
    shutil.rmtree(out / "work")
    refused("no longer under work/")
    for options in ({"fresh": True, "freeze": True}, {"fresh": "perhaps"}):
        with pytest.raises(uvmovie.InputError, match="fresh"):
            campaign.plan(files, out, **options)


def far_light(data, fov_rad):
    return replace(data, correlations=data.correlations + 0.03 * np.exp(2j * np.pi * data.uv[:, :1] * 1.3 * fov_rad))


def scrambled(data, fov_rad):
    return replace(data, correlations=data.correlations * np.random.default_rng(0).normal(1, 0.3, (len(data), 1)))


def longer(data, fov_rad):
    return replace(data, uv=data.uv * 1.5)


@pytest.mark.parametrize(("spoil", "why"), [(far_light, "no room"), (scrambled, "fit badly"), (longer, "longer")])
def test_an_epoch_that_does_not_belong_gets_a_fresh_fit_or_a_refusal(campaign, out, tmp_path, spoil, why):
    write_uvfits(path := tmp_path / "new.uvfits", spoil(campaign.epoch(OLD), campaign.grid.fov_rad), "")
    plan = campaign.plan([*campaign.files[:OLD], path], out, freeze=True)
    run_stage(plan, "ingest")
    with pytest.raises(uvmovie.InputError, match=f"cannot be kept frozen, because .*{why}"):
        run_stage(plan, "operators")
    if spoil is far_light:
        result = combined(campaign.plan([*campaign.files[:OLD], path], out))
        assert result.provenance["continued"] is None and "not continued" in result.checks["cures"][0]


def test_an_earlier_epoch_with_another_station_joins_a_self_calibrated_fit(tmp_path):
    random, coverage = np.random.default_rng(1), ARRAYS["vlba"].coverage(30.0 * np.arange(4), 0.05)
    coverage = coverage.select((coverage.frame == 0) | (coverage.pairs != 1).all(1))
    grid, truth = draw_sky("jet", coverage.uv_distance.max(), np.linspace(0, 0.2, 4), 0.3, random)
    truth[0] *= 1.5
    manifest = write_campaign(tmp_path / "data", observe(coverage, grid, truth, 0.05, random), grid, truth, True)
    first = manifest.with_name("epoch0000.uvfits").rename(tmp_path / "epoch0000.uvfits")
    quick(manifest, tmp_path / "out")
    before = uvmovie.open(tmp_path / "out")
    frames = before.read("I")
    assert "FD" not in before.checks["gains"]
    first.rename(manifest.with_name(first.name))
    result = combined(prepare(manifest, tmp_path / "out", preset="quick", freeze=True))
    np.testing.assert_array_equal(result.read("I")[1:], frames)
    new = result.read("I")[0].astype(float)
    shift, beam_pixels = best_shift(truth[0], new), 1 / coverage.uv_distance.max() / grid.pixel_rad
    assert "FD" in result.checks["gains"] and np.hypot(*shift - best_shift(truth[1:], frames)) < 0.1 * beam_pixels
    # The new frame is 1.5 times as bright as the rest, which its gains must not take up.
    assert new.sum() == pytest.approx(truth[0].sum(), rel=0.05)
    assert psnr(truth[:1], shifted(new, shift)[None]) > 43


def test_a_date_in_three_bands_joins_each_of_their_movies(tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], samples=0, evaluations=25, sketches=64))
    monkeypatch.setattr("uvmovie.imaging.member.BAND_ROUNDS", 4)
    manifest = uvmovie.simulate("jet-bands", tmp_path / "data", frames=3, gains=0.03)
    last = [path.rename(tmp_path / path.name) for path in sorted(manifest.parent.glob("*.uvfits"))[-3:]]
    out = quick(manifest, tmp_path / "out").out
    for path in last:
        path.rename(manifest.with_name(path.name))
    plan = prepare(manifest, out, preset="quick", freeze=True)
    combined(plan)
    for name in ("8.4GHz.h5", "15.4GHz.h5", "23.8GHz.h5"):
        old, new = (uvmovie.open(folder / "bands" / name) for folder in (out, plan.staged("combine")))
        np.testing.assert_array_equal(new.read("I")[:2], old.read("I"))
        truth = manifest.with_name(f"truth-{name}")
        assert uvmovie.compare(truth, new)["psnr"] > uvmovie.compare(truth, old)["psnr"] - 1
