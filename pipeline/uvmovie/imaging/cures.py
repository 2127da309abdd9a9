"""A pilot fit of one epoch, and what is changed if it fails: a wider field, or shorter frames."""

from dataclasses import replace

import numpy as np

from uvmovie import limits
from uvmovie.campaign.assemble import Choice, choose_grid
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.observation import observation_of
from uvmovie.campaign.visibilities import Visibilities, labels
from uvmovie.imaging.member import Member
from uvmovie.imaging.setup import Setup, set_up, unmapped
from uvmovie.model.interferometer import Interferometer
from uvmovie.presets import PRESETS
from uvmovie.units import format_angle

PILOT = replace(PRESETS["quick"], decoder_steps=0, flow_rounds=(), restarts=False)
WIDENINGS = (1.8, 3.2)
# A pilot has failed if its residuals are over this share of the amplitudes. A cure must lower them by this factor.
FAILED, CURED = 0.035, 0.6
FEWEST_FRAMES = 6


def cured_setup(data: Visibilities, manifest: Manifest, origin: str) -> tuple[Visibilities, Setup]:
    """What the user has set is left alone. Data that CLEAN has mapped need no cure: their map fitted them."""
    search = manifest.method != "equivariant"
    data, setup = set_up(data, manifest, origin, search)
    may_widen, may_shorten = manifest.image.fov is None, "frames" not in manifest.model_fields_set
    if setup.sighting is not None or not search or not (may_widen or may_shorten):
        return data, setup
    if (misfit := _misfit(data, manifest, setup)) < FAILED:
        return data, setup
    trials = [_widened(data, manifest, origin, setup, factor) for factor in WIDENINGS * may_widen]
    trials += _shortened(data, manifest, origin, setup) if may_shorten else []
    # The cures come in order of the freedom that they add, and a later one must be clearly better.
    best = data, setup
    for trial in trials:
        if misfit > FAILED and (own := _misfit(trial[0], manifest, trial[1])) < CURED * misfit:
            best, misfit = trial, own
    return best


def _misfit(data: Visibilities, manifest: Manifest, setup: Setup) -> float:
    """What a pilot fit leaves beyond the noise, as a share of the amplitudes. It takes the middle band's best epoch."""
    whole = observation_of(data, manifest)
    rows = whole.band == whole.shape[0] // 2
    part = whole.select(rows & (whole.epoch == np.bincount(whole.epoch[rows]).argmax()))
    facts = (state := Member(unmapped(part, manifest, setup.grid, []), Interferometer(part), PILOT, 0, 0).run()).facts
    non_closing = state.picture.model.noise.non_closing
    return float(max(non_closing, FAILED * (facts["chi2"] > 1.6)) * np.sqrt(max(1, facts["chi2"])))


def _widened(
    data: Visibilities, manifest: Manifest, origin: str, setup: Setup, factor: float
) -> tuple[Visibilities, Setup]:
    grid, choices = choose_grid(
        data, manifest, origin, (factor * setup.grid.fov_rad, "a narrower field did not fit the data")
    )
    cure = f"No picture within {format_angle(setup.grid.fov_rad)} fitted the data, so the field was widened."
    return data, replace(unmapped(observation_of(data, manifest), manifest, grid, choices), cures=[cure])


def _shortened(data: Visibilities, manifest: Manifest, origin: str, setup: Setup) -> list[tuple[Visibilities, Setup]]:
    """Frames as short as the averaged data allow; none if they are too few to differ from epochs, or too many."""
    times = np.unique(data.time_mjd)
    minutes = max(1, round(np.median(np.diff(times)) * 1440)) if len(times) > 1 else 1
    starts = np.array([data.time_mjd[data.epoch == k].min() for k in range(data.epoch.max() + 1)])
    frame = labels(data.epoch, ((data.time_mjd - starts[data.epoch]) * 1440 / minutes + 0.25) // 1)
    count = int(frame.max()) + 1
    pixels = count * setup.movie_pixels // len(data.frame_mjd) * len(manifest.stokes)
    if not FEWEST_FRAMES * len(starts) <= count <= limits.FRAMES or pixels > limits.MOVIE_PIXELS:
        return []
    data = replace(data, frame=frame).select(np.lexsort((frame, data.observing_band)))
    choices = [*setup.choices, Choice("frames", f"{minutes} min", "the source changes within an epoch")]
    cure = f"No single picture fitted an epoch, so the frames were shortened to {minutes} min."
    return [(data, replace(unmapped(observation_of(data, manifest), manifest, setup.grid, choices), cures=[cure]))]
