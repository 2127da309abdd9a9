"""Polarisation, against ehtim's simulator and against dipoles worked out directly."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import polarised_sky
import uvmovie
import writer
from conftest import quick
from uvmovie.campaign.ingest import ingest_epoch
from uvmovie.campaign.manifest import parse_manifest
from uvmovie.campaign.mounts import candidate_mounts, feed_angles
from uvmovie.model.polarisation import fractions
from uvmovie.presets import PRESETS
from uvmovie.products.style import Style, make_layer
from uvops.fourier import FourierOperator
from uvops.grid import RAD_PER_UAS, Grid
from uvops.leakage import Feeds, Instrument, PolarisedLikelihood

GRID, IMAGE = Grid(32, 144 * RAD_PER_UAS), {"fov": "144 uas", "pixels": 32}
SKY = polarised_sky.turning_sky(1, circular=0.1)


def read(path, **keys):
    manifest = parse_manifest({"files": "x", "stokes": "iquv", "averaging": "none", "noise_scale": 1, **keys}, "m")
    data, (note,) = ingest_epoch([path], manifest)
    return data, note


def stokes_vis(data, sky=SKY):
    operator = FourierOperator(GRID, data.uv, dtype=torch.float64)
    return np.stack([operator(torch.tensor(frames)).numpy() for frames in sky], 1)


def chi2(data):
    i, q, u, v = stokes_vis(data).T
    return (np.abs(data.correlations - np.c_[i, q + 1j * u, q - 1j * u, v]) ** 2 * data.weights).mean(0) / 2


@pytest.fixture(scope="module")
def perfect(ehtim, tmp_path_factory):
    observations = polarised_sky.observe(ehtim, SKY, leakage=0, gains=0)[0]
    return polarised_sky.save(observations, tmp_path_factory.mktemp("perfect"))[0]


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("nasmyth", [False, True])
def test_products_follow_ehtim_on_baselines_either_way_round(ehtim, tmp_path, rotated, nasmyth):
    (seen,), _, _ = polarised_sky.observe(ehtim, SKY, leakage=0, gains=0, rotated=rotated, nasmyth=nasmyth)
    assert 0.1 < np.mean(seen.data["t1"] > seen.data["t2"]) < 0.9
    path = polarised_sky.save([seen], tmp_path)[0]
    data, note = read(path)
    assert note["feed_rotation"] == ("present" if rotated else "removed") and not note["hands_aligned"]
    assert (chi2(data) < 1.25).all()
    np.testing.assert_allclose(read(path, stokes="I")[0].vis, data.vis, atol=1e-6)
    assert chi2(read(path, feed_rotation="removed" if rotated else "present")[0])[1] > 100


def dipoles(data, path, turn, terms):
    """XX, YY, XY, YX of dipoles at `turn` (M, 2) east of north, each with its leakages and ratio (M, 2, 3)."""
    i, q, u, v = stokes_vis(data).T
    north_east = np.array([[i + q, u + 1j * v], [u - 1j * v, i - q]]).transpose(2, 0, 1)
    axes = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    d_x, d_y, half = terms[..., 0], terms[..., 1], np.exp(terms[..., 2] / 2)
    feeds = np.einsum("ijme,jkme->emik", np.array([[half, half * d_x], [d_y / half, 1 / half]]), axes)
    seen = (feeds[0] @ north_east @ feeds[1].conj().swapaxes(1, 2)).reshape(-1, 4)[:, [0, 3, 1, 2]]

    def fill(cube):
        cube[:, 0, 0] = np.dstack([seen.real, seen.imag, np.full(seen.shape, 1e8)])

    content = data.time_mjd + 2400000.5 - writer.JD, data.pairs, data.uv / writer.FREQUENCY
    stations = {"names": data.names, "numbers": range(1, 8), "positions": [s.position_m for s in data.stations]}
    return writer.write(path, content=content, stokes=(-5, -1, 4), edit=fill, **stations)


def test_linear_feeds_with_rotation_leakage_and_gain_ratios(perfect, tmp_path):
    data, random = read(perfect)[0], np.random.default_rng(0)
    data = replace(data, source=replace(data.source, ra_deg=187.7, dec_deg=12.4))
    turn = feed_angles(next(iter(candidate_mounts(data.stations, {}).values())), data.source, data.time_mjd, data.pairs)
    terms = 0.03 * (random.normal(size=(7, 3, 2)) @ [1, 1j])
    ideal, note = read(dipoles(data, tmp_path / "ideal.uvfits", turn, 0 * terms[data.pairs]))
    assert note["feed_rotation"] == "present" and ideal.stations[0].linear_feeds and (chi2(ideal) < 1).all()

    leaky, _ = read(dipoles(data, tmp_path / "leaky.uvfits", turn, terms[data.pairs]))
    turn = feed_angles(
        next(iter(candidate_mounts(data.stations, {}).values())), data.source, leaky.time_mjd, leaky.pairs
    )
    feeds = Feeds(leaky.pairs, leaky.track, turn, np.ones(7, bool), np.zeros(len(leaky), bool))
    stokes, found = stokes_vis(leaky), Instrument.perfect(feeds)
    for _ in range(4):
        likelihood = PolarisedLikelihood(feeds, leaky.correlations[:, 1:], leaky.weights[:, 1:] ** -0.5, stokes, found)
        found = likelihood.solve(torch.tensor(stokes[:, 1:].T, dtype=torch.complex64))
    np.testing.assert_allclose(found.by_track[0], terms, atol=1e-3)
    left, right = torch.randn(6 * len(leaky)).double(), torch.randn(6 * len(leaky) + len(found.flat())).double()
    assert float(likelihood.forward(left) @ right) == pytest.approx(float(left @ likelihood.adjoint(right)), rel=1e-6)


def test_a_phase_between_the_hands_does_not_harm_total_intensity(ehtim, perfect, tmp_path):
    seen = ehtim.obsdata.load_uvfits(str(perfect), polrep="circ")
    phase = {name: {"LM": 2.0, "PV": -1.0}.get(name, 0) for name in polarised_sky.STATIONS}
    first, second = (np.exp(0.5j * np.array([phase[name] for name in seen.data[end]])) for end in ("t1", "t2"))
    for product, factor in {
        "rr": first / second,
        "ll": second / first,
        "rl": first * second,
        "lr": 1 / first / second,
    }.items():
        seen.data[f"{product}vis"] *= factor
    path = polarised_sky.save([seen], tmp_path)[0]
    data, note = read(path)
    assert note["hands_aligned"] and note["feed_rotation"] == "removed"
    assert np.median(np.abs(data.correlations[:, :3] / read(perfect)[0].correlations[:, :3] - 1)) < 0.05
    np.testing.assert_allclose(read(path, stokes="I")[0].vis, data.vis, atol=1e-6)


@pytest.mark.parametrize("times", [2, 30])
@pytest.mark.parametrize("signal", [0, 1])
def test_noise_is_not_taken_for_rotation_or_an_offset(tmp_path, times, signal):
    positions = [station[0] for station in polarised_sky.STATIONS.values()][2:6]
    for seed in range(10):

        def noisy(cube, seed=seed):
            cube[..., :2] = np.random.default_rng(seed).normal(size=cube[..., :2].shape) + signal

        path = writer.write(tmp_path / "a.uvfits", content=writer.rows(times), edit=noisy, positions=positions)
        note = read(path, stokes="I")[1]
        assert note["feed_rotation"] == "removed" and not note["hands_aligned"]


def test_a_spike_in_one_cross_hand_is_left_out_of_the_average(tmp_path):
    def spiked(cube):
        cube[7, 3, 0, 2, 0] += 8

    options = {"stokes": (-1, -1, 4), "offsets": tuple(1e6 * np.arange(8))}
    clean, spoilt = (
        read(writer.write(tmp_path / "a.uvfits", edit=edit, **options), feed_rotation="removed")[0]
        for edit in (None, spiked)
    )
    np.testing.assert_allclose(spoilt.correlations, clean.correlations, atol=1e-5)
    assert (spoilt.weights < clean.weights).sum() == 1


@settings(max_examples=30)
@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=3))
def test_the_fraction_never_passes_one(values):
    assert fractions(torch.tensor(values)).norm() <= 1 + 1e-6


def test_no_cross_hands_is_refused(small_campaign, tmp_path):
    with pytest.raises(uvmovie.InputError, match="epoch0000.uvfits: it has no cross hands.*stokes: I"):
        uvmovie.run(small_campaign, tmp_path, settings={"stokes": "IQU"}, quiet=True)


def image(ehtim, folder, sky, stokes):
    observations, _, leakages = polarised_sky.observe(ehtim, sky, step_s=2400)
    quick(polarised_sky.save(observations, folder / "in"), folder / "out", {"stokes": stokes, "image": IMAGE})
    return uvmovie.open(folder / "out"), leakages


def test_a_turning_pattern_and_the_leakages_are_found(ehtim, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], members=2, rounds=6, samples=3))
    sky = polarised_sky.turning_sky(3, circular=0.1)
    result, leakages = image(ehtim, tmp_path, sky, "IQUV")
    found = np.stack([result.read(name) for name in "IQUV"])
    assert polarised_sky.correlation(sky, found) > 0.95
    assert polarised_sky.correlation(sky[[0, 3, 3]], found[[0, 3, 3]]) > 0.8
    assert (np.linalg.norm(found[1:], axis=0) <= found[0] * (1 + 1e-5)).all()
    with (tmp_path / "out/leakage.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        for hand, true in zip(("first", "second"), leakages[row["station"]], strict=True):
            error = abs(complex(float(row[f"{hand}_leakage_real"]), float(row[f"{hand}_leakage_imag"])) - true)
            assert error < min(0.01, 6 * float(row[f"{hand}_leakage_std"]))
    assert len(rows) == 7 and result.checks["polarisation"]["chi2"]["cross_hands"] < 1.3

    table, movie = result.polarisation, result.to_ehtim()
    for k, row in enumerate(table):
        frame = ehtim.image.load_fits(str(tmp_path / f"out/frames/frame_{k:04}.fits"))
        for name, ours in zip("IQUV", found[:, k], strict=True):
            np.testing.assert_allclose(frame.imarr(name), ours, atol=1e-8)
            np.testing.assert_allclose(movie.get_frame(k).imarr(name), ours, atol=1e-8)
        assert row["evpa_deg"] == pytest.approx(np.degrees(frame.evpa()) % 180, abs=0.01)
        assert row["net_fraction"] == pytest.approx(frame.lin_polfrac(), abs=1e-4)
        assert row["evpa_deg_low"] < row["evpa_deg"] < row["evpa_deg_high"]
        true = frame.copy()
        true.imvec, true.qvec, true.uvec = sky[:3, k].reshape(3, -1)
        beta = row["beta2_amplitude"] * np.exp(1j * np.radians(row["beta2_deg"]))
        assert abs(beta - true.betamodes([2], verbose=False)[0]) < 0.03

    ticks = make_layer(result, "I", Style()).ticks
    start, end = ticks.at(result.times_mjd[1]).T
    rows, columns = (
        result.grid.index(part).round().astype(int) for part in ((start + end).real / 2, (start + end).imag / 2)
    )
    assert np.median(np.cos(2 * np.angle(end - start) - np.arctan2(found[2], found[1])[1, rows, columns])) > 0.99
    assert result.read("Q_std").min() > 0 and "Polarisation</h2>" in (tmp_path / "out/report.html").read_text()

    # With gains and leakage taken out, the data agree with the movie as ehtim sees it.
    clean = ehtim.obsdata.load_uvfits(str(sorted((tmp_path / "out/selfcal").glob("*.uvfits"))[0]))
    first = movie.get_frame(0)
    first.pulse = ehtim.observing.pulses.deltaPulse2D
    assert all(clean.chisq(first, dtype="vis", ttype="direct", pol=name) < 3 for name in "QU")


def test_leakage_does_not_polarise_an_unpolarised_sky(ehtim, tmp_path):
    result, _ = image(ehtim, tmp_path, polarised_sky.turning_sky(3, fraction=0), "IQU")
    assert np.hypot(result.read("Q"), result.read("U")).sum() < 0.01 * result.read("I").sum()
    assert "V" not in result and "Q_std" not in result and (tmp_path / "out/polarisation.png").exists()
    again = uvmovie.open(quick(tmp_path / "in/*.uvfits", tmp_path / "out", {"image": IMAGE}).out)
    assert "Q" not in again and not [*(tmp_path / "out").glob("polarisation.*"), *(tmp_path / "out").glob("leakage.*")]
