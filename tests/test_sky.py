"""The parts that draw the sky: the decoder, the ridges and the flow."""

import numpy as np
import pytest
import torch

from uvmovie.model.decoder import PUBLISHED, DeepDecoder
from uvmovie.model.flow import Advection, Flow
from uvmovie.model.structure import RidgeFilter
from uvops.grid import RAD_PER_UAS, Grid
from uvops.mesh import Mesh


@pytest.mark.parametrize("pixels", [28, 33])
def test_published_decoder_has_six_layers_of_150_and_any_size(pixels):
    decoder = DeepDecoder(pixels, PUBLISHED)
    assert [layer.mix.weight.shape for layer in decoder.layers] == [(150, 150)] * 6
    assert decoder(torch.randn(2, 40)).shape == (2, 1, pixels, pixels)


def test_ridge_filter_smooths_along_a_ring_and_not_across_it():
    y, x = np.indices((48, 48)) - 23.5
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    ridges = RidgeFilter(np.exp(-((radius - 12) ** 2) / 8), 10, 1.0)
    across, along = (torch.tensor(field).float() for field in (np.cos(0.7 * radius), np.cos(6 * angle)))
    on_ring = np.abs(radius - 12) < 3
    assert ridges.forward(across)[on_ring].norm() > 0.7 * across[on_ring].norm()
    assert ridges.forward(along)[on_ring].norm() < 0.15 * along[on_ring].norm()
    a, b = torch.rand(2, 48, 48, generator=torch.Generator().manual_seed(0))
    assert float((ridges.forward(a) * b).sum()) == pytest.approx(float((a * ridges.adjoint(b)).sum()), rel=1e-4)


def flow_of(matrix):
    return Flow("turning", np.array(matrix, float), np.zeros((0, 2, 3)), 1.0, 0.0)


def spot(row, column):
    """On 41 pixels, with north up and east to the left."""
    rows, columns = np.indices((41, 41))
    return torch.tensor(np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 12)).float()


def advection_of(flow):
    return Advection(flow, Mesh.uniform(Grid(41, 41 * RAD_PER_UAS), 41), np.array([50.0, 51, 52]))


@pytest.mark.parametrize(("sense", "side", "column"), [(1, "east", 10), (-1, "west", 30)])
def test_a_turning_flow_carries_a_northern_spot_to_the_side_that_it_names(sense, side, column):
    rate = sense * np.pi / 2
    flow = flow_of([[0, rate, 0], [-rate, 0, 0]])
    assert flow.rotation_deg_per_day == pytest.approx(90 * sense) and flow.label.endswith(f"north through {side}")
    advection, pattern = advection_of(flow), spot(10, 20).repeat(1, 3, 1, 1)
    frames = advection.map.forward(pattern)
    np.testing.assert_allclose(frames[0], np.array([spot(20, 40 - column), spot(10, 20), spot(20, column)]), atol=0.01)
    np.testing.assert_allclose(advection.undo(frames), pattern, atol=0.01)


def test_an_outflow_moves_a_spot_at_its_speed_and_does_not_turn():
    flow = flow_of(np.array([[0, 0, 4.5], [0, 0, -2]]) * RAD_PER_UAS)
    advection = advection_of(flow)
    frames = advection.map.forward(spot(20, 20).repeat(1, 3, 1, 1))
    np.testing.assert_allclose(frames[0, 2], spot(22, 15.5), atol=0.03)
    assert flow.rotation_deg_per_day == 0
    a, b = torch.rand(2, 1, 3, 41, 41, generator=torch.Generator().manual_seed(0))
    assert float((advection.map.forward(a) * b).sum()) == pytest.approx(
        float((a * advection.map.adjoint(b)).sum()), rel=1e-4
    )


def test_an_orbit_that_is_seen_at_an_angle_keeps_its_rate():
    tilt = np.array([[0.8, 0.6], [-0.6, 0.8]]) @ np.diag([1, 0.3])
    generator = tilt @ np.radians([[0, -40], [40, 0]]) @ np.linalg.inv(tilt)
    assert flow_of(np.c_[generator, [0, 0]]).rotation_deg_per_day == pytest.approx(-40)
