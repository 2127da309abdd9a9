"""From the products that a file holds to total intensity, and to the four products of a pair of feeds."""

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.layout import LayoutError

_ORDER = {"circular": ("RR", "LL", "RL", "LR"), "linear": ("XX", "YY", "XY", "YX"), "stokes": ("I", "V", "Q", "U")}
Product = tuple[NDArray[np.complex64], NDArray[np.float32]]


class Correlations:
    """`feeds` is circular, linear or stokes; the last is passed on as circular products on the sky."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.feeds = next(feeds for feeds, order in _ORDER.items() if names[0] in order)
        self._columns = [names.index(name) if name in names else None for name in _ORDER[self.feeds]]

    @property
    def has_intensity(self) -> bool:
        return bool({"I", "RR", "LL", "XX", "YY"} & set(self.names))

    def combine(self, values: NDArray[np.complex64], weights: NDArray[np.float32], polarised: bool) -> Product:
        """(..., products) -> (..., 1), or (..., 5) as I, 11, 22, 12, 21. Flagged values and weights are 0."""
        if not self.has_intensity:
            raise LayoutError(
                f"it holds only {', '.join(self.names)}, and so no total intensity. Export I, RR and LL, or XX and YY"
            )
        absent = np.zeros_like(values[..., 0]), np.zeros_like(weights[..., 0])
        a, b, c, d = (absent if k is None else (values[..., k], weights[..., k]) for k in self._columns)
        products = [a if self.feeds == "stokes" else _mean(a, b)]
        if polarised and self.feeds == "stokes":
            cross = np.divide(c[1] * d[1], c[1] + d[1], absent[1].copy(), where=c[1] > 0)
            products += [(a[0] + b[0], a[1] / 2), (a[0] - b[0], a[1] / 2)]
            products += [(c[0] + 1j * d[0], cross), (c[0] - 1j * d[0], cross)]
        elif polarised:
            products += [a, b, c, d]
        return np.stack([p[0] for p in products], -1), np.stack([p[1] for p in products], -1)


def _mean(first: Product, second: Product) -> Product:
    """The plain mean of two hands, in which V or Q cancels, or the one hand that is unflagged."""
    both, values, weights = (first[1] > 0) & (second[1] > 0), first[0] + second[0], first[1] + second[1]
    harmonic = 4 * first[1] * np.divide(second[1], weights, np.zeros_like(weights), where=both)
    return np.where(both, values / 2, values), np.where(both, harmonic, weights)
