"""A member that goes on from a finished one when epochs are added.

The new frames are first fitted alone, under the prior that the old ones give them. Unless the old frames are frozen,
the whole movie then takes one more round. Each old sample is carried on in the same way, with fresh noise in the new
data. It is not narrowed by them, so the old frames keep the error bars that their own fit gave them.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from uvmovie.campaign.observation import Array, Labels
from uvmovie.imaging import motion
from uvmovie.imaging.components import Search
from uvmovie.imaging.extension import CannotContinueError, ContinuedSetup
from uvmovie.imaging.field import search_reach_rad
from uvmovie.imaging.fit import Fit, Frames
from uvmovie.imaging.member import FAILED_CHI2, Member, State, Step
from uvmovie.imaging.picture import Picture
from uvmovie.model.fields import Estimate, FieldPrior
from uvmovie.model.forecast import Forecast, nearest, with_times
from uvmovie.model.gains import USUAL_ERROR, Gains
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.noise import OUTLIER_SIGMAS
from uvmovie.model.pattern import DecodedPattern
from uvmovie.model.posterior import Model, Posterior
from uvmovie.presets import Recipe
from uvmovie.solvers.elbo import seeded
from uvmovie.solvers.laplace import Laplace, draw_sample

# Noise that is added in each pass over the new frames, as a share of the flux.
FLOORS = (0.03, 0.005, 0.0, 0.0)
SKETCHES, POLARISED_ROUNDS = 96, 2
# New frames fit badly if their chi-squared or their residual peak is this many times that of the old ones beside them.
WORSE = 1.4
# A residual peak is light if it has this many sigmas and this share of the flux.
LIGHT_SIGMAS, LIGHT_SHARE = 7.0, 0.002
# These are from data that the first fit held out, or rank the members, which must keep their order.
KEPT_FACTS = ("held_out_chi2", "cost", "complexity")


@dataclass(frozen=True)
class Saved:
    """A finished member, and the times of its frames."""

    state: State
    fit: Fit
    times: Array


class _Unheld(Posterior):
    """For a few frames. The hold on the whole movie's centroid is left to the frames that stay."""

    def blocks(self, images: Tensor) -> dict[str, Tensor]:
        return {name: block * (name != "centroid") for name, block in super().blocks(images).items()}


class ContinuedMember(Member):
    def __init__(
        self, setup: ContinuedSetup, array: Interferometer, recipe: Recipe, seed: int, index: int, saved: Saved
    ) -> None:
        # Each continuation has other noise in its samples.
        super().__init__(setup, array, recipe, seed + 2**32 * len(array.observation.times), index)
        self._joined, self._saved, self._old = setup, saved, setup.old_frames
        self._new = np.setdiff1d(np.arange(len(self._times)), self._old)
        self._prior = with_times(saved.state.picture.estimate.prior, saved.times, self._times)
        # The old frames beside the new ones are their reference, in each band, for their place and for a good fit.
        self._window: Labels = self._new
        for band in range(self._data.shape[0]):
            own = np.intersect1d(self._old, self._data.frame[self._data.band == band])
            self._window = np.union1d(self._window, own[nearest(self._times[self._new], self._times[own])])
        self._rows = np.isin(self._data.frame, self._window)
        self._near = Interferometer(self._data.select(self._rows), array.device)

    def steps(self) -> list[Step]:
        polarised, free, rounds = self._data.cross is not None, not self._joined.frozen, self.recipe.rounds
        steps: list[Step] = [*self._joining(), *[self._polarised_round] * (POLARISED_ROUNDS * polarised)]
        steps += [partial(self._round, rounds - 1)] * free
        steps += [partial(self._decoder, rounds - 1)] * (self.recipe.decoder_steps > 0)
        steps += [self._finish, *[self._polarised_finish] * polarised]
        unsure = self._saved.fit.facts.get("variability_sigma", 0) < motion.MOST_SIGMAS
        return steps + [self._test_change] * (self.recipe.samples > 0 and unsure) + [self._sample] * self.recipe.samples

    def _joining(self) -> list[Step]:
        """Once their leakage is known, the new frames are fitted again without it."""
        return [self._join, *[self._polarised_round, self._join] * (self._data.cross is not None)]

    def check(self) -> None:
        """Fit the new frames alone, and raise unless they fit as the old ones do."""
        if self._saved.fit.facts["chi2"] > FAILED_CHI2 and not self._joined.frozen:
            raise CannotContinueError("the saved fit was a poor one")
        state = State()
        with seeded(self._seed % 2**32):
            for step in self._joining():
                step(state, torch.Generator().manual_seed(self._seed))
        model = state.picture.model.with_noise(inflation=self._joined.model.noise.inflation)
        posterior, data = self._posterior(model), self._near.observation
        images, frames = state.picture.images[:, self._window], self._window[data.frame]
        squares, freedom = posterior.squares(images).clip(max=OUTLIER_SIGMAS**2), posterior.freedom()

        def chi2(rows: np.ndarray) -> float:
            return float(squares[rows].sum() / freedom[rows].sum())

        old = np.isin(frames, self._old)
        groups = [~old & (data.epoch == epoch) for epoch in np.unique(data.epoch[~old])]
        sigma, flux_jy = max(_residual_peak(posterior, images, rows) for rows in groups)
        notable = sigma > LIGHT_SIGMAS and flux_jy > LIGHT_SHARE * model.sky.flux.rough_jy
        if notable and sigma > WORSE * _residual_peak(posterior, images, old)[0]:
            raise CannotContinueError(
                f"the new data show {1e3 * flux_jy:.2g} mJy ({sigma:.0f} sigma) where the saved fit has no room"
            )
        if not (worst := max(map(chi2, groups))) <= WORSE * max(1.0, chi2(old)):
            raise CannotContinueError(f"the new data fit badly, with a reduced chi-squared of {worst:.2g}")

    def _posterior(self, model: Model, floor: float = 0.0) -> Posterior:
        model = model.with_sky(flux=replace(model.sky.flux, most_jy=np.full(self._data.shape[0], 1e30)))
        # The mean gain of the new data sets their flux scale, or their gains would take up part of a flare.
        data = self._near.observation
        new = np.bincount(data.track, np.isin(self._window[data.frame], self._new)) > 0
        return _Unheld(model.select(self._data, self._rows), self._near, floor, new[:, None])

    def _log(self, frames: Frames) -> Tensor:
        return self.array.tensor(frames).clamp(min=1e-35).log()

    @cached_property
    def _old_fields(self) -> Tensor:
        return self._log(self._saved.fit.draws[0])

    def _join(self, state: State, generator: torch.Generator) -> None:
        before, forecast = self._saved.state.picture.estimate, Forecast(self._prior, self._old, self._new)
        expected, pattern = forecast.expected(self._old_fields, before.pattern)
        surprise, model = (
            forecast.surprise(expected, self._window),
            self._joined.extended(self._saved.fit.model, self._data),
        )
        if state.polarisation:
            model = model.with_instrument(leaked=state.picture.model.instrument.leaked)
        white, known = surprise.blank(), model.instrument.gains
        if known is not None:
            model = model.with_instrument(gains=_widened(known, known, USUAL_ERROR))
        for share in FLOORS:
            posterior = self._posterior(model, share * model.sky.flux.rough_jy)
            white = Laplace(surprise, white, posterior, SKETCHES, generator).maximise(self.recipe.evaluations)
            model = model if share else self._recalibrated(model, known, posterior, surprise(white).exp())
        fields = expected.clone()
        fields[:, self._window] = surprise(white)
        pattern += forecast.pattern_of(fields - expected)
        # The bound on the movie's mean flux follows what the new frames have added to it.
        fluxes = (fields.exp().numpy(force=True) * model.sky.mesh.area).sum((2, 3))
        growth = fluxes.mean(1) / fluxes[:, self._old].mean(1)
        model = model.with_sky(flux=replace(model.sky.flux, most_jy=model.sky.flux.most_jy * growth))
        state.picture = Picture(model, _encoded(before, self._prior, fields, pattern))
        state.flows, state.floor_jy = self._saved.state.flows, self._saved.state.floor_jy
        state.decoded = self._extended_decoder()
        state.facts = self._saved.fit.facts | {"changes": list(self._saved.fit.facts["changes"])}
        state.facts["continued"] = {"frames": self._old.tolist(), "frozen": self._joined.frozen}

    def _recalibrated(self, model: Model, known: Gains | None, posterior: Posterior, images: Tensor) -> Model:
        """With the outliers and gains of the new data. So few frames may widen a station's prior, but not narrow it."""
        inflation = np.broadcast_to(model.noise.inflation, len(self._data)).copy()
        inflation[self._rows] = posterior.model.noise.learned(
            self._near.observation, posterior.squares(images)
        ).inflation
        model = model.with_noise(inflation=inflation)
        if known is None or (gains := model.instrument.gains) is None:
            return model
        learned = gains.learned(self._near, posterior.vis, posterior.sigma, posterior.sky(images))
        return model.with_instrument(gains=_widened(learned, known))

    def _extended_decoder(self) -> DecodedPattern | None:
        """The same weights, with the latents of each new frame begun at those of the nearest old one."""
        if (before := self._saved.state.decoded) is None:
            return None
        decoded, near = DecodedPattern(self._prior, self._times), nearest(self._times, self._saved.times)
        values = before.state_dict() | {"time_prior.steps": decoded.time_prior.steps}
        decoded.load_state_dict(
            {name: value[near] if name.startswith("latents.") else value for name, value in values.items()}
        )
        return decoded

    def _finish(self, state: State, generator: torch.Generator) -> None:
        recipe, facts = self.recipe, self._saved.fit.facts
        self.recipe = replace(recipe, evaluations=0) if self._joined.frozen else recipe
        super()._finish(state, generator)
        self.recipe = recipe
        state.facts |= {name: facts[name] for name in KEPT_FACTS}
        if self._joined.frozen:
            state.facts["jumps"], state.fit.draws[0][:, self._old] = facts["jumps"], self._saved.fit.draws[0]

    def _sample(self, state: State, generator: torch.Generator) -> None:
        """The old sample's errors in the old frames, and new frames that are drawn given those."""
        estimate, old = state.picture.estimate, self._saved.fit.draws[len(state.fit.draws)]
        prior = estimate.prior.inflated()
        forecast, fields = Forecast(prior, self._old, self._new), self._log(state.fit.draws[0])
        expected = forecast.expected(fields[:, self._old], estimate.pattern[:, self._old])[0]
        expected += forecast.expected_error(self._log(old) - self._old_fields)
        surprise, posterior = forecast.surprise(expected, self._window), self._posterior(state.picture.model)
        start = surprise.encode(fields[:, self._window] - expected[:, self._window])
        sizes = posterior.sample_noise(fields[:, self._window])
        white = draw_sample(surprise, start, posterior, SKETCHES, self.recipe.evaluations, generator, 0, sizes)
        expected[:, self._window] = surprise(white)
        self._add_sample(state, expected.exp(), generator)


def _encoded(before: Estimate, prior: FieldPrior, fields: Tensor, pattern: Tensor) -> Estimate:
    """The numbers that draw `fields` under `prior`, with the ridges that there were `before`."""
    ridge_modes = None
    if prior.ridge is not None:
        still = before.prior.split(before.white)[0].view(-1, *prior.still_scale.shape)
        ridge_modes = still[:, 1] * prior.still_scale[1]
    return Estimate(prior, prior.encode(fields, pattern, ridge_modes))


def _widened(gains: Gains, known: Gains, least: float = 0.0) -> Gains:
    offset, scatter = np.maximum(gains.prior[:2], known.prior[:2]).clip(least)
    return gains.with_widths(offset, scatter)


def _residual_peak(posterior: Posterior, images: Tensor, rows: np.ndarray) -> tuple[float, float]:
    """The sigmas and the flux of the highest peak in the residual image of some rows, sought far beyond the field."""
    data, sky = posterior.array.observation, posterior.sky(images)
    factors, rows = posterior.gains(sky)[0], rows & ~data.intra_site
    left = (posterior.vis / factors - sky).numpy(force=True).astype(complex)[rows]
    weights = (factors.abs() / posterior.sigma).square().double().numpy(force=True)[rows]
    reach = max(search_reach_rad(data), 0.8 * posterior.model.sky.mesh.grid.fov_rad)
    found, heights = Search(data.uv[rows], reach).peaks(left, weights.clip(max=np.median(weights)), 2.0)
    return max(zip(heights.tolist(), found.flux_jy.tolist(), strict=True), default=(0.0, 0.0))
