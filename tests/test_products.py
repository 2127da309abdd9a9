"""Files for other programs, pictures, and the report."""

import csv
import json
import shutil

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from matplotlib import pyplot
from PIL import Image

import madeup
import uvmovie
from conftest import ROOT, cli, quick
from madeup import BEAM, GRID, PLACES, gaussian, write
from uvmovie.analysis.interpolation import Inbetweener
from uvmovie.analysis.intervals import Interval
from uvmovie.analysis.quantities import MAS
from uvmovie.products import maps, tables
from uvmovie.products.diagnostics import unwrapped
from uvmovie.products.report import write_report
from uvmovie.products.style import Style, make_layer
from uvmovie.products.video import LEFT, SKY, TOP, Canvas

HOSTILE = "<script>alert(1)</script> $\\x{ é"
ABOUT = {
    "name": HOSTILE,
    "redshift": 0.3,
    "command": "uvmovie run 'a b.yaml'",
    "manifest": f"name: {HOSTILE}\nflags: []\n",
}
POINT = np.isclose(PLACES, 1.25 + 2.45j)


def test_east_is_left_and_north_up_in_wcs_fits_and_pictures(tmp_path, ehtim):
    result = write(tmp_path, [gaussian(1.25 + 2.45j, 0.5)] * 2, [0, 4])
    maps.write_model_images(result)
    data, header = fits.getdata(tmp_path / "frames/frame_0001.fits", header=True)
    for wcs, image in ((result.wcs, result.read("I", 0)), (WCS(header, fix=False).celestial, data[0, 0])):
        ra, dec = wcs.array_index_to_world_values(*np.unravel_index(image.argmax(), image.shape))
        assert ((ra - 187.7) * 0.5 * 3.6e6, (dec - 60) * 3.6e6) == pytest.approx((2.45, 1.25), abs=1e-4)
    _, frequency, stokes = WCS(header, fix=False).pixel_to_world(0, 0, 0, 0)
    assert (frequency.to_value("GHz").round(9), stokes, header["DATE-OBS"]) == (15, "I", "2017-09-08T00:00:00")
    loaded = ehtim.image.load_fits(str(tmp_path / "frames/frame_0000.fits"))
    np.testing.assert_allclose(loaded.imarr(), result.read("I", 0), atol=1e-7)
    layer = make_layer(result, "I", Style("gray", "linear", "none"))
    picture = np.asarray(Canvas(result, [layer]).draw(58000))[TOP:, LEFT:, 0]
    rows, columns = np.nonzero(picture[40 : SKY - 100, 5 : SKY - 5] > 200)
    assert (columns.mean() + 5, rows.mean() + 40) == pytest.approx((SKY / 9.6 * 2.35, SKY / 9.6 * 3.55), abs=1.5)


def test_ehtim_and_a_difmap_model_give_the_visibilities_of_a_frame(tmp_path, ehtim):
    frame = POINT + 0.5 * gaussian(-1 - 1j, 0.6)
    result = write(tmp_path, [frame] * 2, [0, 1], Q=[0.1 * frame] * 2, U=[-0.2 * frame] * 2)
    maps.write_model_images(result)
    maps.write_difmap_models(result)
    uv = np.random.default_rng(0).uniform(-0.3, 0.3, (40, 2)) / GRID.pixel_rad

    def visibilities(flux, places_mas):
        return np.exp(2j * np.pi * MAS * uv @ [places_mas.imag, places_mas.real]) @ flux

    true = visibilities(frame.ravel(), PLACES.ravel())
    total, q, u, _ = ehtim.image.load_fits(str(tmp_path / "ehtim/frame_0000.fits")).sample_uv(uv, ttype="direct")
    np.testing.assert_allclose([total, q / 0.1, u / -0.2], [true] * 3, atol=3e-3)
    np.testing.assert_allclose(result.to_ehtim().get_frame(0).sample_uv(uv, ttype="direct")[0], true, atol=1e-5)
    flux, radius, angle = np.loadtxt(tmp_path / "models/model_0001.mod", comments="!").T
    np.testing.assert_allclose(visibilities(flux, radius * np.exp(1j * np.radians(angle))), true, atol=2e-3)


def test_restored_maps_have_each_frames_beam_and_residual(tmp_path, ehtim):
    residual, beams = madeup.noise((2, 96, 96), 1e-3), [BEAM, (1.2 * MAS, 0.5 * MAS, -40)]
    maps.write_beam_images(write(tmp_path, [0.7 * POINT, 0.9 * POINT], [0, 1], residual=residual, beams=beams))
    restored, header = fits.getdata(tmp_path / "restored/restored_0001.fits", header=True)
    left = fits.getdata(tmp_path / "residual/residual_0001.fits")
    np.testing.assert_array_equal(left[0, 0, ::-1], residual[1])
    along = (PLACES - 1.25 - 2.45j) / np.exp(1j * np.radians(-40))
    beam = np.exp(-4 * np.log(2) * ((along.real / 1.2) ** 2 + (along.imag / 0.5) ** 2))
    np.testing.assert_allclose((restored - left)[0, 0, ::-1], 0.9 * beam, atol=1e-4)
    assert (header["BMAJ"] * 3.6e6, header["BMIN"] * 3.6e6, header["BPA"]) == pytest.approx((1.2, 0.5, -40))
    assert header["BUNIT"] == "JY/BEAM" and header["NOISE"] == pytest.approx(residual[1].std(), rel=0.01)
    stack, header = fits.getdata(tmp_path / "stacked.fits", header=True)
    assert stack.max() == pytest.approx(0.8, abs=3e-3) and header["BMAJ"] == header["BMIN"]
    loaded = ehtim.image.load_fits(str(tmp_path / "restored/restored_0001.fits"))
    assert loaded.total_flux() == pytest.approx(0.9, rel=0.02) and loaded.rf == 15e9


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A jet with knots, under a bad verdict."""
    result = madeup.full_jet(tmp_path_factory.mktemp("jet"), "bad")
    write_report(result, Style(), ABOUT)
    return uvmovie.open(result.path)


def test_tables_on_disk_are_those_of_python(reported):
    for name in ("components", "kinematics", "ridge"):
        table = getattr(reported, name)
        with reported.path.with_name(f"{name}.csv").open() as file:
            rows = list(csv.DictReader(file))
        assert list(rows[0]) == table.colnames and any(column.endswith(("_pc", "_c")) for column in table.colnames)
        np.testing.assert_allclose([float(row["distance_mas"]) for row in rows], table["distance_mas"].value)
    saved = json.loads(reported.path.with_name("measurements.json").read_bytes())
    assert len(saved["knots"]) == 2 and saved["manifest"] == ABOUT["manifest"] and saved["core_shift"]


def test_colour_bars_say_what_they_show(reported, tmp_path):
    movie, error = (make_layer(reported, name, Style()) for name in ("I", "I_std"))
    assert movie.label == "restored brightness (mJy / beam), log scale" and error.unit == movie.unit
    assert movie.frames[0].max() == pytest.approx(1e3 * reported.blurred(unit="Jy/beam")[0].max().compute(), rel=1e-4)
    assert [text for _, text in movie.bar_ticks()] == ["1", "10", "100", "1000"]
    sharp = [make_layer(reported, name, Style(beam="none", stretch="linear")) for name in ("I", "I_std")]
    np.testing.assert_allclose(sharp[1].frames, 0.03 * sharp[0].frames, rtol=1e-4, atol=1e-12)
    distances = np.abs(movie.arrows.tails / MAS - madeup.CORE)
    assert 2 < distances.max() < 4 and (np.abs(movie.arrows.tips / MAS - madeup.CORE) > distances).all()


def test_contours_start_at_three_sigma_and_double(reported):
    ax = reported.plot_contours(np.int64(2), components=True)
    np.testing.assert_allclose(ax.collections[0].levels[:4] / 9e-4, [-1, 1, 2, 4], rtol=0.1)
    assert "beam 0.880 × 0.550 mas at 22°" in ax.get_title() and "core" in [text.get_text() for text in ax.texts]
    assert "mas/yr" in " ".join(reported.plot_kinematics().get_legend_handles_labels()[1])
    pyplot.close("all")


def test_a_smooth_video_moves_the_knots(reported):
    layer, mjd = make_layer(reported, "I", Style("gray", "linear", "none")), 58000 + 365.25 * 0.725
    knot = (madeup.CORE + (3 + 1.1 * 0.725) * madeup.AXIS) / 9.6
    at = round(LEFT + SKY * (0.5 - knot.imag)), round(TOP + SKY * (0.5 - knot.real))
    layer.norm.vmax = layer.frames[2][np.abs(PLACES - madeup.CORE) > 3].max()
    moved, faded = (Canvas(reported, [layer], own).draw(mjd).getpixel(at)[0] for own in (Inbetweener(reported), None))
    assert moved > 235 and faded < 190


def test_rotation_has_one_value_a_sense_and_a_period(tmp_path):
    def words(*rate):
        flow = {"rotation_deg_per_day": dict(zip(("value", "low", "high"), rate, strict=True))}
        return tables.rotation(write(tmp_path, madeup.jet()[:1], [0], checks={"flow": flow}).measurements)

    assert "turns clockwise on the sky, with a period of 80 (72 to 90) minutes" in words(-6480, -7200, -5760)
    assert "no sense or period" in words(100, -50, 250)
    np.testing.assert_allclose(unwrapped(Interval.about(np.array([350, 5, 355.0]), 2), 360, 357).low, [348, 363, 353])


def test_render_restyles_without_refitting(copied):
    before = (copied / "movie.h5").stat().st_mtime_ns
    style = "--gif --smooth 1 --fps 10 --beside dirty --cmap gray --beam 15uas"
    done = cli("render", copied, *style.split())
    assert done.returncode == 0, done.stderr
    with Image.open(copied / "movie.gif") as gif:
        assert (gif.n_frames, gif.width) == (10, 1344)
    assert np.ptp(np.asarray(Image.open(copied / "frames/frame_0000.png")), axis=2).max() == 0
    assert (copied / "movie.h5").stat().st_mtime_ns == before
    assert "--preset quick" in (copied / "report.html").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_report_works_offline_in_a_browser(reported):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, trouble = browser.new_page(viewport={"width": 360, "height": 800}, reduced_motion="reduce"), []
        for event in ("pageerror", "dialog"):
            page.on(event, lambda cause: trouble.append(cause))
        page.on("request", lambda request: request.url.startswith("http") and trouble.append(request.url))
        page.goto(reported.path.with_name("report.html").as_uri())
        assert page.inner_text("h1") == HOSTILE and page.locator("script").count() == 1
        assert (page.inner_text("#command"), page.text_content("#manifest")) == (ABOUT["command"], ABOUT["manifest"])
        for words in ("bad", "1.12", "Do not quote", "A <b>finding</b>."):
            assert words in page.inner_text("#verdict")
        assert page.locator("#verdict").bounding_box()["y"] < page.locator(".player").bounding_box()["y"]
        assert page.locator("#motions td:text-is('knot')").count() == 2 and page.locator(".arrows").count() == 1
        assert "2018-03-23" in page.inner_text("#epochs") and "file_2.uvfits" in page.inner_text("#epochs")

        def shown():
            assert page.get_attribute("#time", "aria-valuetext") == page.inner_text("#date")
            return page.inner_text("#date"), page.get_attribute(".frame", "src")

        first = shown()
        page.get_by_role("button", name="Next frame").click()
        second = shown()
        page.keyboard.press("ArrowRight")
        assert (first[0], second[0], shown()[0]) == ("2017-09-04", "2017-12-22", "2018-03-23")
        page.fill("#time", "1")
        assert shown() == second and first[1] != second[1]
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.set_viewport_size({"width": 700, "height": 800})
        page.emulate_media(media="print")
        assert page.locator("#sheet img:visible").count() == len(reported) and not page.locator("details").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 700
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)") and not trouble


@pytest.mark.parametrize("name", ["analysing-a-result", "testing-a-claim"])
def test_the_example_notebooks_run(name, tmp_path, monkeypatch):
    """A stored result stands in for a run of the default preset, which other tests make."""

    def run(inputs, out, preset="default", quiet=False):
        if preset == "quick":
            quick(inputs, tmp_path / out)
        return uvmovie.open(out if preset == "quick" else ROOT / "tests/stored/format-1")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(uvmovie, "run", run)
    pyplot.close("all")
    cells, names = json.loads((ROOT / f"docs/notebooks/{name}.ipynb").read_bytes())["cells"], {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert any(ax.images for number in pyplot.get_fignums() for ax in pyplot.figure(number).axes)
    assert "<iframe" in names["result"]._repr_html_()
    pyplot.close("all")
