"""A movie that plays in a web page or a notebook."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image, ImageDraw

from uvmovie.analysis.movie import Movie
from uvmovie.analysis.sampling import Array
from uvmovie.products.arrows import ARROW_COLOUR, Arrows
from uvmovie.products.style import Layer, Style, date_label, make_layer
from uvmovie.products.ticks import TICK_COLOUR
from uvmovie.products.video import usual_rate
from uvmovie.units import format_angle

TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True)
NOTEBOOK_FRAMES, TICKED_SIDE = 120, 400


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _encoded(rgb: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "jpeg", quality=92, subsampling=0)
    return data_url(buffer.getvalue(), "jpeg")


def _picture(result: Movie, layer: Layer, index: int) -> np.ndarray:
    rgb = layer.rgb(layer.frames[index])
    if layer.ticks is None:
        return rgb
    picture = Image.fromarray(rgb).resize((2 * TICKED_SIDE,) * 2, Image.Resampling.BICUBIC)
    ends = _percent(layer.ticks.at(result.times_mjd[index]), result.grid.fov_rad) * picture.width / 100
    for colour, width in (("black", 7), (TICK_COLOUR, 3)):
        for start, end in ends:
            ImageDraw.Draw(picture).line((start.imag, start.real, end.imag, end.real), colour, width)
    return np.asarray(picture.reduce(2))


def _percent(places: Array, fov_rad: float) -> Array:
    """North + i east -> down + i right, in percent of the picture."""
    return 100 * (0.5 + 0.5j - places / fov_rad)


def _arrow_path(arrows: Arrows, fov_rad: float) -> str:
    """An SVG path of shafts and barbs."""
    tails, tips = _percent(arrows.tails, fov_rad), _percent(arrows.tips, fov_rad)
    left, right = (tips + 0.35 * (tails - tips) * np.exp(side * 0.5j) for side in (1, -1))
    strokes = zip("MLMLL" * len(tips), np.c_[tails, tips, left, tips, right].ravel(), strict=True)
    return " ".join(f"{pen}{point.imag:.2f},{point.real:.2f}" for pen, point in strokes)


def player(result: Movie, layers: dict[str, Layer], every: int = 1) -> dict[str, Any]:
    """What the template player.html needs."""
    times, fov = result.times_mjd[::every], result.grid.fov_rad
    panels = [
        {
            "title": title,
            "label": layer.label,
            "bar": _encoded(np.repeat(layer.cmap(np.linspace(0, 1, 128), bytes=True)[None, :, :3], 8, 0)),
            "ticks": [(round(100 * float(layer.norm(value)), 2), text) for value, text in layer.bar_ticks()],
            "legend": [(100 * length / fov, text, colour) for length, text, colour in layer.legend()],
            "arrows": layer.arrows and _arrow_path(layer.arrows, fov),
            "beam": [100 * layer.beam.minor_rad / fov, 100 * layer.beam.major_rad / fov, -layer.beam.angle_deg],
            "frames": [_encoded(_picture(result, layer, index)) for index in range(0, len(result), every)],
        }
        for title, layer in layers.items()
    ]
    return {
        "panels": panels,
        "dates": [date_label(time, times) for time in times],
        "rate": usual_rate(len(times)),
        "quarter": format_angle(fov / 4).replace("uas", "µas"),
        "arrow_colour": ARROW_COLOUR,
    }


def notebook_html(result: Movie) -> str:
    movie = player(result, {result.source: make_layer(result, "I", Style())}, -(-len(result) // NOTEBOOK_FRAMES))
    page = TEMPLATES.get_template("player.html").render(movie=movie)
    return TEMPLATES.get_template("notebook.html").render(page=page)
