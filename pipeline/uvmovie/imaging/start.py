"""Where a fit begins: at the hybrid map if there is one, and otherwise at the best of several random starts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from uvmovie.campaign.observation import Array
from uvmovie.imaging.components import MERGED_BEAMS
from uvmovie.imaging.field import Sighting
from uvmovie.imaging.picture import Picture, beams_across, mesh_for
from uvmovie.model.fields import Estimate, FieldPrior
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.posterior import Model, Posterior
from uvmovie.model.prior_mean import blob_around, blob_mean, layered_mean, mean_around, rough_size_rad
from uvmovie.model.sky import TIGHTLY
from uvmovie.model.spectrum import BandMixing
from uvmovie.presets import Recipe
from uvmovie.solvers.laplace import normal_like
from uvops.mesh import Mesh

# Noise floors, as shares of the flux.
FLOORS = (0.2, 0.08, 0.03)
STILL_FLOORS = (0.2, 0.08, 0.04)
START_RMS = 1.0
# The size and flatness of each start's blob. Wrong stills fit almost as well as right ones, and follow their blobs.
BLOBS = ((1.75, 3), (1.45, 3), (2.1, 3), (1.1, 1), (1.9, 3), (1.2, 3), (1.6, 3), (2.4, 3), (1.5, 1), (0.9, 2), (0.7, 1))
# The fluxes of the layered mean are fitted to the data, which gives it this much of a head start in energy.
LAYERS_COST = 15.0
# A source that seems smaller than this is either served by the layered mean, or has lost flux to its size.
SMALLEST_BEAMS = 0.55
EVALUATIONS = 35
STILL_RMS, PATTERN_RMS = 1.5, 0.3
COARSE_OVERSAMPLING, COARSE_BEAMS, USUAL_NODES = 4, 4, 40
# In beams. Under a smoother prior the outer stations' gains would take the place of fine detail.
BROADEST = 8
# A mapped source can have a core far smaller than the beam, so in every preset its nodes are finest there.
CORE_OVERSAMPLING = 12
ENOUGH_FOR_A_STILL = 3000


def start_from_map(
    model: Model, array: Interferometer, sighting: Sighting, recipe: Recipe, generator: torch.Generator
) -> tuple[Picture, float]:
    """The picture, and the noise floor in Jy at which it was fitted."""
    data, grid = array.observation, model.sky.mesh.grid

    def drawn(mesh: Mesh) -> Array:
        # A component is as wide as its signal-to-noise ratio lets it be.
        images = []
        for own, beam in zip(sighting.components, data.band_beams_rad, strict=True):
            own = own.merged(MERGED_BEAMS * beam)
            images.append(
                own.brightness(mesh, 0.4 * beam * np.sqrt(30 * sighting.noise_jy / own.flux_jy).clip(max=1.5))
            )
        return np.array(images)

    whole = Mesh.uniform(grid, grid.pixels)
    mesh = mesh_for(drawn(whole).sum(0), whole, data.beam_rad, CORE_OVERSAMPLING, recipe.nodes)
    images, beams = drawn(mesh) + 1e-20, beams_across(mesh, data.beam_rad)
    mean = np.array(
        [
            mean_around(image, mesh, len(mesh) / beams, 1.0, beam / data.beam_rad)
            for image, beam in zip(images, data.band_beams_rad, strict=True)
        ]
    )
    prior = FieldPrior.generic(beams, data.times, array.tensor(mean)[:, None], STILL_RMS, PATTERN_RMS)
    fields = array.tensor(np.log(images + 0.1 * np.exp(mean)))[:, None].expand(-1, prior.frames, -1, -1)
    picture = _held_in_place(Picture(model.with_sky(mesh=mesh), Estimate(prior, prior.encode(fields))))
    flux, last = model.sky.flux.rough_jy, max(2 * sighting.excess_jy, float(np.median(data.sigma)))
    # One map is a good start for its own epoch, and a rough one for the others.
    floors = (
        np.geomspace(max(FLOORS[1] * flux, last), last := max(last, 0.005 * flux), 3) if prior.frames > 1 else [last]
    )
    for floor in floors:
        posterior = Posterior(picture.model, array, floor)
        if (gains := picture.model.instrument.gains) is not None:
            learned = gains.learned(array, posterior.vis, posterior.sigma, posterior.sky(picture.images))
            gains = replace(
                gains, prior=gains.prior._replace(phase=learned.prior.phase, shift_rad=learned.prior.shift_rad)
            )
            picture = replace(picture, model=picture.model.with_instrument(gains=gains))
        laplace = picture.laplace(Posterior(picture.model, array, floor), recipe.sketches, generator)
        picture = picture.at(laplace.maximise(EVALUATIONS))
    return picture, last


def _held_in_place(picture: Picture) -> Picture:
    if (anchor := picture.model.sky.anchor) is None:
        return picture
    anchor = replace(anchor, centre_rad=picture.centroid_rad(), beams=TIGHTLY)
    return replace(picture, model=picture.model.with_sky(anchor=anchor)).registered()


def multi_start(
    model: Model, array: Interferometer, recipe: Recipe, generator: torch.Generator
) -> tuple[Picture, float, list[float]]:
    """The best start, its noise floor in Jy, and the energy that each finalist reached."""
    starts = _Starts(model, array, generator)
    if model.instrument.gains is None:
        finalists = [starts.descend(starts.begin(array, starts.dirty_mean(), 0.2), array, FLOORS, 1)]
    else:
        count = max(3, round(recipe.starts * min(1, USUAL_NODES / len(starts.mesh)) ** 2))
        stills = sorted(starts.stills(count), key=lambda result: result[0])
        finalists = [starts.set_moving(still) for _, still in stills[: recipe.finalists]]
        if recipe.finalists > 1 and len(array.observation.times) > 1:
            # A source that changes utterly has no still worth the name.
            finalists.append(
                starts.descend(starts.begin(array, starts.blob(*BLOBS[0]), 0.2), array, FLOORS, BLOBS[0][1])
            )
    best = min(finalists, key=lambda result: result[0])[1]
    floor = FLOORS[-1] * best.model.sky.flux.rough_jy
    return _held_in_place(_refined(best, array, recipe)), floor, [energy for energy, _ in finalists]


class _Starts:
    """Fits on a coarse mesh, under one fixed prior so that their energies can be compared."""

    def __init__(self, model: Model, array: Interferometer, generator: torch.Generator) -> None:
        data, grid = array.observation, model.sky.mesh.grid
        finest = max(1.0, data.beam_rad / grid.pixel_rad / COARSE_OVERSAMPLING)
        wanted = finest * (np.abs(grid.offsets_rad) / data.beam_rad / COARSE_BEAMS).clip(1)
        self.mesh = Mesh.graded(grid, np.array([wanted, wanted]), finest, (grid.pixels // 2,) * 2)
        self._model, self._array, self._generator = model.with_sky(mesh=self.mesh), array, generator
        stride = len(data) // ENOUGH_FOR_A_STILL + 1
        self._rows = (np.random.default_rng(0).permutation(data.cell.max() + 1) % stride == 0)[data.cell]
        self._frozen = Interferometer(data.select(self._rows, merge_frames=True), array.device)

    @property
    def _flux(self) -> float:
        return self._model.sky.flux.rough_jy

    def blob(self, size: float, flatness: float) -> Array:
        data, fov = self._array.observation, self.mesh.grid.fov_rad
        sigma = min(size * max(rough_size_rad(data, self._flux, fov), SMALLEST_BEAMS * data.beam_rad), 0.3 * fov)
        return blob_mean(self.mesh, sigma, self._flux, flatness)

    def dirty_mean(self) -> Array:
        array, data = self._frozen, self._frozen.observation
        weights = array.tensor(~data.intra_site / (data.sigma**2 + np.median(data.sigma) ** 2) + 1e-12)
        dirty = array.fourier(self.mesh).dirty_image(array.tensor(data.vis), weights).mean(0).numpy(force=True)
        dirty /= self.mesh.area
        peaks = gaussian_filter((dirty - 0.3 * dirty.max()).clip(0), 0.3 * COARSE_OVERSAMPLING) + 1e-12
        peaks *= self._flux / (peaks * self.mesh.area).sum()
        return mean_around(peaks, self.mesh, len(self.mesh) / beams_across(self.mesh, data.beam_rad))

    def begin(self, array: Interferometer, mean: Array, roughness: float) -> Picture:
        """The mean times a random still, drawn from the prior scaled by `roughness`."""
        data, model = array.observation, self._model
        if array is self._frozen:
            model = model.select(self._array.observation, self._rows, merge_frames=True)
        means = array.tensor(mean).expand(data.shape[0], 1, -1, -1)
        broadest = np.inf if model.instrument.gains is None else BROADEST
        prior = _tied_prior(array, self.mesh, means, START_RMS, broadest)
        still, pattern = prior.split(means.new_zeros(prior.size))
        drawn = Estimate(
            prior, prior.join(roughness * normal_like(still[:1], self._generator).expand_as(still), pattern)
        )
        flux = (Picture(model, drawn).stills[0] * self.mesh.area).sum()
        return Picture(model, drawn.under(prior, drawn.fields + float(np.log(self._flux / flux))))

    def descend(
        self, picture: Picture, array: Interferometer, floors: Sequence[float], flatness: float | None = None
    ) -> tuple[float, Picture]:
        """The MAP at each noise floor in turn. With a `flatness`, a blob is fitted to the picture before the last.

        A mean that followed the picture more closely would make any picture cheap, the wrong ones too.
        """
        for stage, floor in enumerate(floors, 1):
            prior = picture.estimate.prior
            if stage == len(floors) and flatness:
                beam = array.observation.beam_rad
                mean = array.tensor([blob_around(image, self.mesh, beam, flatness) for image in picture.stills])
                picture = replace(picture, estimate=picture.estimate.under(replace(prior, mean=mean[:, None])))
            picture = picture.registered()
            sketches = min(256, max(48, int(prior.beams**2))) if prior.frames == 1 else 160
            laplace = picture.laplace(Posterior(picture.model, array, floor * self._flux), sketches, self._generator)
            picture = picture.at(laplace.maximise(EVALUATIONS if stage == len(floors) else EVALUATIONS * 2 // 3))
        return float(laplace.energy(picture.estimate.white)), picture

    def stills(self, count: int) -> Iterator[tuple[float, Picture]]:
        """Fits of one picture to all the data, each from another start."""
        frozen, gains = self._frozen, self._model.instrument.gains
        assert gains is not None
        # One badly calibrated station would bend every start to its errors, so a pilot first finds such stations.
        pilot = self.descend(self.begin(frozen, self.blob(*BLOBS[0]), 0.5), frozen, STILL_FLOORS[:2])[1]
        posterior = Posterior(pilot.model, frozen, FLOORS[-1] * self._flux)
        gains = gains.with_bad_stations(frozen, posterior.vis, posterior.sigma, posterior.sky(pilot.images))
        self._model = self._model.with_instrument(gains=gains)
        yield self.descend(
            replace(pilot, model=pilot.model.with_instrument(gains=gains)), frozen, STILL_FLOORS[1:], BLOBS[0][1]
        )
        layered = self.begin(frozen, layered_mean(self.mesh, frozen.observation, self._flux), 0.5)
        energy, picture = self.descend(layered, frozen, STILL_FLOORS)
        yield energy + LAYERS_COST, picture
        for index in range(1, count - 1):
            size, flatness = BLOBS[index % len(BLOBS)]
            yield self.descend(self.begin(frozen, self.blob(size, flatness), 1.0), frozen, STILL_FLOORS, flatness)

    def set_moving(self, still: Picture) -> tuple[float, Picture]:
        """Blurred first, because a still that was made to fit a changing source has specks."""
        start = self.begin(self._array, still.estimate.prior.mean.numpy(force=True), 0)
        soft = gaussian_filter(still.stills, 0.15 * still.beam_nodes, axes=(1, 2))
        fields = self._array.tensor(np.log(soft + 1e-30))[:, None].expand_as(start.estimate.fields)
        start = replace(start, estimate=start.estimate.under(start.estimate.prior, fields))
        return self.descend(start, self._array, (0.05, FLOORS[-1]))


def _tied_prior(array: Interferometer, mesh: Mesh, mean: Tensor, still_rms: float, broadest: float) -> FieldPrior:
    """Where CLEAN can make no map, one band alone says too little, so several are tied together from the start."""
    data = array.observation
    prior = FieldPrior.generic(beams_across(mesh, data.beam_rad), data.times, mean, still_rms, PATTERN_RMS, broadest)
    return replace(prior, mixing=BandMixing.of(data.bands_hz, 0 * mean[0, 0])) if data.shape[0] > 1 else prior


def _refined(picture: Picture, array: Interferometer, recipe: Recipe) -> Picture:
    """The same picture on the mesh that it needs, and centred if its place is free."""
    old, data = picture.mesh, array.observation
    fluxes, origin, whole = picture.stills.sum(0) * old.area, (0.0, 0.0), Mesh.uniform(old.grid, old.grid.pixels)
    if picture.model.sky.anchor is not None:
        rows, columns = fluxes.sum(1) @ old.rows / fluxes.sum(), fluxes.sum(0) @ old.columns / fluxes.sum()
        origin = float(rows) - old.grid.centre, float(columns) - old.grid.centre
    brightest = old.resample(picture.images.amax((0, 1)).numpy(force=True), whole, origin)
    mesh = mesh_for(brightest, whole, data.beam_rad, recipe.oversampling, recipe.nodes)
    prior = picture.estimate.prior
    mean, fields = (
        array.tensor(old.resample(v.numpy(force=True), mesh, origin)) for v in (prior.mean, picture.estimate.fields)
    )
    broadest = np.inf if picture.model.instrument.gains is None else BROADEST
    prior = _tied_prior(array, mesh, mean, STILL_RMS, broadest)
    return Picture(picture.model.with_sky(mesh=mesh), Estimate(prior, prior.encode(fields)))
