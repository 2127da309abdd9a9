"""Frames as PNG files, and as a video."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from uvmovie.analysis.interpolation import Inbetweener, at_time
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.sampling import Array, blur
from uvmovie.errors import RunError
from uvmovie.products import figures
from uvmovie.products.maps import frame_path
from uvmovie.products.style import Layer, Style, date_label, make_layer, standard_look
from uvmovie.storage import atomic

PANEL_WIDTH, HEIGHT, SKY, LEFT, TOP, DPI = 672, 560, 480, 80, 16, 112
# The folder and the file stem of each stack's pictures.
STACKS = {"I": ("frames", "frame"), "dirty": ("dirty", "dirty")}


class Canvas:
    """Panels side by side. Axes and colour bars are drawn once; each frame is pasted in, under its labels.

    With `between`, the first panel is the movie itself, and is drawn by that at times that have no frame.
    """

    def __init__(self, result: Movie, layers: Sequence[Layer], between: Inbetweener | None = None) -> None:
        self._between = between
        self._result, self._layers, width = result, layers, PANEL_WIDTH * len(layers)
        figure = Figure((width / DPI, HEIGHT / DPI), dpi=DPI)
        self._canvas, self._axes, marks = FigureCanvasAgg(figure), [], []
        for number, layer in enumerate(layers):
            ax = figure.add_axes(
                ((number * PANEL_WIDTH + LEFT) / width, 1 - (TOP + SKY) / HEIGHT, SKY / width, SKY / HEIGHT)
            )
            image, scales = figures.draw_sky(ax, result, layer, layer.frames[0])
            figures.draw_bar(ax, image, layer)
            keys = figures.draw_flow(ax, result, replace(layer, arrows=None))
            marks += [*scales, *keys, figures.corner_text(ax, result.source, right=True)]
            image.set_visible(False)
            self._axes.append(ax)
        # What lies over every frame is drawn once on a clear sheet, since matplotlib is slow to draw text.
        renderer = self._canvas.get_renderer()
        for mark in marks:
            mark.draw(renderer)
        self._marks = Image.fromarray(np.array(self._canvas.buffer_rgba()))
        self._font = ImageFont.truetype(findfont("DejaVu Sans"), 9 * DPI / 72)
        self._canvas.draw()
        self._tables = [
            np.ascontiguousarray(layer.cmap(np.linspace(0, 1, 256), bytes=True)).view("u4")[:, 0] for layer in layers
        ]

    def _frame(self, layer: Layer, mjd: float) -> Array:
        times = self._result.times_mjd
        nearest = np.abs(times - mjd).argmin()
        if times[nearest] == mjd:
            return layer.frames[nearest]
        if self._between is None or layer is not self._layers[0]:
            return at_time(layer.frames, times, mjd)
        frame = self._between.at(mjd)
        return (blur(frame, self._result.grid, layer.beam) if layer.restored else frame) * np.float32(layer.scale)

    def draw(self, mjd: float) -> Image.Image:
        pixels, times = np.asarray(self._canvas.buffer_rgba()), self._result.times_mjd
        for number, (layer, ax) in enumerate(zip(self._layers, self._axes, strict=True)):
            frame = self._frame(layer, mjd)
            levels = Image.fromarray(np.ma.filled(layer.norm(frame), 0).astype(np.float32) * 255)
            levels = levels.resize((SKY, SKY), Image.Resampling.BICUBIC).convert("L")
            left = number * PANEL_WIDTH + LEFT
            pixels.view("u4")[TOP : TOP + SKY, left : left + SKY, 0] = self._tables[number].take(np.asarray(levels))
            passing = figures.draw_contours(ax, self._result, layer, frame) + figures.draw_ticks(
                ax, self._result, layer, mjd
            )
            for artist in passing:
                ax.draw_artist(artist)
                artist.remove()
        picture = Image.fromarray(pixels).convert("RGB")
        picture.paste(self._marks, mask=self._marks)
        for left in range(LEFT, picture.width, PANEL_WIDTH):
            ImageDraw.Draw(picture).text((left + 14, TOP + 12), date_label(mjd, times), "white", self._font)
        return picture


def usual_rate(frames: int) -> float:
    """Frames a second that make the video last about six seconds."""
    return float(np.clip(round(frames / 6), 1, 30))


def write_video(path: Path, pictures: Iterable[Image.Image], rate: float) -> None:
    """An MP4, or a GIF if the name ends so."""
    import subprocess

    from imageio_ffmpeg import get_ffmpeg_exe

    pictures = iter(pictures)
    first = next(pictures)
    encoding = "-c:v libx264 -preset superfast -crf 18 -pix_fmt yuv420p -movflags +faststart -f mp4"
    if path.suffix == ".gif":
        encoding = "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1 -f gif"
    source = f"-v error -f rawvideo -pix_fmt rgb24 -s {first.width}x{first.height} -r {rate} -i - -threads 1 {encoding}"
    with atomic(path) as scratch:
        command = [get_ffmpeg_exe(), *source.split(), f"file:{scratch}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as encoder:
            assert encoder.stdin is not None
            try:
                encoder.stdin.write(first.tobytes())
                for picture in pictures:
                    encoder.stdin.write(picture.tobytes())
            except BrokenPipeError:
                pass
            complaint = encoder.communicate()[1].decode(errors="replace").strip()
        if encoder.returncode or complaint:
            raise RunError(f"{path}: the video could not be written ({complaint.splitlines()[:1]}).")


def _saved(canvas: Canvas, result: Movie, folder: str, stem: str) -> Iterator[Image.Image]:
    for index, mjd in enumerate(result.times_mjd):
        picture = canvas.draw(mjd)
        with atomic(frame_path(result, folder, stem, index, "png")) as scratch:
            picture.save(scratch, "png", compress_level=1, compress_type=3)
        yield picture


@standard_look
def write_pictures(result: Movie, style: Style, name: str, video: bool = False) -> None:
    """A PNG for each frame of I or dirty, and with `video` also movie.mp4."""
    pictures = _saved(Canvas(result, [make_layer(result, name, style)]), result, *STACKS[name])
    if video:
        write_video(result.path.with_name("movie.mp4"), pictures, usual_rate(len(result)))
    for _ in pictures:
        pass


@standard_look
def render_video(
    result: Movie, path: Path, style: Style, rate: float | None, seconds: float | None, beside: Sequence[str]
) -> None:
    """With `seconds`, the video lasts that long and runs evenly in real time, through interpolated frames."""
    layers, times = [make_layer(result, name, style) for name in ("I", *beside)], result.times_mjd
    canvas = Canvas(result, layers, Inbetweener(result))
    rate = rate or (24 if seconds else usual_rate(len(result)))
    if seconds:
        times = np.linspace(times[0], times[-1], max(2, round(seconds * rate)))
    write_video(path, map(canvas.draw, times), rate)
