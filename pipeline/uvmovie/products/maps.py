"""The frames as files for other programs: FITS images of several kinds, and DIFMAP models."""

from pathlib import Path

import numpy as np

from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import MAS
from uvmovie.analysis.sampling import Array, place_of
from uvmovie.products.fitsfiles import FitsSeries, beam_cards, date_cards
from uvmovie.storage import header_text, write_text
from uvmovie.units import to_datetime
from uvops.grid import Grid

# A DIFMAP model leaves out the faintest pixels, which together hold this share of the flux.
LEFT_OUT = 1e-3


def frame_path(movie: Movie, folder: str, stem: str, index: int, suffix: str) -> Path:
    return movie.path.parent / folder / f"{stem}_{index:04}.{suffix}"


def _stokes(movie: Movie) -> list[str]:
    return [name for name in "IQUV" if name in movie]


def write_model_images(movie: Movie) -> None:
    plain = FitsSeries(movie, "JY/PIXEL", "Each pixel is a point source. For ehtim, use the folder ehtim.")
    for_ehtim = FitsSeries(movie, "JY/PIXEL", "Sharpened so that ehtim's triangle pulse gives the fitted visibilities.")
    others = [name for name in (*"QUV", *(f"{stokes}_std" for stokes in "IQUV")) if name in movie]
    for index, mjd in enumerate(movie.times_mjd):
        cube, dates = np.array([movie.read(name, index) for name in _stokes(movie)]), date_cards(mjd)
        extensions = {name.upper(): movie.read(name, index) for name in others}
        plain.write(frame_path(movie, "frames", "frame", index, "fits"), {"I": cube} | extensions, dates)
        for_ehtim.write(frame_path(movie, "ehtim", "frame", index, "fits"), {"I": _for_triangle_pulse(cube)}, dates)


def _for_triangle_pulse(frames: Array) -> Array:
    """ehtim interpolates linearly between pixels, which multiplies visibilities by sinc^2 along each axis."""
    from scipy import fft

    pixels = frames.shape[-1]
    size = fft.next_fast_len(pixels + 32)
    pulse = (np.sinc(fft.fftfreq(size))[:, None] * np.sinc(fft.rfftfreq(size))).astype(np.float32) ** 2
    return fft.irfft2(fft.rfft2(frames, (size, size)) / pulse, (size, size))[..., :pixels, :pixels]


def write_beam_images(movie: Movie) -> None:
    """All that is in Jy per beam: restored, residual and dirty images, and the stacked map."""
    rms = movie.residual_rms_jy
    added = "The residual image is added." if rms is not None else "This result has no residual image to add."
    restored = FitsSeries(movie, "JY/BEAM", f"Convolved with the beam. {added}")
    residual = FitsSeries(movie, "JY/BEAM", "The dirty image of the self-calibrated data less the model.")
    dirty = FitsSeries(movie, "JY/BEAM", "The dirty image of the self-calibrated data.")
    for index, (mjd, beam) in enumerate(zip(movie.times_mjd, movie.beams, strict=True)):
        cards = date_cards(mjd) | beam_cards(beam)
        if "dirty" in movie:
            images = {"I": movie.read("dirty", index), "BEAM": movie.read("dirty_beam", index)}
            dirty.write(frame_path(movie, "dirty", "dirty", index, "fits"), images, cards)
        if rms is not None:
            cards["NOISE"] = rms[index], "rms of the residual image, in Jy per beam"
            images = {"I": movie.read("residual", index)}
            residual.write(frame_path(movie, "residual", "residual", index, "fits"), images, cards)
        cube = np.array([movie.restored_frame(index, name) for name in _stokes(movie)])
        restored.write(frame_path(movie, "restored", "restored", index, "fits"), {"I": cube}, cards)
    stack, noise = movie.stack
    cards = date_cards(movie.times_mjd.mean()) | beam_cards(movie.round_beam) | {"NCOMBINE": len(movie)}
    cards |= {} if noise is None else {"NOISE": (noise, "rms of the mean residual image, in Jy per beam")}
    series = FitsSeries(movie, "JY/BEAM", f"The mean of all frames, convolved with one round beam. {added}")
    series.write(movie.path.with_name("stacked.fits"), {"I": stack}, cards)


def difmap_model(frame: Array, grid: Grid) -> str:
    """A line of flux, radius and angle for each pixel, the brightest first."""
    sizes = np.abs(frame.ravel())
    order = np.argsort(sizes)
    kept = order[np.cumsum(sizes[order], dtype=float) > LEFT_OUT * sizes.sum()][::-1]
    places = place_of(grid, *np.unravel_index(kept, frame.shape)) / MAS
    numbers = np.c_[frame.ravel()[kept], np.abs(places), np.angle(places, deg=True)]
    return "! Flux (Jy) Radius (mas) Theta (deg)\n" + "%.5g %.7g %.4f\n" * len(kept) % tuple(numbers.ravel().tolist())


def write_difmap_models(movie: Movie) -> None:
    for index, mjd in enumerate(movie.times_mjd):
        title = f"! {header_text(movie.source)} on {to_datetime(mjd):%Y-%m-%d %H:%M} UT, imaged by uvmovie\n"
        model = difmap_model(movie.read("I", index), movie.grid)
        write_text(frame_path(movie, "models", "model", index, "mod"), title + model)
