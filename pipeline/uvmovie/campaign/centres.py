"""Phase centres, and how data that were correlated at different ones are brought together."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Complex = NDArray[np.complex128]
COMPARED_ROWS, CLEARLY_BETTER, COHERENT = 2000, 0.2, 0.25


@dataclass(frozen=True)
class Source:
    """`astrometric` says that phases are referred to this position, as those of calibrated data are."""

    name: str
    ra_deg: float
    dec_deg: float
    equinox: float = 2000.0
    astrometric: bool = False

    def offset_of(self, other: Source) -> Array:
        """Direction cosines east and north."""
        ra, dec, own = np.radians([other.ra_deg - self.ra_deg, other.dec_deg, self.dec_deg])
        north = np.sin(np.radians(other.dec_deg - self.dec_deg)) + 2 * np.cos(dec) * np.sin(own) * np.sin(ra / 2) ** 2
        return np.array([np.cos(dec) * np.sin(ra), north])


def shift_to_centre(source: Source, uv: Array, vis: Complex, target: Source, target_uv: Array, seen: Complex) -> Array:
    """The shift (east, north) whose phase exp(-2 pi i uv . shift) puts data on the centre of the data `seen`.

    Phase referencing ties the sky to the header's position, so the shift is the offset between the two. Fringe fitting
    and self-calibration put the source at the centre whatever the header says, so the shift is zero. `astrometric`
    chooses between these, unless the dirty images agree clearly better the other way.
    """
    offset = source.offset_of(target)
    assumed, other = (offset, 0 * offset) if source.astrometric else (0 * offset, offset)
    if not (len(uv) and len(target_uv)):
        return assumed
    places = np.arange(-16, 17) * 0.4 / min(np.abs(part).max() for part in (uv, target_uv))

    def dirty(uv: Array, vis: Complex, shift: Array) -> Array:
        """In units of the mean amplitude, so that a peak near 1 is a source and not a sidelobe."""
        step = len(uv) // COMPARED_ROWS + 1
        uv, vis = uv[::step], vis[::step]
        east, north = (np.exp(-2j * np.pi * np.outer(uv[:, k], places + shift[k])) for k in (0, 1))
        return ((north.T * vis) @ east).real.ravel() / np.abs(vis).sum()

    reference, images = dirty(target_uv, seen, 0 * offset), np.array([dirty(uv, vis, s) for s in (assumed, other)])
    likeness = images @ reference / (np.linalg.norm(images, axis=1).max() * np.linalg.norm(reference))
    coherent = min(reference.max(), images[1].max()) > COHERENT
    return other if coherent and likeness[1] > likeness[0] + CLEARLY_BETTER else assumed
