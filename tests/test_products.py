import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from PIL import Image

import uvmovie
from conftest import ROOT, cli
from uvmovie.analysis.beam import Beam
from uvmovie.analysis.sampling import place_of
from uvmovie.campaign.visibilities import Source
from uvmovie.products.fitsfiles import write_fits
from uvmovie.products.moviefile import create_movie
from uvmovie.products.style import Style, make_layer
from uvmovie.products.video import LEFT, SKY, TOP, Canvas
from uvmovie.simulation.skies import SKIES
from uvops.grid import RAD_PER_UAS as UAS
from uvops.grid import Grid

GRID, DAYS = Grid(64, 160 * UAS), np.array([0, 1, 2, 4, 5, 6.0])
PLACES = place_of(GRID, *np.indices((64, 64))) / UAS
HOSTILE = "<script>alert(1)</script> $\\x{ é"


def stored(tmp_path, frames, days=DAYS):
    where = Source("test", 187.7, 60.0), GRID, 58000 + days, 230e9, Beam(20 * UAS, 20 * UAS, 0)
    with create_movie(tmp_path / "movie.h5", *where, {}) as file:
        file["I"] = np.asarray(frames, np.float32)
    return uvmovie.open(tmp_path)


def spot(east, north, sigma=4):
    return np.exp(-(np.abs(PLACES - north - 1j * east) ** 2) / (2 * sigma**2))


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


@pytest.mark.parametrize("sky", ["disk", "double", "jet"])
@pytest.mark.parametrize("seed", range(3))
def test_no_ring_where_there_is_none(tmp_path, sky, seed):
    frames = SKIES[sky][0](PLACES / 160 * SKIES[sky][1], DAYS[:, None, None] / 6, np.random.default_rng(seed))
    assert stored(tmp_path, frames).ring is None


def test_knot_speed_along_the_ridge_and_along_a_given_path(tmp_path):
    days = np.arange(8.0)
    result = stored(tmp_path, [3 * spot(40, 30) + spot(20 - 8 * day, 15 - 6 * day, 5) for day in days], days)
    (knot,) = result.measurements.summary()["knots"]
    assert knot["speed_mas_per_year"] == pytest.approx(10e-3 * 365.25, rel=0.03)
    distance, brightness = result.spacetime(path=[("20 uas", "15 uas"), ("-60 uas", "-45 uas")])
    np.testing.assert_allclose(distance[brightness.argmax(1)].to_value("uas"), 10 * days, atol=1.5)


def test_east_is_left_and_north_up_in_wcs_fits_and_pictures(tmp_path, ehtim):
    result = stored(tmp_path, [spot(41.25, 21.25)] * 6)
    paths = [tmp_path / f"{k}.fits" for k in range(6)]
    write_fits(result, paths, {"I": "I"}, "JY/PIXEL")
    data, header = fits.getdata(paths[3], header=True)
    for wcs, image in ((result.wcs, result.read("I", 0)), (WCS(header, fix=False), data)):
        ra, dec = wcs.array_index_to_world_values(*np.unravel_index(image.argmax(), image.shape))
        assert ((ra - 187.7) * 0.5 * 3.6e9, (dec - 60) * 3.6e9) == pytest.approx((41.25, 21.25), abs=0.01)
    assert header["DATE-OBS"] == "2017-09-08T00:00:00"
    np.testing.assert_allclose(ehtim.image.load_fits(str(paths[0])).imarr(), result.read("I", 0), atol=1e-7)
    picture = np.asarray(Canvas(result, [make_layer(result, "I", Style("gray"))]).draw(58000))[TOP:, LEFT:, 0]
    rows, columns = np.nonzero(picture[40 : SKY - 100, 5 : SKY - 5] > 200)
    assert (columns.mean() + 5, rows.mean() + 40) == pytest.approx((SKY / 160 * 38.75, SKY / 160 * 58.75), abs=1.5)


def test_frames_between_epochs_and_blurring(tmp_path):
    result = stored(tmp_path, [(1 + day) * spot(0, 0) for day in DAYS])
    np.testing.assert_allclose(result.frame_at(58002.5), 3.5 * spot(0, 0), atol=1e-5)
    np.testing.assert_allclose(result.frame_at(result.times[1]), 2 * spot(0, 0), atol=1e-5)
    np.testing.assert_allclose(result.blurred(f"{3 * 2.3548} uas")[0], spot(0, 0, 5) * 16 / 25, atol=1e-4)
    with pytest.raises(uvmovie.InputError, match="outside the movie"):
        result.frame_at("2020-01-01")


def test_opening_imports_nothing_heavy(tmp_path):
    stored(tmp_path, [spot(0, 0)] * 6)
    code = "import sys, uvmovie; uvmovie.open(sys.argv[1]).frames.sum().compute(); "
    code += "print({'torch', 'ehtim'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "set()\n"


@pytest.fixture(scope="module")
def finished(small_campaign, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    for path in small_campaign.parent.glob("*.uvfits"):
        with fits.open(path) as hdus:
            hdus[0].header["OBJECT"] = HOSTILE[:-2]
            hdus.writeto(folder / f"<img src=x> '\" {path.name}")
    settings = {"name": HOSTILE, "calibration": "calibrated"}
    return uvmovie.run(folder / "*.uvfits", folder / "out", preset="quick", settings=settings, quiet=True)


def test_render_restyles_without_refitting(finished):
    out = finished.path.parent
    before = finished.path.stat().st_mtime_ns
    done = cli(
        "render", out, "--gif", "--smooth", "1", "--fps", "10", "--beside", "dirty", "--cmap", "gray", "--beam", "15uas"
    )
    assert done.returncode == 0, done.stderr
    with Image.open(out / "movie.gif") as gif:
        assert (gif.n_frames, gif.width) == (10, 1344)
    assert np.ptp(np.asarray(Image.open(out / "frames/frame_0000.png")), axis=2).max() == 0
    assert finished.path.stat().st_mtime_ns == before
    assert "Only the default preset" in cli("render", out, "--beside", "spread").stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_works_offline_in_a_browser(finished, width):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
        for event in ("pageerror", "dialog"):
            page.on(event, lambda cause: trouble.append(cause))
        page.on("request", lambda request: request.url.startswith("http") and trouble.append(request.url))
        page.goto(finished.path.with_name("report.html").as_uri())
        assert page.inner_text("h1") == HOSTILE and page.locator("script").count() == 1
        assert page.locator("#verdict").bounding_box()["y"] < page.locator(".player").bounding_box()["y"]
        shown = set()
        for index in "012":
            page.fill("#time", index)
            shown.add((page.inner_text("#date"), page.get_attribute(".frame", "src")))
        assert len({date for date, _ in shown}) == len({image for _, image in shown}) == 3
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)") and not trouble


@pytest.mark.parametrize("notebook", sorted((ROOT / "docs/notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_the_example_notebooks_run(notebook, tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("MPLBACKEND")
    executed = nbclient.execute(nbformat.read(notebook, 4), cwd=tmp_path)
    assert any("image/png" in output.get("data", {}) for cell in executed.cells for output in cell.get("outputs", []))
