import functools
import http.server
import threading

import numpy as np
import pytest

from conftest import ROOT
from uvmovie.campaign.locate import locate
from uvmovie.campaign.manifest import parse_manifest
from uvmovie.campaign.yamlfile import read_yaml
from uvmovie.errors import InputError
from uvmovie.storage import sha256
from uvmovie.workflow.plan import Request

UAS = 4.84813681109536e-12


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "m.yaml").write_bytes(text.encode(encoding))
    return parse_manifest(read_yaml(tmp_path / "m.yaml"), "m.yaml")


@pytest.mark.parametrize("fov", ["160 uas", "160µas", "160 μas", "0.16 MAS", "1.6e-4 arcsec", "'160  UAS '"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_people_type_and_save_it(tmp_path, fov, encoding):
    text = "files: a.uvfits\r\ncalibration: Calibrated\r\nsystematic_noise: 1e-4\r\nframes: 3 Min\r\n"
    text += f"image:\r\n  fov: {fov}\r\n"
    manifest = load(tmp_path, text + "gain_priors: {NO: 50%, on: 0.1}\r\ncompact_flux:\r\nname: 2017\r\n", encoding)
    assert manifest.image.fov / UAS == pytest.approx(160)
    assert (manifest.calibration, manifest.systematic_noise, manifest.frames) == ("calibrated", 1e-4, 180)
    assert (manifest.gain_priors, manifest.compact_flux, manifest.name) == ({"NO": 0.5, "ON": 0.1}, None, "2017")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("files: a\ncallibration: calibrated", "unknown key 'callibration'. Did you mean 'calibration'"),
        ("files: a\nimage: {fov: 160}", "image.fov: 160 has no unit. Write it like '160 uas'"),
        ("files: a\nimage: {fov: 160 Jy}", "image.fov: .*known unit"),
        ("files: a\nframes: -3 min", "frames: .*above zero"),
        ("files: a\nsystematic_noise: 2", "systematic_noise: .*0.02 or 2%"),
        ("files: a\nframes: scan\nframes: epoch", "line 3: 'frames' is given twice"),
        ("files: [*.uvfits]", "line 1: .*quote a glob"),
        ("files: ['https://example.org/a']", "files.1: .*sha256"),
        ("files: a\nflags: [{}]", "flags.1: give a station"),
        ("files: a\nfov: 160 uas", "unknown key 'fov'. It goes under image"),
        ("files: a\nimage:\n  fov: 160 uas\n  frames: scan", "image: unknown key 'frames'. .*no indent"),
        ("files: a\nimage:\n\tfov: 160 uas", "line 3: .*Indent with spaces"),
        ("files: a\ncompact_flux: 1e30 Jy", "compact_flux: .*out of range"),
        ("files: a\nframes: 1e-30 s", "frames: .*out of range"),
        ("files: a\nnoise_scale: 1e-300", "noise_scale: .*from 1e-06"),
        ("files: a\nnoise_scale: nan", "noise_scale: .*from 1e-06"),
        ("files: a\nimage: {pixels: 99999999999999999999}", "image.pixels: .*less than"),
        ("files: a\nflags: {start: 10/04/2017}", "flags.1.start: .*one reading"),
        ("files: a\nflags: {start: 2017-04-10 02.30}", "flags.1.start: .*one reading"),
        ("files: a\nflags: {start: 2017-04-10 02:30 EST}", "flags.1.start: .*one reading"),
        ("files: a\nflags: {start: 2017-04-12, end: 2017-04-10}", "flags.1: the range is empty"),
        ("files: &loop [*loop]", "line 1: its aliases expand"),
        pytest.param("files: " + "[" * 3000 + "]" * 3000, "line 1: it is nested too deeply", id="deep"),
        pytest.param("files: a\n" + "#" * 10**6, "too long", id="long"),
        pytest.param(
            "k0: &k0 [a]\n" + "".join(f"k{k + 1}: &k{k + 1} [{f'*k{k}, ' * 10}]\n" for k in range(10)),
            "its aliases expand",
            id="aliases",
        ),
        ("files: a\nmounts: {LM: nasmyth}", "mounts.LM: .*nasmyth-left, waveguide-right"),
        ("name: x", "files: missing"),
        ("", "expected the keys files"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"m\.yaml.*{message}"):
        load(tmp_path, text)


def test_idle_tabs_pasted_spaces_and_modest_aliases_are_read(tmp_path):
    text = "files:\n\xa0\xa0-\xa0a.uvfits\t\n \t\nframes:\tscan \t# why\ngain_priors: {LM: &wide 1.1,\tPV: *wide}\t\r\n"
    manifest = load(tmp_path, text)
    assert (manifest.files[0].path, manifest.frames) == ("a.uvfits", "scan")
    assert manifest.gain_priors == {"LM": 1.1, "PV": 1.1}


# 10 April 2017 is MJD 57853.
TIMES = {
    0: ["2017/04/10", "10 Apr 2017", "10-APR-2017", "April 10th, 2017", "2017.4.10", "2017 Apr 10", "20170410"],
    2: ["2017-04-10 2:00", "2017-04-10 02:00 UT", "2017-04-10T02:00:00Z", "2017-04-10 04:00+02:00", "2017-04-10T02"],
    6: ["57853.25", "MJD 57853.25", "2457853.75", "10 april 2017 6:00utc"],
    24: ["2017-04-10 24:00"],
}


@pytest.mark.parametrize(("hours", "text"), [(hours, text) for hours in TIMES for text in TIMES[hours]])
def test_times(tmp_path, hours, text):
    (flag,) = load(tmp_path, f"files: a\nflags:\n  - start: {text}").flags
    assert flag.start == pytest.approx(57853 + hours / 24, abs=1e-9, rel=0)


@pytest.mark.parametrize(("end", "mjd"), [("2017-04-10", 57854), ("2017-04-11", 57854), ("2017-04-10 12:00", 57853.5)])
def test_one_date_as_start_and_end_is_that_day(tmp_path, end, mjd):
    (flag,) = load(tmp_path, f"files: a\nflags: [{{start: 2017-04-10, end: {end}}}]").flags
    assert (flag.start, flag.end) == (57853, mjd)


def test_settings_may_be_numpy_and_astropy_values():
    import astropy.units as u
    from astropy.time import Time

    settings = {
        "files": np.array(["a", "b"]),
        "image": {"fov": 0.16 * u.mas, "pixels": np.int32(48)},
        "noise_scale": np.float32(0.5),
        "systematic_noise": 2 * u.percent,
        "path": np.array([[0, 0], [30, -40]]) * u.uas,
        "gain_priors": {np.str_("lm"): np.array(0.5)},
        "flags": ({"start": Time(57853.25, format="mjd"), "end": np.datetime64("2017-04-11")},),
    }
    manifest = Request({}).overridden(settings).check()
    assert ([file.path for file in manifest.files], manifest.image.pixels) == (["a", "b"], 48)
    assert np.array([manifest.image.fov, *manifest.path[1]]) / UAS == pytest.approx([160, 30, -40])
    assert (manifest.noise_scale, manifest.systematic_noise, manifest.gain_priors) == (0.5, 0.02, {"LM": 0.5})
    assert (manifest.flags[0].start, manifest.flags[0].end) == (57853.25, 57854)


@pytest.mark.parametrize("path", sorted((ROOT / "data_manifests").glob("*.yaml")), ids=lambda path: path.stem)
def test_published_manifests_match_the_public_files(path, shared):
    manifest = parse_manifest(read_yaml(path), path.name)
    assert list(locate(manifest.files, ROOT, shared / "data")) == [file.sha256 for file in manifest.files]


def test_downloads_are_checked_and_cached(tmp_path, monkeypatch):
    (tmp_path / "a b+c.uvfits").write_bytes(b"content")
    monkeypatch.setenv("UVMOVIE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def fetch(name="a%20b%2Bc.uvfits", digest=sha256(tmp_path / "a b+c.uvfits"), data_dir=None):  # noqa: B008
            entry = {"url": f"http://127.0.0.1:{server.server_port}/{name}", "sha256": digest}
            return [*locate(parse_manifest({"files": [entry]}, "m").files, tmp_path, data_dir).values()][0]

        first = fetch()
        with pytest.raises(InputError, match="sha256 is not the manifest's"):
            fetch(digest="0" * 64)
        with pytest.raises(InputError, match="download failed"):
            fetch("absent")
        server.shutdown()
    assert fetch() == first and first.read_bytes() == b"content"
    assert fetch(data_dir=tmp_path) == tmp_path / "a b+c.uvfits"
    with pytest.raises(InputError, match="sha256 is not the manifest's"):
        fetch(digest="1" * 64, data_dir=tmp_path)
