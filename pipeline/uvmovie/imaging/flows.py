"""Choosing the flow: candidates of each kind are fitted to the data, and their evidence is compared."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from uvmovie.campaign.observation import Array
from uvmovie.imaging.linearised import LinearisedChange
from uvmovie.model.flow import Flow

# A flow must beat rest by this much log evidence to be used, and one within TIE of the best is not ruled out.
CLEAR, TIE = 3.0, 6.0
# Faster turning than this, in radians between frames, cannot be told from its alias.
FASTEST_TURN = 1.5
TURN, STRETCH = np.array([[0.0, 1], [-1, 0]]), np.eye(2)


def _about(generator: Array, centre: Array) -> Array:
    return np.c_[generator, -generator @ centre]


def _sheared(p: Array) -> Array:
    return p[0] * TURN + [[p[3], p[4]], [p[4], -p[3]]]


# From parameters to the matrix of v = A x + b. Turning with shear is an orbit that is seen at an angle.
KINDS: dict[str, Callable[[Array], Array]] = {
    "none": lambda p: np.zeros((2, 3)),
    "turning": lambda p: _about(p[0] * TURN, p[1:]),
    "tilted turning": lambda p: _about(_sheared(p), p[1:3]),
    "outflow": lambda p: np.c_[np.zeros((2, 2)), p],
    "expansion": lambda p: _about(p[0] * STRETCH, p[1:]),
    "shear": lambda p: np.c_[p[2:].reshape(2, 2), p[:2]],
}


@dataclass(frozen=True)
class _Candidate:
    """`values` are the log amplitude and the log lifetime of the pattern, and then the flow's parameters.

    `ranges` are the widths of their priors, and `errors` those of their posteriors, as far as known.
    """

    kind: str
    values: Array
    ranges: Array
    errors: Array
    peak: float = -np.inf

    @property
    def log_evidence(self) -> float:
        """The peak, less the Occam factor of the flow's parameters."""
        return self.peak + float(np.log((self.errors / self.ranges)[2:].clip(max=1)).sum())


def fit_flows(change: LinearisedChange, iterations: int) -> list[Flow]:
    """The best flow of each kind, and of each sense of turning, the most probable first."""
    span, step = float(np.ptp(change.times)), float(np.median(np.diff(change.times)))

    def candidate(kind: str, like: Array, values: list, ranges: list, errors: list) -> _Candidate:
        return _Candidate(kind, np.r_[like, values], np.r_[2, 2, ranges], np.r_[0.2, 0.4, errors])

    rests = [
        candidate("none", np.log([amplitude, lifetime]), [], [], [])
        for amplitude in (0.1, 0.4, 1.2)
        for lifetime in np.geomspace(2 * step, 2 * span, 3)
    ]
    rest = _refined(change, _best_of(change, [rests]), iterations)[0]
    amplitude, lifetime = rest.values[0], min(float(np.exp(rest.values[1])), span)

    def like(rate: float) -> Array:
        return np.array([amplitude, np.log(np.clip(4 / rate, lifetime, max(span, lifetime)))])

    count = max(2, round(np.log(FASTEST_TURN / step * span / 0.7) / np.log(1.3)))
    rates, size = np.geomspace(0.7 / span, max(FASTEST_TURN / step, 1 / span), count), change.radius
    groups = [
        [
            candidate(
                "turning", like(w), [sense * w, 0, 0], [3 * w, size / 3, size / 3], [0.08 * w, *[0.06 * size] * 2]
            )
            for w in rates
        ]
        for sense in (1, -1)
    ]
    speeds = np.geomspace(max(0.5 * change.spacing / span, 0.02 * change.spacing / step), change.spacing / step, 4)[1:]
    headings = np.exp(2j * np.pi * np.arange(6) / 6).view(float).reshape(-1, 2)
    groups.append(
        [
            candidate("outflow", like(v / change.spacing), v * h, [2 * v] * 2, [0.15 * v] * 2)
            for v in speeds
            for h in headings
        ]
    )
    groups.append(
        [
            candidate("expansion", like(h), [h, 0, 0], [2 * h, size, size], [0.2 * h, *[0.2 * size] * 2])
            for h in speeds / size
        ]
    )
    found = _best_of(change, groups)
    # Candidates that are hopeless as they stand are not refined.
    best = max(one.peak for one in [rest, *found])
    hopeful = [one for one in found if best - one.peak < 20 + 0.6 * (best - rest.peak)]
    found = [one for one in found if all(one is not other for other in hopeful)] + _refined(change, hopeful, iterations)
    leader = max(found, key=lambda one: one.log_evidence)
    if leader.log_evidence > rest.log_evidence + CLEAR and iterations > 2:
        found += _refined(change, [_widened(leader, size)], iterations - 1)
    # The linearised evidence rewards any freedom that mends its own errors, so a shear must win by a wide margin.
    shear = CLEAR + 0.1 * max(leader.log_evidence - rest.log_evidence, 0)
    handicaps = {"none": -CLEAR, "tilted turning": shear, "shear": shear}
    ranked = sorted([rest, *found], key=lambda one: handicaps.get(one.kind, 0) - one.log_evidence)
    return [_flow(one, change) for one in ranked]


def _widened(one: _Candidate, size: float) -> _Candidate:
    """The same flow, free to shear."""
    if one.kind == "turning":
        rate = abs(one.values[2])
        extra = np.array([[0, 0], [0.4 * rate] * 2, [0.08 * rate] * 2])
        return _Candidate("tilted turning", *np.c_[np.array([one.values, one.ranges, one.errors]), extra])
    matrix = KINDS[one.kind](one.values[2:])
    speed = float(np.linalg.norm(matrix[:, 2]) + size * np.linalg.norm(matrix[:, :2]))
    ranges = np.r_[2, 2, [2 * speed] * 2, [speed / size] * 4]
    return _Candidate(
        "shear",
        np.r_[one.values[:2], matrix[:, 2], matrix[:, :2].ravel()],
        ranges,
        np.r_[one.errors[:2], ranges[2:] / 20],
    )


def _peaks(change: LinearisedChange, trials: list[tuple[str, Array]]) -> Array:
    flows = np.array([KINDS[kind](values[2:]) for kind, values in trials])
    return change.log_evidence(flows, *np.exp(np.array([values[:2] for _, values in trials]).T.clip(-30, 30)))


def _best_of(change: LinearisedChange, groups: list[list[_Candidate]]) -> list[_Candidate]:
    peaks = iter(_peaks(change, [(one.kind, one.values) for group in groups for one in group]))
    return [max((replace(one, peak=float(next(peaks))) for one in group), key=lambda one: one.peak) for group in groups]


def _refined(change: LinearisedChange, candidates: list[_Candidate], iterations: int) -> list[_Candidate]:
    """Newton's method along each parameter, from differences, for all the candidates at once."""
    best, current = list(candidates), list(candidates)
    for _ in range(iterations * bool(candidates)):
        probes = [
            one.values + np.r_[np.zeros((1, len(one.values))), np.diag(one.errors), -np.diag(one.errors)]
            for one in current
        ]
        peaks = _peaks(change, [(one.kind, row) for one, rows in zip(current, probes, strict=True) for row in rows])
        for k, (one, own) in enumerate(
            zip(current, np.split(peaks, np.cumsum([len(p) for p in probes])[:-1]), strict=True)
        ):
            middle, (up, down) = own[0], own[1:].reshape(2, -1).clip(own.max() - 1e6)
            if not middle > best[k].peak - 1:
                current[k] = replace(one, values=(one.values + best[k].values) / 2)
                continue
            bend = (2 * middle - up - down).clip(1e-6)
            errors = np.minimum(one.errors / np.sqrt(bend), one.ranges)
            best[k] = replace(one, errors=errors, peak=float(middle))
            strides = ((up - down) / (2 * bend)).clip(-2.5, 2.5) * (np.abs(up - down) > 0.2)
            current[k] = replace(
                one,
                values=one.values + strides * one.errors,
                errors=np.clip(1.5 * errors, one.errors / 2, 1.3 * one.errors),
            )
    return best


def _flow(one: _Candidate, change: LinearisedChange) -> Flow:
    def matrix(values: Array) -> Array:
        generator, drift = np.split(KINDS[one.kind](values[2:]), [2], 1)
        return np.c_[generator, drift[:, 0] * change.beam_rad - generator @ change.centre_rad]

    errors = np.array([matrix(one.values + change) - matrix(one.values) for change in np.diag(one.errors)[2:]])
    return Flow(one.kind, matrix(one.values), errors.reshape(-1, 2, 3), float(np.exp(one.values[1])), one.log_evidence)
