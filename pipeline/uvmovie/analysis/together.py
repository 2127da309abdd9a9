"""Fitting the Gaussians of all epochs at once, beside a picture that all epochs share.

A knot that crosses a steady jet is pulled towards the jet's bright end if each epoch is fitted alone. The shared
picture takes up whatever the Gaussians miss of that jet. It is linear, so it is solved for exactly at each step.

The Gaussians of a movie are an array (K, T, 4), with NaN where one is not there.
"""

from collections.abc import Sequence

import numpy as np

from uvmovie.analysis.gaussians import LOWEST, Frame, Patch
from uvmovie.analysis.sampling import Array

# The shared picture is drawn towards zero, as if by this share of one frame that showed none of it.
SHRINKING = 0.1


def present(gaussians: Array) -> Array:
    return ~np.isnan(gaussians[..., 0])


def drawn_in_time(patch: Patch, gaussians: Array) -> Array:
    """(T, P)."""
    return np.array([patch.draw(own[present(own)]) for own in gaussians.swapaxes(0, 1)])


class Together:
    def __init__(self, frames: Sequence[Frame], mean: Array, precision: Array) -> None:
        """`mean` and `precision` (K, T, 4) are the Gaussians' prior."""
        self._frames, self._mean, self._precision = frames, mean, precision
        self._own = [np.s_[there, epoch] for epoch, there in enumerate(present(mean).T)]
        self._weights = np.array([frame.weights for frame in frames])
        self._total = (self._weights**2).sum(0) * np.float32(1 + SHRINKING / len(frames))

    def _without_shared(self, weighted: Array) -> tuple[Array, Array]:
        shared = (weighted * self._weights).sum(0) / self._total
        return weighted - shared * self._weights, shared

    def _cost(self, gaussians: Array) -> tuple[float, Array, Array]:
        pairs = zip(self._frames, self._own, strict=True)
        weighted = (
            np.array([frame.brightness - frame.patch.draw(gaussians[own]) for frame, own in pairs]) * self._weights
        )
        left, shared = self._without_shared(weighted)
        prior = np.nansum(self._precision * (gaussians - self._mean) ** 2)
        return float((left * weighted).sum(dtype=float) + prior), left, shared

    def _step(self, gaussians: Array, left: Array) -> Array:
        """Gauss-Newton by conjugate gradients, with each epoch's own fit as the preconditioner."""
        from scipy.sparse.linalg import LinearOperator, cg

        jacobians, roots, pulls = [], [], []
        for frame, own, residual in zip(self._frames, self._own, left, strict=True):
            jacobian, curvature = frame.normal(gaussians[own], self._precision[own])
            pull = jacobian @ residual - (self._precision * (gaussians - self._mean))[own].ravel()
            free = (gaussians[own] > LOWEST).ravel() | (pull > 0)
            # In these variables each epoch's own curvature is the identity.
            root = np.zeros((len(free), free.sum()))
            root[free] = np.linalg.inv(np.linalg.cholesky(curvature[np.ix_(free, free)])).T
            jacobians.append(root.T.astype(np.float32) @ jacobian * (frame.weights / np.sqrt(self._total)))
            roots.append(root)
            pulls.append(root.T @ pull)
        coupling = np.concatenate(jacobians)
        curvature = LinearOperator((len(coupling),) * 2, lambda x: 1.0001 * x - coupling @ (x.astype("f4") @ coupling))
        solved = cg(curvature, np.concatenate(pulls), rtol=1e-2, maxiter=60)[0]
        move = np.zeros_like(gaussians)
        parts = np.split(solved, np.cumsum([len(pull) for pull in pulls])[:-1])
        for own, root, part in zip(self._own, roots, parts, strict=True):
            move[own] = (root @ part).reshape(-1, 4)
        return move

    def fit(self, start: Array, steps: int) -> tuple[Array, Array]:
        """The Gaussians, and the shared picture (P,)."""
        best, (least, left, shared) = start, self._cost(start)
        for _ in range(steps):
            move = self._step(best, left)
            for share in (1, 0.4, 0.1, 0.02):
                trial = np.maximum(best + share * move, LOWEST)
                tried, *rest = self._cost(trial)
                if tried < least:
                    break
            else:
                break
            best, gain, least, (left, shared) = trial, least - tried, tried, rest
            if gain < 2e-3 * least:
                break
        return best, shared
