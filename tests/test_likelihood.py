"""What the posterior charges for an image, given the instrument and the noise."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from campaigns import corrupted, modelled, simulated, with_vis
from uvmovie.model.posterior import Posterior


@pytest.fixture(scope="module")
def seen():
    data, grid, movie = simulated("hotspot", 2, 0, np.random.default_rng(0))
    return data, grid, torch.tensor(movie).float()[None]


def model_of(data, grid, **settings):
    """With nothing to hold the source in place, since the truth lies where it lies."""
    model, array = modelled(data, grid, **{"systematic_noise": 0, "compact_flux": "all"} | settings)
    return model.with_sky(anchor=None), array


def posterior_of(data, grid, **settings):
    return Posterior(*model_of(data, grid, **settings))


def log_likelihood(posterior, images):
    blocks = posterior.blocks(images)
    return -sum(block.square().sum() for name, block in blocks.items() if name != "unseen flux") / 2


def test_calibrated_is_the_gaussian_with_systematic_noise_in_quadrature(seen):
    data, grid, movie = seen
    posterior = posterior_of(data, grid, calibration="calibrated", systematic_noise="3%")
    model = posterior.operator(1.1 * movie[0]).numpy()
    expected = -0.5 * (np.abs(data.vis - model) ** 2 / (data.sigma**2 + (0.03 * np.abs(data.vis)) ** 2)).sum()
    assert float(log_likelihood(posterior, 1.1 * movie)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("wrong", [False, True])
def test_station_phases_change_neither_value_nor_gradient(seen, wrong):
    data, grid, movie = seen
    images = (movie.flip(2) if wrong else movie * (1 + 0.2 * movie.flip(3) / movie.max())).requires_grad_()
    phases = np.exp(2j * np.pi * np.random.default_rng(1).random((data.cell.max() + 1, len(data.stations))))
    before, after = (log_likelihood(posterior_of(d, grid), images) for d in (data, corrupted(data, phases)))
    assert after.item() == pytest.approx(before.item(), rel=1e-3)
    first, second = (torch.autograd.grad(value, images)[0] for value in (before, after))
    assert (first - second).norm() < 1e-2 * first.norm()


def test_the_truth_fits_through_gains_with_the_freedom_that_they_leave(seen):
    data, grid, movie = seen
    random, shape = np.random.default_rng(2), (data.cell.max() + 1, len(data.stations))
    posterior = posterior_of(corrupted(data, np.exp(random.normal(0, 0.05, shape) + 6j * random.random(shape))), grid)
    assert 0.85 < posterior.squares(movie).sum() / posterior.freedom().sum() < 1.2


def test_a_gain_amplitude_costs_what_its_prior_says(seen):
    data, grid, movie = seen
    exact = posterior_of(data, grid).sky(movie).numpy().astype(complex)
    data = replace(with_vis(data, exact), weights=np.full_like(data.weights, 1e8))
    gains, ones = np.ones((data.cell.max() + 1, len(data.stations)), complex), np.ones(len(data.stations))
    cell = np.bincount(data.cell).argmax()
    gains[cell, data.pairs[data.cell == cell][0, 0]] = np.exp(0.3)
    model, array = model_of(corrupted(data, gains), grid)
    for width in (0.1, 0.3):
        believed = model.with_instrument(gains=model.instrument.gains.with_widths(1e-4 * ones, width * ones))
        cost = -float(log_likelihood(Posterior(believed, array), movie))
        assert cost == pytest.approx(0.5 * (0.3 / width) ** 2, rel=0.02)


def test_compact_flux_takes_the_excess_as_extended_and_holds_the_flux(seen):
    data, grid, movie = seen
    data = with_vis(data, data.vis + 0.5 * data.intra_site)
    whole, compact = (posterior_of(data, grid, calibration="calibrated", compact_flux=f) for f in ("all", "600 mJy"))
    assert -log_likelihood(whole, movie) > 100 * len(data)
    assert -log_likelihood(compact, movie) < 1.3 * len(data)
    np.testing.assert_allclose(
        compact.blocks(1.2 * movie)["flux"], (1.2 * movie.sum((2, 3)) / 0.6 - 1) / 0.02, rtol=1e-3
    )


@pytest.mark.parametrize("share", [0, 0.01, 0.03])
def test_the_non_closing_error_is_learned_and_a_given_one_is_kept(seen, share):
    data, grid, movie = seen
    errors = np.random.default_rng(3).normal(0, share, (len(data), 2)) @ [1, 1j]
    for given, expected in ((None, share), ("2%", 0.02)):
        model, array = model_of(
            with_vis(data, data.vis * (1 + errors)), grid, calibration="calibrated", systematic_noise=given
        )
        for _ in range(3):
            posterior = Posterior(model, array)
            model = replace(
                model, noise=model.noise.learned(array.observation, posterior.squares(movie), posterior.freedom())
            )
        assert model.noise.non_closing == pytest.approx(expected, rel=0.2, abs=1e-3)
