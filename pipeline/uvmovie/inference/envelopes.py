"""The prior's mean: a log image that says roughly where the light is."""

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.ndimage import center_of_mass, gaussian_filter
from scipy.optimize import nnls

from uvmovie.inference.objective import WIDE_BEAMS
from uvmovie.inference.prior import FieldPrior
from uvmovie.inference.problem import Array, Problem
from uvmovie.inference.structure import distance_from_peak, has_core

HAZE, COMPACT_SHARE = 1e-4, 0.3
# Sigmas of a core, in beams.
POINT, RESOLVED = 0.12, 0.16


def gaussian_envelope(pixels: int, width: float, flux: float) -> Array:
    """A log image of a central blob whose sigma is `width`, a fraction of the field."""
    offsets = (np.arange(pixels) - (pixels - 1) / 2) / pixels
    return _log_envelope(_blob(offsets / width), flux)


def envelope_around(image: Array, beam_pixels: float, flux: float) -> Array:
    """A log image that is high within about a beam of the bright parts of `image`."""
    size = len(image)
    kernel = _blob(fft.fftfreq(2 * size, 1 / (2 * size)) / (beam_pixels / 2))
    blurred = fft.irfft2(fft.rfft2(image**2, kernel.shape) * fft.rfft2(kernel))[:size, :size]
    return _log_envelope(blurred.clip(0), flux)


def _with_point_core(envelope: Array, image: Array, near: np.ndarray, beam_pixels: float) -> Array:
    """The log envelope with a narrow spot where `image` has its core. Were the still
    to draw so sharp a peak, few data would not pay for it, and station gains would blunt it instead."""
    flux = image[near].sum()
    apart = np.indices(image.shape).T - center_of_mass(image**2 * near)
    spot = (1 + (apart**2).sum(-1).T / (POINT * beam_pixels) ** 2 / 6) ** -4
    return np.log(np.exp(envelope) * max(1 - flux / image.sum(), 0.05) + flux * spot / spot.sum())


def _blob(sigmas: Array) -> Array:
    return (1 + (sigmas[:, None] ** 2 + sigmas**2) / 30) ** -16


def _log_envelope(shape: Array, flux: float) -> Array:
    # In a log image, a region that starts empty gets no gradient; the haze lets faint emission grow anywhere.
    # Cosine modes vary twice as much at the border, which would otherwise gather stray flux.
    border = 4 * np.linspace(-1, 1, len(shape)) ** 12
    return np.log(flux * (shape / shape.sum() + HAZE / shape.size)) - border - border[:, None]


def with_fitted_envelope(problem: Problem, prior: FieldPrior, image: np.ndarray) -> FieldPrior:
    envelope = envelope_around(image, prior.beam_pixels, image.sum())
    if not problem.calibrated and has_core(image, prior.beams):
        near = distance_from_peak(gaussian_filter(image, 0.15 * prior.beam_pixels)) < 0.5 * prior.beam_pixels
        variance = image[near].sum() / image[near].max() / (2 * np.pi * prior.beam_pixels**2)
        if problem.self_calibrated or variance < RESOLVED**2:
            envelope = _with_point_core(envelope, image, near, prior.beam_pixels)
    return replace(prior, mean=prior.tensor(envelope)[None, None])


def rough_width(problem: Problem) -> float:
    """The sigma, as a fraction of the field, of the Gaussian whose amplitudes are nearest the data's."""
    rows = np.flatnonzero(~problem.intra_site)
    widths, rows = np.geomspace(0.2 / problem.beams, 0.25, 40), rows[:: len(rows) // 5000 + 1]
    models = problem.rough_flux * np.exp(-2 * (np.pi * np.outer(widths, problem.cycles[rows])) ** 2)
    return float(widths[np.abs(np.abs(problem.vis[rows]) - models).sum(1).argmin()])


def looks_compact(problem: Problem) -> bool:
    """Whether the long baselines may see what no one Gaussian would explain."""
    far = np.abs(problem.vis[problem.cycles > problem.cycles.max() / 2])
    flux = problem.rough_flux if problem.zero_spacing is None else problem.zero_spacing.mean()
    return bool(np.median(far) > COMPACT_SHARE * flux or problem.beams > WIDE_BEAMS)


def layered_envelope(problem: Problem, pixels: int) -> np.ndarray:
    """A log image of concentric Gaussians, whose amplitudes follow the data's out to the longest baseline."""
    rows = np.flatnonzero(~problem.intra_site)
    bins = np.array_split(rows[np.argsort(problem.cycles[rows])], min(len(rows), 16))
    cycles, amplitudes = (
        np.array([np.median(v[part]) for part in bins]) for v in (problem.cycles, np.abs(problem.vis))
    )
    widths = np.geomspace(POINT / problem.beams, 0.15, 6)
    shares = np.exp(-2 * (np.pi * np.outer(cycles, widths)) ** 2) / amplitudes[:, None]
    fluxes = nnls(shares, np.ones(len(bins)))[0] + 0.02 * problem.rough_flux
    return np.logaddexp.reduce([gaussian_envelope(pixels, *layer) for layer in zip(widths, fluxes, strict=True)])
