"""Adding epochs to a finished fit: whether they may join it, and its model with their rows put in."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.observation import Array, Labels, Mask, Observation, observation_of
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.imaging.field import Sighting, informed
from uvmovie.imaging.setup import Setup
from uvmovie.model.choose import choose_model
from uvmovie.model.gains import USUAL_ERROR, Gains
from uvmovie.model.posterior import Model

# The mesh and the spectra were made for the earlier beam, and a band's image for its frequency.
FINEST_BEAM, BAND_TOLERANCE = 0.8, 0.03
# The field, the mesh and the flow are those of the last fresh fit. They are found anew once it had under this share
# of the frames.
LEAST_FRESH_SHARE = 2 / 3


class CannotContinueError(Exception):
    """Its text is a clause that says why."""


@dataclass(frozen=True, kw_only=True)
class ContinuedSetup(Setup):
    """`old_rows` (M,) marks the earlier fit's visibilities. `old_frames`, `old_stations` and `old_tracks` give the new
    number of each that it had. The last fresh fit had `fresh_frames` frames, and a beam of `fresh_beam_rad`."""

    old_rows: Mask
    old_frames: Labels
    old_stations: Labels
    old_tracks: Labels
    centre_rad: Array
    fresh_frames: int
    fresh_beam_rad: float
    frozen: bool

    def extended(self, fitted: Model, data: Observation) -> Model:
        """The model of an earlier member. New rows, tracks and stations have what is believed before any fit."""
        first = self._aligned(fitted, data)

        def by_row(new: Any, old: Any) -> Any:
            if not np.ndim(new) and not np.ndim(old):
                return old
            return _merged(np.broadcast_to(new, self.old_rows.shape), self.old_rows, old)

        gains = first.instrument.gains
        if gains is not None and fitted.instrument.gains is not None:
            gains = self._gains(gains, fitted.instrument.gains)
        rows = {
            name: by_row(getattr(first.instrument, name), getattr(fitted.instrument, name))
            for name in ("refractive_jy", "smearing", "leaked")
        }
        return Model(
            replace(fitted.sky, flux=replace(fitted.sky.flux, held_jy=first.sky.flux.held_jy)),
            replace(first.instrument, gains=gains, **rows),
            replace(fitted.noise, inflation=by_row(first.noise.inflation, fitted.noise.inflation)),
        )

    def _aligned(self, fitted: Model, data: Observation) -> Model:
        """The first model, with each band moved as the earlier fit moved it to lay it on the highest."""
        instrument, old = self.model.instrument, fitted.instrument.gains
        if instrument.gains is None or old is None or data.shape[0] == 1:
            return self.model
        band = _renumbered(data.track, data.band, int(data.track.max()) + 1)
        usual = np.array([np.median(old.prior.shift_rad[band[self.old_tracks] == k], 0) for k in range(data.shape[0])])
        shifts = (usual - usual[-1])[band]
        turns = np.exp(-2j * np.pi * (data.uv * shifts[data.track]).sum(1))
        return self.model.with_instrument(gains=instrument.gains.shifted(shifts), smearing=instrument.smearing * turns)

    def _gains(self, first: Gains, fitted: Gains) -> Gains:
        new, old, stations = first.prior, fitted.prior, self.old_stations
        phase = first.prior.phase.copy()
        phase[self.old_tracks] = _merged(old.phase.max(1)[None].repeat(phase.shape[1], 0), stations, old.phase.T).T
        prior = first.prior._replace(
            offset=_merged(new.offset, stations, old.offset),
            scatter=_merged(new.scatter, stations, old.scatter),
            phase=phase,
            shift_rad=_merged(first.prior.shift_rad, self.old_tracks, old.shift_rad),
        )
        return replace(first, prior=prior, least=fitted.least, most_offset=fitted.most_offset)


def _merged(new: Any, places: Labels | Mask, old: Any) -> Any:
    merged = np.array(new, np.result_type(new, old))
    merged[places] = old
    return merged


def continued_setup(
    setup: Setup, earlier: Visibilities, data: Visibilities, manifest: Manifest, frozen: bool
) -> ContinuedSetup:
    """The `setup` of the `earlier` visibilities, for `data` that hold those and more."""
    old, new = observation_of(earlier, manifest), observation_of(data, manifest)
    rows = np.isin(data.time_mjd, earlier.time_mjd)
    frames, added = np.unique(new.frame[rows]), np.unique(new.frame[~rows])
    if new.shape[0] != old.shape[0] or not np.allclose(new.bands_hz, old.bands_hz, BAND_TOLERANCE):
        raise CannotContinueError("the new data are at another frequency")
    same = np.array_equal(new.vis[rows], old.vis) and len(frames) == len(old.times)
    if not same or np.isin(added, frames).any() or not np.array_equal(new.frame[rows], frames[old.frame]):
        raise CannotContinueError("the new data fall into frames that the movie already has")
    if not len(added):
        raise CannotContinueError("the new files have no unflagged data")
    stations = _renumbered(old.pairs, new.pairs[rows], len(old.stations))
    history: dict[str, Any] = {
        "fresh_frames": len(old.times),
        "fresh_beam_rad": old.beam_rad,
        "centre_rad": _centre_rad(setup),
    }
    if isinstance(setup, ContinuedSetup):
        history = {name: getattr(setup, name) for name in history}
    _check_like(old, new, history["fresh_beam_rad"])
    if not frozen and history["fresh_frames"] < LEAST_FRESH_SHARE * len(new.times):
        raise CannotContinueError("the movie has grown by more than half since its last fresh fit")
    model = choose_model(new, manifest, setup.grid)
    sighting = setup.sighting and _with_stations(setup.sighting, stations, len(new.stations))
    if sighting is not None:
        model = informed(model, new, sighting, history["centre_rad"])
    cure = f"The fit was continued from a saved one of {len(frames)} frames, and {len(added)} more joined it."
    return ContinuedSetup(
        model,
        sighting,
        setup.choices,
        int(np.prod(new.shape)),
        [cure + " The earlier frames are frozen." * frozen],
        old_rows=rows,
        old_frames=frames,
        old_stations=stations,
        old_tracks=_renumbered(old.track, new.track[rows], int(old.track.max()) + 1),
        frozen=frozen,
        **history,
    )


def _renumbered(old: Labels, new: Labels, count: int) -> Labels:
    return _merged(np.zeros(count, np.int64), old, new)


def _with_stations(sighting: Sighting, stations: Labels, count: int) -> Sighting:
    """With its gains' widths under the new numbers of their `stations`. A new station has the usual width."""

    def renumbered(gains: Gains) -> Gains:
        offset, scatter = (_merged(np.full(count, USUAL_ERROR), stations, widths) for widths in gains.prior[:2])
        return replace(gains, prior=gains.prior._replace(offset=offset, scatter=scatter))

    return replace(sighting, maps=[replace(one, gains=one.gains and renumbered(one.gains)) for one in sighting.maps])


def _centre_rad(setup: Setup) -> Array:
    """Where a fresh setup put the middle of the field: every track begins with that shift."""
    gains = setup.model.instrument.gains
    return np.zeros(2) if gains is None else gains.prior.shift_rad[0]


def _check_like(old: Observation, new: Observation, beam_rad: float) -> None:
    if new.beam_rad < FINEST_BEAM * beam_rad:
        raise CannotContinueError("the new data have much longer baselines")
    if (old.zero_spacing is None) != (new.zero_spacing is None):
        raise CannotContinueError("only the new data have intra-site baselines")
