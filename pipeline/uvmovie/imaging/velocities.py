"""What the members' flows say together: the velocity field, the rate of rotation and the evidence for each kind."""

from typing import Any

import numpy as np

from uvmovie.campaign.observation import Array
from uvmovie.imaging.ensemble import Ensemble
from uvmovie.imaging.motion import tied
from uvmovie.model.flow import Flow
from uvops.mesh import Mesh

# No real pattern follows so simple a flow exactly, so its speed is no better known than this.
MODEL_ERROR = 0.05


def velocity_field(ensemble: Ensemble) -> tuple[Array, Array]:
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
    return np.moveaxis(velocity, 2, 0), np.moveaxis(np.sqrt(variance), 2, 0)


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
