from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal
from uvmovie.imaging.trials import draw_sample, has_jump

from uvmovie.analysis.spread import Spread
from uvmovie.imaging.ensemble import Ensemble, Fit
from uvmovie.model.decoder import PUBLISHED, DeepDecoder
from uvmovie.model.fields import Estimate, FieldPrior
from uvmovie.model.structure import RidgeFilter
from uvmovie.presets import PRESETS
from uvmovie.solvers.elbo import elbo_proxy, falling_rate, seeded
from uvmovie.solvers.laplace import Posterior, learn_spectra
from uvmovie.solvers.latents import GaussianLatents, TimePrior
from uvmovie.solvers.optimise import Adam, conjugate_gradients, lbfgs
from uvops.grid import Grid


@pytest.mark.parametrize("full", [True, False])
def test_elbo_proxy_reaches_the_exact_evidence_of_a_linear_gaussian_model(full):
    random, sigma, copies = np.random.default_rng(0), 0.5, 64
    matrix, y = random.normal(size=(6, 3)) + 1, random.normal(size=6)
    evidence = multivariate_normal(np.zeros(6), matrix @ matrix.T + sigma**2 * np.eye(6)).logpdf(y)
    precision = np.eye(3) + matrix.T @ matrix / sigma**2
    # A diagonal q falls short by a gap that is also known.
    gap = 0 if full else (np.log(np.diag(precision)).sum() - np.linalg.slogdet(precision)[1]) / 2
    noise, weights = torch.distributions.Normal(torch.tensor(y).float(), sigma), torch.tensor(matrix).float()
    with seeded(0):
        latents = GaussianLatents(copies, 3, full)
        adam = Adam(latents.parameters())
        elbo = partial(elbo_proxy, lambda z: z @ weights.T, latents, lambda clean: noise.log_prob(clean).sum(1))
        for step in range(1500):
            adam.step(-elbo().sum(), falling_rate(step, 1500, 0.02))
        value = np.mean([elbo().sum().item() for _ in range(100)])
    assert full or gap > 0.3
    assert value / copies == pytest.approx(evidence - gap, abs=0.08)


def test_time_prior_is_the_gaussian_process_on_uneven_times():
    times, latents = np.array([0, 1, 2, 2.2, 9]), torch.randn(5, 2, generator=torch.Generator().manual_seed(0))
    process = multivariate_normal(cov=np.exp(-np.abs(times[:, None] - times) / np.e))
    assert TimePrior(times)(latents).sum().item() == pytest.approx(process.logpdf(latents.T).sum(), rel=1e-4)


@pytest.mark.parametrize("pixels", [28, 33])
def test_published_decoder_has_six_layers_of_150_and_any_size(pixels):
    decoder = DeepDecoder(pixels, PUBLISHED)
    assert [layer.mix.weight.shape for layer in decoder.layers] == [(150, 150)] * 6
    assert decoder(torch.randn(2, 40)).shape == (2, 1, pixels, pixels)


def test_optimisers_find_known_answers():
    def rosenbrock(x):
        return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

    found = lbfgs(rosenbrock, torch.tensor([-1.2, 1.0]).double(), 2000, 1e-14)
    np.testing.assert_allclose(found, 1, atol=1e-4)
    matrix = torch.tensor([[4.0, 1], [1, 3]])
    np.testing.assert_allclose(
        conjugate_gradients(matrix.mv, torch.tensor([1.0, 2]), 5, 1e-7), [1 / 11, 7 / 11], rtol=1e-5
    )


def linear_problem(frames, residual_rms=0.3, sigma=0.05):
    """Fields seen through a random matrix, for which the posterior is a known Gaussian."""
    generator = torch.Generator().manual_seed(0)
    prior = FieldPrior.generic(2.0, np.arange(frames) ** 1.2, torch.zeros(1, 1, 8, 8).double(), 1.5, residual_rms)
    matrix = torch.randn(64, 30, generator=generator).double() / 8
    data = prior(torch.randn(prior.size, generator=generator).double()).flatten(2) @ matrix
    data += sigma * torch.randn(data.shape, generator=generator)
    return prior, lambda fields: ((fields.flatten(2) @ matrix - data) / sigma).flatten(), generator


def test_optimum_and_samples_are_those_of_the_exact_linear_posterior():
    prior, residuals, generator = linear_problem(3)
    zero = torch.zeros(prior.size).double()
    jacobian = torch.autograd.functional.jacobian(lambda white: residuals(prior(white)), zero)
    covariance = torch.linalg.inv(torch.eye(prior.size) + jacobian.T @ jacobian)
    drawing = torch.autograd.functional.jacobian(lambda white: prior(white).flatten(), zero)
    mean, variance = (
        drawing @ covariance @ jacobian.T @ -residuals(prior(zero)),
        (drawing @ covariance @ drawing.T).diag(),
    )
    best = Posterior(Estimate(prior, zero), residuals, 96, generator).climb(100)
    assert (best.fields.flatten() - mean).norm() < 0.1 * variance.sum().sqrt()
    recipe = replace(PRESETS["default"], sketches=48)
    samples = torch.stack([draw_sample(best, residuals, recipe, generator).flatten() for _ in range(40)])
    assert float(((samples - mean).square().mean(0) / variance).mean()) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("true_rms", [0.05, 1.0])
def test_the_size_of_the_motion_is_learned(true_rms):
    _, residuals, generator = linear_problem(20, true_rms, sigma=0.01)
    prior = linear_problem(20, 0.25)[0]
    estimate = Estimate(prior, torch.zeros(prior.size).double())
    for _ in range(8):
        posterior = Posterior(estimate, residuals, 96, generator)
        estimate = posterior.climb(60)
        estimate = estimate.rescaled(
            learn_spectra(estimate, posterior.rehearse(estimate.white, *posterior.draw(), 40)[0])
        )
    learned = estimate.prior.space_scale.norm() * estimate.prior.time_scale.norm()
    assert float(learned) == pytest.approx(true_rms, rel=0.25)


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


def test_different_pictures_are_kept_apart_and_poor_fits_dropped():
    y, x = np.indices((32, 32)) - 15.5

    def member(log_image, cost):
        return Fit(lambda draw: log_image[None].astype(np.float32), 1, {"cost": cost, "complexity": 100})

    def ring(dx):
        return -((np.hypot(x - dx, y) - 7) ** 2 / 4).clip(max=12)

    blob, bar = -((x**2 + y**2) / 20).clip(max=12), -(x**2 / 60 + y**2 / 2).clip(max=12)
    ensemble = Ensemble([member(ring(0), 0), member(blob, 10), member(ring(2), 20), member(bar, 900)], 32, 6, True)
    assert (ensemble.groups, ensemble.rejected) == ([[0, 2], [1]], [3])
    (movie,) = ensemble.mean()
    spread = Spread(movie, Grid(32, 32), 5)
    np.testing.assert_allclose(movie[0], np.exp(ring(0)), atol=0.02)
    for sample in ensemble.samples():
        spread.add(sample[0])
    assert spread.std().max() > 0.3


def test_a_jump_is_told_from_a_moving_spot():
    y, x = np.indices((48, 48)) - 23.5
    ring = np.exp(-((np.hypot(x, y) - 6) ** 2) / 3)
    orbit = [ring + 3 * np.exp(-((x - 6 * np.cos(a)) ** 2 + (y - 6 * np.sin(a)) ** 2) / 4) for a in range(5)]
    assert not has_jump(np.array(orbit))
    assert has_jump(np.array([*orbit, np.roll(ring, 14, 0)]))
