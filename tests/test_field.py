"""Finding the light before the fit."""

from dataclasses import replace

import numpy as np
import pytest

from campaigns import findings, fitted, gaussians, modelled, simulated, thermal_noise, with_vis
from uvmovie.campaign.averaging import average
from uvmovie.campaign.export import write_uvfits
from uvmovie.campaign.visibilities import concatenate
from uvmovie.imaging.components import Components
from uvmovie.imaging.field import find_light
from uvmovie.simulation.arrays import ARRAYS

COVERAGE = ARRAYS["vlba"].coverage(np.zeros(1))
BEAM = 1 / COVERAGE.uv_distance.max()


def test_a_knot_80_beams_away_is_found_with_its_flux_from_a_bare_file(tmp_path):
    knot = BEAM * np.array([-48, 64])
    parts = [([0, 0], 0.1 * BEAM, 1.0), (knot / 60, 0.3 * BEAM, 0.25), (knot, 0.5 * BEAM, 0.04)]
    vis = gaussians(COVERAGE.uv, parts) + thermal_noise(COVERAGE, np.random.default_rng(0))
    write_uvfits(tmp_path / "jet.uvfits", with_vis(COVERAGE, vis), "")
    result = fitted(tmp_path / "jet.uvfits", tmp_path / "out")
    (image,) = result.read("I")
    north, east = (np.unravel_index(image.argmax(), image.shape) - np.indices(image.shape).T).T * result.grid.pixel_rad
    assert image[np.hypot(east - knot[0], north - knot[1]) < 2.5 * BEAM].sum() == pytest.approx(0.04, rel=0.15)
    assert image.sum() == pytest.approx(1.29, rel=0.03) and findings(result)[0] == "good"


def test_a_far_component_is_smeared_as_averaging_smears_it():
    places = BEAM * np.array([[60.0, -35]])
    channels = [replace(COVERAGE, uv=COVERAGE.uv * (1 + step)) for step in np.linspace(-0.002, 0.002, 9)]
    averaged = average(concatenate([with_vis(one, gaussians(one.uv, [(places[0], 0, 1)])) for one in channels]))
    point = Components(places, np.zeros(1), np.ones(1))
    assert np.abs(averaged.vis - point.shapes(averaged.uv)[:, 0]).max() > 0.08
    np.testing.assert_allclose(point.shapes(averaged.uv, averaged.uv_spread)[:, 0], averaged.vis, atol=0.005)


@pytest.mark.parametrize(("sky", "array", "credible"), [("black-hole", "eht2017", False), ("jet", "vlba", True)])
def test_a_first_map_is_believed_of_a_jet_but_not_of_a_sparsely_seen_ring(sky, array, credible):
    data, grid, movie = simulated(sky, 1, 0.05, np.random.default_rng(1), array)
    model, array = modelled(data, grid)
    sighting = find_light(array.observation, model)
    assert (sighting is not None) == credible
    assert not credible or sighting.components[0].flux_jy.sum() == pytest.approx(movie.sum(), rel=0.1)
