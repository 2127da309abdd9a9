"""What a fit says of change: the flow that it chooses, the decoder that draws it, and whether there is any."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch

from campaigns import campaign, fitted, member, written
from uvmovie.imaging.motion import variability_sigma
from uvmovie.model.decoder import DeepDecoder
from uvmovie.model.pattern import ARCHITECTURE
from uvmovie.presets import PRESETS
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.observe import observe
from uvops.grid import RAD_PER_UAS, Grid

FRAMES, RADIUS_UAS = 10, 22


def turning_spot(folder, deg_per_day):
    """On a ring. North is up and east to the left, so a positive rate is anticlockwise."""
    north, east = 4 * (15.5 - np.indices((32, 32)))
    angles = np.radians(40 + deg_per_day * np.arange(FRAMES))[:, None, None]
    apart = np.hypot(north - RADIUS_UAS * np.cos(angles), east - RADIUS_UAS * np.sin(angles))
    movie = np.exp(-((np.hypot(north, east) - RADIUS_UAS) ** 2) / 50) + 2 * np.exp(-(apart**2) / 70)
    grid, movie = Grid(32, 128 * RAD_PER_UAS), 0.6 * movie / movie[0].sum()
    data = observe(ARRAYS["eht2017"].coverage(np.arange(float(FRAMES))), grid, movie, 0, np.random.default_rng(0))
    return fitted(written(folder / "data", data, grid, movie, False), folder / "out")


@pytest.fixture(scope="module", params=[30, -45])
def turning(request, tmp_path_factory):
    return request.param, turning_spot(tmp_path_factory.mktemp("turning"), request.param)


def test_a_spot_that_turns_gives_its_sense_and_rate(turning):
    rate, result = turning
    flow, found = result.checks["flow"], result.measurements.numbers["rotation_deg_per_day"]
    assert flow["chosen"].endswith("north through east" if rate > 0 else "north through west")
    assert found["value"] == pytest.approx(rate, rel=0.15)
    assert found["low"] < rate < found["high"] and found["low"] * found["high"] > 0
    with h5py.File(result.path) as file:
        east, north = file["velocity"][:, 10, 15:17].mean(1) / RAD_PER_UAS
    assert east == pytest.approx(RADIUS_UAS * np.radians(rate), rel=0.15) and abs(north) < 0.15 * abs(east)


def test_the_decoder_holds_most_of_the_change_and_is_saved_with_its_latents(turning):
    _, result = turning
    assert result.checks["decoder_share"] > 0.5
    with h5py.File(result.path) as file:
        saved = {name: torch.tensor(values[()]) for name, values in file["members/0"].items()}
    decoder, latents = DeepDecoder(len(saved["analysis"]), ARCHITECTURE), saved["latents.mean"]
    decoder.load_state_dict({name: saved[f"decoder.{name}"] for name in decoder.state_dict()})
    assert len(latents) == len(saved["latents.factor"]) == FRAMES
    assert decoder(latents).isfinite().all()


def test_a_spot_that_stays_has_no_flow(tmp_path):
    result = turning_spot(tmp_path, 0)
    found = result.measurements.numbers["rotation_deg_per_day"]
    assert result.checks["flow"]["chosen"] == "none" and found["low"] <= 0 == found["value"] <= found["high"]


def test_a_still_source_is_not_called_variable(tmp_path):
    result = fitted(campaign(tmp_path / "data", "still", 3, 0.1), tmp_path / "out", "default", image={"pixels": 32})
    frames = result.read("I")
    assert not result.checks["variability"]["variable"]
    assert np.linalg.norm(frames - frames.mean(0)) < 0.08 * np.linalg.norm(frames)


def test_change_is_seen_where_the_empty_sky_underflows(small_campaign, tmp_path):
    one = member(small_campaign, tmp_path, PRESETS["quick"], image={"pixels": 32})
    state = one.run()
    estimate = state.picture.estimate
    dark = estimate.prior.mean.clone()
    dark[..., :2, :] -= 200
    picture = replace(state.picture, estimate=replace(estimate, prior=replace(estimate.prior, mean=dark)))
    assert picture.images.min() == 0
    assert variability_sigma(picture, one.array, state.flows, one.recipe.flow_points) > 10
