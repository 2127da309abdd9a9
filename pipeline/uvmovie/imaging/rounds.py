"""One round of a fit: the MAP of the fields, and then empirical Bayes for the priors of sky, instrument and noise."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from uvmovie.campaign.observation import Array
from uvmovie.imaging.picture import Picture
from uvmovie.model.fields import FieldPrior
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.noise import IGNORED
from uvmovie.model.posterior import Model, Posterior
from uvmovie.model.power import Spectrum
from uvmovie.model.structure import RidgeFilter, activity
from uvmovie.presets import Recipe

GRAVE_NON_CLOSING = 0.018
# Priors that are learned from a picture far from its MAP lead it further astray. So the descent goes on, with a new
# preconditioner, while its last steps still lower the energy by this share.
UNSETTLED, MOST_DESCENTS = 0.02, 4
# In parameters of the still that the data fix. With fewer than the first, a prior's mean that followed the picture
# would only confirm the picture's errors. With more than the second, it follows in full.
FIXED_STILL = (48, 75)
# In parameters that the data fix, for each frame.
KNOWN_CHANGE = 5.0


@dataclass(frozen=True)
class Variant:
    """What the data cannot settle about the prior. Each member of an ensemble takes another."""

    ridge_beams: float
    ridge_power: float
    activity: float


VARIANTS = (Variant(1.0, 1.5, 1.0), Variant(0.7, 1.5, 1.2), Variant(0.85, 1.0, 1.4))


def noise_floor(first_jy: float, noise_jy: float, index: int, rounds: int) -> float:
    """Falls from where the start left it to well under the noise over the first third of the rounds."""
    falling, last = max(2, rounds // 3), min(first_jy, noise_jy) / 2
    floor = first_jy * (last / first_jy) ** ((index + 1) / (falling + 1))
    return floor if index < falling and floor > 0.7 * noise_jy else 0.0


def fit_round(
    picture: Picture,
    array: Interferometer,
    floor: float,
    centre: Tensor | float,
    recipe: Recipe,
    variant: Variant | None,
    generator: torch.Generator,
) -> tuple[Picture, dict[str, float | None]]:
    """`centre` is the decoder's share of the white numbers. Without a `variant`, the prior's structure stays.

    Also returns the figures by which the fit is judged and compared with others.
    """
    posterior = Posterior(picture.model, array, floor)
    for _ in range(MOST_DESCENTS):
        laplace = picture.laplace(posterior, recipe.sketches, generator)
        picture = picture.at(laplace.maximise(recipe.evaluations, centre=centre))
        if laplace.last_gain < UNSETTLED:
            break
    noise, truth = laplace.draw()
    recovered, left = laplace.recover(picture.estimate.white, noise, truth, recipe.recovery_steps)
    squares, expected = posterior.squares(picture.images), posterior.named(left)["visibilities"]
    figures = _figures(picture, posterior, squares, recovered)
    figures["held_out_chi2"] = _held_out_chi2(posterior, squares, expected - posterior.named(noise)["visibilities"])
    freedom = expected.square().sum(1).numpy(force=True) - 2 + posterior.freedom()
    model = _recalibrated(picture, posterior, squares, None if floor else freedom)
    # Non-closing errors repeat from night to night, so they pass for detail in the still: the larger they are,
    # the less is its spectrum learned and the softer are its ridges.
    doubt = min(1.0, model.noise.non_closing / GRAVE_NON_CLOSING) ** 4
    # The spectra are learned from what the data give, without what the decoder has added where they are blind.
    white = picture.estimate.white
    if isinstance(centre, Tensor):
        white = white - centre + laplace.recover(white, 0 * noise, centre, recipe.recovery_steps // 2)[0]
    plain = replace(picture.estimate, white=white)
    learned, mixing = plain.with_learned_spectra(recovered, 30 * doubt), plain.with_learned_mixing(recovered)
    picture = Picture(model, picture.estimate.rescaled(replace(learned, still=learned.still.capped(model.sky.detail))))
    if variant is None:
        return picture, figures

    # Gains that take much of the data's freedom can mimic sharpness, and let frames wander.
    looseness = min(1.0, float(2 - posterior.freedom().mean()) / 0.6)
    fixed_still, fixed_change = (float(part.square().sum()) for part in learned.split(recovered))
    # Where the data fix little of the change, its heavy tails would be learned from noise.
    known = min(1.0, fixed_change / (KNOWN_CHANGE * learned.frames))
    strength = variant.activity * (0.7 + 0.3 * looseness) * known**2
    # A pattern that a flow carries is seen again in every frame, so its heavy tails would confirm themselves.
    prior = _with_activity(picture, strength) if learned.advection is None else picture.estimate.prior
    prior = replace(prior, mixing=mixing)
    if prior.ridge is None and not floor:
        power = variant.ridge_power + 1.5 - 2 * doubt - 2 * looseness
        prior = replace(prior, ridge=_ridge_spectrum(learned.still, power), unguided=learned.still)
    if prior.ridge is not None:
        prior = replace(prior, ridge_filter=RidgeFilter(picture.stills[-1], picture.beam_nodes, variant.ridge_beams))
    trust = float(np.interp(fixed_still, FIXED_STILL, (0, 1)))
    return Picture(model, picture.estimate.under(prior)).with_fitted_mean(posterior, trust), figures


def _figures(picture: Picture, posterior: Posterior, squares: Array, recovered: Tensor) -> dict[str, float | None]:
    """`cost` is roughly minus twice the log evidence: each parameter that the data fix also costs 3 for its volume."""
    used, freedom = ~np.broadcast_to(posterior.model.noise.held_out, squares.shape), posterior.freedom()
    complexity = float(recovered.square().sum())
    cost = float(posterior(picture.estimate.fields).square().sum()) + 4 * complexity
    cost += 2 * float((freedom * posterior.sigma.log().numpy(force=True))[used].sum())
    if (gains := posterior.model.instrument.gains) is not None:
        cost += 2 * posterior.array.network.cells * float(np.log(gains.prior.scatter).sum())
    return {"chi2": float(squares[used].sum() / freedom[used].sum()), "cost": cost, "complexity": complexity}


def _recalibrated(picture: Picture, posterior: Posterior, squares: Array, freedom: Array | None) -> Model:
    model, array = picture.model, posterior.array
    if (gains := model.instrument.gains) is not None:
        model = model.with_instrument(
            gains=gains.learned(array, posterior.vis, posterior.sigma, posterior.sky(picture.images))
        )
    return replace(
        model, noise=model.noise.learned(array.observation, squares, freedom, model.instrument.refractive_jy)
    )


def _held_out_chi2(posterior: Posterior, squares: Array, errors: Tensor) -> float | None:
    """In units of what the fit expects: `errors` (M, 2) is how far such a fit misses a sky from its prior."""
    held = np.flatnonzero(posterior.model.noise.held_out)
    if len(held) < 8:
        return None
    missed = errors.square().sum(1).numpy(force=True)[held] * IGNORED**2
    # Without a visibility its gains are known less well, which the mean freedom allows for.
    variance = 2 / posterior.freedom().mean() + np.median(missed) / np.log(4)
    return float(np.median(squares[held]) * IGNORED**2 / np.log(4) / variance)


def _with_activity(picture: Picture, strength: float) -> FieldPrior:
    prior = picture.estimate.prior
    if prior.frames < 3:
        return prior
    # On a GPU torch has no deterministic median along an axis.
    fields = picture.estimate.fields.cpu()
    size = (fields - fields.median(1, keepdim=True).values).square().mean(0).sqrt().numpy(force=True)
    return replace(prior, activity=prior.tensor(activity(size, picture.stills[-1:], prior.beam_pixels, strength)))


def _ridge_spectrum(still: Spectrum, power: float) -> Spectrum:
    """Sharper than the still's, and without its coarse scales. Were it learned, it would split thick rings in two."""
    return replace(still, values=still.values + power + still.knots - 2 * np.log(1 + (0.6 / np.exp(still.knots)) ** 2))
