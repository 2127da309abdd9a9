"""What the members' flows say together: the velocity field, the rate of rotation and the evidence for each kind."""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from uvmovie.campaign.observation import Array, Observation
from uvmovie.imaging.ensemble import Ensemble
from uvmovie.imaging.fit import Fit
from uvmovie.imaging.motion import tied
from uvmovie.model.flow import Flow
from uvops.mesh import Mesh

# No real pattern follows so simple a flow exactly, so its speed is no better known than this.
MODEL_ERROR = 0.05
MOST_NODES = 160


def velocity_field(ensemble: Ensemble, data: Observation) -> tuple[Array, Array]:
    """The chosen flow (2, N, N) in radians a day, east and north, and an error that spans all the flows that tie."""
    grid = ensemble.best.model.sky.mesh.grid
    places, chosen = Mesh.uniform(grid, grid.pixels).places_rad, ensemble.best.flows[0]
    velocity = chosen.velocity(places)
    variance = (MODEL_ERROR * np.linalg.norm(velocity, axis=2, keepdims=True)) ** 2 + 0 * velocity
    for error in chosen.errors:
        variance += (places @ error[:, :2].T + error[:, 2]) ** 2
    # Members lie at places of their own, so they are compared with this one by their rates alone.
    rivals = [flow.velocity(places) for flow in tied(ensemble.best.flows)[1:]]
    variance += np.max([0 * velocity, *((rival - velocity) ** 2 / 4 for rival in rivals)], 0)
    if any(_disagrees(chosen, fit.flows[0]) for fit in ensemble.allowed):
        variance += velocity**2 / 3
    if chosen.name != "none" and "turning" not in chosen.name:
        correction = _local_correction(ensemble.best, data)
        velocity, variance = velocity + correction, variance + (correction**2).sum(2, keepdims=True) / 8
    return np.moveaxis(velocity, 2, 0), np.moveaxis(np.sqrt(variance), 2, 0)


def _local_correction(fit: Fit, data: Observation) -> Array:
    """(N, N, 2): what the movie's own moving features add to an open flow, by Lucas and Kanade's method.

    No flow as simple as the candidates follows a jet that bends or whose knots differ. Where nothing moves, it is 0.
    """
    mesh, flow, beam = fit.model.sky.mesh, fit.flows[0], data.band_beams_rad[-1]
    nodes = Mesh.uniform(mesh.grid, min(MOST_NODES, int(4 * mesh.grid.fov_rad / beam) + 2))
    cell = nodes.finest * mesh.grid.pixel_rad
    width, steps = max(1.0, beam / cell), np.diff(data.times)[:, None, None]
    movie = gaussian_filter(mesh.resample(fit.draws[0][-1], nodes), 0.15 * width, axes=(1, 2)).astype(float)
    still = movie.mean(0)
    # A core flickers in place, and does not count.
    weights = gaussian_filter(1.0 * (still < 0.2 * still.max()), 0.3 * width) ** 8
    change = np.sqrt(movie) - np.sqrt(np.quantile(movie, 0.2, 0))
    first = -flow.velocity(nodes.places_rad).transpose(2, 0, 1)[::-1] / cell
    velocity, index = first, np.indices(change[1:].shape).astype(float)
    for _ in range(4):
        half = np.stack([0 * index[0], *(part * steps / 2 for part in velocity)])
        before, after = (
            map_coordinates(change[:-1], index - half, order=1),
            map_coordinates(change[1:], index + half, order=1),
        )
        slopes = np.array(np.gradient((before + after) / 2, axis=(1, 2))) * steps
        normal = gaussian_filter(np.einsum("atij,btij->abij", slopes, slopes) * weights, width, axes=(2, 3))
        left = np.einsum("atij,aij->tij", slopes, velocity - first) - (after - before)
        target = gaussian_filter((slopes * left).sum(1) * weights, width, axes=(1, 2))
        damping = 0.003 * np.trace(normal).max() + 1e-30
        normal = normal.transpose(2, 3, 0, 1) + damping * np.eye(2)
        velocity = first + np.linalg.solve(normal, target.transpose(1, 2, 0)[..., None])[..., 0].transpose(2, 0, 1)
    correction = (velocity - first) * np.minimum(1, 0.5 * np.hypot(*first) / (np.hypot(*(velocity - first)) + 1e-30))
    return np.moveaxis(nodes.draw(-cell * correction[::-1]), 0, 2)


def _disagrees(first: Flow, second: Flow) -> bool:
    return second.name == "none" or first.rotation_deg_per_day * second.rotation_deg_per_day < 0


def flow_summary(ensemble: Ensemble, changes: bool) -> dict[str, Any]:
    """For fit.json. Unless the source surely `changes`, the interval of its rotation holds zero."""
    flows = ensemble.best.flows
    rest = next(flow.log_evidence for flow in flows if flow.name == "none")
    candidates = [{"name": flow.label, "log_evidence": round(flow.log_evidence - rest, 1)} for flow in flows]
    allowed = [flow for fit in ensemble.allowed for flow in tied(fit.flows)]
    rotation = None
    if flows[0].name == "none" or any("turning" in flow.name for flow in allowed):
        # Where no flow is chosen, the best turning flows of both senses show what rates were open.
        allowed += flows if flows[0].name == "none" else []
        ends = [flow.rotation_deg_per_day + sign * _rotation_error(flow) for flow in allowed for sign in (-2, 2)]
        ends += [] if changes else [0.0]
        own = [ensemble.fits[k].flows[0] for k in ensemble.groups[0]]
        value = np.mean(
            [flow.rotation_deg_per_day for flow in own if flow is flows[0] or not _disagrees(flows[0], flow)]
        )
        rotation = {"value": float(value) * (flows[0].name != "none"), "low": min(ends), "high": max(ends)}
    return {"chosen": flows[0].label, "candidates": candidates, "rotation_deg_per_day": rotation}


def _rotation_error(flow: Flow) -> float:
    rate = flow.rotation_deg_per_day
    changed = (Flow(flow.name, flow.matrix + error, flow.errors, 0, 0) for error in flow.errors)
    return float(np.linalg.norm([MODEL_ERROR * rate, *(other.rotation_deg_per_day - rate for other in changed)]))
