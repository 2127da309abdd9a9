"""The steps of a fit that deal with change: choosing a flow, putting it into the prior, and testing for any change."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from uvmovie.campaign.observation import Array
from uvmovie.imaging.flows import TIE
from uvmovie.imaging.linearised import LinearisedChange
from uvmovie.imaging.picture import Picture
from uvmovie.model.flow import Advection, Flow
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.posterior import Posterior

# The decoder and the flows are asked to explain the change to this share of its size; the residual does the rest.
CHANGE_FLOOR = 0.1
KEPT_LIGHT = 0.8
# Errors that stay with a baseline are taken to be at least this share of its amplitude.
LASTING_ERROR = 0.01
MOST_SIGMAS = 35


def softened(picture: Picture, array: Interferometer, floor: float) -> Posterior:
    change = picture.images - picture.images.mean(1, keepdim=True)
    size = float(array.fourier(picture.mesh)(change.flatten(0, 1)).abs().square().mean().sqrt())
    return Posterior(picture.model, array, max(CHANGE_FLOOR * size, floor))


def under_flow(picture: Picture, flow: Flow, times: Array) -> Picture:
    """The same picture under a prior whose pattern this flow carries.

    The pattern lives on the mesh, so a flow that takes the light off itself, as an outflow from a core does, would
    leave it no room. The pattern then stays at rest, and the flow only carries the frames between their times.
    """
    prior = picture.estimate.prior
    advection = None if flow.name == "none" else Advection(flow, picture.mesh, times)
    if advection is not None and _light_kept(picture, advection) < KEPT_LIGHT:
        advection = None
    if advection is None and prior.advection is None:
        return picture
    if advection is not None and prior.advection is not None:
        prior = replace(prior, advection=advection, activity=None)
    else:
        prior = prior.with_flow(advection, times, flow.lifetime_days)
    return replace(picture, estimate=picture.estimate.under(prior, keep_pattern=False))


def _light_kept(picture: Picture, advection: Advection) -> float:
    prior = picture.estimate.prior
    light = gaussian_filter(picture.stills.sum(0), 0.2 * picture.beam_nodes)
    before = advection.map.forward(prior.tensor(light).expand(prior.frames, -1, -1)).numpy(force=True)
    return float((np.minimum(light, 10 * before).mean(0) * picture.mesh.area).sum() / (light * picture.mesh.area).sum())


def tied(flows: list[Flow]) -> list[Flow]:
    """The chosen flow, and those that the evidence does not rule out. The evidence is that of a linearised fit, so
    its differences are trusted less as they grow."""
    best, rest = max(flow.log_evidence for flow in flows), next(flow for flow in flows if flow.name == "none")
    reach = TIE + 0.05 * (best - rest.log_evidence)
    return [flow for flow in flows if flow is flows[0] or best - flow.log_evidence < reach]


def variability_sigma(picture: Picture, array: Interferometer, flows: list[Flow], points: int) -> float:
    """How surely the source changed, in Gaussian sigmas, from the evidence for change over that for none.

    Non-closing errors and scattering stay with a baseline while it moves through the uv plane, and so look like
    change within a night. They do not average down, so each counts as if it were as many times larger as the square
    root of the number of frames that it lasts for.
    """
    data, model = array.observation, picture.model
    frames = np.bincount(np.unique(np.c_[data.track, data.frame], axis=0)[:, 0])[data.track]
    lasting = np.hypot(max(LASTING_ERROR, model.noise.non_closing) * np.abs(data.vis), model.instrument.refractive_jy)
    change = LinearisedChange(picture, Posterior(model, array, lasting * np.sqrt(frames - 1)), points)
    span, step = np.ptp(change.times), np.median(np.diff(change.times))
    trials = [(np.zeros((2, 3)), lifetime) for lifetime in np.geomspace(step / 2, span, 4)]
    trials += [(change.in_beams(flow), flow.lifetime_days) for flow in flows[:1]]
    matrices, lifetimes = (np.array(values).repeat(4, 0) for values in zip(*trials, strict=True))
    evidence = change.log_evidence(matrices, np.tile([0.05, 0.15, 0.45, 1.3], len(trials)), lifetimes)
    factor = np.logaddexp.reduce(evidence) - np.log(len(evidence))
    return float(min(np.sqrt(2 * max(factor, 0)), MOST_SIGMAS))
