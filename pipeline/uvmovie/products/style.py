"""How brightness becomes colour."""

from dataclasses import dataclass
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib import colors, ticker

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.quantities import angle_rad, kelvin_per_jy
from uvmovie.analysis.sampling import Array, blur
from uvmovie.errors import InputError
from uvmovie.products.arrows import ARROW_COLOUR, Arrows, flow_arrows
from uvmovie.products.ticks import TICK_COLOUR, Ticks
from uvmovie.units import to_datetime

STRETCHES = {"auto": "", "linear": "", "sqrt": ", square-root scale", "log": ", log scale"}
LOG_RANGE = 2e3
# A decorator for what is published. Its layout is for matplotlib's own fonts, which importing ehtim changes.
standard_look = matplotlib.style.context("default")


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
    """Frames with one colour scale for all. `beam` is the one to draw.

    They were made from Jy per pixel by blurring with `beam` if `restored`, and multiplying by `scale` to give `unit`.
    """

    frames: Array
    label: str
    cmap: colors.Colormap
    norm: colors.Normalize
    beam: Beam
    contours: Array | None = None
    ticks: Ticks | None = None
    arrows: Arrows | None = None
    restored: bool = False
    scale: float = 1.0
    unit: str = ""

    def rgb(self, frame: Array) -> Array:
        levels = np.ma.filled(self.norm(frame), 0)
        return self.cmap(np.where(np.isnan(frame), np.nan, levels), bytes=True)[..., :3]

    def bar_ticks(self) -> list[tuple[float, str]]:
        """Round values on the colour bar, and how each is written."""
        low, high = np.asarray(self.norm.inverse([0.0, 1.0]))
        locator = (
            ticker.LogLocator() if isinstance(self.norm, colors.LogNorm) else ticker.MaxNLocator(5, steps=[1, 2, 5])
        )
        values = [value for value in locator.tick_values(low, high) if low <= value <= high]
        return [(float(value), f"{value:g}".replace("-", "−")) for value in values]

    def legend(self) -> list[tuple[float, str, str]]:
        """The length in radians, the meaning and the colour of a tick and of an arrow."""
        keys = [(*self.ticks.key(self.scale, self.unit), TICK_COLOUR)] if self.ticks else []
        return keys + ([(self.arrows.key_rad, self.arrows.key_text, ARROW_COLOUR)] if self.arrows else [])


def has_faint_emission(result: Movie, mean_image: Array) -> bool:
    """Whether a linear stretch would hide much of the flux, as beside a bright core."""
    bright_beams = (mean_image > mean_image.max() / 2).sum() * (result.grid.pixel_rad / result.resolution_rad) ** 2
    hidden = mean_image[mean_image < 0.03 * mean_image.max()].sum() / (mean_image.sum() or 1)
    return bool(hidden > 0.08 if result.is_wide else hidden > 0.12 and bright_beams < 0.2)


def _signed_layer(result: Movie, name: str, frames: Array, cmap: colors.Colormap) -> Layer:
    """For what is never restored or stretched: dirty and residual images, and Q, U and V with their errors."""
    top = float(np.abs(frames).max()) or 1.0
    if name == "dirty":
        scale, unit = (1e3, "mJy") if top < 0.5 else (1, "Jy")
        norm = colors.Normalize(frames.min() * scale, top * scale)
        return Layer(frames * scale, f"dirty image ({unit} / beam)", cmap, norm, result.beam)
    colours, lowest = (cmap, 0.0) if "std" in name else (matplotlib.colormaps["RdBu_r"], -top)
    label = "residual image (mJy / beam)" if name == "residual" else f"{name.replace('_std', ' error')} (mJy / pixel)"
    return Layer(frames * 1e3, label, colours, colors.Normalize(lowest * 1e3, top * 1e3), result.beam)


def _unit(result: Movie, total: Array, beam: Beam | None) -> tuple[float, str]:
    """The factor from Jy per pixel, and the unit. Both follow from the movie, so that its error shares them."""
    if beam is not None and result.is_wide:
        return 1e3 * beam.pixels(result.grid.pixel_rad), "mJy / beam"
    kelvin = kelvin_per_jy(result.grid.pixel_rad**2, result.frequency_hz)
    mean = total.mean(0) if beam is None else blur(total.mean(0), result.grid, beam)
    power = int(np.floor(np.log10(max(float(mean.max()), 0) * kelvin or 1)))
    return kelvin / 10.0**power, f"10{_superscript(power)} K"


def make_layer(result: Movie, name: str, style: Style, frames: Array | None = None) -> Layer:
    """`frames` stands in for the dataset, for pictures in its units."""
    own = name == "I" and frames is None
    frames, cmap = result.read(name) if frames is None else frames, matplotlib.colormaps[style.cmap]
    if name not in ("I", "I_std"):
        return _signed_layer(result, name, frames, cmap)
    total = frames if name == "I" else result.read("I")
    faint, beam = has_faint_emission(result, total.mean(0)), result.beam
    choice = ("fitted" if faint and result.is_wide else "none") if str(style.beam) == "auto" else str(style.beam)
    if choice not in ("none", "fitted"):
        beam = Beam.circular(angle_rad(style.beam))
    restored, count = choice != "none", result.sample_count
    if restored and name == "I_std" and count:
        frames = np.sqrt(
            sum(blurred(result, result.read("samples", k) - total, beam) ** 2 for k in range(count)) / count
        )
    elif restored:
        frames = blurred(result, frames, beam)
    scale, unit = _unit(result, total, beam if restored else None)
    frames = frames * np.float32(scale)
    peak = max(float(np.quantile(frames.max((1, 2)), 0.95)), 0) or 1.0
    stretch = ("log" if faint else "linear") if style.stretch == "auto" else style.stretch
    norm = {
        "log": colors.LogNorm(peak / LOG_RANGE, peak, clip=True),
        "sqrt": colors.PowerNorm(0.5, 0, peak),
        "linear": colors.Normalize(0, peak),
    }[stretch]
    quantity = "error" if name == "I_std" else "brightness" if "beam" in unit else "brightness temperature"
    label = f"{'restored ' * restored}{quantity} ({unit}){STRETCHES[stretch]}"
    contours = peak / LOG_RANGE * 2 * 4.0 ** np.arange(5) if name == "I" and stretch == "log" else None
    ticks = Ticks(result, beam if restored else None, stretch == "log") if own and "Q" in result else None
    arrows = flow_arrows(result, stretch == "log") if own else None
    return Layer(frames, label, cmap, norm, beam, contours, ticks, arrows, restored, scale, unit)


def blurred(result: Movie, frames: Array, beam: Beam) -> Array:
    return np.concatenate([blur(frames[k : k + 32], result.grid, beam) for k in range(0, len(frames), 32)])


def _superscript(number: int) -> str:
    return str(number).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def date_label(mjd: float, times_mjd: Array) -> str:
    """As precise as the frames' spacing asks."""
    step = np.diff(times_mjd).min() if len(times_mjd) > 1 else 1
    return f"{to_datetime(mjd):%Y-%m-%d{'' if step > 0.7 else ' %H:%M UT' if step > 1 / 1440 else ' %H:%M:%S UT'}}"
