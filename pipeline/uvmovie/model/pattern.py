"""The shared Deep Decoder and its Gaussian latents, which draw the changing pattern and are fitted by ELBOProxy."""

import torch
from torch import Tensor, nn

from uvmovie.campaign.observation import Array
from uvmovie.model.decoder import Architecture, DeepDecoder
from uvmovie.model.fields import Estimate, FieldPrior
from uvmovie.model.part import Part
from uvmovie.solvers.elbo import elbo_proxy
from uvmovie.solvers.laplace import Residuals
from uvmovie.solvers.latents import GaussianLatents, TimePrior
from uvmovie.solvers.optimise import Adam
from uvops.grid import cosine_basis

ARCHITECTURE = Architecture(latent=12, width=12, layers=2, dropout=0, smooth=True)
PIXELS_PER_BEAM, LARGEST_SIDE = 3, 40
RATE = 3e-2
# The decoder's prior has this share of the variance of the whole pattern, so it draws only what the data ask for.
SHARE = 0.08


class DecodedPattern(nn.Module):
    """pattern_t = activity * (G(z_t) + residual_t), with z_t ~ q_t and latents that are correlated in real time.

    Left to itself a decoder draws freely where the data are blind. So its picture is coloured by the spectrum that
    the data gave the pattern, and log p(G) is that of the same Gaussian field. The residual keeps what G misses.
    """

    analysis: Tensor

    def __init__(self, prior: FieldPrior, times: Array) -> None:
        super().__init__()
        side = min(prior.residual_basis.shape[1], LARGEST_SIDE, round(PIXELS_PER_BEAM * prior.beams))
        self.decoder = DeepDecoder(side, ARCHITECTURE, len(prior.mean))
        self.latents = GaussianLatents(len(times), ARCHITECTURE.latent, full=False, jitter=1e-4, spread=0.03)
        self.time_prior, self.elbo = TimePrior(times), float("nan")
        self.register_buffer("analysis", torch.tensor(cosine_basis(side, side) / side**0.5).float())
        with torch.no_grad():
            self.decoder.output.weight *= 0.2
        self.to(prior.mean.device)
        self._adam = Adam(self.parameters())

    def _decode(self, latents: Tensor) -> Tensor:
        """(C, T, K, K): spatial modes, before they are coloured."""
        return self.analysis.T @ self.decoder(latents).transpose(0, 1) @ self.analysis

    def _whitened(self, prior: FieldPrior, modes: Tensor) -> Tensor:
        """(C, time modes, K K). The floor on the time spectrum keeps the noise of q from swamping the rest."""
        pace = (prior.time_scale / prior.time_scale.norm()).clamp(min=0.1 / prior.frames**0.5)
        return (prior.time_basis.T / prior.frames / pace[:, None]) @ modes.flatten(2)

    def _pattern(self, prior: FieldPrior, modes: Tensor) -> Tensor:
        side = len(self.analysis)
        modes = modes if prior.advection else modes - modes.mean(1, keepdim=True)
        return prior.draw_modes(modes * (prior.space_scale[:side, :side] * prior.time_scale.norm()))

    def fit(self, estimate: Estimate, residuals: Residuals, steps: int, rates: tuple[float, float]) -> None:
        """Steps up ELBOProxy on top of the still, with the first and last `rates` as shares of the full one."""
        prior, still = estimate.prior, estimate.fields.mean(1, keepdim=True)

        def log_probability(modes: Tensor) -> Tensor:
            """Gains and the prior tie the frames together, so each is given an equal share."""
            misfit = residuals(still + prior.moved(self._pattern(prior, modes))).square().sum()
            return -(misfit + self._whitened(prior, modes).square().sum() / SHARE) / (2 * prior.frames)

        for rate in torch.linspace(*rates, steps).tolist():
            elbo = elbo_proxy(self._decode, self.latents, log_probability, self.time_prior).sum()
            if elbo.isfinite():
                self._adam.step(-elbo, RATE * rate)
                self.elbo = float(elbo.detach())

    @torch.no_grad()
    def white(self, prior: FieldPrior, drawn_for: FieldPrior | None = None) -> Tensor:
        """G's share of the prior's white numbers, at the mean of q.

        For a sample's wider prior, give the fit's own as `drawn_for`, and the latents are drawn from q.
        """
        modes, side = self._decode(self.latents.rsample()[0] if drawn_for else self.latents.mean), len(self.analysis)
        modes = modes * (drawn_for.space_scale / prior.space_scale)[:side, :side] if drawn_for else modes
        still, pattern = prior.split(modes.new_zeros(prior.size))
        pattern = pattern.unflatten(2, prior.space_scale.shape).clone()
        pattern[..., :side, :side] = self._whitened(prior, modes).unflatten(2, (side, side))
        return prior.join(still, pattern)

    def describe(self) -> list[Part]:
        settings = {"layers": f"{ARCHITECTURE.layers} of {ARCHITECTURE.width}", "latent": str(ARCHITECTURE.latent)}
        equation = "ELBOProxy = E_q[log p(y | G(z)) + log p(z) - log q(z)]"
        return [Part("sky", "shared Deep Decoder G", equation, settings | {"ELBOProxy": f"{self.elbo:.0f}"})]
