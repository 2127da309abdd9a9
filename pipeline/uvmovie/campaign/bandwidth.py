"""How wide each observing band is, as the files' frequency tables give it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from uvmovie.campaign.bands import WIDEST_SPAN
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.uvfits import open_uvfits


def bandwidths_hz(
    epochs: Sequence[Sequence[Path]], manifest: Manifest, bands_hz: NDArray[np.float64]
) -> NDArray[np.float64]:
    """(B,): the summed widths of each band's IFs, in the epoch that has most. An IF in two files counts once."""
    widest = np.zeros(len(bands_hz))
    for paths in epochs:
        widths: dict[float, float] = {}
        for path in paths:
            with open_uvfits(path, manifest.source, manifest.station_names) as file:
                widths.update(zip(file.band_hz.round(-3).tolist(), file.band_width_hz.tolist(), strict=True))
        apart = np.abs(np.log(np.array(list(widths))[:, None] / bands_hz))
        imaged = apart.min(1) < np.log(WIDEST_SPAN)
        widest = np.maximum(widest, np.bincount(apart.argmin(1), imaged * list(widths.values()), len(bands_hz)))
    return widest
