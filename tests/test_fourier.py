import numpy as np
import pytest
import torch

from uvops.fourier import FourierOperator
from uvops.grid import RAD_PER_UAS, Grid, resampler
from uvops.shifts import best_shift, shifted

DEVICES = [("nufft", "cpu"), ("dft", "cpu")]
DEVICES += [pytest.param("dft", "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
everywhere = pytest.mark.parametrize(("backend", "device"), DEVICES)
odd_and_even = pytest.mark.parametrize("pixels", [15, 16])


def make(pixels, backend, device, dtype=torch.float64, counts=(7, 0, 12)):
    random, grid = np.random.default_rng(pixels), Grid(pixels, 100 * RAD_PER_UAS)
    uv, frame = random.uniform(-8e9, 8e9, (sum(counts), 2)), np.repeat(np.arange(len(counts)), counts)
    images = torch.tensor(random.random((len(counts), pixels, pixels)), dtype=dtype, device=device)
    return FourierOperator(grid, uv, frame, backend=backend, dtype=dtype, device=device), uv, frame, images


@everywhere
@odd_and_even
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 3e-5)])
def test_matches_the_direct_sum(pixels, backend, device, dtype, tolerance):
    operator, uv, frame, images = make(pixels, backend, device, dtype)
    east = ((pixels - 1) / 2 - np.arange(pixels)) * 100 * RAD_PER_UAS / pixels
    fringes = np.exp(2j * np.pi * (uv[:, 0, None, None] * east + uv[:, 1, None, None] * east[:, None]))
    expected = (fringes * images.numpy(force=True)[frame]).sum((1, 2))
    assert np.abs(operator(images).numpy(force=True) - expected).max() < tolerance * np.abs(expected).max()


@everywhere
@odd_and_even
def test_adjoint(pixels, backend, device):
    operator, uv, _, images = make(pixels, backend, device)
    vis = torch.tensor(np.random.default_rng(1).normal(size=(len(uv), 2)) @ [1, 1j], device=device)
    assert float((operator(images).conj() * vis).real.sum()) == pytest.approx(
        float((images * operator.adjoint(vis)).sum())
    )


@everywhere
@pytest.mark.parametrize("pixels", [7, 8])
def test_first_and_second_derivatives(pixels, backend, device):
    operator, _, _, images = make(pixels, backend, device, counts=(3, 2))
    images.requires_grad_()
    assert torch.autograd.gradcheck(operator, images, atol=1e-4)
    assert torch.autograd.gradgradcheck(lambda x: operator(x).abs() ** 2, images, atol=1e-3, fast_mode=True)


@everywhere
@odd_and_even
def test_matches_ehtim_on_an_asymmetric_image(pixels, backend, device, ehtim):
    operator, uv, _, images = make(pixels, backend, device, counts=(20,))
    images[0, 2, 5] += 50
    pulse = ehtim.observing.pulses.deltaPulse2D
    image = ehtim.image.Image(images[0].numpy(force=True), operator.grid.pixel_rad, 12, 12, pulse=pulse)
    np.testing.assert_allclose(operator(images).numpy(force=True), image.sample_uv(uv, ttype="direct")[0], atol=1e-6)


@everywhere
def test_dirty_image_of_a_point_is_the_beam_moved_there(backend, device):
    operator, uv, _, images = make(15, backend, device, counts=(40,))
    point, weights = torch.zeros_like(images), torch.rand(len(uv), dtype=torch.float64).to(device)
    point[0, 5, 8] = 2.0
    dirty, beam = operator.dirty_image(operator(point), weights)[0], operator.dirty_beam(weights)[0]
    assert float(beam[7, 7]) == pytest.approx(1)
    torch.testing.assert_close(dirty[:-2, 1:], 2 * beam[2:, :-1])


def test_shifts_and_resampling_move_a_blob_where_they_say():
    def blob(size, row, column):
        y, x = (np.indices((size, size)) + 0.5) / size
        return np.exp(-((y - row) ** 2 + (x - column) ** 2) / 0.008)

    moved = resampler(32, 48, 0.05) @ blob(32, 0.5, 0.5) @ resampler(32, 48, -0.1).T
    np.testing.assert_allclose(moved, blob(48, 0.55, 0.4), atol=1e-5)
    shift = best_shift(moved, blob(48, 0.5, 0.5))
    np.testing.assert_allclose(shift, [2.4, -4.8], atol=0.01)
    np.testing.assert_allclose(shifted(blob(48, 0.5, 0.5), shift), moved, atol=1e-3)
