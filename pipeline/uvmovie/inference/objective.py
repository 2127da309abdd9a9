"""What a fit of total intensity minimises beside its prior: the likelihood, and what holds in place what no data do."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from uvmovie.inference.posterior import Residuals
from uvmovie.inference.prior import Estimate
from uvmovie.inference.problem import Calibration, Problem
from uvmovie.inference.structure import has_core

# How far, in beams, the source may stray from the centre. A start that is held tightly falls into wrong minima.
LOOSELY, TIGHTLY = 0.1, 0.015
CORE_REACH, CORE_STRAY = 0.8, 0.03
WIDE_BEAMS = 10
HAZE_THRESHOLD = 0.3
# A broad glow that no baseline sees makes every feature a small ripple in the log, and so cheap to draw.
UNSEEN_PRICE, MOST_UNSEEN = 30.0, 3.0


def centring_power(beams: float) -> int:
    """Squared, the brightness picks out a compact source from faint emission around it. But a wide field is
    for a long source, such as a one-sided jet, which needs its core off the centre to fit in."""
    return 2 if beams <= WIDE_BEAMS else 1


def intensity_residuals(
    problem: Problem, pixels: int, calibration: Calibration, floor: float = 0.0, centring: float = TIGHTLY
) -> Residuals:
    """Residuals of log frames (1, T, N, N). Where phases leave the position free, the movie is held at the centre."""
    likelihood = problem.likelihood(pixels, calibration, floor)
    offsets = (np.indices((pixels, pixels)).reshape(2, -1) - (pixels - 1) / 2) / pixels
    lever = problem.tensor(offsets * problem.beams / centring)
    haze_price = problem.tensor(HAZE_THRESHOLD * problem.rough_flux / problem.image_noise)

    shortest, their_frames = (
        torch.tensor(r, device=problem.device) for r in (problem.shortest_rows, problem.frame[problem.shortest_rows])
    )
    if calibration.core is not None:
        apart = (offsets.T - calibration.core) * problem.beams
        window = np.exp(-0.5 * (apart**2).sum(1) / CORE_REACH**2)
        near = torch.tensor(np.flatnonzero(window > 1e-3), device=problem.device)
        moments = problem.tensor(np.c_[apart / CORE_STRAY, np.ones(len(apart))] * window[:, None])[near]

    def residuals(fields: Tensor) -> Tensor:
        images = fields[0].exp()
        sky = likelihood.sky(images)
        parts = [likelihood.residuals(images, sky)]
        if not problem.flux_is_measured:
            # Prices are on shares of the flux that the shortest baselines see, so that no gain can lower them.
            fluxes = images.sum((1, 2))
            shares = torch.view_as_real(sky.index_select(0, shortest)) / fluxes.index_select(0, their_frames)[:, None]
            excess = (shares.square().sum(1).mean(0, keepdim=True) + 1e-12).rsqrt()
            parts += [(1 + 2 * UNSEEN_PRICE * excess.log().relu()).sqrt(), UNSEEN_PRICE * (excess - MOST_UNSEEN).relu()]
            if calibration.emptiness is not None:
                # A positive image fits noise peaks and never troughs, so a haze builds up unless its flux has a price.
                hazy = images.flatten(1) @ calibration.emptiness.view(-1) / fluxes * excess
                parts.append((1 + 2 * haze_price * hazy).sqrt())
        if not problem.calibrated:
            weights = (images.sum(0).view(-1) / problem.rough_flux) ** centring_power(problem.beams)
            parts.append(lever @ weights / weights.sum())
        if calibration.core is not None:
            # Left free, a core hops between copies of itself in the still, which draws change more cheaply.
            sums = (images.flatten(1).index_select(1, near) / problem.rough_flux).square() @ moments
            places = sums[:, :2] / (sums[:, 2:] + 1e-20)
            parts.append((places - places.mean(0)).view(-1))
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    return residuals


def mean_image(estimate: Estimate) -> np.ndarray:
    return estimate.fields[0].exp().mean(0).double().numpy(force=True)


def find_core(problem: Problem, estimate: Estimate) -> tuple[float, float] | None:
    image = mean_image(estimate)
    if problem.calibrated or len(problem.times) == 1 or not has_core(image, problem.beams):
        return None
    peak = gaussian_filter(image, 0.15 * estimate.prior.beam_pixels).argmax()
    row, column = (np.array(np.unravel_index(peak, image.shape)) + 0.5) / len(image) - 0.5
    return float(row), float(column)
