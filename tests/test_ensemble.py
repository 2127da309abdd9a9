"""Putting members together."""

import numpy as np

from uvmovie.analysis.spread import Spread
from uvmovie.imaging.ensemble import Ensemble, has_jump
from uvmovie.imaging.fit import Fit
from uvmovie.model.instrument import Instrument
from uvmovie.model.noise import Noise
from uvmovie.model.posterior import Model
from uvmovie.model.sky import Flux, Sky
from uvops.grid import Grid
from uvops.mesh import Mesh


def test_different_pictures_are_kept_apart_and_poor_fits_dropped():
    y, x = np.indices((32, 32)) - 15.5
    model = Model(Sky(Mesh.uniform(Grid(32, 32), 32), Flux(1.0)), Instrument(None), Noise())

    def member(log_image, cost):
        return Fit(
            model, [np.exp(log_image, dtype=np.float32)[None, None]] * 2, facts={"cost": cost, "complexity": 100}
        )

    def ring(dx):
        return -((np.hypot(x - dx, y) - 7) ** 2 / 4).clip(max=12)

    blob, bar = -((x**2 + y**2) / 20).clip(max=12), -(x**2 / 60 + y**2 / 2).clip(max=12)
    ensemble = Ensemble([member(ring(0), 0), member(blob, 10), member(ring(2), 20), member(bar, 900)], 6, True)
    assert (ensemble.groups, ensemble.rejected) == ([[0, 2], [1]], [3])
    ((movie,),) = ensemble.mean()
    spread = Spread(movie, Grid(32, 32), 5)
    np.testing.assert_allclose(movie[0], np.exp(ring(0)), atol=0.02)
    for sample in ensemble.samples():
        spread.add(sample[0, 0])
    assert spread.std().max() > 0.3


def test_a_jump_is_told_from_a_moving_spot():
    y, x = np.indices((48, 48)) - 23.5
    ring = np.exp(-((np.hypot(x, y) - 6) ** 2) / 3)
    orbit = [ring + 3 * np.exp(-((x - 6 * np.cos(a)) ** 2 + (y - 6 * np.sin(a)) ** 2) / 4) for a in range(5)]
    assert not has_jump(np.array(orbit))
    assert has_jump(np.array([*orbit, np.roll(ring, 14, 0)]))
