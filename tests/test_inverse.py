"""The general operators, noise models, SURE and both methods, against direct sums and closed forms."""

import re

import numpy as np
import pytest
import torch
from scipy import stats

from conftest import ROOT
from uvmovie import inverse
from uvmovie.inverse.equivariant import sure as stein
from uvmovie.solvers.elbo import seeded
from uvops.fourier import FourierOperator
from uvops.grid import Grid
from uvops.whitened import WhitenedFourier


@pytest.fixture(autouse=True)
def _seed():
    with seeded(0):
        yield


def blob(pixels, row, column, sigma):
    rows, columns = np.indices((pixels, pixels)) - (pixels - 1) / 2
    return torch.tensor(np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * sigma**2)))[None].float()


def blobs(count, pixels):
    return torch.cat([blob(pixels, *(4 * torch.rand(2).numpy() - 2), 2) for _ in range(count)])


def test_magnitudes_match_direct_sums():
    images = torch.rand(2, 5, 5)
    waves = np.exp(-2j * np.pi * np.outer(np.arange(10), np.arange(5)) / 10)
    np.testing.assert_allclose(
        inverse.FourierMagnitude(2)(images), abs(waves @ images.numpy() @ waves.T) / 10, atol=1e-5
    )
    operator = inverse.GaussianMagnitude.random(5, 7)
    direct = np.einsum("bij,ijm->bm", images, operator.matrix.view(5, 5, 7))
    np.testing.assert_allclose(operator(images), abs(direct), rtol=1e-4)


@pytest.mark.parametrize("pixels", [8, 9])
@pytest.mark.parametrize("kind", ["mri", "lopsided mri", "inpainting"])
def test_pseudo_inverses_are_those_of_the_dense_matrix(kind, pixels):
    operator = {
        "mri": inverse.Mri.random(pixels, 2),
        "lopsided mri": inverse.Mri(torch.arange(pixels) < 3),
        "inpainting": inverse.Inpainting.random(pixels, 0.3),
    }[kind]
    matrix = operator(torch.eye(pixels**2).view(-1, pixels, pixels)).flatten(1).T
    measured = torch.randn_like(operator(torch.zeros(1, pixels, pixels)))
    expected = np.linalg.pinv(matrix.numpy(), 1e-4) @ measured.flatten().numpy()
    np.testing.assert_allclose(operator.pseudo_inverse(measured).flatten(), expected, atol=1e-4)


def test_radon_projects_a_gaussian_and_filtered_back_projection_returns_it():
    image, radon = blob(33, 3, -5, 2), inverse.Radon(33, 40)
    sinogram, angles = radon(image)[0], np.pi * np.arange(40)[:, None] / 40
    places = np.arange(sinogram.shape[1]) - sinogram.shape[1] // 2
    centres = -5 * np.cos(angles) + 3 * np.sin(angles)
    np.testing.assert_allclose(sinogram, 2 * np.sqrt(2 * np.pi) * np.exp(-((places - centres) ** 2) / 8), atol=2e-3)
    seen = inverse.Transmission(radon, 0.1)
    np.testing.assert_allclose(seen.pseudo_inverse(seen(image)), image, atol=0.01)


@pytest.mark.parametrize("degrees", [0, 30, 90, 200])
def test_rotations_turn_counter_clockwise(degrees):
    angle = np.radians(degrees)
    turned = inverse.Rotations()(blob(32, -6, 0, 1.5), degrees)
    np.testing.assert_allclose(turned, blob(32, -6 * np.cos(angle), -6 * np.sin(angle), 1.5), atol=1e-3)


@pytest.mark.parametrize("group", [inverse.Shifts(), inverse.Shifts(1), inverse.Flips(), inverse.Rotations(4)])
def test_groups_start_at_the_identity_and_permute_pixels(group):
    image = torch.arange(16.0).view(1, 4, 4)
    results = [tuple(group(image, k).flatten().tolist()) for k in range(group.order(4))]
    assert results[0] == tuple(range(16)) and len(set(results)) == len(results)
    assert all(sorted(result) == list(range(16)) for result in results)


def test_likelihoods_match_scipy():
    clean = torch.rand(2, 6) + 0.5
    for noise, expected in (
        (inverse.Noise(0.3), lambda y: stats.norm(clean, 0.3).logpdf(y)),
        (inverse.Noise(gain=0.25), lambda y: stats.poisson(4 * clean).logpmf((4 * y).round())),
    ):
        measured = noise(clean)
        np.testing.assert_allclose(noise.log_likelihood(measured, clean), expected(measured).sum(1), rtol=1e-4)


def sure_bias(noise):
    """In standard errors, for a curved estimator that mixes neighbours."""

    def predict(y):
        return 0.3 * y + 0.4 * y * y + 0.2 * torch.tanh(y.roll(1, 1))

    clean = torch.linspace(0.4, 1.2, 8, dtype=torch.float64).expand(200_000, 8)
    measured = noise(clean)
    gaps = (stein.sure(measured, predict(measured), predict, noise) - (predict(measured) - clean) ** 2).sum(1)
    return float(gaps.mean() / gaps.std() * len(gaps) ** 0.5)


@pytest.mark.parametrize(
    "noise",
    [inverse.Noise(0.4), inverse.Noise(torch.linspace(0.1, 0.5, 8)), inverse.Noise(gain=0.2), inverse.Noise(0.4, 0.2)],
)
def test_sure_is_unbiased(noise):
    assert abs(sure_bias(noise)) < 3.5


def test_a_symmetric_probe_would_bias_sure(monkeypatch):
    monkeypatch.setattr(stein, "HIGH", 1.0)
    assert abs(sure_bias(inverse.Noise(0.4, 0.2))) > 20


def test_a_group_can_help_and_still_be_too_small():
    corner = torch.zeros(6, 6, dtype=torch.bool)
    corner[:2, :2] = True
    found = inverse.check_conditions(inverse.Inpainting(corner), inverse.Flips(), 6)
    assert found == (36, 4, 16) and not found.equivariant and not found.learnable


def test_flow_posterior_reaches_the_evidence_where_a_diagonal_gaussian_cannot():
    matrix, measured = torch.randn(2, 4) * 0.2 + 1, torch.randn(8, 2, 2)
    covariance = (matrix.T @ matrix + 0.04 * torch.eye(4)).numpy()
    precision = np.eye(2) + (matrix @ matrix.T).numpy() / 0.04
    assert np.log(np.diag(precision)).sum() - np.linalg.slogdet(precision)[1] > 1.5
    found = inverse.score_generator(
        lambda z: (z @ matrix).view(-1, 2, 2), 2, inverse.Identity(), inverse.Noise(0.2), measured, steps=500
    )
    evidence = stats.multivariate_normal(np.zeros(4), covariance).logpdf(measured.flatten(1))
    assert float(found.elbo_proxy.mean()) == pytest.approx(evidence.mean(), abs=0.25)


@pytest.mark.parametrize("residual", [False, True])
def test_a_shared_generator_fills_in_what_each_image_lacks(residual):
    truth, noise = blobs(24, 12), inverse.Noise(0.1)
    operator = inverse.PerImage([inverse.Inpainting.random(12, 0.5) for _ in truth])
    small = inverse.Architecture(latent=4, width=16, layers=2)
    options = {"architecture": small, "residual": residual, "steps": 400, "rate": 1e-2}
    fit = inverse.fit_shared(operator, noise, noise(operator(truth)), 12, **options)
    assert (fit.mean() - truth).square().mean().sqrt() < 0.06


def test_robust_ei_learns_the_null_space_and_the_noise():
    truth, noise, operator = blobs(72, 16), inverse.Noise(0.15), inverse.Inpainting.random(16, 0.3)
    measured, shifts, errors = noise(operator(truth)), inverse.Shifts(), []
    plain = [inverse.Consistency(), inverse.Equivariance((shifts,))]
    for losses in (plain[:1], plain, inverse.robust_ei(noise, shifts), [inverse.Supervision(truth)]):
        inverter = inverse.train_inverter(operator, measured[:64], losses, network=inverse.UNet(8, 2), steps=200)
        errors.append(float((inverter(operator, measured[64:]) - truth[64:]).square().mean()))
    assert errors[0] > 1.2 * errors[1] and errors[1] > 4 * errors[2] and errors[2] < 2.5 * errors[3]


def test_whitened_visibilities_give_the_best_linear_estimate():
    uv, sigma = np.random.default_rng(0).uniform(-3, 3, (15, 2)), torch.rand(15) + 0.5
    fourier, vis = FourierOperator(Grid(8, 1.0), uv), torch.randn(15, dtype=torch.complex64)
    operator, rows = WhitenedFourier(fourier, sigma, 2.0), sigma.repeat_interleave(2)
    matrix = (
        torch.stack([torch.view_as_real(fourier(e)).flatten() for e in torch.eye(64).view(64, 1, 8, 8)], 1)
        / rows[:, None]
    )
    expected = torch.linalg.solve(
        matrix.T @ matrix + torch.eye(64) / 4, matrix.T @ (torch.view_as_real(vis).flatten() / rows)
    )
    np.testing.assert_allclose(operator.pseudo_inverse(operator.reduce(vis)).flatten(), expected, atol=5e-3)
    noise = torch.cat([operator.reduce(sigma * 2**0.5 * torch.randn_like(vis)) for _ in range(2000)])
    np.testing.assert_allclose(noise.std(0), operator.sigma[0], rtol=0.08)


def test_wrong_measurements_are_named():
    with pytest.raises(ValueError, match=r"gives \(8, 8\) for each image, not \(6, 6\)"):
        inverse.fit_shared(inverse.Identity(), inverse.Noise(0.1), torch.zeros(3, 6, 6), 8)
    with pytest.raises(ValueError, match="not finite"):
        inverse.fit_shared(inverse.Identity(), inverse.Noise(0.1), torch.full((3, 8, 8), torch.nan), 8)


def test_the_examples_in_the_docs_run():
    text = (ROOT / "docs/inverse.md").read_text()
    code = re.sub(r"steps=\d+", "steps=3", "\n".join(re.findall(r"```python\n(.*?)```", text, re.S)))
    names = {"truth": blobs(6, 16)}
    exec(code, names)
    assert names["images"].shape == (6, 16, 16) and names["conditions"].learnable
