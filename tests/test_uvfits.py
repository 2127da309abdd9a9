import gzip

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st

from uvmovie.campaign import ingest, layout
from uvmovie.campaign.ingest import ingest_epoch
from uvmovie.campaign.manifest import parse_manifest
from uvmovie.errors import InputError
from writer import FREQUENCY, JD, NAMES, rows, sky, table, write


def read(*paths, **keys):
    return ingest_epoch(paths, parse_manifest({"files": "x", "noise_scale": 1, **keys}, "test"))[0]


def assert_clean(data, frequency=FREQUENCY, keep=slice(None), weight=200):
    days, pairs, uv_s = (column[keep] for column in rows())
    assert data.names == list(NAMES)
    np.testing.assert_array_equal(data.pairs, pairs)
    np.testing.assert_allclose(data.time_mjd, JD - 2400000.5 + days, rtol=0, atol=1e-6)
    np.testing.assert_allclose(data.uv, uv_s * frequency, rtol=1e-6)
    np.testing.assert_allclose(data.vis, sky(uv_s), rtol=1e-5)
    np.testing.assert_allclose(data.weights[:, 0], weight, rtol=1e-5)


DIALECTS = {
    "plain": {},
    "UU": {"uv_name": "UU"},
    "UU-- with a scale": {"uv_name": "UU--", "uv_scale": 1 / FREQUENCY},
    "one DATE": {"one_date": True},
    "no IF axis": {"if_axis": "absent"},
    "IF axis without keywords": {"if_axis": "blank"},
    "numbers with gaps": {"numbers": (9, 2, 30, 4)},
    "2048 coding": {"coding": 2048, "numbers": (1, 300, 7, 1000)},
    "ANTENNA1 and 2": {"coding": None},
    "subarray": {"subarray": 3},
    "junk after NUL": {"names": [b"AA\0\x05", b"BB\0x", b"cc", b"DD  "]},
    "linear feeds": {"stokes": (-5, -1, 4)},
    "descending products": {"stokes": (-2, 1, 2)},
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects_read_alike(tmp_path, dialect):
    assert_clean(read(write(tmp_path / "a.uvfits", **DIALECTS[dialect])))


@pytest.mark.parametrize("stokes", [(1, 1, 1), (1, 1, 4), (-1, -1, 1), (-2, -1, 1), (-6, -1, 1)])
def test_stokes_i_or_one_hand(tmp_path, stokes):
    assert_clean(read(write(tmp_path / "a.uvfits", stokes=stokes)), weight=100)


def test_a_compressed_file(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(write(tmp_path / "a.uvfits").read_bytes()))
    assert_clean(read(tmp_path / "a.gz"))


def test_each_if_and_channel_has_its_own_frequency(tmp_path):
    def flag_first_channel(cube):
        cube[:, :, 0, :, 2] = 0

    path = write(tmp_path / "a.uvfits", offsets=(0, 2e9), channels=4, reference_pixel=2.0, edit=flag_first_channel)
    data = read(path)
    for band, offset in enumerate((0, 2e9)):
        assert_clean(data.select(data.band == band), FREQUENCY + offset + 1e6, weight=600)


def test_near_ifs_merge_only_if_their_phases_agree(tmp_path):
    def turn_second_if(cube):
        cube[:, 1, ..., :2] *= -1

    assert_clean(read(write(tmp_path / "a.uvfits", offsets=(0, 2e7))), FREQUENCY + 1e7, weight=400)
    assert read(write(tmp_path / "b.uvfits", offsets=(0, 2e7), edit=turn_second_if)).band.max() == 1


def test_reversed_repeated_and_auto_rows(tmp_path):
    days, pairs, uv_s = rows()
    content = np.r_[days, days, days], np.r_[pairs, pairs[:, ::-1], pairs[:, [0, 0]]], np.r_[uv_s, -uv_s, uv_s]
    assert_clean(read(write(tmp_path / "a.uvfits", content=content)))
    differing = *content, np.r_[1.1 * sky(uv_s), 0.9 * sky(-uv_s), sky(uv_s)]
    assert_clean(read(write(tmp_path / "b.uvfits", content=differing)), weight=400)


def test_every_kind_of_flag(tmp_path):
    def spoil(cube):
        cube[:4, ..., 2] = np.array([0, -5, np.nan, np.inf])[:, None, None, None]
        cube[4, ..., 0] = np.nan
        cube[5, ..., 0, :] = (99, 99, -1)

    weights = np.r_[100, np.full(18, 200)]
    assert_clean(read(write(tmp_path / "a.uvfits", edit=spoil)), keep=slice(5, None), weight=weights)


def test_the_flag_table_and_the_manifests_flags_agree(tmp_path):
    whole = {key: np.zeros(1, "i4") for key in ("SOURCE", "SUBARRAY", "FREQ_ID")}
    whole |= {key: np.zeros((1, 2), "i4") for key in ("IFS", "CHANS")}
    flags = table("FG", **whole, ANTS=np.array([[2, 0]], "i4"), TIME_RANGE=[[0.995, 1.005]])
    flags = fits.BinTableHDU.from_columns(
        flags.columns + fits.Column("PFLAGS", "4X", array=[[1, 1, 1, 1]]), name="AIPS FG"
    )
    days, pairs, uv_s = rows()
    keep = ~((pairs == 1).any(1) & np.isclose(days, 1))
    assert_clean(read(write(tmp_path / "a.uvfits", tables=[flags])), keep=keep)
    path = write(tmp_path / "b.uvfits")
    assert_clean(read(path, flags=[{"station": "bb", "start": "2017-09-04 23:55", "end": 58001.005}]), keep=keep)
    assert_clean(read(path, flags={"uv_max": "150 Mlambda"}), keep=np.hypot(*uv_s.T) > 0.01)


def test_a_source_is_picked_from_several(tmp_path):
    place = {"RAEPO": [10.0, 20], "DECEPO": [1.0, 2], "EPOCH": [2000.0] * 2}
    sources = table("SU", **{"ID._NO.": np.array([1, 2], "i4")}, SOURCE=np.array(["CAL", "3C 84"], "S16"), **place)
    path = write(tmp_path / "a.uvfits", tables=[sources], parameters={"SOURCE": np.repeat([1, 2], 12)})
    with pytest.raises(InputError, match="CAL, 3C 84.*source"):
        read(path)
    data = read(path, source="3c84")
    assert data.source.ra_deg == 20
    assert_clean(data, keep=slice(12, None))


def test_bands_match_stations_by_name_and_keep_their_own_gains(tmp_path):
    days, pairs, uv_s = rows()
    other = write(tmp_path / "b.uvfits", names=NAMES[::-1], content=(days + 1e-6, 3 - pairs, uv_s), offsets=[1e8])
    data = read(write(tmp_path / "a.uvfits"), other)
    assert_clean(data.select(data.band == 1), FREQUENCY + 1e8)
    assert data.cell.max() + 1 == 8


def scans(wander, noise):
    """Three scans of 30 integrations of 10 s, whose weights claim a noise of 0.07."""
    random, (_, pairs, uv_s) = np.random.default_rng(0), rows(90)
    instant = np.arange(len(pairs)) // 6
    uv_s = uv_s[np.arange(len(pairs)) % 6]
    phases = random.normal(0, wander, (90, 4))
    vis = sky(uv_s) * np.exp(1j * (phases[instant, pairs[:, 0]] - phases[instant, pairs[:, 1]]))
    days = 0.98 + (instant * 10 + instant // 30 * 1200 + random.uniform(-1, 1, len(pairs))) / 86400
    return days, pairs, uv_s, vis + noise * (random.normal(size=(len(pairs), 2)) @ [1, 1j])


@pytest.mark.parametrize(("wander", "cells"), [(0, 3), (2, 90)])
def test_averaging_stops_where_phases_wander_and_noise_is_measured(tmp_path, wander, cells):
    path = write(tmp_path / "a.uvfits", content=scans(wander, 0.01))
    data, notes = ingest_epoch([path], parse_manifest({"files": "x"}, "test"))
    assert np.bincount(data.cell).tolist() == [6] * cells
    assert np.abs(data.vis).min() > 1
    assert notes[0]["noise_scale"] * 200**-0.5 == pytest.approx(0.01, rel=0.25)


@pytest.mark.parametrize(("frames", "count"), [("Epoch", 1), ("SCAN", 3), ("100 s", 9)])
def test_frames(tmp_path, frames, count):
    data = read(write(tmp_path / "a.uvfits", content=scans(0, 0.07)), frames=frames)
    assert data.frame.max() + 1 == count


def test_chunks_give_what_one_read_gives(tmp_path, monkeypatch):
    path = write(tmp_path / "a.uvfits", content=scans(0, 0.07))
    whole = read(path, averaging="60 s")
    monkeypatch.setattr(layout, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(ingest, "SAMPLE_ROWS", 200)
    chunked = read(path, averaging="60 s")
    for name in ("correlations", "weights", "uv", "time_mjd"):
        np.testing.assert_allclose(getattr(chunked, name), getattr(whole, name), rtol=1e-9)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return write(tmp_path_factory.mktemp("sound") / "a.uvfits")


def read_or_refuse(sound, content):
    path = sound.with_name("damaged.uvfits")
    path.write_bytes(content)
    try:
        return read(path)
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
        return None


@given(st.floats(0, 1))
def test_a_file_cut_short_is_right_or_refused(sound, share):
    content = sound.read_bytes()
    if (data := read_or_refuse(sound, content[: int(share * len(content))])) is not None:
        assert_clean(data)


@settings(max_examples=400)
@given(st.data(), st.sampled_from([None, "'junk'", "-7", "999999999999", "1E400", "", "\xff\x00"]))
def test_a_damaged_header_card_is_right_or_refused(sound, drawn, value):
    content = bytearray(sound.read_bytes())
    # Another plausible number in these cards is another sound file.
    free = (b"PSCAL", b"PZERO", b"CRVAL", b"CRPIX", b"CDELT")
    cards = [k for k in range(0, len(content), 80) if content[k + 8 : k + 10] == b"= " or content[k : k + 4] == b"END "]
    start = drawn.draw(
        st.sampled_from([k for k in cards if value not in (None, "-7") or content[k : k + 5] not in free])
    )
    if content[start : start + 5] in free and value == "999999999999":
        value = "'junk'"
    card = b"" if value is None else content[start : start + 10] + value.encode("latin1")
    content[start : start + 80] = card.ljust(80)
    if (data := read_or_refuse(sound, content)) is not None:
        assert_clean(data)


WRITERS = [
    "aips-3c273.UVP",
    "casa-0235+164.uvf",
    "difmap-3c111.uvf",
    "hops-oj287.uvfits",
    "smili-3c273-stokes-i.uvfits",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*WRITERS, "aips-16-channels.vis", "pima-rr-only.fits"])
def test_real_files_agree_with_ehtim(shared, ehtim, name):
    from uvmovie.campaign.uvfits import open_uvfits

    path = shared / "data/writers" / name
    with open_uvfits(path) as file:
        ours = next(file.chunks())
    try:
        observation = ehtim.obsdata.load_uvfits(str(path))
    except Exception:
        pytest.skip("ehtim does not read this file")
    # ehtim gives one row for all IFs, at a frequency of its own.
    ours_uv = (ours.uv / ours.frequency_hz[:, None] * observation.rf) @ [1, 1j]
    ratios, theirs = [], observation.data
    for row in theirs[np.isfinite(theirs["vis"]) & (np.abs(theirs["vis"]) > 3 * theirs["sigma"])][::5]:
        for sign, vis in ((1, ours.vis), (-1, ours.vis.conj())):
            same = np.abs(sign * ours_uv - complex(row["u"], row["v"])) < 3e-7 * np.abs(ours_uv)
            if same.any():
                ratios.append(np.average(vis[same], weights=ours.weights[same, 0]) / row["vis"])
    assert len(ratios) > 10
    assert np.median(np.abs(np.array(ratios) - 1)) < 0.02
