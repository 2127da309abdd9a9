"""The steps of a fit that deal with change: choosing a flow, putting it into the prior, and testing for any change."""

from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from uvmovie.campaign.observation import Array
from uvmovie.imaging.flows import TIE, fit_flows
from uvmovie.imaging.linearised import LinearisedChange
from uvmovie.imaging.picture import Picture
from uvmovie.model.fields import Estimate
from uvmovie.model.flow import Advection, Flow
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.posterior import Posterior
from uvmovie.presets import Recipe

# The decoder and the flows are asked to explain the change to this share of its size; the residual does the rest.
CHANGE_FLOOR = 0.1
KEPT_LIGHT = 0.8
# In log evidence for each frame.
AMPLE_EVIDENCE = 3.0
RATE_FACTORS, TRIAL_EVALUATIONS, TRIAL_SKETCHES = 1.25 ** np.arange(-1, 3), 25, 96
FEWEST_TO_REFIT = 12
# Errors that stay with a baseline are taken to be at least this share of its amplitude.
LASTING_ERROR = 0.01
MOST_SIGMAS = 35


def softened(picture: Picture, array: Interferometer, floor: float) -> Posterior:
    change = picture.images - picture.images.mean(1, keepdim=True)
    size = float(array.fourier(picture.mesh)(change.flatten(0, 1)).abs().square().mean().sqrt())
    return Posterior(picture.model, array, max(CHANGE_FLOOR * size, floor))


def choose_flows(
    picture: Picture, array: Interferometer, floor: float, recipe: Recipe, generator: torch.Generator
) -> tuple[Picture, list[Flow], bool]:
    """The picture under the best flow; all the candidates, best first; and whether their evidence was ample.

    On sparse coverage the linearised evidence leans towards the movie that it was taken about, and towards slow
    flows. So where it is weak, the movie is fitted afresh under turning flows of several rates, which then decide.
    """

    def search() -> list[Flow]:
        change = LinearisedChange(picture, softened(picture, array, floor), recipe.flow_points)
        return fit_flows(change, recipe.flow_iterations)

    flows, times = search(), array.observation.times
    rest, turning = (next(flow for flow in flows if flow.name == name) for name in ("none", "turning"))
    ample = AMPLE_EVIDENCE * len(times)
    weak = flows[0].log_evidence - rest.log_evidence < ample < turning.log_evidence and len(times) >= FEWEST_TO_REFIT
    if weak and picture.estimate.prior.advection is None and flows[0].log_evidence - turning.log_evidence < 5 * TIE:
        picture, rate, lead = _refit_under_turning(picture, array, flows, floor, generator)
        flows = search()
        alike = [flow for flow in flows if flow.name == "turning" and flow.rotation_deg_per_day * rate > 0]
        if alike and alike[0].log_evidence + lead > flows[0].log_evidence - TIE:
            rival = max(flow.log_evidence for flow in flows if "turning" not in flow.name)
            evidence = max(alike[0].log_evidence, rival + lead)
            # The refits give the rate, and the search gives the centre. Their difference counts as an error.
            matrix = alike[0].matrix * (rate / alike[0].rotation_deg_per_day)
            errors = np.r_[alike[0].errors, [(matrix - alike[0].matrix) / 2]]
            flows = [
                replace(alike[0], matrix=matrix, errors=errors, log_evidence=evidence),
                *(flow for flow in flows if flow is not alike[0]),
            ]
    return under_flow(picture, flows[0], times), flows, not weak


def _refit_under_turning(
    picture: Picture, array: Interferometer, flows: list[Flow], floor: float, generator: torch.Generator
) -> tuple[Picture, float, float]:
    """The best of these fits; its rate in degrees a day, refined by a parabola; and its lead in log probability over
    rest and over the best flow that does not turn. The rate is 0 if one of those two is best."""
    times, rest = array.observation.times, next(flow for flow in flows if flow.name == "none")
    turning = [flow for flow in flows if flow.name == "turning"]
    rivals = [flow for flow in turning if flow is turning[0] or turning[0].log_evidence - flow.log_evidence < 3 * TIE]
    trials = [rest, next(flow for flow in flows if flow.name in ("outflow", "expansion"))]
    trials += [replace(flow, matrix=factor * flow.matrix) for flow in rivals for factor in RATE_FACTORS]
    prior, results = picture.estimate.prior, []
    still = prior.tensor(np.log(gaussian_filter(picture.stills, 0.2 * picture.beam_nodes, axes=(1, 2)) + 1e-30))[
        :, None
    ]
    for flow in trials:
        advection = None if flow is rest else Advection(flow, picture.mesh, times)
        own = prior.with_flow(advection, times, rest.lifetime_days if flow is rest else float(np.ptp(times)) / 2)
        trial = replace(picture, estimate=Estimate(own, own.encode(still.expand(-1, len(times), -1, -1))))
        for noise in (2.5 * floor, floor):
            laplace = trial.laplace(Posterior(trial.model, array, noise), TRIAL_SKETCHES, generator)
            trial = trial.at(laplace.maximise(TRIAL_EVALUATIONS))
        results.append((float(laplace.energy(trial.estimate.white)), trial))
    energies = np.array([energy for energy, _ in results])
    best = int(energies.argmin())
    rate = trials[best].rotation_deg_per_day
    if best > 1 and 0 < (best - 2) % len(RATE_FACTORS) < len(RATE_FACTORS) - 1:
        slower, middle, faster = energies[best - 1 : best + 2]
        rate *= (RATE_FACTORS[1] / RATE_FACTORS[0]) ** ((slower - faster) / (2 * (slower + faster - 2 * middle)))
    return results[best][1], rate, float(energies[:2].min() - energies[best])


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
    trials: list[tuple[Array, float]] = [(np.zeros((2, 3)), life) for life in np.geomspace(step / 2, span, 4)]
    trials += [(change.in_beams(flow), flow.lifetime_days) for flow in flows[:1]]
    matrices, lifetimes = (np.array(values).repeat(4, 0) for values in zip(*trials, strict=True))
    evidence = change.log_evidence(matrices, np.tile([0.05, 0.15, 0.45, 1.3], len(trials)), lifetimes)
    factor = np.logaddexp.reduce(evidence) - np.log(len(evidence))
    return float(min(np.sqrt(2 * max(factor, 0)), MOST_SIGMAS))
