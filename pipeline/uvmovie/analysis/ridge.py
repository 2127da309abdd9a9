"""A jet's ridge line, its width along it and its opening angle, on the stacked map."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uvmovie.analysis.intervals import Interval, gathered, spread, student
from uvmovie.analysis.paths import Track
from uvmovie.analysis.quantities import MAS
from uvmovie.analysis.sampling import Array, sample
from uvops.grid import Grid

FAINTEST_SIGMAS, FINEST_BEAMS = 8, 0.3


def _cuts(stack: Array, grid: Grid, places: Array, across: Array) -> Array:
    """(3, places): along each cut from -`across` to `across`, the peak, and the centre and the distance between
    the outermost points at half of it. A jet with two bright limbs thus counts as one."""
    steps = np.linspace(-1, 1, 161)
    profiles = sample(stack, grid, places[:, None] + np.outer(across, steps))
    peak = profiles.max(1)
    over, rows = profiles - peak[:, None] / 2, np.arange(len(places))

    def edge(over: Array) -> Array:
        inner = (over > 0).argmax(1).clip(1)
        rise = (over[rows, inner] - over[rows, inner - 1]).clip(1e-30)
        return steps[inner] - (over[rows, inner] / rise).clip(0, 1) * (steps[1] - steps[0])

    first, last = edge(over), -edge(over[:, ::-1])
    return np.array([peak, (first + last) / 2 * np.abs(across), (last - first) * np.abs(across)])


def measure_ridge(
    track: Track, stack: Array, drawn: Sequence[Array], grid: Grid, beam_rad: float, noise_jy: float
) -> list[dict[str, Any]]:
    """A row every half beam, where the jet is detected. `stack` and its posterior samples `drawn` are restored with
    a round beam, which is taken out of the widths. Places are measured from the track's start."""
    distance = np.arange(1, track.distance_rad[-1] / beam_rad, 0.5) * beam_rad
    if not len(distance):
        return []
    places, heading = (
        np.interp(distance, track.distance_rad, part) for part in (track.places, np.gradient(track.places))
    )
    normal = 1j * np.exp(1j * np.angle(heading))
    across = normal * (1.5 * beam_rad + 0.5 * distance)
    peak, centre, width = cuts = _cuts(stack, grid, places, across)
    changes = np.reshape([_cuts(image, grid, places, across) - cuts for image in drawn], (-1, *cuts.shape))
    # No cut is finer than a twentieth of the beam, however bright.
    sigma = np.hypot(width * noise_jy / peak.clip(noise_jy), beam_rad / 40)
    offset, sideways = places + normal * centre - track.places[0], spread(changes[:, 1], sigma / 2)
    seen = Interval.about(width, spread(changes[:, 2], sigma), 0)
    value, low, high = (np.sqrt((part**2 - beam_rad**2).clip(0)) for part in seen)
    resolved = (low > 0) & (value > FINEST_BEAMS * beam_rad)
    own = Interval(
        np.where(resolved, value, np.nan), np.where(resolved, low, np.nan), high.clip(FINEST_BEAMS * beam_rad)
    )
    measures = {
        "east_mas": Interval.about(offset.imag, sideways * np.abs(normal.imag)).times(1 / MAS),
        "north_mas": Interval.about(offset.real, sideways * np.abs(normal.real)).times(1 / MAS),
        "peak_jy_per_beam": Interval.about(peak, spread(changes[:, 0], noise_jy)),
        "width_mas": own.times(1 / MAS),
        "opening_deg": Interval(*(np.degrees(2 * np.arctan(part / distance / 2)) for part in own)),
    }
    return [
        {"distance_mas": distance[k] / MAS} | {name: interval.at(k) for name, interval in measures.items()}
        for k in np.nonzero(peak > FAINTEST_SIGMAS * noise_jy)[0]
    ]


def opening_angle(rows: Sequence[dict[str, Any]]) -> Interval | None:
    """The median of the cuts, if most are resolved. Its error adds theirs and their scatter, one cut to a beam."""
    value, _, high = gathered(rows, "opening_deg")
    resolved = np.isfinite(value)
    if resolved.sum() < max(4, len(rows) / 2):
        return None
    count, value, high = resolved.sum() // 2, value[resolved], high[resolved]
    scatter = student(count - 1) * 1.25 * value.std() / np.sqrt(count)
    return Interval.about(float(np.median(value)), float(np.hypot(scatter, np.median(high - value))), 0)
