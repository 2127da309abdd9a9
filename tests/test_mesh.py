"""Pictures on nodes that are coarse where the sky is faint."""

import numpy as np
import pytest
import torch
from scipy.interpolate import RegularGridInterpolator

from uvops.fourier import FourierOperator
from uvops.grid import RAD_PER_UAS, Grid
from uvops.mesh import Mesh

ORIGIN, COUNTS = (14, 40), (30, 0, 45)


@pytest.fixture(params=[(60, 1.0), (61, 1.5)])
def mesh(request):
    pixels, finest = request.param
    wanted = np.where(np.abs(np.arange(pixels) - np.array(ORIGIN)[:, None]) < [[3], [7]], 0, 8.0)
    return Mesh.graded(Grid(pixels, 300 * RAD_PER_UAS), wanted, finest, ORIGIN)


def interpolated(mesh, brightness):
    pixels = np.moveaxis(np.indices((mesh.grid.pixels,) * 2), 0, -1)
    return np.array([RegularGridInterpolator((mesh.rows, mesh.columns), nodes)(pixels) for nodes in brightness])


def test_a_graded_mesh_is_fine_where_asked_and_draws_by_bilinear_interpolation(mesh):
    assert len(mesh.rows) == len(mesh.columns) < 0.6 * mesh.grid.pixels
    for nodes, origin in zip((mesh.rows, mesh.columns), ORIGIN, strict=True):
        assert (nodes[0], nodes[-1]) == (0, mesh.grid.pixels - 1)
        assert nodes[nodes.tolist().index(origin) + 1] == pytest.approx(origin + mesh.finest)
    brightness = np.random.default_rng(0).random((2, len(mesh), len(mesh)))
    frames = interpolated(mesh, brightness)
    np.testing.assert_allclose(mesh.draw(brightness), frames, atol=1e-12)
    for nodes in (brightness, mesh.gather(frames)):
        np.testing.assert_allclose((nodes * mesh.area).sum((1, 2)), frames.sum((1, 2)))


@pytest.mark.parametrize("backend", ["nufft", "dft"])
def test_the_operator_on_a_mesh_is_the_direct_sum_of_the_drawn_frames_and_has_its_adjoint(mesh, backend):
    random, pixels = np.random.default_rng(1), mesh.grid.pixels
    uv, frame = random.uniform(-8e9, 8e9, (sum(COUNTS), 2)), np.repeat(np.arange(3), COUNTS)
    operator = FourierOperator(mesh, uv, frame, backend=backend, dtype=torch.float64)
    brightness = torch.tensor(random.random((3, len(mesh), len(mesh))))
    east, north = np.exp(2j * np.pi * uv.T[..., None] * ((pixels - 1) / 2 - np.arange(pixels)) * mesh.grid.pixel_rad)
    expected = np.einsum("mr,mrc,mc->m", north, interpolated(mesh, brightness.numpy())[frame], east)
    assert np.abs(operator(brightness).numpy() - expected).max() < 1e-8 * np.abs(expected).max()
    vis = random.normal(size=(len(uv), 2)) @ [1, 1j]
    pulled = operator.adjoint(torch.tensor(vis))
    assert float((brightness * pulled).sum()) == pytest.approx((expected.conj() * vis).real.sum())
