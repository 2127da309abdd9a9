import numpy as np
import pytest
from scipy import optimize

from uvops.grid import RAD_PER_UAS
from uvops.scattering import SGRA, gaussian_response


@pytest.fixture(scope="module")
def theirs(ehtim):
    """ehtim's model. It keeps a fitted number as an array of one element, which scipy no longer integrates."""
    from ehtim.scattering import stochastic_optics

    def minimize(*arguments, **options):
        found = optimize.minimize(*arguments, method=options["method"])
        found.x = found.x.item()
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stochastic_optics, "minimize", minimize)
        return stochastic_optics.ScatteringModel()


def test_the_blur_has_the_published_values():
    np.testing.assert_allclose(SGRA.blur(np.array([[4e9, 0], [0, 8.5e9], [0, 0]]), 230e9), [0.592, 0.568, 1], atol=1e-3)


def test_the_blur_is_gaussian_at_long_wavelengths():
    uv, sizes = np.random.default_rng(0).normal(0, 1e5, (20, 2)), np.array([1380, 703]) * RAD_PER_UAS * 20**2
    np.testing.assert_allclose(SGRA.blur(uv, 2.99792458e10 / 20), gaussian_response(uv, *sizes, 1.42942), atol=1e-3)


def test_the_blur_is_ehtims_at_every_frequency(theirs):
    random = np.random.default_rng(0)
    frequency = random.choice([8.4e9, 43e9, 86e9, 230e9, 345e9], 200)
    uv = random.normal(0, 4e9, (200, 2)) * (frequency[:, None] / 230e9) ** 2
    expected = theirs.Ensemble_Average_Kernel_Visibility(*uv.T, 2.99792458e10 / frequency)
    np.testing.assert_allclose(SGRA.blur(uv, frequency), expected, atol=2e-4)


@pytest.mark.parametrize(("frequency", "size_uas", "field_uas"), [(230e9, 50, 320), (86e9, 120, 1100)])
def test_refractive_noise_is_that_of_ehtims_screens(ehtim, theirs, frequency, size_uas, field_uas):
    pixels, field = 95, field_uas * RAD_PER_UAS
    image = ehtim.image.make_empty(pixels, field, 17.76, -29.0, rf=frequency)
    image = image.add_gauss(2.0, [size_uas * RAD_PER_UAS] * 2 + [0, 0, 0])
    north, east = (pixels // 2 - np.indices((pixels, pixels)).reshape(2, -1)) * field / pixels
    uv = np.array([[2, 0], [0, 2], [4, 4], [-5, 3], [9, 0], [0, 11]]) / field
    uv, kernel = np.r_[uv, [[0, 0]]], theirs.Ensemble_Average_Kernel(image)
    seen, spectrum = [], theirs.sqrtQ_Matrix(image)
    for seed in range(1, 151):
        screen = ehtim.scattering.MakeEpsilonScreen(pixels, pixels, rngseed=seed)
        flux = theirs.Scatter(image, screen, ea_ker=kernel, sqrtQ=spectrum, Linearized_Approximation=True).imvec
        x, y = (axis - flux @ axis / flux.sum() for axis in (east, north))
        seen.append(np.exp(2j * np.pi * (uv[:, :1] * x + uv[:, 1:] * y)) @ flux * 2 / flux.sum())
    ours = SGRA.refractive_noise(uv, frequency, 2.0, size_uas * RAD_PER_UAS)
    np.testing.assert_allclose(ours, np.std(seen, 0) / np.sqrt(2), rtol=0.2, atol=1e-9)
