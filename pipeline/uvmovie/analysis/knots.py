"""Finding the knots that move in a jet. Each is an array (T, 4) of Gaussians, with NaN where it is not there."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from uvmovie.analysis import tracking
from uvmovie.analysis.gaussians import BLENDED_BEAMS, FINEST_BEAMS, LOWEST, PRICE, Frame, Patch, places_of
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.sampling import Array, sample
from uvmovie.analysis.together import drawn_in_time, present

# A knot travels this much of its own width, and strays from a straight line by no more than this share of its way.
LEAST_TRAVEL, LEAST_SLOW_TRAVEL, MOST_STRAYING = 0.8, 0.15, 0.12
# Its contrast with the jet's flicker, times the root of the number of epochs that test its line.
LEAST_STRENGTH = 9.0


def _travels(patch: Patch, gaussians: Array, times: Array, least_widths: float) -> bool:
    middle, velocity = tracking.line(times, places_of(gaussians))
    travel = abs(velocity) * np.ptp(times)
    straying = np.sqrt(np.mean(np.abs(places_of(gaussians) - middle - velocity * (times - times.mean())) ** 2))
    return bool(travel > least_widths * np.median(patch.widths(gaussians)) and straying < MOST_STRAYING * travel)


def _flow(movie: Movie, patch: Patch, gaussians: Array, epoch: int) -> Array:
    """The velocity at each Gaussian in beams a day, where it is over two sigma."""
    field = movie.velocity(epoch, significant=True)
    if field is None:
        return np.full(len(gaussians), np.nan + 0j)
    velocities = patch.own_axes(sample(field, movie.grid, patch.places_rad(gaussians)))
    return np.where(velocities == 0, np.nan, velocities)


def find_knots(movie: Movie, frames: Sequence[Frame], mean: Frame) -> Array:
    """(knots, T, 4), from what each frame has beyond the faintest that each point gets."""
    patch, times = mean.patch, movie.times_mjd
    steady = np.quantile([frame.brightness for frame in frames], 0.1, axis=0).astype(np.float32)
    standing, found = mean.grow(steady), [frame.grow(frame.brightness - steady, PRICE / 2) for frame in frames]
    features, brightest = [], complex(*patch.points[:, steady.argmax()])
    for epoch, own in enumerate(found):
        near = np.abs(places_of(own)[:, None] - places_of(standing)) < BLENDED_BEAMS
        doubtful = (near & (patch.peaks(standing) > patch.peaks(own)[:, None])).any(1)
        flow, outward = _flow(movie, patch, own, epoch), np.exp(1j * np.angle(places_of(own) - brightest))
        features.append(tracking.Features(places_of(own), own[:, 0], patch.widths(own), flow, outward, doubtful))
    knots = []
    for track in tracking.follow(features, times):
        seen, gaussians = times[[epoch for epoch, _ in track]], np.array([found[epoch][k] for epoch, k in track])
        if _travels(patch, gaussians, seen, LEAST_TRAVEL):
            knots.append(np.transpose([np.interp(times, seen, part, np.nan, np.nan) for part in gaussians.T]))
    return _standing_out(frames, np.reshape(_without_twins(patch, knots), (-1, len(times), 4)))


def _without_twins(patch: Patch, knots: list[Array]) -> list[Array]:
    """Taking the faintest light away leaves a slow knot wider than it is long, and it may be fitted as two. Those
    that stay within their width of each other are joined."""
    for a, b in combinations(range(len(knots)), 2):
        pair = np.array([knots[a], knots[b]])
        both = present(pair).all(0)
        if both.sum() < 0.6 * present(pair).sum(1).min():
            continue
        apart = np.abs(np.subtract(*places_of(pair[:, both]))) / patch.widths(pair[:, both]).max(0)
        if np.quantile(apart, 0.8) < 1:
            joined = np.where(np.c_[present(pair).any(0)], _merged(np.nan_to_num(pair)), np.nan)
            return _without_twins(patch, [joined, *(knot for k, knot in enumerate(knots) if k not in (a, b))])
    return knots


def velocities_of(knots: Array, times: Array) -> Array:
    return np.array([tracking.line(times[present(knot)], places_of(knot[present(knot)]))[1] for knot in knots])


def _standing_out(frames: Sequence[Frame], knots: Array) -> Array:
    """Patches of a flickering jet line up by chance. A knot is kept only if it is far brighter than the flicker that
    the knots leave along its way. The weakest goes first, and then counts as flicker itself."""
    patch, seen = frames[0].patch, np.array([frame.brightness for frame in frames])
    drawn = [drawn_in_time(patch, knot[None]) for knot in knots]
    kept, left = list(range(len(knots))), seen - sum(drawn)
    while kept:
        flicker, strengths = left.var(0, ddof=1), []
        for k in kept:
            there = present(knots[k])
            under = drawn[k][there] ** 2 * patch.shares + 1e-30
            contrast = np.median(patch.peaks(knots[k, there]) / np.sqrt(under @ flicker / under.sum(1) + 1e-30))
            strengths.append(contrast * np.sqrt(there.sum() - 2))
        if min(strengths) > LEAST_STRENGTH:
            break
        left += drawn[kept.pop(int(np.argmin(strengths)))]
    return knots[kept]


def from_the_core(knot: Array, core: Array, times: Array) -> Array:
    """A knot that was first seen near the core is put there in the epochs before, or it would drag the core along."""
    seen = np.nonzero(present(knot))[0][: tracking.MEMORY]
    middle, velocity = tracking.line(times[seen], places_of(knot[seen]))
    places = middle + velocity * (times - times[seen].mean())
    ahead = ((places - core) * np.conj(velocity)).real / abs(velocity)
    emerging = (times < times[seen[0]]) & (ahead > FINEST_BEAMS) & (np.abs(places - core) < 1.5)
    if not emerging[seen[0] - 1]:
        return knot
    knot = np.where(emerging[:, None], knot[seen[0]], knot)
    knot[emerging, 1:3] = np.c_[places.real, places.imag][emerging]
    return knot


def smoothed(knot: Array, times: Array) -> Array:
    """Each number of a knot (T, 4) as a straight line through the nearest epochs would have it."""
    seen, smooth = present(knot), knot.copy()
    elapsed = times[seen] - times[seen, None]
    weights = np.exp(-0.5 * ((np.arange(seen.sum()) - np.arange(seen.sum())[:, None]) / 2.5) ** 2)
    first, second = ((weights * elapsed**power).sum(1, keepdims=True) for power in (1, 2))
    weights *= second - first * elapsed
    smooth[seen] = np.maximum(weights / weights.sum(1, keepdims=True) @ knot[seen], LOWEST)
    return smooth


def _merged(group: Array) -> Array:
    """One Gaussian (T, 4) with the flux, centroid and mean size of several (n, T, 4)."""
    flux = group[..., :1].sum(0) + 1e-30
    return np.c_[flux, (group[..., :1] * group[..., 1:]).sum(0) / flux]


def slow_knots(frames: Sequence[Frame], fitted: Array, standing: int, times: Array) -> Array:
    """A knot that moves by less than its width hardly shows in what changes. Among the first `standing` of the fitted
    Gaussians it is one that creeps, or two neighbours of which one fades as the other brightens. The core is first."""
    patch, knots, used = frames[0].patch, [], set[int]()
    flicker = (np.array([frame.brightness for frame in frames]) - drawn_in_time(patch, fitted)).var(0, ddof=1)
    places, widths = places_of(fitted[:standing]).mean(1), patch.widths(fitted[:standing]).mean(1)
    changes = fitted[:standing, :, 0] - fitted[:standing, :, 0].mean(1, keepdims=True)
    pairs = [
        [a, b]
        for a, b in combinations(range(1, standing), 2)
        if abs(places[a] - places[b]) < 1.3 * min(widths[[a, b]])
        and np.linalg.norm(changes[a] + changes[b]) < 0.7 * np.linalg.norm(changes[[a, b]], axis=1).min()
    ]
    for group in [*pairs, *([k] for k in range(1, standing))]:
        knot = _merged(fitted[group])
        # A shift of the whole frame is not a motion.
        from_core = knot - np.c_[0 * times, fitted[0, :, 1:3], 0 * times]
        if used & set(group) or not _travels(patch, from_core, times, LEAST_SLOW_TRAVEL):
            continue
        drawn = drawn_in_time(patch, knot[None])
        under = drawn.mean(0) ** 2 * patch.shares
        shift = np.abs(places_of(from_core) - places_of(from_core).mean()).max() / patch.widths(knot).mean()
        contrast = (
            patch.peaks(knot).mean() * min(2 * shift, 1) / np.sqrt(under @ flicker / (under.sum() + 1e-30) + 1e-30)
        )
        if contrast * np.sqrt(len(times) - 2) > LEAST_STRENGTH:
            knots.append(knot)
            used |= set(group)
    return np.reshape(knots, (-1, len(times), 4))
