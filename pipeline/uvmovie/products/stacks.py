"""Writing a movie, its posterior samples and their spread into the files of its bands."""

from collections.abc import Callable, Iterator, Sequence

import h5py
import numpy as np
from numpy.typing import NDArray

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.faraday import RotationSpread
from uvmovie.analysis.index import IndexSpread
from uvmovie.analysis.spread import Spread
from uvops.grid import Grid

Frames = NDArray[np.float32]
SAMPLE_NAMES = ("samples", "samples_Q", "samples_U", "samples_V")


def write_stacks(
    files: Sequence[tuple[h5py.File, int]],
    grid: Grid,
    stokes: Frames,
    samples: Iterator[Frames],
    count: int,
    bands_hz: NDArray[np.float64],
    scale_errors: NDArray[np.float64],
    noise_jy: NDArray[np.floating],
    report: Callable[[float], None],
) -> float | None:
    """`files` holds movie.h5 and then any others, each with its band. `stokes` and the samples are (S, B, T, N, N).

    `noise_jy` (B, T) is the rms of each residual image. Returns the share of the motion that the data fix.
    """
    beams = {band: Beam(*file.attrs["beam"]) for file, band in files}
    for file, band in files:
        file.update(zip("IQUV", stokes[:, band], strict=False))
    first, main = files[0]
    index = IndexSpread(stokes[0], grid, bands_hz, beams[0]) if len(bands_hz) > 1 else None
    if index is not None:
        first["spectral_index"] = index.value
    rotation = None
    if index is not None and len(stokes) > 1:
        rotation = RotationSpread(stokes, grid, bands_hz, [beams[band] for band in sorted(beams)])
    if not count:
        first.update(rotation.maps(noise_jy) if rotation else {})
        return None
    spreads = {band: [Spread(movie, grid, beam.mean_rad) for movie in stokes[:, band]] for band, beam in beams.items()}
    shape, names = (count, *stokes.shape[2:]), SAMPLE_NAMES[: len(stokes)]
    stacks = [(file.create_dataset(name, shape, "f4"), k, band) for file, band in files for k, name in enumerate(names)]
    for number, sample in enumerate(samples):
        for stack, k, band in stacks:
            stack[number] = sample[k, band]
        for band, own in spreads.items():
            for spread, frames in zip(own, sample[:, band], strict=True):
                spread.add(frames)
        if index is not None:
            index.add(sample[0])
        if rotation is not None:
            rotation.add(sample)
        report(0.9 * number / count)
    for file, band in files:
        file.update((f"{name}_std", spread.std()) for name, spread in zip("IQUV", spreads[band], strict=False))
        if stokes.shape[2] > 1:
            file["variability"] = spreads[band][0].variability()
    if index is not None:
        first["spectral_index_std"] = index.std(scale_errors)
    first.update(rotation.maps(noise_jy) if rotation else {})
    return spreads[main][0].motion_fixed() if stokes.shape[2] > 1 else None
