"""Solving station gains, and learning how far to trust the file's own."""

from dataclasses import replace

import numpy as np
import pytest

from campaigns import corrupted, gaussians, modelled, thermal_noise, with_vis
from uvmovie.model.posterior import Posterior
from uvmovie.simulation.arrays import ARRAYS
from uvops.gains import GainPrior, GainSolver
from uvops.grid import Grid

COVERAGE = ARRAYS["vlba"].coverage(np.array([0.0, 30]))
BEAM, CELLS, STATIONS = 1 / COVERAGE.uv_distance.max(), COVERAGE.cell.max() + 1, len(COVERAGE.stations)
SKY = gaussians(COVERAGE.uv, [([0, 0], 0.1 * BEAM, 2.0), ([BEAM, -2 * BEAM], 0.3 * BEAM, 0.6)])


def seen(log_gains, shifts_beams, noisy=True, **settings):
    """The first belief about the gains, the array, and the data's visibilities, their sigmas and the sky's."""
    moved = SKY * np.exp(2j * np.pi * BEAM * (COVERAGE.uv * np.array(shifts_beams)[COVERAGE.track]).sum(1))
    data = corrupted(with_vis(COVERAGE, moved), np.exp(log_gains))
    data = with_vis(data, data.vis + noisy * thermal_noise(data, np.random.default_rng(0)))
    model, array = modelled(data, Grid(16, 16 * BEAM), **settings)
    return model.instrument.gains, array, *(array.tensor(values) for values in (data.vis, data.sigma, SKY))


def solver_of(array, vis, sigma, phase_widths, shifts_beams):
    wide = np.full(STATIONS, 0.1)
    prior = GainPrior(wide, wide, np.outer(phase_widths, np.ones(STATIONS)), BEAM * np.array(shifts_beams))
    return GainSolver(array.network, COVERAGE.uv, vis, sigma, prior)


def test_held_phases_are_solved_with_the_shift_of_each_track():
    phases, shifts = np.random.default_rng(1).normal(0, 0.01, (CELLS, STATIONS)), np.array([[1.3, -0.4], [-2.0, 0.7]])
    left = np.array([[0.02, -0.01], [-0.015, 0.02]])
    _, array, vis, sigma, sky = seen(1j * phases, shifts + left, noisy=False)
    solver = solver_of(array, vis, sigma, [0.01, 0.01], shifts)
    solution = solver(sky)
    np.testing.assert_allclose(solution.step, left, atol=0.003)
    assert ((vis - sky * solver.baseline_gains(solution)).abs() / sigma).square().mean() < 0.1
    first, second = COVERAGE.pairs.T
    wrong = array.network.to_baselines(solution.phase, -1).numpy() - (
        phases[COVERAGE.cell, first] - phases[COVERAGE.cell, second]
    )
    assert wrong.std() < 0.003


def test_held_phases_notice_a_wrong_place_and_free_ones_do_not():
    _, array, vis, sigma, sky = seen(np.zeros((CELLS, STATIONS)), [[0.3, 0.2]] * 2)
    solver = solver_of(array, vis, sigma, [1e-4, np.inf], [[-0.3, 0], [-0.3, 0]])
    squares = ((vis - sky * solver.baseline_gains(solver(sky))).abs() / sigma).square().numpy()
    held, free = np.bincount(COVERAGE.track, squares) / np.bincount(COVERAGE.track, 2 - solver.leverage().numpy())
    assert held > 100 and free == pytest.approx(1, abs=0.15)


def test_phases_are_held_only_in_the_track_where_they_prove_good():
    random, track = np.random.default_rng(2), COVERAGE.track[np.unique(COVERAGE.cell, return_index=True)[1]]
    phases = random.normal(size=(CELLS, STATIONS)) * np.array([0.04, 3.0])[track, None]
    gains, *rest = seen(1j * phases, [[1.3, -2.4], [0, 0]])
    assert np.isinf(gains.prior.phase).all()
    prior = gains.learned(*rest).prior
    assert (prior.phase[0] > 0.02).all() and (prior.phase[0] < 0.2).all() and np.isinf(prior.phase[1]).all()
    np.testing.assert_allclose(prior.shift_rad[0] / BEAM, [1.3, -2.4], atol=0.02)


def test_amplitude_widths_follow_the_errors_and_leave_given_ones_alone():
    errors = np.full(STATIONS, 0.015)
    errors[[2, 5]] = 0.3, 0.04
    log_gains = np.random.default_rng(3).normal(size=(CELLS, STATIONS)) * errors
    gains, *rest = seen(log_gains, np.zeros((2, 2)), gain_priors={COVERAGE.names[0]: 0.25})
    scatter = replace(gains, least=0.01).learned(*rest).prior.scatter
    assert scatter[0] == 0.25
    assert (scatter[1:] > errors[1:]).all() and (scatter[1:] < 4 * errors[1:]).all()


def test_a_station_that_sees_only_noise_does_not_move_the_flux_scale():
    weak = (COVERAGE.pairs == 0).any(1)
    data = with_vis(replace(COVERAGE, weights=np.where(weak[:, None], 1 / 3.0**2, COVERAGE.weights)), SKY)
    data = with_vis(data, data.vis + thermal_noise(data, np.random.default_rng(0)))
    model, array = modelled(data, Grid(16, 16 * BEAM))
    offsets = Posterior(model, array).solver(array.tensor(SKY)).offset.numpy()
    weights = model.instrument.gains.scale_weights(array.observation)[0]
    assert offsets.mean() > 0.03 and abs(np.average(offsets, weights=weights)) < 0.01
