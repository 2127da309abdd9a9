"""Finding the light before the fit, and from it the field of view, its centre and the first state of the model."""

import math
from dataclasses import dataclass, replace

import numpy as np

from uvmovie.campaign.observation import Array, Observation
from uvmovie.imaging.components import MERGED_BEAMS, Components
from uvmovie.imaging.hybrid import HybridMap, hybrid_map
from uvmovie.model.gains import LEAST_ERROR, find_shift
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.noise import MOST_NON_CLOSING
from uvmovie.model.posterior import Model
from uvops.grid import Grid

# The search goes out to this many beams, or this many fringes of the shortest baseline if that is less.
REACH_BEAMS, REACH_FRINGES = 150, 6
MAPPED_EPOCHS, UNSEEN_MARGIN = 8, 1.02
# Epochs that were not mapped may be this much brighter than any that was.
UNMAPPED_ROOM, LEFT_OVER = 3.0, 8.0
# An image has more freedom than some Gaussians, and should leave at most this share of what they left.
IMAGE_LEAVES = 0.65
SHARP_ERROR, POINT_SIGMAS = 0.02, 100
MARGIN_BEAMS, MARGIN_SHARE = 5.0, 0.2


@dataclass(frozen=True)
class Sighting:
    """The hybrid maps of some epochs, laid on one another: the mean of their components in each band, and the
    most flux that a frame of that band may have.

    `excess_jy` is the rms of what they left beyond the thermal noise, and `noise_jy` the noise of one map.
    """

    components: list[Components]
    maps: list[HybridMap]
    most_jy: list[float]

    @property
    def excess_jy(self) -> float:
        return max(one.excess_jy for one in self.maps)

    @property
    def noise_jy(self) -> float:
        return float(np.median([one.noise_jy for one in self.maps]))

    def bounds_rad(self) -> Array:
        """(2, 2): the least and the greatest offset, east and north, of the light."""
        every = sum(self.components, Components.none())
        reach = 2 * every.sizes_rad[:, None]
        return np.array([(every.places_rad - reach).min(0), (every.places_rad + reach).max(0)])

    def field(self, beam_rad: float, movable: bool) -> tuple[float, Array]:
        """The width and the centre of a field that holds the light with room to spare."""
        bounds = self.bounds_rad()
        centre = bounds.mean(0) * movable
        return float(2 * np.abs(bounds - centre).max() * (1 + 2 * MARGIN_SHARE) + 2 * MARGIN_BEAMS * beam_rad), centre


def search_reach_rad(data: Observation) -> float:
    return min(REACH_BEAMS * data.beam_rad, REACH_FRINGES / data.uv_distance[~data.intra_site].min())


def find_light(data: Observation, model: Model) -> Sighting | None:
    """None if CLEAN cannot map these data, as on a sparse array. The epoch with most data is tried first."""
    components, maps, most_jy = [], [], []
    for band in range(data.shape[0]):
        counts = np.bincount(data.epoch[data.band == band])
        present, most = np.flatnonzero(counts), max(2, MAPPED_EPOCHS // data.shape[0])
        others = present[np.linspace(0, len(present) - 1, min(most, len(present))).round().astype(int)]
        own: list[Components] = []
        for epoch in dict.fromkeys([int(counts.argmax()), *others]):
            rows = (data.band == band) & (data.epoch == epoch)
            part = data.select(rows, merge_frames=True)
            if part.intra_site.all():
                continue
            one = hybrid_map(model.select(data, rows, merge_frames=True), Interferometer(part), search_reach_rad(part))
            if one.credible:
                maps.append(one)
                own.append(_laid_on(own[0], one.components, part) if own and one.gains else _placed(one))
            elif not own:
                return None
        merged = sum(own, Components.none())
        components.append(replace(merged, flux_jy=merged.flux_jy / len(own)))
        brightest = max(float(one.flux_jy.sum()) for one in own)
        most_jy.append(brightest * (1 if len(own) == len(present) else UNMAPPED_ROOM))
    return Sighting(components, maps, most_jy)


def _placed(one: HybridMap) -> Components:
    """A map that was made with free phases lies anywhere, and is put at the centre."""
    if one.gains is None or np.isfinite(one.gains.prior.phase).any():
        return one.components
    return replace(one.components, places_rad=one.components.places_rad - one.components.centroid_rad)


def _laid_on(reference: Components, components: Components, data: Observation) -> Components:
    first, second = (one.shapes(data.uv) @ one.flux_jy for one in (reference, components))
    cross, near = first * second.conj(), reference.centroid_rad - components.centroid_rad
    shift = find_shift(data.uv, cross / np.abs(cross), data.uv_distance**2 * np.abs(cross), near, True)
    return replace(components, places_rad=components.places_rad + shift)


def centred(sighting: Sighting, centre_rad: Array, grid: Grid) -> tuple[Sighting, Array]:
    """The light as seen from a centre near this one, chosen so that the brightest spot falls on a pixel."""
    finest, every = sighting.components[-1], sum(sighting.components, Components.none())
    # A field that is too narrow for all the light takes the part of it that holds most flux.
    bulk = every.centroid_rad
    options = centre_rad + np.linspace(0, 1, 41)[:, None] * (bulk - centre_rad)
    inside = (np.abs(every.places_rad - options[:, None]).max(2) / (grid.fov_rad / 2)).clip(0.8, 1)
    kept = (1 - inside) @ every.flux_jy
    centre_rad = options[np.argmax(kept >= 0.999 * kept.max())]
    spot = finest.places_rad[np.argmax(finest.flux_jy / (finest.sizes_rad**2 + grid.pixel_rad**2))]
    centre_rad = spot - grid.offset_rad(grid.index(spot - centre_rad).round())
    moved = [replace(own, places_rad=own.places_rad - centre_rad) for own in sighting.components]
    return replace(sighting, components=moved), centre_rad


def informed(model: Model, data: Observation, sighting: Sighting, centre_rad: Array) -> Model:
    """The model with what the hybrid maps have shown of the gains, the smearing and the non-closing errors."""
    smearing = np.zeros(len(data), complex)
    for band, own in enumerate(sighting.components):
        merged = own.merged(MERGED_BEAMS * data.band_beams_rad[band])
        for rows in np.array_split(np.flatnonzero(data.band == band), math.ceil(len(data) * len(own) / 2e6)):
            smeared, sharp = own.shapes(data.uv[rows], data.uv_spread[rows], -centre_rad), own.shapes(data.uv[rows])
            smearing[rows] = (smeared - sharp) @ own.flux_jy
            smearing[rows] += merged.between_pixels(
                data.uv[rows], model.sky.mesh.grid, POINT_SIGMAS * sighting.noise_jy
            )
    model = model.with_instrument(smearing=smearing * model.instrument.blur)
    unseen = [
        own.flux_jy.sum() / np.sqrt(np.mean(np.abs(own.shapes(data.uv[rows]) @ own.flux_jy) ** 2))
        for own, rows in zip(sighting.components, data.shortest_rows, strict=True)
    ]
    # The maps hold no more flux than the data ask for, and the fit may not add much to that.
    # What they left unfitted may be broad emission, which needs several times as much flux.
    margin = UNSEEN_MARGIN + LEFT_OVER * sighting.excess_jy / max(sighting.most_jy)
    most = margin * np.array([unseen, sighting.most_jy])
    model = model.with_sky(flux=replace(model.sky.flux, most_unseen=most[0], most_jy=most[1]))
    # The better the maps predict their own baselines, the less room is there for false detail to hide in.
    error = np.median([one.prediction_error for one in sighting.maps])
    model = model.with_sky(detail=model.sky.detail + 2 * max(0.0, float(np.log(SHARP_ERROR / error))))
    if (gains := model.instrument.gains) is not None:
        priors = [one.gains.prior for one in sighting.maps if one.gains]
        offset, scatter = np.max([prior[:2] for prior in priors], 0)
        model = model.with_instrument(
            gains=replace(gains, least=LEAST_ERROR, most_offset=float(np.median(offset)))
            .with_widths(offset, scatter)
            .shifted(centre_rad)
        )
    if model.noise.ceiling is None:
        return model
    # The maps had the whole sky to draw on, so no more than they left can be put down to non-closing errors.
    left = max(one.noise.non_closing for one in sighting.maps)
    return model.with_noise(
        non_closing=min(IMAGE_LEAVES * left, model.noise.non_closing),
        ceiling=min(IMAGE_LEAVES * left + 1e-3, MOST_NON_CLOSING),
    )
