"""A first map of one epoch over a very wide field, by CLEAN and self-calibration. It shows where the light is."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from uvmovie.campaign.observation import Array
from uvmovie.campaign.visibilities import group_sum
from uvmovie.imaging.components import Complex, Components, Search
from uvmovie.model.gains import LEAST_ERROR, Gains
from uvmovie.model.interferometer import Interferometer
from uvmovie.model.noise import Noise
from uvmovie.model.posterior import Model

CYCLES, EACH_CYCLE, MOST_COMPONENTS = 30, 10, 120
# A peak must stand out by this many sigmas beside known emission, and by more as there are more places to look.
NEAR_SIGMAS = 3.0
# Peaks under this share of the highest may be its sidelobes.
SIDELOBES = 0.6
FLUX_SIGMAS = 0.5
CREDIBLE_ERROR = 0.12


@dataclass(frozen=True)
class HybridMap:
    """`excess_jy` is the rms of the residuals beyond the thermal noise, and `noise_jy` that of the residual image."""

    components: Components
    gains: Gains | None
    noise: Noise
    excess_jy: float
    noise_jy: float
    prediction_error: float

    @property
    def credible(self) -> bool:
        """On sparse coverage a scatter of false components fits too, but it predicts no baseline from the others."""
        return self.prediction_error < CREDIBLE_ERROR and self.excess_jy < 0.04 * float(self.components.flux_jy.sum())


def hybrid_map(model: Model, array: Interferometer, reach_rad: float) -> HybridMap:
    """The file's own gains are used until they give no more, and only then solved."""
    mapper = _Mapper(model, array, reach_rad)
    mapper.clean(CYCLES, selfcal=False)
    if model.instrument.gains is not None:
        mapper.clean(CYCLES, selfcal=True)
    mapper.prune()
    return mapper.result()


def threshold(distance_beams: Array) -> Array:
    """In sigmas, for a peak this far from known emission."""
    return np.sqrt(NEAR_SIGMAS**2 + 5.5 * np.log(1 + distance_beams))


class _Mapper:
    def __init__(self, model: Model, array: Interferometer, reach_rad: float) -> None:
        self._array, self._data, self._instrument = array, array.observation, model.instrument
        self._gains, self._noise = model.instrument.gains, model.noise
        self._gains = self._gains and replace(self._gains, least=LEAST_ERROR)
        self._search, self._components = Search(self._data.uv, reach_rad), Components.none()
        self._baselines = self._data.site_baselines
        self._factors: Complex = np.ones(len(self._data), complex)
        self._shapes: Complex = np.zeros((len(self._data), 0), complex)
        self._floor, self._penalty, self._damping = 0.0, 0.0, 0.1

    @property
    def _sky(self) -> Complex:
        return np.where(self._data.intra_site, np.abs(self._data.vis), self._shapes @ self._components.flux_jy)

    @property
    def _sigma(self) -> Array:
        sigma = self._noise.sigma(self._data, np.hypot(self._floor, self._instrument.refractive_jy))
        return np.maximum(sigma, np.quantile(sigma, 0.2))

    @property
    def _weights(self) -> Array:
        """Intra-site baselines may see emission from beyond any field."""
        return np.abs(self._factors / self._sigma) ** 2 * (~self._data.intra_site + 1e-9)

    @property
    def _residuals(self) -> Complex:
        return self._data.vis / self._factors - self._sky

    def _excess(self) -> float:
        rows = ~self._data.intra_site & ~np.asarray(self._noise.held_out)
        powers = np.abs(self._residuals * self._factors)[rows] ** 2 / 2
        return float(np.sqrt(max(np.mean(powers.clip(max=10 * np.median(powers)) - self._data.sigma[rows] ** 2), 0)))

    def clean(self, cycles: int, selfcal: bool) -> None:
        for _ in range(cycles):
            before = np.sum(self._weights * np.abs(self._residuals) ** 2), self._weights
            if selfcal:
                self._selfcal()
                self._solve()
            added = self._add()
            self._solve()
            for _ in range(2):
                self._slide()
            gained = 1 - np.sum(before[1] * np.abs(self._residuals) ** 2) / before[0]
            squares = np.abs(self._residuals * self._factors / self._noise.sigma(self._data)) ** 2
            self._noise = self._noise.learned(self._data, squares, np.full(len(squares), 2.0))
            if gained < (0.01 if added else 0.03):
                break

    def _add(self) -> bool:
        old, beam = self._components, self._search.beam_rad
        found, heights = self._search.peaks(self._residuals, self._weights, NEAR_SIGMAS if len(old) else 0)
        known = old.places_rad if len(old) else np.zeros((1, 2))
        apart = np.linalg.norm(found.places_rad[:, None] - known, axis=2).min(1, initial=np.inf)
        margins = heights / threshold(apart / (beam + 2 * found.sizes_rad))
        order = np.argsort(-margins)[: EACH_CYCLE if len(old) else int(margins.max(initial=0) > 1)]
        if len(old):
            # Far from known emission only the best peak is taken, since the next may be its sidelobe.
            alone = (apart[order] > 2 * beam + 2 * found.sizes_rad[order]) & (np.arange(len(order)) > 0)
            order = order[(margins[order] > max(1, SIDELOBES * margins.max(initial=0))) & ~alone]
            order = order[: max(0, min(MOST_COMPONENTS, len(self._data) // 2) - len(old))]
        new = found[order] if len(order) or len(old) else Components(np.zeros((1, 2)), np.zeros(1), np.ones(1))
        self._components = old + replace(new, flux_jy=0 * new.flux_jy)
        self._shapes = np.c_[self._shapes, self._seen(new)]
        return len(new) > 0

    def _seen(self, components: Components) -> Complex:
        return components.shapes(self._data.uv, self._data.uv_spread) * np.reshape(self._instrument.blur, (-1, 1))

    def _jacobian(self) -> tuple[torch.Tensor, Array]:
        """(M, 2, 4 K): weighted slopes for flux, east, north and squared size; and the unit (4, K) of each.

        A step of 1 doubles a flux, moves a component by part of its width, or doubles its squared width.
        """
        old, beam = self._components, self._search.beam_rad
        uv, scale = self._data.uv * beam, 1 + 2 * old.sizes_rad / beam
        slopes = (
            np.c_[np.ones(len(uv)), 2j * np.pi * uv, -2 * np.pi**2 * (uv**2).sum(1)] * np.sqrt(self._weights)[:, None]
        )
        units = np.array([scale**0, 0.3 * scale, 0.3 * scale, 0.05 * scale**2])
        design = (
            slopes.astype("c8")[:, :, None] * self._shapes.astype("c8")[:, None] * (units * old.flux_jy).astype("f4")
        )
        return torch.view_as_real(torch.from_numpy(design).flatten(1)).mT, units

    def _slide(self) -> None:
        """One Levenberg-Marquardt step in the places, sizes and fluxes of all the components."""
        old, shapes, beam, root = self._components, self._shapes, self._search.beam_rad, np.sqrt(self._weights)
        design, units = self._jacobian()
        design = design.flatten(0, 1)
        left = self._residuals * root
        gradient = (design.T @ torch.from_numpy(left.view(float)).float()).double().numpy()
        gradient[: len(old)] -= self._penalty * old.flux_jy
        normal = (design.T @ design).double().numpy()
        # A point that would shrink further stays a point.
        stuck = 3 * len(old) + np.flatnonzero((old.sizes_rad == 0) & (gradient[3 * len(old) :] < 0))
        normal[stuck, stuck] *= 1e6
        before = self._cost()
        for _ in range(3):
            damped = normal + np.diag(self._damping * before / len(old) + 1e-6 * normal.diagonal())
            step = np.linalg.solve(damped, gradient).reshape(4, -1).clip(-1.5, 1.5) * units
            sizes = np.sqrt((old.sizes_rad**2 + step[3] * beam**2).clip(0))
            self._components = Components(old.places_rad + step[1:3].T * beam, sizes, old.flux_jy)
            self._shapes = self._seen(self._components)
            self._solve(self._penalty)
            if self._cost() < before:
                self._damping /= 3
                return
            self._components, self._shapes, self._damping = old, shapes, 8 * self._damping

    def _cost(self) -> float:
        misfit = np.sum(self._weights * np.abs(self._residuals) ** 2) / 2
        return float(misfit + self._penalty * self._components.flux_jy.sum())

    def _solve(self, penalty: float | None = None) -> None:
        """Fit all the fluxes again, none below zero, and drop the components that get none.

        The penalty on each Jy keeps out flux that no baseline sees, and falls as the residuals do.
        """
        root = np.sqrt(self._weights)
        self._penalty = penalty or FLUX_SIGMAS * max(self._scatter, 1) * float(np.linalg.norm(root))
        design, target = self._shapes * root[:, None], self._data.vis / self._factors * root
        design = np.r_[design.real, design.imag]
        normal = design.T @ design
        upper = cholesky(normal + 1e-7 * np.diag(normal.diagonal()) + 1e-30 * np.eye(len(normal)))
        reduced = solve_triangular(upper, design.T @ np.r_[target.real, target.imag] - self._penalty, trans="T")
        fluxes = nnls(upper, reduced, maxiter=30 * len(upper))[0]
        fluxes[0] = fluxes[0] if fluxes.any() else np.median(np.abs(self._data.vis))
        self._components, self._shapes = (
            replace(self._components, flux_jy=fluxes)[fluxes > 0],
            self._shapes[:, fluxes > 0],
        )

    def _selfcal(self) -> None:
        assert self._gains is not None
        array, self._floor = self._array, 0.5 * self._excess()
        vis, sigma, sky = (array.tensor(values) for values in (self._data.vis, self._sigma, self._sky))
        self._gains = self._gains.learned(array, vis, sigma, sky, distrust=0)
        solver = self._gains.solver(array, vis, sigma)
        self._factors = solver.baseline_gains(solver(sky)).numpy(force=True).astype(complex)
        # Left alone, the gains would grow and the map would fade, since its flux has a penalty.
        self._factors /= np.median(np.abs(self._factors))
        self._floor = 0.0

    def prune(self) -> None:
        """Drop the components that stand apart on the word of one or two baselines, as non-closing errors do."""
        for _ in range(3):
            own, weighted = self._components, self._shapes.conj() * self._weights[:, None]
            by_baseline = group_sum(self._baselines, (weighted * self._residuals[:, None]).real)
            power = (weighted * self._shapes).real.sum(0)
            # Broad emission is rightly seen by a few short baselines alone.
            wariness = 2 / (1 + 3 * own.sizes_rad / self._search.beam_rad)
            spread = np.sqrt(np.maximum(wariness * (by_baseline**2).sum(0), power * max(1, self._scatter) ** 2))
            apart = np.linalg.norm(own.places_rad[:, None] - own.places_rad, axis=2)
            apart = np.where(own.flux_jy > own.flux_jy[:, None], apart, np.inf).min(1)
            needed = threshold(np.nan_to_num(apart, posinf=0) / (self._search.beam_rad + 3 * own.sizes_rad))
            kept = (own.flux_jy * power / spread > needed) | np.isinf(apart)
            if kept.all():
                return
            self._components, self._shapes = own[kept], self._shapes[:, kept]
            self._solve()

    @property
    def _scatter(self) -> float:
        weights = self._weights
        return float(np.sqrt(np.sum(weights**2 * np.abs(self._residuals) ** 2) / 2 / weights.sum()))

    def _prediction_error(self) -> float:
        """The usual share by which the map, fitted again without a baseline, misses that baseline."""
        design, root = self._jacobian()[0].double().numpy(), np.sqrt(self._weights)
        left, flat = (self._residuals * root).view(float).reshape(-1, 2), design.reshape(2 * len(root), -1)
        normal, errors = flat.T @ flat, []
        for baseline in np.unique(self._baselines[~self._data.intra_site]):
            rows = self._baselines == baseline
            own, misses = design[rows].reshape(-1, len(normal)), left[rows].ravel()
            covariance = np.linalg.inv(normal - own.T @ own + np.eye(len(normal)))
            drift = own @ covariance @ (own.T @ misses)
            variance = drift @ drift + np.sum(own @ covariance * own)
            errors.append(np.sqrt(variance) / np.linalg.norm((self._sky * root)[rows]))
        return float(np.median(errors))

    def result(self) -> HybridMap:
        noise = self._search.images(self._residuals, self._weights)[0][3]
        return HybridMap(self._components, self._gains, self._noise, self._excess(), noise, self._prediction_error())
