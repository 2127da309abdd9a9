"""The solvers, on problems whose answers are known exactly."""

import ast
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from uvmovie import solvers
from uvmovie.model.fields import Estimate, FieldPrior
from uvmovie.model.spectrum import BandMixing
from uvmovie.solvers.elbo import elbo_proxy, falling_rate, seeded
from uvmovie.solvers.kalman import compressed, log_evidence
from uvmovie.solvers.laplace import Laplace, draw_sample
from uvmovie.solvers.latents import GaussianLatents, TimePrior
from uvmovie.solvers.optimise import Adam, conjugate_gradients, lbfgs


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


def test_optimisers_find_known_answers():
    def rosenbrock(x):
        return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

    found = lbfgs(rosenbrock, torch.tensor([-1.2, 1.0]).double(), 2000, 1e-14)[0]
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
    best = Laplace(prior, zero, residuals, 96, generator).maximise(100)
    assert (prior(best).flatten() - mean).norm() < 0.1 * variance.sum().sqrt()
    samples = torch.stack([prior(draw_sample(prior, best, residuals, 48, 60, generator)).flatten() for _ in range(40)])
    assert float(((samples - mean).square().mean(0) / variance).mean()) == pytest.approx(1, abs=0.15)


def test_tied_bands_of_unlike_noise_reach_their_exact_optimum_in_few_steps():
    generator, mixing = (
        torch.Generator().manual_seed(0),
        BandMixing.of(np.array([5.0, 8, 15]), torch.zeros(8, 8).double()),
    )
    prior = replace(FieldPrior.generic(2.0, np.arange(2.0), torch.zeros(3, 1, 8, 8).double(), 1.5, 0.3), mixing=mixing)
    matrices = torch.randn(3, 64, 12, generator=generator).double() * torch.tensor([300, 10, 1])[:, None, None]
    data, zero = (
        prior(torch.randn(prior.size, generator=generator).double()).flatten(2) @ matrices,
        torch.zeros(prior.size).double(),
    )

    def residuals(fields):
        return (fields.flatten(2) @ matrices - data).flatten()

    jacobian = torch.autograd.functional.jacobian(lambda white: residuals(prior(white)), zero)
    exact = torch.linalg.solve(torch.eye(prior.size) + jacobian.T @ jacobian, jacobian.T @ data.flatten())
    laplace = Laplace(prior, zero, residuals, 64, generator)
    assert laplace.energy(laplace.maximise(40)) < laplace.energy(exact) + 1


@pytest.mark.parametrize("true_rms", [0.05, 1.0])
def test_the_size_of_the_motion_is_learned(true_rms):
    _, residuals, generator = linear_problem(20, true_rms, sigma=0.01)
    prior = linear_problem(20, 0.25)[0]
    estimate = Estimate(prior, torch.zeros(prior.size).double())
    for _ in range(8):
        laplace = Laplace(estimate.prior, estimate.white, residuals, 96, generator)
        estimate = Estimate(estimate.prior, laplace.maximise(60))
        recovered, _ = laplace.recover(estimate.white, *laplace.draw(), 40)
        estimate = estimate.rescaled(estimate.with_learned_spectra(recovered))
    learned = estimate.prior.space_scale.norm() * estimate.prior.time_scale.norm()
    assert float(learned) == pytest.approx(true_rms, rel=0.25)


def dense_evidence(designs, values, amplitude, transitions):
    """From the covariance of all the steps at once. The changing part keeps a unit variance."""
    size, steps = designs[0].shape[1], len(designs)
    changing = np.zeros((steps, size, steps, size))
    for early in range(steps):
        carried = np.eye(size)
        for late in range(early, steps):
            carried = transitions[late] @ carried if late > early else carried
            changing[late, :, early], changing[early, :, late] = carried, carried.T
    states = np.tile(np.eye(size), (steps, steps)) + amplitude**2 * changing.reshape(steps * size, -1)
    design = block_diag(*designs)
    return multivariate_normal(cov=design @ states @ design.T + np.eye(len(design))).logpdf(np.concatenate(values))


def test_the_kalman_filter_gives_the_evidence_of_the_dense_gaussian():
    random, amplitudes, counts = np.random.default_rng(0), np.array([0, 0.4, 2.0]), (5, 2, 7, 4)
    designs, values = [random.normal(size=(m, 3)) for m in counts], [3 * random.normal(size=m) for m in counts]
    transitions = np.linalg.qr(random.normal(size=(3, 4, 3, 3)))[0] * random.uniform(0.3, 1, (3, 4, 1, 3))
    exact = np.array([dense_evidence(designs, values, *model) for model in zip(amplitudes, transitions, strict=True)])
    assert np.abs(np.diff(exact)).min() > 1

    def filtered(measurements):
        return log_evidence(measurements, torch.tensor(amplitudes), lambda t: torch.tensor(transitions[:, t])).numpy()

    whole = [(torch.tensor(design), torch.tensor(own)) for design, own in zip(designs, values, strict=True)]
    np.testing.assert_allclose(filtered(whole) - sum(counts) * np.log(2 * np.pi) / 2, exact, rtol=1e-9)
    few = [compressed(*measurement, 1e-9) for measurement in whole]
    assert [len(design) for design, _ in few] == [3, 2, 3, 3]
    np.testing.assert_allclose(np.diff(filtered(few)), np.diff(exact), rtol=1e-8)


def test_solvers_import_no_astronomy():
    imported = set()
    for path in Path(solvers.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names}
    assert "torch" in imported
    outside = [name for name in imported if not name.startswith("uvmovie.solvers.")]
    assert not [name for name in outside if name.split(".")[0] in ("uvmovie", "uvops", "astropy", "erfa", "ehtim")]
