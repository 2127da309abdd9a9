"""Several bands: laying them on one another by their optically thin light, and tying their pictures together."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from uvmovie.campaign.observation import Array, Observation
from uvmovie.imaging.picture import Picture
from uvmovie.model.fields import Estimate
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.spectrum import BandMixing

# All in fringes of the lowest band's longest baseline. Light within OPAQUE of a band's peak may be opaque.
OPAQUE, SMOOTHING, DETAIL, REACH = 0.8, 0.2, 0.7, 1.5
SAMPLED_FRAMES, PIXELS_PER_BEAM = 12, 10
THIN_SIGMAS = 15.0


def opaque_zone(picture: Picture, beam_rad: float, places_rad: Array) -> Array:
    """Near 1 at places (..., 2) about any band's peak that stands above the rest, and near 0 elsewhere."""
    nodes, zone = picture.mesh.places_rad.reshape(-1, 2), np.zeros(places_rad.shape[:-1])
    for still in picture.stills:
        peak = nodes[still.argmax()]
        apart = np.linalg.norm(nodes - peak, axis=1) / beam_rad
        contrast = 1 - still.ravel()[(apart > 0.7) & (apart < 2)].max(initial=0) / still.max()
        zone = np.maximum(
            zone, min(1, 2 * contrast) / (1 + (np.linalg.norm(places_rad - peak, axis=-1) / (OPAQUE * beam_rad)) ** 8)
        )
    return zone


def aligned(picture: Picture, array: Interferometer) -> Picture:
    """Each band moved onto the one above it, with the instrument moved to match. The highest band stays."""
    data, instrument = array.observation, picture.model.instrument
    if instrument.gains is None:
        return picture
    steps = [_shift_between(picture, data, band) for band in range(data.shape[0] - 1)]
    shifts = np.r_[np.cumsum(steps[::-1], 0)[::-1], np.zeros((1, 2))]
    fields, mean = (
        array.tensor(
            [_moved_on_mesh(own, picture, shift) for own, shift in zip(v.numpy(force=True), shifts, strict=True)]
        )
        for v in (picture.estimate.fields, picture.estimate.prior.mean)
    )
    by_track = np.zeros_like(instrument.gains.prior.shift_rad)
    by_track[data.track] = shifts[data.band]
    turns = np.exp(2j * np.pi * (data.uv * shifts[data.band]).sum(1))
    model = picture.model.with_instrument(
        gains=instrument.gains.shifted(-by_track), smearing=instrument.smearing * turns
    )
    estimate = picture.estimate.under(replace(picture.estimate.prior, mean=mean), fields)
    return Picture(model, estimate).registered()


def _moved_on_mesh(fields: Array, picture: Picture, shift_rad: Array) -> Array:
    """Log frames (T, n, n), moved east and north."""
    index = picture.mesh.index(picture.mesh.places_rad - shift_rad)
    return np.array([map_coordinates(frame, index, order=3, mode="nearest") for frame in fields])


def _shift_between(picture: Picture, data: Observation, band: int) -> Array:
    """What takes a band's knots and edges onto those of the next band up, whatever their smooth spectral index."""
    beam, mesh = data.band_beams_rad[band], picture.mesh
    shared = np.intersect1d(*(data.frame[data.band == k] for k in (band, band + 1)))
    frames = (shared if len(shared) else np.arange(data.shape[1]))[:: len(shared) // SAMPLED_FRAMES + 1]
    pixel = max(beam / PIXELS_PER_BEAM, mesh.grid.pixel_rad)
    axis = np.arange(-mesh.grid.fov_rad / 2, mesh.grid.fov_rad / 2, pixel)
    places, width = np.stack(np.meshgrid(axis, axis), -1), beam / pixel
    index, images = mesh.grid.index(places).transpose(2, 0, 1)[::-1], picture.images.numpy(force=True)
    pair = gaussian_filter(
        mesh.draw(images[band : band + 2, frames]), SMOOTHING * beam / mesh.grid.pixel_rad, axes=(2, 3)
    )
    pair = np.array([[map_coordinates(frame, index, order=1) for frame in own] for own in pair], float)
    pair *= (beam / mesh.grid.pixel_rad) ** 2
    levels = THIN_SIGMAS * np.median(data.image_noise[band : band + 2, frames], 1)[:, None, None, None]
    weights = (pair**2 / (pair**2 + levels**2)).prod(0) * (1 - opaque_zone(picture, beam, places)) ** 4

    def detail(logs: Array) -> Array:
        def smooth(values: Array) -> Array:
            return gaussian_filter(values, DETAIL * width, axes=(1, 2))

        return logs - smooth(logs * weights) / (smooth(weights) + 1e-12)

    low, high = np.log(pair + 0.1 * levels)
    target, lit, shift = detail(high), np.nonzero(weights > 0.01), np.zeros(2)
    if len(lit[0]) < 4 * width**2:
        return shift

    def moved(by: Array, where: np.ndarray) -> Array:
        return map_coordinates(
            low, where - np.r_[0, by[::-1]].reshape(3, *[1] * (where.ndim - 1)), order=1, mode="nearest"
        )

    # A core shift runs along the jet and can pass a beam, so a search comes before the Gauss-Newton steps.
    some = np.array(lit)[:, :: len(lit[0]) // 4000 + 1]
    own, sharp = weights[tuple(some)], low - gaussian_filter(low, DETAIL * width, axes=(1, 2))
    wanted = (high - gaussian_filter(high, DETAIL * width, axes=(1, 2)))[tuple(some)]
    trials = np.stack(np.meshgrid(*[np.linspace(-REACH, REACH, 13) * width] * 2), -1).reshape(-1, 2)
    costs = [own @ (map_coordinates(sharp, some - np.r_[0, by[::-1]][:, None], order=1) - wanted) ** 2 for by in trials]
    shift, everywhere = trials[np.argmin(costs * (1 + 0.1 * (trials**2).sum(1) / width**2))], np.indices(low.shape)
    for _ in range(5):
        logs = moved(shift, everywhere)
        slopes, left = (
            np.array([detail(slope)[lit] for slope in np.array(np.gradient(logs, axis=(2, 1)))]),
            (detail(logs) - target)[lit],
        )
        robust = slopes * weights[lit] / np.hypot(left, np.sqrt(np.average(left**2, weights=weights[lit])))
        shift = shift + np.linalg.solve(robust @ slopes.T, robust @ left).clip(-0.3 * width, 0.3 * width)
    return shift * pixel


def tied_together(picture: Picture, array: Interferometer) -> Picture:
    """The same picture under a prior in which the bands share their structure, but for the opaque core."""
    data, estimate = array.observation, picture.estimate
    opaque = array.tensor(opaque_zone(picture, data.band_beams_rad.max(), picture.mesh.places_rad))
    prior = replace(estimate.prior, mixing=BandMixing.of(data.bands_hz, opaque), activity=None)
    return replace(picture, estimate=Estimate(prior, prior.encode(estimate.fields)))


def with_free_core(picture: Picture, array: Interferometer) -> Picture:
    """For bands that were tied everywhere: they are let go about the peak, as far as the light is in cores."""
    prior, beam_rad = picture.estimate.prior, array.observation.band_beams_rad.max()
    assert prior.mixing is not None
    opaque = array.tensor(prior.core_weight * opaque_zone(picture, beam_rad, picture.mesh.places_rad))
    return replace(
        picture, estimate=picture.estimate.under(replace(prior, mixing=replace(prior.mixing, opaque=opaque)))
    )
