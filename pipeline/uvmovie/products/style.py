"""How brightness becomes colour."""

from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib import colors

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import angle_rad
from uvmovie.analysis.sampling import Array, blur
from uvmovie.errors import InputError
from uvmovie.products.ticks import Ticks
from uvmovie.units import LIGHT_M_PER_S, to_datetime

STRETCHES = ("auto", "linear", "sqrt", "log")
LOG_RANGE = 2e3
BOLTZMANN = 1.380649e-23


@dataclass(frozen=True)
class Style:
    """`beam` is auto, none, fitted (the array's) or a FWHM. Auto shows a bright core with a faint jet
    on a log stretch with contours (restored, in a wide field), and anything else sharp and linear."""

    cmap: str = "afmhot"
    stretch: str = "auto"
    beam: Any = "auto"

    def __post_init__(self) -> None:
        if self.cmap not in matplotlib.colormaps:
            raise InputError(
                f"There is no colour map {self.cmap!r}. Give one of matplotlib's, such as afmhot or viridis."
            )
        if self.stretch not in STRETCHES:
            raise InputError(f"There is no stretch {self.stretch!r}. Choose from {', '.join(STRETCHES)}.")
        if str(self.beam) not in ("auto", "none", "fitted") and angle_rad(self.beam) <= 0:
            raise InputError(f"A beam of {self.beam} has no size. Give a FWHM above zero, or none.")


@dataclass(frozen=True)
class Layer:
    """Frames in the unit of `label`, with one colour scale for all. `beam` is the one to draw."""

    frames: Array
    label: str
    cmap: colors.Colormap
    norm: colors.Normalize
    beam: Beam
    contours: Array | None = None
    ticks: Ticks | None = None

    def rgb(self, frame: Array) -> Array:
        return self.cmap(np.ma.filled(self.norm(frame), 0), bytes=True)[..., :3]


def has_faint_emission(result: Movie, mean_image: Array) -> bool:
    """Whether a linear stretch would hide much of the flux, as beside a bright core."""
    bright_beams = (mean_image > mean_image.max() / 2).sum() * (result.grid.pixel_rad / result.resolution_rad) ** 2
    hidden = mean_image[mean_image < 0.03 * mean_image.max()].sum() / mean_image.sum()
    return bool(hidden > 0.08 if result.is_wide else hidden > 0.25 and bright_beams < 0.2)


def make_layer(result: Movie, name: str, style: Style, frames: Array | None = None) -> Layer:
    """`frames` stands in for the dataset, for pictures in its units."""
    polarised = name == "I" and frames is None and "Q" in result
    frames, cmap = result.read(name) if frames is None else frames, matplotlib.colormaps[style.cmap]
    if name in ("Q", "U", "V", "Q_std", "U_std", "V_std"):
        top = float(np.abs(frames).max()) * 1e3 or 1.0
        colours, lowest = (cmap, 0.0) if "std" in name else (matplotlib.colormaps["RdBu_r"], -top)
        label = f"{name.replace('_std', ' error')} (mJy / pixel)"
        return Layer(frames * 1e3, label, colours, colors.Normalize(lowest, top), result.beam)
    if name == "dirty":
        scale, unit = (1e3, "mJy") if frames.max() < 0.5 else (1, "Jy")
        norm = colors.Normalize(frames.min() * scale, frames.max() * scale)
        return Layer(frames * scale, f"dirty image ({unit} / beam)", cmap, norm, result.beam)
    faint, beam = has_faint_emission(result, (frames if name == "I" else result.read("I")).mean(0)), result.beam
    choice = ("fitted" if faint and result.is_wide else "none") if str(style.beam) == "auto" else str(style.beam)
    if choice not in ("none", "fitted"):
        beam = Beam(angle_rad(style.beam), angle_rad(style.beam), 0)
    if choice != "none" and name == "I_std":
        movie, count = result.read("I"), result.sample_count
        frames = np.sqrt(
            sum(blurred(result, result.read("samples", k) - movie, beam) ** 2 for k in range(count)) / count
        )
    elif choice != "none":
        frames = blurred(result, frames, beam)
    kelvin = 1e-26 * (LIGHT_M_PER_S / result.frequency_hz / result.grid.pixel_rad) ** 2 / (2 * BOLTZMANN)
    peak = float(np.quantile(frames.max((1, 2)), 0.95)) * kelvin or 1.0
    power = int(np.floor(np.log10(peak)))
    frames, peak = frames * np.float32(kelvin / 10.0**power), peak / 10.0**power
    label = f"{'error' if name == 'I_std' else 'brightness temperature'} (10{_superscript(power)} K)"
    stretch = ("log" if faint else "linear") if style.stretch == "auto" else style.stretch
    ticks = Ticks(result, None if choice == "none" else beam, stretch == "log") if polarised else None
    if stretch == "log":
        contours = peak / LOG_RANGE * 2 * 4.0 ** np.arange(5) if name == "I" else None
        return Layer(frames, label, cmap, colors.LogNorm(peak / LOG_RANGE, peak, clip=True), beam, contours, ticks)
    norm = colors.PowerNorm(0.5, 0, peak) if stretch == "sqrt" else colors.Normalize(0, peak)
    return Layer(frames, label, cmap, norm, beam, None, ticks)


def blurred(result: Movie, frames: Array, beam: Beam) -> Array:
    return np.concatenate([blur(frames[k : k + 32], result.grid, beam) for k in range(0, len(frames), 32)])


def _superscript(number: int) -> str:
    return str(number).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def date_label(mjd: float, times_mjd: Array) -> str:
    """As precise as the frames' spacing asks."""
    step = np.diff(times_mjd).min() if len(times_mjd) > 1 else 1
    return f"{to_datetime(mjd):%Y-%m-%d{'' if step > 0.7 else ' %H:%M UT' if step > 1 / 1440 else ' %H:%M:%S UT'}}"
