"""FITS images with axes of right ascension, declination, frequency and Stokes parameter, as AIPS and CASA have."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from uvmovie.analysis.beam import Beam
from uvmovie.analysis.movie import Movie
from uvmovie.analysis.sampling import Array
from uvmovie.storage import atomic, header_text
from uvmovie.units import to_datetime

Cards = Mapping[str, Any]


def wcs_cards(movie: Movie, north_first: bool) -> dict[str, Any]:
    size, centre = np.degrees(movie.grid.pixel_rad), movie.grid.centre + 1
    cards = {"CTYPE1": "RA---SIN", "CRVAL1": movie.ra_deg, "CDELT1": -size, "CRPIX1": centre, "CUNIT1": "deg"}
    cards |= {"CTYPE2": "DEC--SIN", "CRVAL2": movie.dec_deg, "CDELT2": -size if north_first else size}
    cards |= {"CRPIX2": centre, "CUNIT2": "deg", "EQUINOX": movie.equinox}
    return cards | {"RADESYS": "FK4" if movie.equinox == 1950 else "FK5"}


def beam_cards(beam: Beam) -> dict[str, Any]:
    return {"BMAJ": np.degrees(beam.major_rad), "BMIN": np.degrees(beam.minor_rad), "BPA": beam.angle_deg}


def date_cards(mjd: float) -> dict[str, Any]:
    return {"MJD": mjd, "MJD-OBS": mjd, "DATE-OBS": f"{to_datetime(mjd):%Y-%m-%dT%H:%M:%S}"}


class FitsSeries:
    """Files of one layout. Their headers are made once, since that takes longer than writing them."""

    def __init__(self, movie: Movie, unit: str, comment: str) -> None:
        cards = wcs_cards(movie, north_first=False)
        cards |= {"CTYPE3": "FREQ", "CRVAL3": movie.frequency_hz, "CRPIX3": 1.0, "CUNIT3": "Hz"}
        cards |= {"CDELT3": movie.bandwidth_hz or 1.0, "CTYPE4": "STOKES", "CRVAL4": 1.0, "CDELT4": 1.0, "CRPIX4": 1.0}
        cards |= {"SPECSYS": "TOPOCENT", "TIMESYS": "UTC", "BUNIT": unit, "OBJECT": header_text(movie.source)}
        cards |= {"OBSRA": movie.ra_deg, "OBSDEC": movie.dec_deg, "FREQ": movie.frequency_hz, "TELESCOP": "VLBI"}
        self._cards, self._comment, self._hdus = cards | {"ORIGIN": "uvmovie"}, comment, None

    def _layout(self, images: Mapping[str, Array]) -> Any:
        from astropy.io import fits

        hdus = fits.HDUList()
        for name, image in images.items():
            planes = np.zeros((len(image) if image.ndim == 3 else 1, 1, *image.shape[-2:]), ">f4")
            cards = self._cards | {"EXTNAME": name, "CRVAL4": 1.0 + max("IQUV".find(name[0]), 0)}
            cards |= {"STOKES": name} if name in tuple("IQUV") else {}
            hdus.append((fits.ImageHDU if hdus else fits.PrimaryHDU)(planes, fits.Header(cards)))
        hdus[0].header.add_comment(self._comment)
        return hdus

    def write(self, path: Path, images: Mapping[str, Array], cards: Cards) -> None:
        """`images` names the extensions, the primary first. Each is (N, N), or (Stokes parameters, N, N)."""
        self._hdus = hdus = self._hdus or self._layout(images)
        for hdu, image in zip(hdus, images.values(), strict=True):
            hdu.data[:, 0] = image[..., ::-1, :]
            hdu.header.update(cards)
        with atomic(path) as scratch:
            hdus.writeto(scratch, output_verify="ignore")
