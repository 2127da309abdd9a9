"""The video, and the files that each frame has."""

from collections.abc import Callable

from uvmovie.analysis.movie import Movie
from uvmovie.products.style import Style
from uvmovie.products.video import write_fits_frames, write_pictures


def write_frames(movie: Movie, progress: Callable[[float], None]) -> None:
    for name in ("I", "dirty"):
        write_pictures(movie, Style(), name, video=name == "I")
        write_fits_frames(movie, name)
        progress(0.6)
