from dataclasses import replace

import numpy as np
import pytest
import torch
from uvmovie.workflow.problems import pose
from uvops.likelihood import GainPrior

from uvmovie.campaign.manifest import parse_manifest
from uvmovie.simulation.arrays import ARRAYS
from uvmovie.simulation.observe import draw_sky, observe


@pytest.fixture(scope="module")
def seen():
    random, coverage = np.random.default_rng(0), ARRAYS["eht2017"].coverage(np.arange(2.0))
    grid, movie = draw_sky("hotspot", coverage.uv_distance.max(), np.array([0, 1.0]), 0.6, random)
    return observe(coverage, grid, movie, 0, random), grid, torch.tensor(movie).float()


def likelihood_of(data, grid, **settings):
    defaults = {"files": "x", "systematic_noise": 0, "compact_flux": "all"}
    problem = pose(data, grid, parse_manifest(defaults | settings, "test"))
    return problem.likelihood(grid.pixels, problem.first_calibration())


def corrupted(data, gains):
    first, second = (gains[data.cell, k] for k in data.pairs.T)
    return replace(data, correlations=data.correlations * (first * second.conj())[:, None])


def test_calibrated_is_the_gaussian_with_systematic_noise_in_quadrature(seen):
    data, grid, movie = seen
    likelihood = likelihood_of(data, grid, calibration="calibrated", systematic_noise="3%")
    model = likelihood.operator(1.1 * movie).numpy()
    expected = -0.5 * (np.abs(data.vis - model) ** 2 / (data.sigma**2 + (0.03 * np.abs(data.vis)) ** 2)).sum()
    assert float(likelihood.log_likelihood(1.1 * movie)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("wrong", [False, True])
def test_station_phases_change_neither_value_nor_gradient(seen, wrong):
    data, grid, movie = seen
    images = (movie.flip(1) if wrong else movie * (1 + 0.2 * movie.flip(2) / movie.max())).requires_grad_()
    phases = np.exp(2j * np.pi * np.random.default_rng(1).random((data.cell.max() + 1, len(data.stations))))
    before, after = (likelihood_of(d, grid).log_likelihood(images) for d in (data, corrupted(data, phases)))
    assert after.item() == pytest.approx(before.item(), rel=1e-3)
    first, second = (torch.autograd.grad(value, images)[0] for value in (before, after))
    assert (first - second).norm() < 1e-2 * first.norm()


def test_the_truth_fits_through_gains_with_the_freedom_that_they_leave(seen):
    data, grid, movie = seen
    random, shape = np.random.default_rng(2), (data.cell.max() + 1, len(data.stations))
    likelihood = likelihood_of(corrupted(data, np.exp(random.normal(0, 0.05, shape) + 6j * random.random(shape))), grid)
    chi2 = likelihood.residuals(movie)[: 2 * len(data)].square().sum() / likelihood.freedom().sum()
    assert 0.85 < chi2 < 1.2


def test_a_gain_amplitude_costs_what_its_prior_says(seen):
    data, grid, movie = seen
    exact = likelihood_of(data, grid).operator(movie).numpy().astype(complex)
    data = replace(data, correlations=exact[:, None], weights=np.full_like(data.weights, 1e8))
    gains = np.ones((data.cell.max() + 1, len(data.stations)), complex)
    cell = np.bincount(data.cell).argmax()
    gains[cell, data.pairs[data.cell == cell][0, 0]] = np.exp(0.3)
    for width in (0.1, 0.3):
        prior = GainPrior(torch.full((len(data.stations),), 1e-4), torch.full((len(data.stations),), width))
        likelihood = replace(likelihood_of(corrupted(data, gains), grid), gain_prior=prior)
        assert float(likelihood.log_likelihood(movie)) == pytest.approx(-0.5 * (0.3 / width) ** 2, rel=0.02)


def test_compact_flux_takes_the_excess_as_extended_and_holds_the_flux(seen):
    data, grid, movie = seen
    data = replace(data, correlations=data.correlations + 0.5 * data.intra_site[:, None])
    whole, compact = (likelihood_of(data, grid, calibration="calibrated", compact_flux=f) for f in ("all", "600 mJy"))
    assert -whole.log_likelihood(movie) > 100 * len(data)
    assert -compact.log_likelihood(movie) < 1.3 * len(data)
    np.testing.assert_allclose(
        compact.residuals(1.2 * movie)[-2:], (1.2 * movie.sum((1, 2)) / 0.6 - 1) / 0.02, rtol=1e-3
    )
