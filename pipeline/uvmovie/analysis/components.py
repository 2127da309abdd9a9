"""Gaussian components in each epoch, with one identity across the epochs.

Knots are looked for in what changes, so that a smooth jet cannot pass for them. What they leave is fitted with
Gaussians that all epochs share, each free to move and change. Whatever all frames then have in common is taken
out of the fit, since a knot that crosses a steady jet would otherwise be pulled towards its bright end.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uvmovie.analysis.gaussians import FINEST_BEAMS, FWHM_PER_SIGMA, PRICE, Frame, Patch, places_of
from uvmovie.analysis.knots import find_knots, from_the_core, slow_knots, smoothed, velocities_of
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.sampling import Array
from uvmovie.analysis.together import Together, drawn_in_time, present

# Upstream of the brightest point, a component of this share of its brightness is the core.
FAINTEST_CORE = 0.1
LEAST_BUMP, FEWEST_EPOCHS = 1.35, 3
# The turns end when no knot's velocity changes by more than this share.
SETTLED, TURNS = 0.002, 12


@dataclass(frozen=True)
class Component:
    """One feature in the frames `epochs`. Places are north + i east from that epoch's core, in radians.

    `draws` (K, n, 4) holds how flux, north, east and FWHM squared differ in each posterior sample.
    `misfit` (n, 4) holds their one-sigma errors from the noise and from the feature not being a Gaussian.
    One that is not `distinct` makes no bump along the jet, and only helps to draw its smooth light.
    A `tracked` one was found by its motion, and the others where they stand.
    """

    epochs: Array
    flux_jy: Array
    places_rad: Array
    fwhm_rad: Array
    finest_rad: Array
    draws: Array
    misfit: Array
    distinct: bool
    tracked: bool


@dataclass(frozen=True)
class Decomposition:
    """The core comes first. `core_rad` (T,) is its place in each frame, `core_draws` (K, T) how that differs in each
    posterior sample, and `core_misfit` (T,) its one-sigma error."""

    components: list[Component]
    core_rad: Array
    core_draws: Array
    core_misfit: Array


def _precision(patch: Patch, gaussians: Array, noise_jy: float) -> Array:
    """Far weaker than the data, but enough to keep two components apart while one passes through the other."""
    widths = patch.widths(gaussians)
    return np.stack([0.3 * gaussians[..., 0] + noise_jy, 0.15 * widths, 0.15 * widths, widths**2 / 15], -1) ** -2.0


def _upstream(patch: Patch, standing: Array, knots: Array, mean: Frame, times: Array) -> int:
    """Which standing Gaussian is the core. A jet runs the way that its knots move, and towards its faint emission."""
    places, peaks = places_of(standing), patch.peaks(standing)
    points, light = patch.points[0] + 1j * patch.points[1], mean.brightness.clip(0)
    faint = patch.shares * np.log1p((light / (10 * mean.noise_jy)) ** 2)
    downstream = np.average(points, weights=faint) - np.average(points, weights=patch.shares * light**2)
    downstream += velocities_of(knots, times) @ [np.ptp(times[present(knot)]) for knot in knots]
    # Brightness and not flux, so that broad emission behind the core does not take its place.
    brightness = standing[:, 0] / (standing[:, 3] + (2 * FINEST_BEAMS / FWHM_PER_SIGMA) ** 2)
    eligible = (peaks >= FAINTEST_CORE * peaks.max()) & (brightness >= FAINTEST_CORE * brightness.max())
    return int(np.where(eligible, (places * np.conj(downstream)).real, np.inf).argmin()) if eligible.any() else 0


def _fit_all(
    frames: Sequence[Frame], mean: Frame, knots: Array, times: Array, core_rad: complex | None
) -> tuple[Array, Array, Array, Array] | None:
    """What stands is found from the knots and the knots from what stands, by turns. Returns the standing Gaussians
    of the mean frame with the core first; those and the knots in each epoch; their prior; and the shared picture."""
    patch = mean.patch
    for turn in range(TURNS if len(knots) else 1):
        standing = mean.grow(mean.brightness - drawn_in_time(patch, knots).mean(0))
        if not len(standing):
            return None
        if core_rad is None:
            core = _upstream(patch, standing, knots, mean, times)
        else:
            core = int(np.abs(patch.places_rad(standing) - core_rad).argmin())
        standing = np.roll(standing, -core, 0)
        expected = [
            smoothed(own if turn else from_the_core(own, places_of(standing[0]), times), times) for own in knots
        ]
        start = np.array([*np.repeat(standing[:, None], len(times), 1), *expected])
        precision = _precision(patch, start, mean.noise_jy)
        fitted, shared = Together(frames, start, precision).fit(start, 2 if turn else 6)
        knots, earlier = fitted[len(standing) :], knots
        if turn and np.abs(velocities_of(knots, times) / velocities_of(earlier, times) - 1).max() < SETTLED:
            break
    return standing, fitted, precision, shared


def decompose(movie: Movie, images: Array, core_rad: complex | None = None) -> Decomposition | None:
    """The core is the standing component nearest to `core_rad`, or else the upstream end. None for an empty sky."""
    noise, times = movie.noise_jy, movie.times_mjd
    usual, may_move = float(np.median(noise)), len(times) >= FEWEST_EPOCHS
    if not (usual > 0 and images.max() > 0):
        return None
    patch = Patch(movie.grid, movie.beam, images.max(0), usual)
    seen = patch.see(images)
    frames = [Frame(patch, brightness, float(sigma)) for brightness, sigma in zip(seen, noise, strict=True)]
    mean = Frame(patch, seen.mean(0), usual)
    knots = find_knots(movie, frames, mean) if may_move else np.zeros((0, len(times), 4))
    if (found := _fit_all(frames, mean, knots, times, core_rad)) is None:
        return None
    standing, fitted, *_ = found
    if may_move and len(slow := slow_knots(frames, fitted, len(standing), times)):
        found = _fit_all(frames, mean, np.r_[fitted[len(standing) :], slow], times, core_rad) or found
    standing, fitted, precision, shared = found
    fitted, precision = _with_passing(frames, fitted, precision, shared)
    return _measured(movie, frames, fitted, precision, _distinct(patch, standing), len(knots))


def _distinct(patch: Patch, standing: Array) -> list[bool]:
    """Whether each is brighter than the geometric mean of the light upstream and downstream of it. A jet that fades
    as a power or an exponential of the distance nowhere is. What rivals the core is a feature in any case."""
    distinct, peaks = [True], patch.peaks(standing)
    for place, width in zip(places_of(standing[1:]), patch.widths(standing[1:]), strict=True):
        step = 0.6 * width * np.exp(1j * np.angle(place - places_of(standing[0])))
        before, here, after = patch.draw_at(standing, place + step * np.array([-1, 0, 1]))
        distinct.append(bool(here > LEAST_BUMP * np.sqrt(before * after)))
    return (distinct | (peaks > 0.18 * peaks[0])).tolist()


def _with_passing(frames: Sequence[Frame], fitted: Array, precision: Array, shared: Array) -> tuple[Array, Array]:
    """Add the features that one epoch has and that could not be followed."""
    patch, passing = frames[0].patch, []
    for epoch, frame in enumerate(frames):
        own = fitted[present(fitted[:, epoch]), epoch]
        for gaussian in frame.grow(frame.brightness - shared - patch.draw(own), 2 * PRICE):
            passing.append(np.full(fitted.shape[1:], np.nan))
            passing[-1][epoch] = gaussian
    more = np.reshape(passing, (-1, *fitted.shape[1:]))
    return np.concatenate([fitted, more]), np.concatenate([precision, _precision(patch, more, frames[0].noise_jy)])


def _measured(
    movie: Movie, frames: Sequence[Frame], fitted: Array, precision: Array, distinct: Sequence[bool], tracked: int
) -> Decomposition:
    """Errors by linearising each epoch's fit, places from the core, and nothing that is under three sigma.

    `distinct` has an entry for each standing Gaussian, and these come first. The `tracked` knots come next.
    """
    patch = frames[0].patch
    draws, misfit = np.zeros((movie.sample_count, *fitted.shape)), np.zeros(fitted.shape)
    finest, detected = np.zeros(fitted.shape[:2]), np.zeros(fitted.shape[:2], bool)
    core_draws, core_misfit = np.zeros((len(draws), len(frames)), complex), np.zeros(len(frames))
    for epoch, frame in enumerate(frames):
        own = present(fitted[:, epoch])
        gaussians = fitted[own, epoch]
        response = frame.response(gaussians, precision[own, epoch])
        places = patch.places_rad(response.swapaxes(1, 2))
        core, places = places[0], places - places[0]
        sizes = response[:, 3] * (FWHM_PER_SIGMA * patch.unit_rad) ** 2
        response = np.stack([response[:, 0], places.real, places.imag, sizes], 1)
        left = frame.brightness - patch.draw(gaussians)
        variance = np.r_[(left**2 + frame.noise_jy**2) / patch.shares, np.ones(gaussians.size)]
        misfit[own, epoch], core_misfit[epoch] = np.sqrt(response**2 @ variance), np.sqrt(np.abs(core) ** 2 @ variance)
        if movie.sample_count:
            changes = patch.see(movie.read("samples", np.s_[:, epoch])) - frame.brightness
            draws[:, own, epoch] = np.moveaxis(response[..., : len(left)] @ changes.T, -1, 0)
            core_draws[:, epoch] = changes @ core[: len(left)]
        # The resolution limit of Kovalev et al. (2005), for the misfit about each component as its noise.
        under = np.array([patch.draw(np.r_[1, gaussian[1:]][None]) for gaussian in gaussians]) * patch.shares + 1e-30
        ratio = (patch.peaks(gaussians) / np.sqrt(under @ left**2 / under.sum(1) + frame.noise_jy**2)).clip(1.1)
        finest[own, epoch] = np.sqrt(4 * np.log(2) / np.pi * np.log(ratio / (ratio - 1)))
        detected[own, epoch] = gaussians[:, 0] > 3 * frame.noise_jy * patch.widths(gaussians) / patch.widths(
            np.zeros(4)
        )
    detected[0] = True
    finest = (finest.clip(FINEST_BEAMS) * patch.unit_rad).clip(movie.grid.pixel_rad)
    places, fwhm = patch.places_rad(fitted), FWHM_PER_SIGMA * np.sqrt(fitted[..., 3]) * patch.unit_rad
    components = [
        Component(
            np.nonzero(seen)[0],
            fitted[k, seen, 0],
            (places[k] - places[0])[seen],
            fwhm[k, seen],
            finest[k, seen],
            draws[:, k, seen],
            misfit[k, seen],
            k >= len(distinct) or distinct[k],
            0 <= k - len(distinct) < tracked,
        )
        for k, seen in enumerate(detected)
        if seen.any()
    ]
    return Decomposition(components, places[0], core_draws, core_misfit)
