"""Numbers from movies whose answers are known."""

import ast
import graphlib
import shutil
import subprocess
import sys
from datetime import datetime

import astropy.units as u
import h5py
import numpy as np
import pytest
from astropy.time import Time

import madeup
import uvmovie
from conftest import ROOT
from madeup import AXIS, CORE, KNOTS, YEARS, gaussian, write
from uvmovie.analysis.beam import Beam
from uvmovie.analysis.intervals import Interval
from uvmovie.analysis.sampling import place_of
from uvmovie.simulation.skies import SKIES
from uvops.grid import RAD_PER_UAS as UAS
from uvops.grid import Grid

GRID, DAYS = Grid(64, 160 * UAS), np.array([0, 1, 2, 4, 5, 6.0])
PLACES = place_of(GRID, *np.indices((64, 64))) / UAS


def stored(tmp_path, frames, days=DAYS, **more):
    return write(tmp_path, frames, days, GRID, Beam.circular(20 * UAS), 230e9, **more)


def spot(east, north, sigma=4):
    return np.exp(-(np.abs(PLACES - north - 1j * east) ** 2) / (2 * sigma**2))


def holds(row, name, truth):
    low, high = (u.Quantity(row[f"{name}_{end}"]).value for end in ("low", "high"))
    return bool(np.all((low <= truth) & (truth <= high)))


def test_ring_numbers_match_a_drawn_ring(tmp_path):
    about, sides = PLACES - (7 - 11j), np.radians(150 + 20 * DAYS)[:, None, None]
    result = stored(tmp_path, np.exp(-((np.abs(about) - 24) ** 2) / 50) * (1 + 0.6 * np.cos(np.angle(about) - sides)))
    ring, summary = result.ring, result.measurements.summary()
    np.testing.assert_allclose(ring["diameter"].to_value("uas"), 48, atol=0.3)
    np.testing.assert_allclose(ring["width"].to_value("uas"), 2.355 * 5, rtol=0.05)
    np.testing.assert_allclose(ring["angle"].to_value("deg"), 150 + 20 * DAYS, atol=1)
    assert summary["ring_centre"] == pytest.approx({"east_uas": -11, "north_uas": 7}, abs=0.3)
    assert summary["rotation_deg_per_day"]["value"] == pytest.approx(20, rel=0.15)
    angles, brightness = result.spacetime()
    assert angles[brightness[0].argmax()].value == pytest.approx(150, abs=10)
    assert len(result.components) == 0 and summary["knots"] == []


@pytest.mark.parametrize("sky", ["disk", "double", "jet"])
@pytest.mark.parametrize("seed", range(3))
def test_no_ring_where_there_is_none(tmp_path, sky, seed):
    frames = SKIES[sky][0](PLACES / 160 * SKIES[sky][1], DAYS[:, None, None] / 6, np.random.default_rng(seed))
    assert stored(tmp_path, frames).ring is None


def test_knot_speed_along_the_ridge_and_along_a_given_path(tmp_path):
    days = np.arange(8.0)
    result = stored(tmp_path, [3 * spot(40, 30) + spot(20 - 8 * day, 15 - 6 * day, 5) for day in days], days)
    summary = result.measurements.summary()
    (knot,), pattern = summary["knots"], summary["speed_mas_per_year"]
    assert knot["speed_mas_per_year"] == pytest.approx(10e-3 * 365.25, rel=0.03)
    assert pattern["low"] < pattern["value"] < pattern["high"]
    distance, brightness = result.spacetime(path=[("20 uas", "15 uas"), ("-60 uas", "-45 uas")])
    np.testing.assert_allclose(distance[brightness.argmax(1)].to_value("uas"), 10 * days, atol=1.5)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return madeup.full_jet(tmp_path_factory.mktemp("full"))


def test_knots_on_a_steady_cone_have_their_true_motions(full):
    table = full.measure(redshift=0.3365).kinematics
    knots = table[table["kind"] == "knot"]
    assert len(knots) == len(KNOTS)
    for row, (start, speed, flux) in zip(knots, KNOTS, strict=True):
        assert row["speed_mas_per_year"].to_value("mas/yr") == pytest.approx(speed, rel=0.02)
        assert row["mean_flux_jy"].value == pytest.approx(flux, rel=0.15)
        assert holds(row, "speed_mas_per_year", speed) and row["speed_mas_per_year_high"].value < 1.1 * speed
        assert holds(row, "direction_deg", 160) and holds(row, "ejection_mjd", 58000 - 365.25 * start / speed)
        # At the redshift of TXS 0506+056, a milliarcsecond is 4.96 pc, and one a year is 21.6 c.
        assert row["speed_c"] == pytest.approx(21.6 * speed, rel=0.03)
    assert set(table["kind"]) == {"knot", "smooth jet"} and np.isfinite(table["ejection_mjd"]).sum() == len(KNOTS)


def test_flux_size_and_temperature_of_each_component(tmp_path):
    frame = 0.4 * gaussian(CORE, 0.02) + gaussian(CORE + 1.2 * AXIS, 0.3) + 0.1 * gaussian(CORE + 4 * AXIS, 1.0)
    result = write(tmp_path, [frame], [0])
    core, bright, far = table = result.components
    assert list(table["component"]) == ["core", "C1", "C2"] and len(result.kinematics) == 0
    np.testing.assert_allclose(table["flux_jy"].value, [0.4, 1, 0.1], rtol=0.01)
    np.testing.assert_allclose(table["distance_mas"].value, [0, 1.2, 4], atol=0.06)
    assert (bright["fwhm_mas"].value, far["fwhm_mas"].value) == pytest.approx((0.3, 1.0), rel=0.02)
    assert bright["tb_k"].value == pytest.approx(1.222e12 / (15 * 0.3) ** 2, rel=0.04)
    assert np.isnan(core["tb_k"]) and np.isnan(core["fwhm_mas"]) and core["fwhm_mas_high"] < 0.2 * u.mas
    assert core["tb_k_low"] > bright["tb_k"]
    moved = result.measure(core=[(CORE + 1.1 * AXIS).imag, (CORE + 1.1 * AXIS).real] * u.mas, redshift=1).components
    assert moved[0]["flux_jy"].value == pytest.approx(1, rel=0.01)
    assert moved[0]["tb_k"].value == pytest.approx(2 * bright["tb_k"].value, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_no_knot_is_invented_in_a_jet_that_only_flickers(tmp_path, seed):
    frames = madeup.jet(knots=[]) + 0.1 * gaussian(CORE + 2 * AXIS, 0.4)
    summary = write(
        tmp_path, frames * (1 + madeup.noise(frames.shape, 0.15, seed)), 365.25 * YEARS
    ).measurements.summary()
    standing = [row["distance_mas"] for row in summary["kinematics"] if row["kind"] == "stationary"]
    assert summary["knots"] == [] and standing == pytest.approx([2], abs=0.1)


def test_patches_that_line_up_by_chance_are_not_knots(tmp_path):
    years = np.linspace(0, 2, 20)
    frames = madeup.jet(years, knots=[]) + madeup.cone(30)
    result = write(tmp_path, frames * np.exp(madeup.noise(frames.shape, 0.3)), 365.25 * years)
    assert result.measurements.summary()["knots"] == []


@pytest.mark.parametrize(("epochs", "speed"), [(7, 0.2), (7, 0.45), (3, 1.2)])
def test_slow_knots_and_short_campaigns(tmp_path, epochs, speed):
    years = np.linspace(0, 1, epochs)
    frames = madeup.jet(years, knots=[(1.2, speed, 0.25), (3.5, speed, 0.05)])
    table = write(tmp_path, frames * np.exp(madeup.noise(frames.shape, 0.03)), 365.25 * years).kinematics
    moving = table[np.isin(table["kind"], ["knot", "drifting"])]
    assert len(moving) == 2 and holds(moving, "speed_mas_per_year", speed)
    assert (moving["speed_mas_per_year_low"].value > speed / 2).all()


def test_a_knot_that_is_not_round_is_still_one_knot(tmp_path):
    halves = [[gaussian(CORE + (2 + year + side) * AXIS, 0.3) for side in (0.17j, -0.17j)] for year in YEARS]
    frames = madeup.jet(knots=[]) + 0.1 * np.sum(halves, 1)
    (knot,) = write(tmp_path, frames, 365.25 * YEARS).measurements.summary()["knots"]
    assert (knot["speed_mas_per_year"], knot["mean_flux_jy"]) == pytest.approx((1, 0.2), rel=0.1)


def test_the_flow_tells_which_of_two_like_knots_is_which(tmp_path):
    """Knots 1.6 mas apart that move 1 mas an epoch also fit a motion of 0.6 mas inwards."""
    years = np.arange(5.0)
    distances = [[d for d in year + 1.6 * np.arange(-3, 5) if 0.7 < d < 6.5] for year in years]
    frames = [gaussian(CORE, 0.1) + sum(0.1 * gaussian(CORE + d * AXIS, 0.3) for d in own) for own in distances]
    knots = write(tmp_path, frames, 365.25 * years, velocity=madeup.outflow(1.1)).measurements.summary()["knots"]
    assert len(knots) >= 2
    for knot in knots:
        assert (knot["speed_mas_per_year"], knot["direction_deg"]) == pytest.approx((1, 160), rel=0.03)


def test_an_empty_sky_and_a_point_have_nothing_to_measure(tmp_path):
    assert list(write(tmp_path, [gaussian(0, 0.05)] * 4, range(4)).components["component"]) == ["core"] * 4
    summary = write(tmp_path, np.zeros((4, 96, 96)), range(4)).measurements.summary()
    assert (summary["core"], summary["knots"], summary["opening_angle_deg"]) == (None, [], None)


def test_ridge_width_and_opening_angle_of_a_cone(tmp_path):
    result = write(tmp_path, [gaussian(CORE, 0.1) + madeup.cone(20)], [0])
    ridge = result.ridge[(result.ridge["distance_mas"] > 2 * u.mas) & (result.ridge["distance_mas"] < 5 * u.mas)]
    np.testing.assert_allclose(np.degrees(np.arctan2(ridge["east_mas"], ridge["north_mas"]).value), 160, atol=1)
    np.testing.assert_allclose(ridge["width_mas"] / ridge["distance_mas"], 2 * np.tan(np.radians(10)), rtol=0.06)
    opening = result.measurements.opening_angle
    assert len(ridge) > 5 and 15 < opening.low < 20 < opening.high < 25


def test_core_shift_and_spectral_index(full):
    (row,) = full.core_shift
    assert (row["frequency_hz"].value, row["reference_hz"].value) == (8e9, 15e9)
    assert holds(row, "shift_mas", 0.3) and holds(row, "sideways_mas", 0) and row["shift_mas_low"].value > 0.2
    index, distance = full.spectral_index[0], np.abs(madeup.PLACES - CORE)
    assert np.isnan(index[distance > 4]).all() and np.isnan(index[90, 90]) and np.isfinite(index[distance < 0.5]).all()
    along = full.ridge_spectrum
    np.testing.assert_allclose(along["spectral_index"], 0.4 - 0.3 * along["distance_mas"].value, atol=0.03)
    assert len(set(along["mjd"])) == len(full)


def test_a_rotation_measure_that_may_have_wrapped_is_blank(full, tmp_path):
    """Between 8 and 15 GHz, 500 rad/m^2 turn the angle by half a radian."""
    copy = shutil.copytree(full.path.parent, tmp_path / "copy")
    with h5py.File(copy / "movie.h5", "a") as file:
        ones = np.ones(file["I"].shape)
        file.update(rotation_measure=300 * ones, intrinsic_angle_std=5 * ones)
        file["rotation_measure_std"] = ones * np.array([400, 600] * 3)[:, None, None]
    shown = np.isfinite(uvmovie.open(copy).rotation_measure)
    assert shown.any((1, 2)).tolist() == [True, False] * 3


def test_frames_between_epochs_and_blurring(tmp_path):
    result = stored(tmp_path, [(1 + day) * spot(0, 0) for day in DAYS])
    np.testing.assert_allclose(result.frame_at(58002.5), 3.5 * spot(0, 0), atol=1e-5)
    np.testing.assert_allclose(result.frame_at(result.times[1]), 2 * spot(0, 0), atol=1e-5)
    np.testing.assert_allclose(result.blurred(f"{3 * 2.3548} uas")[0], spot(0, 0, 5) * 16 / 25, atol=1e-4)
    with pytest.raises(uvmovie.InputError, match="outside the movie"):
        result.frame_at("2020-01-01")
    point = stored(tmp_path, [0.7 * (spot(1.25, 1.25) == 1)], [0])
    assert float(point.blurred(unit="Jy/beam").max()) == pytest.approx(0.7, rel=1e-3)


def test_the_flow_carries_a_knot_and_leaves_the_core_and_jet(tmp_path):
    years = np.arange(5.0)
    steady = (1 + 0.1 * years[:, None, None]) * gaussian(CORE, 0.2) + 0.3 * madeup.cone()
    frames = steady + np.array([0.2 * gaussian(CORE + (1.5 + 0.9 * year) * AXIS, 0.4) for year in years])
    knot = 0.2 * gaussian(CORE + (1.5 + 0.9 * 1.5) * AXIS, 0.4)

    def error(**more):
        drawn = write(tmp_path, frames, 365.25 * years, **more).frame_at(58000 + 365.25 * 1.5)
        return np.abs(drawn - (steady[1] + steady[2]) / 2 - knot).max() / knot.max()

    assert error(velocity=madeup.outflow(0.9)) < 0.15 and error() > 0.8


def test_a_knot_born_between_frames_comes_out_of_the_core(tmp_path):
    def sky(year):
        return gaussian(CORE, 0.2) + 0.3 * (year > 1.3) * gaussian(CORE + 2 * (year - 1.3) * AXIS, 0.3)

    velocity = np.multiply.outer([AXIS.imag, AXIS.real], np.abs(madeup.outflow(2)[0] + 1j * madeup.outflow(2)[1]))
    result = write(tmp_path, [sky(year) for year in range(3)], 365.25 * np.arange(3), velocity=velocity)
    for year in (1.05, 1.7):
        assert np.abs(result.frame_at(58000 + 365.25 * year) - sky(year)).sum() < 0.03


def test_a_turning_flow_carries_a_spot_along_its_circle(tmp_path):
    turning = 1j * np.radians(60) * PLACES * UAS
    frames = [spot(30 * np.sin(angle), 30 * np.cos(angle)) for angle in np.radians([0, 60, 120])]
    result = stored(tmp_path, frames, range(3), velocity=[turning.imag, turning.real])
    np.testing.assert_allclose(result.frame_at(58000.5), spot(15, 30 * np.cos(np.radians(30))), atol=0.04)


def test_numpy_and_astropy_values_are_taken(tmp_path):
    result = stored(tmp_path, [(1 + day) * spot(0, 20) for day in DAYS])
    for centre in ([0, 0] * u.uas, np.array(["0 uas", "0 mas"]), (0 * u.mas, "0 uas")):
        angles, brightness = result.spacetime(diameter=np.float32(40) * u.uas, centre=centre)
        assert angles[brightness[0].argmax()] == 0 and brightness[0].max() > 0.7
    assert result.spacetime(path=[[0, 0], [0, 0.04]] * u.mas)[0][-1].to_value("uas") == pytest.approx(40)
    day = datetime(2017, 9, 6, 12)
    for time in (np.float32(58002.5), np.array(58002.5), np.datetime64(day), day, Time([day]), 58002.5 * u.day):
        assert result.frame_at(time).max() == pytest.approx(3.5 * spot(0, 20).max(), rel=1e-5)
    turned = [result.blurred(30 * u.uas, "10 uas", angle)[0] for angle in (np.int64(90), np.pi / 2 * u.rad)]
    np.testing.assert_allclose(*turned, atol=1e-6)
    for call in (
        lambda: result.spacetime(diameter=40 * u.m),
        lambda: result.spacetime(diameter="40 uas", centre=3 * u.uas),
        lambda: result.spacetime(path=[[0, 0]] * u.mas),
        lambda: result.frame_at(result.times),
        lambda: result.frame_at("yesterday"),
        lambda: result.blurred(0 * u.uas),
        lambda: result.blurred(unit="K"),
        lambda: result.plot_frame(6),
        lambda: result.measure(redshift=-1),
    ):
        with pytest.raises(uvmovie.InputError):
            call()


@pytest.mark.parametrize(("rows", "columns"), [(32, 48), (48, 32), (31, 48)])
def test_a_movie_that_is_not_square_keeps_its_places(tmp_path, rows, columns):
    path = write(tmp_path, np.zeros((1, 96, 96)), [0]).path
    with h5py.File(path, "a") as file:
        del file["I"]
        file.create_dataset("I", (1, rows, columns), "f4")[0, 10, 25] = 1
    result = uvmovie.open(path)
    centroid = (result.frames[0].compute() * place_of(result.grid, *np.indices((48, 48)))).sum() / (1000 * UAS)
    assert centroid == pytest.approx(0.1 * ((rows - 1) / 2 - 10) + 0.1j * ((columns - 1) / 2 - 25))


@pytest.mark.parametrize(
    ("interval", "text"),
    [
        (Interval.about(0.41234, 0.2134), "0.41 ± 0.21"),
        (Interval.about(1234.5, 67), "1230 ± 70"),
        (Interval.about(-0.001, 0.4), "0.0 ± 0.4"),
        (Interval(2.0, 1.5, 4.04), "2.0 (1.5 to 4.0)"),
        (Interval(np.nan, 123.4), "> 120"),
        (Interval(np.nan, np.nan, 0.0567), "< 0.057"),
    ],
)
def test_numbers_are_rounded_to_their_errors(interval, text):
    assert str(interval) == text


def test_measuring_and_drawing_import_no_torch_and_have_no_cycle(full):
    package, imports = ROOT / "pipeline/uvmovie", {}
    for path in [*package.glob("analysis/*.py"), *package.glob("products/*.py")]:
        nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        named = {node.module for node in nodes} | {f"{node.module}.{n.name}" for node in nodes for n in node.names}
        imports[f"uvmovie.{path.parent.name}.{path.stem}"] = named
        assert path.parent.name == "products" or not any("products" in name or "matplotlib" in name for name in named)
    graphlib.TopologicalSorter(imports).prepare()
    code = "import sys, uvmovie; uvmovie.open(sys.argv[1]).frames.sum().compute(); "
    code += f"import {', '.join(imports)}; print({{'torch', 'ehtim'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, full.path], text=True) == "set()\n"
