"""Bringing a file's two hands into line: feed rotation that is still in the data, and phase offsets between hands.

Both show in RR conj(LL), from which the sky and the gains that the hands share cancel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign import correlations
from uvmovie.campaign.correlations import CIRCULAR, Products
from uvmovie.campaign.layout import LayoutError
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.mounts import candidate_mounts, feed_angles
from uvmovie.campaign.uvfits import Rows, UvFile
from uvmovie.campaign.visibilities import Station, group_sum

ROWS_OF_A_CHUNK = 2000
# A smaller offset, in radians, costs total intensity under 0.3%, and a polarised fit solves it.
LARGE_OFFSET = 0.15
CLEAR_SIGMAS = 6.0


@dataclass(frozen=True)
class Hands:
    """`turning` holds the stations' mounts if feed rotation is in the data. `offsets` (IFs, S) are phases
    of R over L, if any is large."""

    file: UvFile
    polarised: bool
    turning: Sequence[Station] | None = None
    offsets: NDArray[np.float64] | None = None

    def __call__(self, rows: Rows, values: NDArray[np.complex64], weights: NDArray[np.float32]) -> Products:
        """The products (rows, IF, channel, P) to image."""
        names = self.file.polarisations
        if self.polarised:
            return correlations.polarised_products(*self.circular(rows, values, weights))
        if self.turning is None and self.offsets is None:
            return correlations.total_intensity(names, values, weights)
        return correlations.total_intensity(list(CIRCULAR), *self.circular(rows, values, weights))

    def circular(self, rows: Rows, values: NDArray[np.complex64], weights: NDArray[np.float32]) -> Products:
        names = self.file.polarisations
        values, weights = correlations.four_products(names, values, weights)
        if self.offsets is not None:
            values = correlations.scale_hands(values, -self.offsets[:, rows.pairs].transpose(1, 0, 2)[:, :, None] / 2)
        values, weights = correlations.to_circular(correlations.basis_of(names), values, weights)
        if self.turning is not None:
            angles = feed_angles(self.turning, self.file.source, rows.time_mjd, rows.pairs)
            values = correlations.scale_hands(values, angles[:, None, None])
        return values, weights


def choose_hands(file: UvFile, manifest: Manifest, every: int) -> Hands:
    hands, names = Hands(file, manifest.stokes != "I"), file.polarisations
    if not hands.polarised and not {"RR", "LL"} <= set(names):
        return hands
    rows, values, weights = _sample(file, every)
    own = correlations.four_products(names, values, weights)
    if hands.polarised and own[1].any() and not own[1][..., 1:3].any():
        raise LayoutError(
            "it has no cross hands, and so no polarisation. Give files with all four products, or set stokes: I"
        )
    hands = replace(hands, turning=_turning(hands, manifest, rows, values, weights))
    # Between linear feeds a polarised sky mimics a phase offset, so that is left to the fit.
    if "RR" in names:
        hands = replace(hands, offsets=_offsets(file, rows, hands.circular(rows, values, weights)))
    return hands


def _sample(file: UvFile, every: int) -> tuple[Rows, NDArray[np.complex64], NDArray[np.float32]]:
    """Some rows from all through the file, with each IF's channels averaged."""
    random = np.random.default_rng(0)

    def reduced(rows: Rows) -> tuple[NDArray[Any], ...]:
        some = np.sort(random.permutation(len(rows.pairs))[:ROWS_OF_A_CHUNK])
        rows = Rows._make(column[some] for column in rows)
        values, weights = file.unflagged(rows)
        total = weights.sum(2, keepdims=True)
        return *rows[:-1], (values * weights).sum(2, keepdims=True) / total.clip(1e-30), total

    parts = list(map(reduced, file.rows(every))) or [reduced(next(file.rows()))]
    *columns, weights = map(np.concatenate, zip(*parts, strict=True))
    return Rows._make(columns), columns[-1], weights


def _cross_power(file: UvFile, rows: Rows, products: Products) -> tuple[NDArray[Any], NDArray[Any]]:
    """(IFs, S, S): the sum of the first hand times the conjugate second, and the sum of their sizes, in sigmas.

    The noise is told from the scatter between the hands' amplitudes, since weights may be only relative.
    """
    values, weights = (part[:, :, 0][..., [0, 3]] for part in products)
    hands = values * np.sqrt(weights.min(-1, keepdims=True))
    sizes, stations = np.abs(hands), len(file.stations)
    power, seen = hands[..., 0] * hands[..., 1].conj(), sizes.all(-1)
    scatter = np.abs(power) * 2.2 * np.median(np.diff(sizes)[seen] ** 2 if seen.any() else 0)
    sums = np.zeros((3, stations**2, values.shape[1]), complex)
    for total, terms in zip(sums, (power, np.abs(power), scatter), strict=True):
        found = group_sum(rows.pairs[:, 0] * stations + rows.pairs[:, 1], terms)
        total[: len(found)] = found
    square = sums.transpose(0, 2, 1).reshape(3, -1, stations, stations)
    total, size, variance = square + square.conj().swapaxes(-1, -2)
    noise = np.sqrt(variance.real + (0.01 * size.real) ** 2) + 1e-30
    return total / noise, size.real / noise


def _turning(
    hands: Hands, manifest: Manifest, rows: Rows, values: NDArray[np.complex64], weights: NDArray[np.float32]
) -> Sequence[Station] | None:
    """The mounts under which the hands keep in step best, or None if they do so as they are."""
    if manifest.feed_rotation == "removed":
        return None

    def steadiness(turning: Sequence[Station] | None) -> float:
        products = replace(hands, turning=turning).circular(rows, values, weights)
        return float(np.linalg.norm(_cross_power(hands.file, rows, products)[0]) ** 2)

    best = max(candidate_mounts(hands.file.stations, manifest.mounts).values(), key=steadiness)
    if manifest.feed_rotation == "present":
        return best
    angles = feed_angles(best, hands.file.source, rows.time_mjd, rows.pairs)
    if hands.polarised and np.abs(np.sin(np.diff(angles))).max() < 0.05 < np.abs(np.sin(angles)).max():
        raise LayoutError(
            "its feeds all turn together, so the data cannot show whether that was corrected. "
            "Set feed_rotation to removed or present"
        )
    chance = CLEAR_SIGMAS**2 * len(best) * np.sqrt(values.shape[1])
    return best if steadiness(best) > 1.02 * steadiness(None) + chance else None


def _offsets(file: UvFile, rows: Rows, products: Products) -> NDArray[np.float64] | None:
    """About their median, since a phase common to all stations does not show: it turns the polarisation's angle."""
    values, weights = products
    sizes = np.abs(values)
    # Where the cross hands rival the parallel ones, the sky's polarisation has a say in their phases.
    plain = sizes[..., [0, 3]].min(-1, keepdims=True) > 2 * sizes[..., 1:3].max(-1, keepdims=True)
    power, size = _cross_power(file, rows, (values, weights * plain))
    power = np.where((np.abs(power) > CLEAR_SIGMAS) & (np.abs(power) > 0.7 * size), power, 0)
    offsets = np.zeros(power.shape[:2])
    for matrix, phases in zip(power, offsets, strict=True):
        if (seen := matrix.any(0)).any():
            found = np.linalg.eigh(matrix[seen][:, seen])[1][:, -1]
            found = np.angle(found * np.conj(np.sum(found / (np.abs(found) + 1e-30))))
            phases[seen] = found - np.median(found)
    errors = 1 / (np.linalg.norm(power, axis=2) + 1e-30)
    offsets[np.abs(offsets) < np.maximum(LARGE_OFFSET, CLEAR_SIGMAS * errors)] = 0
    return offsets if offsets.any() else None
