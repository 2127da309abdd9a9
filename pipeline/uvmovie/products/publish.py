"""The video, and the files that each frame has."""

from collections.abc import Callable

from uvmovie.analysis.movie import Movie
from uvmovie.products import maps
from uvmovie.products.style import Style
from uvmovie.products.video import write_pictures


def write_frames(movie: Movie, progress: Callable[[float], None]) -> None:
    write_pictures(movie, Style(), "I", video=True)
    progress(0.4)
    write_pictures(movie, Style(), "dirty")
    progress(0.6)
    maps.write_model_images(movie)
    maps.write_beam_images(movie)
    maps.write_difmap_models(movie)
