"""The likelihood of total-intensity visibilities, with or without station gains."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from uvops.fourier import FourierOperator
from uvops.gains import Gains, GainSolver, Network

FLUX_TOLERANCE = 0.02
# Flux that only intra-site baselines see could lie anywhere, and is left out of the image unless the rest ask for it.
FLUX_THRIFT, EXTENDED_STEADINESS = 22.0, 0.05


class GainPrior(NamedTuple):
    """Widths (S,) of the log amplitudes: of the offset that lasts for a track, and of the scatter about it."""

    offset: Tensor
    scatter: Tensor


@dataclass(frozen=True)
class VisibilityLikelihood:
    """-log p(vis | images) = |residuals(images)|^2 / 2 + constant; `sigma` is for each of the two parts.

    `response` (M,) multiplies the model, as a scattering blur does. With `network` and `gain_prior`, gains
    are solved for each model. Rows marked `extended` also see emission from outside the field, so they are
    modelled as their frame's `total_flux` (T,). `flux` (T,) holds the image's flux.
    """

    operator: FourierOperator
    vis: Tensor
    sigma: Tensor
    response: Tensor | None = None
    network: Network | None = None
    gain_prior: GainPrior | None = None
    extended: Tensor | None = None
    total_flux: Tensor | None = None
    flux: Tensor | None = None

    @cached_property
    def solver(self) -> GainSolver | None:
        if self.network is None or self.gain_prior is None:
            return None
        return GainSolver(self.network, self.vis, self.sigma, *self.gain_prior)

    def sky(self, images: Tensor) -> Tensor:
        """The visibilities that perfect stations would measure."""
        model = self.operator(images)
        if self.response is not None:
            model = model * self.response
        if self.extended is not None and self.total_flux is not None:
            model = torch.where(self.extended, self.total_flux[self.operator.frame], model)
        return model

    def predict(self, images: Tensor, sky: Tensor | None = None) -> tuple[Tensor, Gains | None]:
        """`sky` saves a transform, if the caller has it."""
        model = self.sky(images) if sky is None else sky
        if self.solver is None:
            return model, None
        gains = self.solver(model)
        return model * self.solver.network.baseline_gains(gains), gains

    def residuals(self, images: Tensor, sky: Tensor | None = None) -> Tensor:
        """Real and imaginary parts in sigmas (2 M,), followed by the terms of the priors on gains and flux."""
        model, gains = self.predict(images, sky)
        parts = [(torch.view_as_real(self.vis - model) / self.sigma[:, None]).view(-1)]
        if self.solver is not None and gains is not None:
            parts.append(self.solver.prior_residuals(gains))
        if self.flux is not None:
            parts.append((images.sum((1, 2)) / self.flux - 1) / FLUX_TOLERANCE)
        elif self.total_flux is not None:
            shares = images.sum((1, 2)) / self.total_flux
            parts += [FLUX_THRIFT * shares.mean(0, keepdim=True), (shares - shares.mean()) / EXTENDED_STEADINESS]
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def log_likelihood(self, images: Tensor) -> Tensor:
        return -self.residuals(images).square().sum() / 2

    def freedom(self) -> Tensor:
        """(M,): what is left of each visibility's two degrees of freedom once the gains are solved."""
        whole = torch.full_like(self.sigma, 2)
        return whole if self.solver is None else (whole - self.solver.leverage()).clamp(min=0)
