"""FITS frames, with a WCS."""

from pathlib import Path
from typing import Any

import numpy as np

from uvmovie.analysis.movie import Movie
from uvmovie.storage import atomic, header_text
from uvmovie.units import to_datetime


def wcs_cards(result: Movie, north_first: bool) -> dict[str, Any]:
    size, centre = np.degrees(result.grid.pixel_rad), result.grid.centre + 1
    cards = {"CTYPE1": "RA---SIN", "CRVAL1": result.ra_deg, "CDELT1": -size, "CRPIX1": centre, "CUNIT1": "deg"}
    cards |= {"CTYPE2": "DEC--SIN", "CRVAL2": result.dec_deg, "CDELT2": -size if north_first else size}
    cards |= {"CRPIX2": centre, "CUNIT2": "deg", "EQUINOX": result.equinox}
    return cards | {"RADESYS": "FK4" if result.equinox == 1950 else "FK5"}


def write_fits(result: Movie, paths: list[Path], layers: dict[str, str], unit: str) -> None:
    """One file for each frame. `layers` maps datasets to extension names; the first is the primary image."""
    from astropy.io import fits

    cards = wcs_cards(result, north_first=False) | {"BUNIT": unit, "OBJECT": header_text(result.source)}
    cards |= {"OBSRA": result.ra_deg, "OBSDEC": result.dec_deg, "FREQ": result.frequency_hz, "TELESCOP": "VLBI"}
    if unit == "JY/BEAM":
        beam = result.beam
        cards |= {"BMAJ": np.degrees(beam.major_rad), "BMIN": np.degrees(beam.minor_rad), "BPA": beam.angle_deg}
    stacks = {label: result.read(name) for name, label in layers.items() if name in result}
    hdus = fits.HDUList()
    for label, stack in stacks.items():
        hdus.append((fits.ImageHDU if hdus else fits.PrimaryHDU)(stack[0].copy(), fits.Header(cards)))
        # ehtim takes any extension that has the card STOKES for that parameter's image.
        hdus[-1].header.update({"EXTNAME": label} | ({"STOKES": label} if label in tuple("IQUV") else {}))
    for index, (path, mjd) in enumerate(zip(paths, result.times_mjd, strict=True)):
        for hdu, stack in zip(hdus, stacks.values(), strict=True):
            hdu.data[:] = stack[index, ::-1]
            hdu.header.update({"MJD": mjd, "MJD-OBS": mjd, "DATE-OBS": f"{to_datetime(mjd):%Y-%m-%dT%H:%M:%S}"})
        with atomic(path) as scratch:
            hdus.writeto(scratch, output_verify="ignore")
