from itertools import combinations

import numpy as np
import pytest

from uvmovie.campaign.noise import measure_noise
from uvmovie.campaign.uvfits import open_uvfits
from uvmovie.campaign.visibilities import Source, Station, Visibilities


def night(snr, period_s=np.inf, jitter=0.0, wander=0.0, noisy_baseline=1.0, seed=0):
    """Twelve scans of ten minutes on six stations. The weights claim a sigma of 0.5, and the noise is 1."""
    random, pairs = np.random.default_rng(seed), np.array(list(combinations(range(6), 2)))
    instant, baseline = np.divmod(np.arange(120 * len(pairs)), len(pairs))
    seconds, pairs = instant * 60.0 + instant // 10 * 400, pairs[baseline]
    still, moving = (random.normal(size=(2, 15, 2)) @ [1, 1j])[:, baseline]
    vis = snr * (still / np.abs(still) * (1 + baseline / 5) + 0.3 * moving * np.exp(2j * np.pi * seconds / period_s))
    gains = np.exp(random.normal(0, jitter, (120, 6)) + 1j * random.normal(0, wander, (120, 6)))
    vis *= gains[instant, pairs[:, 0]] * gains[instant, pairs[:, 1]].conj()
    vis += random.normal(size=(len(vis), 2)) @ [1, 1j] * np.where(baseline == 2, noisy_baseline, 1)
    stations, zeros = [Station(name, (0, 0, 0)) for name in "ABCDEF"], 0 * instant
    where = 58000 + seconds / 86400, np.ones((len(vis), 2)), pairs, zeros, zeros + 1e9
    return Visibilities(Source("", 0, 0), stations, *where, vis[:, None], zeros[:, None] + 4.0, zeros, zeros)


CONDITIONS = {
    "steady": {},
    "phases at random": {"wander": 3},
    "a source that turns in 20 minutes": {"period_s": 1200},
    "the same, with phases at random": {"period_s": 1200, "wander": 3},
    "gains that jitter": {"jitter": 0.1, "wander": 3},
    "all at once": {"period_s": 3600, "jitter": 0.1, "wander": 3},
}


@pytest.mark.parametrize("snr", [0.01, 2, 10, 200])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_changes_of_source_and_gains_are_not_taken_for_noise(snr, condition):
    scale, factors = measure_noise(night(snr, **CONDITIONS[condition]))
    assert scale == pytest.approx(2, rel=0.15)
    assert (factors != 1).sum() <= 1


def test_a_faint_baseline_with_more_noise_gets_its_own_factor():
    factors = measure_noise(night(1, noisy_baseline=2.5))[1]
    assert factors[0, 3] == pytest.approx(2.5, rel=0.2)
    assert (factors != 1).sum() == 1


@pytest.mark.parametrize("case", ["orbit", "turbulent", "steady"])
def test_the_simulated_nights_have_the_noise_of_their_weights(shared, case):
    with open_uvfits(shared / f"bench/night-{case}/night.uvfits") as file:
        assert measure_noise(next(file.chunks()))[0] == pytest.approx(1, rel=0.15)


def test_noise_that_earlier_calibration_took_out_of_the_amplitudes_is_found():
    data = night(20)
    flattened = np.tile(np.abs(data.vis).reshape(120, 15).mean(0), 120) * 0.7 + np.abs(data.vis) * 0.3
    data.correlations[:, 0] *= flattened / np.abs(data.vis)
    assert measure_noise(data)[0] == pytest.approx(2, rel=0.15)
