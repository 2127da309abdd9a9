"""Following features from epoch to epoch. Places are complex, and lengths are in beams."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uvmovie.analysis.sampling import Array

FEWEST_EPOCHS, MEMORY, MOST_MISSED = 4, 5, 2
# One sigma for the change from one epoch to the next, and the chi-squared at which a link is worth nothing.
PLACE_PER_WIDTH, LOG_FLUX, LOG_WIDTH, BLIND_JUMP, WORTH = 0.15, 0.4, 0.2, 1.5, 12.0
# The most that a step against the flow adds to chi-squared.
AGAINST = 6.0
LEAST_STEP, STEP_GAIN = 0.25, 2.5


class Features(NamedTuple):
    """Those of one epoch. `flow` is the velocity at each, or NaN where none is known, and `outward`
    points away from the brightest standing feature.

    A `doubtful` one lies on a brighter standing feature and may be only its flicker, so it cannot end a track.
    """

    places: Array
    fluxes: Array
    widths: Array
    flow: Array
    outward: Array
    doubtful: Array


# The epoch and the index there of each sighting.
Track = list[tuple[int, int]]


def line(times: Array, places: Array) -> tuple[complex, complex]:
    """The place at the mean time, and the velocity."""
    elapsed = times - times.mean()
    return complex(places.mean()), complex(elapsed @ places / (elapsed @ elapsed))


def _misfits(track: Track, epoch: int, features: Sequence[Features], times: Array) -> Array:
    """Chi-squared for each feature of `epoch` to be the next of the track."""
    last, index = track[-1]
    place, flux, width, flow, outward, _ = (part[index] for part in features[last])
    elapsed, sigma = times[epoch] - times[last], PLACE_PER_WIDTH * width
    if len(track) > 1:
        seen = times[[k for k, _ in track[-MEMORY:]]]
        middle, velocity = line(seen, _along(track[-MEMORY:], features, "places"))
        ahead = times[epoch] - seen.mean()
        expected, sigma = middle + velocity * ahead, sigma * np.sqrt(1 + (1 + ahead**2 / seen.var()) / len(seen))
        sigma = np.hypot(sigma, 0.15 * abs(velocity * elapsed))
    else:
        expected, sigma = place + np.nan_to_num(flow) * elapsed, np.hypot(sigma, BLIND_JUMP)
    others = features[epoch]
    steps = others.places - place
    # Evenly spaced knots can be linked in several ways. The flow chooses, or else that jets seldom run backwards.
    if np.isnan(flow):
        against = AGAINST * ((steps * np.conj(outward)).real < -PLACE_PER_WIDTH * width)
    else:
        against = np.abs(steps - flow * elapsed) ** 2 / ((PLACE_PER_WIDTH * width) ** 2 + abs(flow * elapsed) ** 2 / 4)
    moved = (np.abs(others.places - expected) / sigma) ** 2 + np.minimum(against, AGAINST)
    return moved + (np.log(others.fluxes / flux) / LOG_FLUX) ** 2 + (np.log(others.widths / width) / LOG_WIDTH) ** 2


def _extended(track: Track, worth: float, features: Sequence[Features], times: Array) -> tuple[float, Track]:
    for epoch in range(track[-1][0] + 1, len(times)):
        if epoch - track[-1][0] > MOST_MISSED + 1:
            break
        misfits = _misfits(track, epoch, features, times)
        if len(misfits) and misfits.min() < WORTH:
            worth += WORTH - misfits.min()
            track.append((epoch, int(misfits.argmin())))
    while features[track[-1][0]].doubtful[track[-1][1]]:
        track.pop()
    return worth, track


def _along(track: Track, features: Sequence[Features], name: str) -> Array:
    return np.array([getattr(features[epoch], name)[index] for epoch, index in track])


def _unbroken(track: Track, features: Sequence[Features], times: Array) -> list[Track]:
    """Where two knots meet, a track can step from one to the other. It is cut there: wherever a step of a good part
    of its width explains most of what a smooth curve leaves of the nearby epochs."""
    places, seen = _along(track, features, "places"), times[[epoch for epoch, _ in track]]
    widths, steps = _along(track, features, "widths"), np.zeros(len(track))
    for cut in range(FEWEST_EPOCHS, len(track) - FEWEST_EPOCHS + 1):
        near = np.arange(max(cut - 4 * MEMORY, 0), min(cut + 4 * MEMORY, len(track)))
        elapsed, later = (seen[near] - seen[cut]) / np.ptp(seen[near]), near >= cut
        smooth = np.linalg.lstsq(np.vander(elapsed, 3), places[near])[1].sum()
        fitted, left, *_ = np.linalg.lstsq(np.c_[later, later * elapsed, np.vander(elapsed, 2)], places[near])
        steps[cut] = smooth / (left.sum() + 1e-12) * (abs(fitted[0]) > LEAST_STEP * widths[cut])
    if steps.max() < STEP_GAIN:
        return [track]
    cut = int(steps.argmax())
    return _unbroken(track[:cut], features, times) + _unbroken(track[cut:], features, times)


def _clear_of_its_start(track: Track, features: Sequence[Features]) -> Track:
    """A track that lingers on the feature where it began was until then only that feature's flicker."""
    places, widths = _along(track, features, "places"), _along(track, features, "widths")
    lingering = np.nonzero(_along(track, features, "doubtful") & (np.abs(places - places[0]) < widths))[0]
    return track[lingering[-1] + 1 :] if len(lingering) > 1 else track


def follow(features: Sequence[Features], times: Array) -> list[Track]:
    """Every likely pair in successive epochs starts a track, which goes on to wherever its own velocity leads.
    The best tracks claim their features first."""
    candidates, linked, fewest = [], set(), min(FEWEST_EPOCHS, len(times))
    for epoch in range(len(times) - fewest + 1):
        for index in np.nonzero(~features[epoch].doubtful)[0].tolist():
            misfits = _misfits([(epoch, index)], epoch + 1, features, times)
            for second in np.nonzero(misfits < WORTH)[0]:
                pair = (epoch, index), (epoch + 1, int(second))
                if pair not in linked:
                    candidates.append(_extended(list(pair), WORTH - misfits[second], features, times))
                    track = candidates[-1][1]
                    linked |= set(zip(track[2:], track[3:], strict=False))
    tracks: list[Track] = []
    claimed: set[tuple[int, int]] = set()
    for _, track in sorted(candidates, key=lambda candidate: -candidate[0]):
        free = [sighting for sighting in track if sighting not in claimed]
        if len(free) >= max(fewest, 0.7 * len(track)):
            tracks.append(free)
            claimed |= set(free)
    parts = [part for track in tracks for part in _unbroken(_clear_of_its_start(track, features), features, times)]
    return [part for part in parts if len(part) >= fewest]
