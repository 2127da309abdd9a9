import functools
import http.server
import threading

import pytest

from conftest import ROOT
from uvmovie.campaign.locate import locate
from uvmovie.campaign.manifest import parse_manifest, read_yaml
from uvmovie.errors import InputError
from uvmovie.storage import sha256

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
    assert manifest.image.fov == pytest.approx(160 * UAS)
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
        ("name: x", "files: missing"),
        ("", "expected the keys files"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"m\.yaml.*{message}"):
        load(tmp_path, text)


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
        threading.Thread(target=server.serve_forever, daemon=True).start()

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
