"""All that is settled before the members are fitted: the frames, the field, and the model that they begin with."""

from dataclasses import dataclass, field

import numpy as np

from uvmovie.campaign.assemble import Choice, choose_grid, usual_field
from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.observation import Observation, observation_of
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.errors import InputError
from uvmovie.imaging.field import Sighting, centred, find_light, informed
from uvmovie.model.choose import choose_model
from uvmovie.model.posterior import Model
from uvops.grid import Grid

HELD_OUT = 0.05


@dataclass(frozen=True)
class Setup:
    """`cures` says in sentences what was changed because a first look at the data called for it."""

    model: Model
    sighting: Sighting | None
    choices: list[Choice]
    planes: int
    cures: list[str] = field(default_factory=list)

    @property
    def grid(self) -> Grid:
        return self.model.sky.mesh.grid

    @property
    def movie_pixels(self) -> int:
        return self.planes * self.grid.pixels**2


def set_up(data: Visibilities, manifest: Manifest, origin: str, search: bool = True) -> tuple[Visibilities, Setup]:
    """Without a `search` for the light, the field is the manifest's or the one that the coverage suggests."""
    observation = observation_of(data, manifest)
    if observation.shape[0] > 1 and not search:
        raise InputError(f"{origin}: method: equivariant images one band at a time. Give one band.")
    sighting = None
    if search:
        # What is beyond the limits is refused before the search.
        single = manifest.image.fov or 6 * observation.beam_rad
        sighting = find_light(
            observation, _first_model(observation, manifest, choose_grid(data, manifest, origin, (single, ""))[0])
        )
    if sighting is None:
        return data, unmapped(observation, manifest, *choose_grid(data, manifest, origin, usual_field(data)))
    movable, centre_rad = manifest.calibration != "calibrated", np.zeros(2)
    fov_rad, middle = sighting.field(observation.beam_rad, movable)
    grid, choices = choose_grid(
        data, manifest, origin, (fov_rad, "a first CLEAN of a much wider field found no light beyond it")
    )
    if movable:
        sighting, centre_rad = centred(sighting, middle, grid)
    model = informed(_first_model(observation, manifest, grid), observation, sighting, centre_rad)
    return data, Setup(model, sighting, choices, int(np.prod(observation.shape)))


def unmapped(data: Observation, manifest: Manifest, grid: Grid, choices: list[Choice]) -> Setup:
    return Setup(_first_model(data, manifest, grid), None, choices, int(np.prod(data.shape)))


def _first_model(data: Observation, manifest: Manifest, grid: Grid) -> Model:
    """Some visibilities are held out from the very start, so that nothing that is fitted or chosen has seen them."""
    held_out = (np.random.default_rng(0).random(len(data)) < HELD_OUT) & (np.bincount(data.cell)[data.cell] > 3)
    return choose_model(data, manifest, grid).with_noise(held_out=held_out)
