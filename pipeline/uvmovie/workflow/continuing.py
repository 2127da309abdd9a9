"""Going on from a saved fit: the decision, which `operators` takes, and the members that `fit` then runs."""

from dataclasses import replace
from pathlib import Path

from uvmovie import limits
from uvmovie.campaign import visibilities
from uvmovie.campaign.observation import observation_of
from uvmovie.campaign.visibilities import Visibilities
from uvmovie.imaging.continuation import ContinuedMember, Saved
from uvmovie.imaging.cures import cured_setup
from uvmovie.imaging.extension import CannotContinueError, ContinuedSetup, continued_setup
from uvmovie.imaging.member import Member
from uvmovie.imaging.setup import Setup
from uvmovie.model.interferometer import Interferometer
from uvmovie.workflow.earlier import refuse
from uvmovie.workflow.plan import Plan
from uvmovie.workflow.saved import load


def state_file(member_file: Path) -> Path:
    """All that a finished member knew, beside the part of it that `combine` reads."""
    return member_file.with_suffix(".state")


def settle(plan: Plan, data: Visibilities) -> tuple[Visibilities, Setup]:
    """The setup of the saved fit if the new epochs can join it, and otherwise a fresh one."""
    cures = []
    if plan.earlier is not None:
        try:
            return data, _tried(plan, data)
        except CannotContinueError as why:
            if plan.earlier["frozen"]:
                refuse(plan, str(why))
            cures = [f"The saved fit was not continued, because {why}. Every frame was fitted anew."]
    data, setup = cured_setup(data, plan.manifest, plan.request.origin)
    return data, replace(setup, cures=cures + setup.cures)


def _tried(plan: Plan, data: Visibilities) -> ContinuedSetup:
    assert plan.earlier is not None
    campaign, members = plan.at(plan.earlier["campaign_file"]), list(map(plan.at, plan.earlier["member_files"]))
    if not all(path.exists() for path in (campaign, campaign.with_suffix(".pt"), *members, *map(state_file, members))):
        raise CannotContinueError("its saved fit is no longer under work/")
    before, manifest = load(campaign.with_suffix(".pt")), plan.manifest
    setup = continued_setup(before, visibilities.load(campaign)[0], data, manifest, plan.earlier["frozen"])
    array = Interferometer(observation_of(data, manifest))
    bands, frames = array.observation.shape
    limits.check_movie(plan.request.origin, frames, setup.grid.pixels, len(manifest.stokes) * bands)
    limits.check_visibilities(plan.request.origin, len(data))
    costs = [load(state_file(path)).facts["cost"] for path in members]
    _continued(plan, setup, array, costs.index(min(costs))).check()
    return setup


def member_of(plan: Plan, array: Interferometer, index: int) -> Member:
    if isinstance(setup := load(plan.setup_file), ContinuedSetup):
        return _continued(plan, setup, array, index)
    return Member(setup, array, plan.recipe, plan.request.seed, index)


def _continued(plan: Plan, setup: ContinuedSetup, array: Interferometer, index: int) -> ContinuedMember:
    assert plan.earlier is not None
    path = plan.at(plan.earlier["member_files"][index])
    saved = Saved(
        load(state_file(path), array.device), load(path, array.device), array.observation.times[setup.old_frames]
    )
    return ContinuedMember(setup, array, plan.recipe, plan.request.seed, index, saved)
