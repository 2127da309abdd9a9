"""What the tables and keywords of a UVFITS file mean, and files that cannot be read rightly."""

import gzip
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from astropy.coordinates import FK4, FK5, Angle, SkyCoord
from astropy.io import fits

from test_uvfits import assert_clean, read, scans
from uvmovie.campaign import ingest, layout
from uvmovie.campaign.bands import observing_bands
from uvmovie.campaign.survey import check_one_campaign, group_epochs, survey_file
from uvmovie.campaign.visibilities import concatenate
from uvmovie.errors import InputError
from writer import FREQUENCY, JD, MAS, PLACES, angles, double, rows, sky, table, track, write

CENTRE, MIRROR = PLACES.mean(0), np.array([1, -1, 1])
AT_CENTRE = dict(zip(("ARRAYX", "ARRAYY", "ARRAYZ"), CENTRE, strict=True))


def in_the_centres_meridian(offsets):
    turned = (offsets @ [1, 1j, 0]) * np.exp(-1j * np.arctan2(CENTRE[1], CENTRE[0]))
    return np.c_[turned.real, turned.imag, offsets[:, 2]]


FRAMES = {
    "geocentric": (PLACES, {}),
    "left-handed": (PLACES * MIRROR, {"XYZHAND": "LEFT"}),
    "left-handed, unsaid": (PLACES * MIRROR, {}),
    "left-handed, said to be right": (PLACES * MIRROR, {"XYZHAND": "RIGHT"}),
    "offsets as pyuvdata writes them": (in_the_centres_meridian(PLACES - CENTRE), AT_CENTRE),
    "offsets as CASA writes them": (PLACES - CENTRE, AT_CENTRE),
    "whole places beside a centre": (PLACES, AT_CENTRE),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_stations_are_put_in_their_places(tmp_path, frame):
    path = write(tmp_path / "a.uvfits", content=track(), positions=FRAMES[frame][0], antenna_header=FRAMES[frame][1])
    np.testing.assert_allclose([station.position_m for station in read(path).stations], PLACES, atol=0.01)


@pytest.mark.parametrize(
    ("mount", "elevations", "azimuths"), [(0, 0, 0), (4, 1, 0), (5, -1, 0), (6, 1, -1), (7, -1, 1)]
)
def test_each_mount_is_turned_back(tmp_path, mount, elevations, azimuths):
    days, pairs, uv_s = content = track()
    elevation, azimuth, turn, _ = angles(days)
    turn[:, 1] += elevations * elevation[:, 1] + azimuths * azimuth[:, 1]
    between = np.diff(np.take_along_axis(turn, pairs, 1))

    def turn_hands(cube):
        hands = sky(uv_s)[:, None] * np.exp(1j * between * [1, -1])
        cube[:, 0, 0, :, 0], cube[:, 0, 0, :, 1] = hands.real, hands.imag

    columns = {"MNTSTA": np.array([0, mount, 0, 0], "i4")}
    data = read(
        write(tmp_path / "a.uvfits", content=content, positions=PLACES, edit=turn_hands, antenna_columns=columns)
    )
    np.testing.assert_allclose(data.vis, sky(uv_s), rtol=1e-4)


def test_a_station_with_other_feeds_is_refused_until_it_is_flagged(tmp_path):
    mixed = {"POLTYA": np.array(list("RXRR"), "S1"), "POLTYB": np.array(list("LYLL"), "S1")}
    path = write(tmp_path / "a.uvfits", antenna_columns=mixed)
    with pytest.raises(InputError, match="feeds of BB are X and Y"):
        read(path)
    assert read(path, flags=[{"station": "BB"}]).names == ["AA", "CC", "DD"]
    mislabelled = {"POLTYA": np.full(4, "X", "S1"), "POLTYB": np.full(4, "Y", "S1")}
    assert_clean(read(write(tmp_path / "b.uvfits", antenna_columns=mislabelled)))


def test_antennas_that_share_a_name_stay_apart_and_are_named_alike_in_every_file(tmp_path):
    names = ["ONSALA60", "ONSALA60", "ONSALA_2", "ONSALA60"]
    days, pairs, uv_s = track()
    first = read(write(tmp_path / "a.uvfits", names=names, positions=PLACES, content=track()))
    turned = {"names": names[::-1], "positions": PLACES[::-1], "content": (days, 3 - pairs, uv_s)}
    assert len(set(first.names)) == 4 and len(first) == len(days)
    assert read(write(tmp_path / "b.uvfits", **turned)).stations == first.stations


@pytest.mark.parametrize(
    ("cards", "ahead_s"),
    [
        ({"TIMSYS": "UTC", "IATUTC": 37.0}, 0),
        ({"TIMSYS": "IAT", "IATUTC": 36.0}, 36),
        ({"TIMSYS": "IAT", "DATUTC": 35.0}, 35),
        ({"TIMESYS": "TAI"}, 37),
    ],
)
def test_times_become_utc(tmp_path, cards, ahead_s):
    days, pairs, uv_s = rows()
    assert_clean(
        read(write(tmp_path / "a.uvfits", content=(days + ahead_s / 86400, pairs, uv_s), antenna_header=cards))
    )


def flag_table(version=1, products=(1, 1, 1, 1), **given):
    columns = {key: np.array([given.get(key, 0)], "i4") for key in ("SOURCE", "SUBARRAY", "FREQ_ID")}
    columns |= {key: np.array([given.get(key, (0, 0))], "i4") for key in ("ANTS", "IFS", "CHANS")}
    numbers = table("FG", **columns, TIME_RANGE=np.array([given.get("TIME_RANGE", (0, 0))], "f4"))
    bits = fits.Column("PFLAGS", "4X", array=[products])
    return fits.BinTableHDU.from_columns(numbers.columns + bits, name="AIPS FG", ver=version)


@pytest.mark.parametrize(
    ("stokes", "products", "hit"),
    [
        ((-2, -1, 1), (0, 1, 0, 0), True),
        ((-2, -1, 1), (1, 0, 1, 1), False),
        ((-6, -1, 1), (0, 1, 0, 0), True),
        ((1, 1, 4), (1, 0, 0, 0), True),
    ],
)
def test_flag_bits_stand_for_products_and_not_for_places_on_the_axis(tmp_path, stokes, products, hit):
    path = write(tmp_path / "a.uvfits", stokes=stokes, tables=[flag_table(products=products, ANTS=(3, 1))])
    assert_clean(read(path), keep=(rows()[1] != (0, 2)).any(1) | (not hit), weight=100)


@pytest.mark.parametrize("date", ["2017-09-", "04/09/17", "20170904", "2017-09-04T08:55:55.0"])
def test_flags_count_time_from_the_reference_date_however_it_is_written(tmp_path, date):
    cards = {
        "antenna_header": {"RDATE": date},
        "header": {"DATE-OBS": "2017-09-04" if date[-1] == "-" else "2001-01-01"},
    }
    tables = [flag_table(2, TIME_RANGE=(1.0, 1.01)), flag_table(1, ANTS=(1, 0))]
    assert_clean(read(write(tmp_path / "a.uvfits", tables=tables, **cards)), keep=np.abs(rows()[0] - 1.005) > 0.01)


def test_a_flag_on_an_autocorrelation_leaves_the_baselines(tmp_path):
    assert_clean(read(write(tmp_path / "a.uvfits", tables=[flag_table(ANTS=(2, 2))])))


def test_two_phase_centres_of_one_source_are_turned_to_one_and_flagged_apart(tmp_path):
    days, pairs, uv_s = track()
    number, offset = 1 + np.arange(len(days)) // 6 % 2, np.array([3, -1]) * MAS
    vis = double(uv_s * FREQUENCY) * np.exp(-2j * np.pi * FREQUENCY * uv_s @ offset * (number - 1))
    east_deg, north_deg = np.degrees(offset) / [np.cos(np.radians(12.4)), 1]
    place = {"RAEPO": [187.7, 187.7 + east_deg], "DECEPO": [12.4, 12.4 + north_deg], "EPOCH": [2000.0] * 2}
    sources = table("SU", **{"ID._NO.": np.array([1, 2], "i4")}, SOURCE=np.array(["A", "A"], "S16"), **place)
    options = {"content": (days, pairs, uv_s, vis), "parameters": {"SOURCE": number}}
    data = read(write(tmp_path / "a.uvfits", tables=[sources], **options))
    np.testing.assert_allclose(data.vis, double(data.uv), atol=1e-4)
    assert len(read(write(tmp_path / "b.uvfits", tables=[sources, flag_table(SOURCE=2)], **options))) == len(days) / 2


@pytest.mark.parametrize("calibration", ["calibrated", "uncalibrated"])
@pytest.mark.parametrize("referenced", [True, False])
@pytest.mark.parametrize("north_mas", [0.02, 0.8, 500])
def test_epochs_are_brought_to_one_phase_centre(tmp_path, calibration, referenced, north_mas):
    """Phase referencing ties the sky to each header. Fringe fitting leaves the source at the centre of every file."""
    first = track()
    days, pairs, uv_s = track(start=30.7)
    vis = double(uv_s * FREQUENCY) * np.exp(-2j * np.pi * FREQUENCY * uv_s[:, 1] * north_mas * MAS * referenced)
    a = write(tmp_path / "a.uvfits", content=(*first, double(first[2] * FREQUENCY)))
    b = write(tmp_path / "b.uvfits", content=(days, pairs, uv_s, vis), header={"CRVAL7": 12.4 + north_mas / 3.6e6})
    data = concatenate([read(path, calibration=calibration) for path in (a, b)])
    # The data cannot show an offset far under the beam, and then the manifest decides.
    misplaced = north_mas < 0.1 and referenced != (calibration == "calibrated")
    moved = np.exp(
        2j * np.pi * data.uv[:, 1] * north_mas * MAS * misplaced * (-1) ** referenced * (data.time_mjd > 58020)
    )
    np.testing.assert_allclose(data.vis, double(data.uv) * moved, atol=2e-3)


def test_b1950_is_the_same_source_with_the_same_north(tmp_path):
    centre = SkyCoord(100.0, 70.0, unit="deg", frame=FK5())
    knot = centre.directional_offset_by(Angle("30 deg"), Angle("0.001 deg"))
    old_centre, old_knot = (place.transform_to(FK4(equinox="B1950")) for place in (centre, knot))
    old_angle, cards = (
        old_centre.position_angle(old_knot).rad,
        {"CRVAL6": old_centre.ra.deg, "CRVAL7": old_centre.dec.deg},
    )
    data = read(write(tmp_path / "a.uvfits", header={**cards, "EPOCH": 1950.0}))
    assert (data.source.ra_deg, data.source.dec_deg, data.source.equinox) == pytest.approx((100, 70, 2000), abs=1e-6)
    assert abs(old_angle - np.pi / 6) > 0.01
    fringes = rows()[2] * FREQUENCY @ [np.sin(old_angle), np.cos(old_angle)]
    np.testing.assert_allclose(data.uv @ [0.5, 0.75**0.5], fringes, atol=1e-4 * np.abs(fringes).max())


def test_scaled_integers_with_blanks_and_a_weight_scale(tmp_path):
    path = write(tmp_path / "a.uvfits")
    with fits.open(path) as hdus:
        header, start = hdus[0].header.copy(), hdus[0].fileinfo()["datLoc"]
        tables = path.read_bytes()[hdus[1].fileinfo()["hdrLoc"] :]
    groups = np.frombuffer(path.read_bytes(), ">f4", 24 * 12, start).reshape(24, 12).astype(float)
    groups[:, 8::3] /= -50
    scales = np.array([1e-10, 1e-10, 1, 1, 1e-9, 1] + [1e-8] * 6)
    integers = ((groups - np.repeat([0, 0.5], 6)) / scales).round().astype(">i4")
    integers[0, 6::3] = -(2**31)
    header.update({f"PSCAL{n + 1}": scales[n] for n in range(6)}, BITPIX=32, BSCALE=1e-8, BZERO=0.5, BLANK=-(2**31))
    header.add_history("AIPS WTSCAL = -5.0E+01 / the weights' scale")
    path.write_bytes(header.tostring().encode() + integers.tobytes().ljust(2880, b"\0") + tables)
    assert_clean(read(path), keep=slice(1, None))


@pytest.mark.parametrize(("part", "value"), [(0, 1e30), (1, -1e6), (2, 1e30)])
def test_one_absurd_value_is_flagged(tmp_path, part, value):
    def spoil(cube):
        cube[0, 0, 0, 0, part], cube[0, 0, 0, 1, 2] = value, 0

    assert_clean(read(write(tmp_path / "a.uvfits", edit=spoil)), keep=slice(1, None))


def test_files_that_cannot_be_read_rightly_are_refused_with_the_cause(tmp_path):
    days, pairs, uv_s = rows()
    sound, path = write(tmp_path / "sound.uvfits").read_bytes(), tmp_path / "a.uvfits"
    giant = sound.replace(b"GCOUNT  =                   24", b"GCOUNT  =   240000000000000000")
    causes = {
        "u and v are all zero or not numbers": lambda: write(path, content=(days, pairs, uv_s * np.nan, sky(uv_s))),
        "DATE parameter is too coarse": lambda: (
            write(path, content=(days + JD, pairs, uv_s), one_date=True)
            and path.write_bytes(path.read_bytes().replace(b"PZERO4", b"UNUSED"))
        ),
        "amplitudes.*make no sense": lambda: write(path, content=(days, pairs, uv_s, 1e30 * sky(uv_s))),
        "NCP": lambda: write(path, uv_name="UU---NCP"),
        "time system is LST": lambda: write(path, antenna_header={"TIMSYS": "LST"}),
        "GCOUNT": lambda: path.write_bytes(giant),
        "promises 240,000": lambda: path.write_bytes(gzip.compress(giant)),
        "expands over": lambda: path.write_bytes(gzip.compress(sound) + gzip.compress(bytes(2**24)) * 1000),
        "not a FITS file": lambda: path.write_bytes(gzip.compress(bytes(2**24)) * 1000),
        "not a whole FITS file": lambda: path.write_bytes(gzip.compress(sound)[:-200]),
    }
    for cause, make in causes.items():
        make()
        with pytest.raises(InputError, match=cause):
            survey_file(path, (), {}) and read(path)


@pytest.mark.parametrize("streamed", [False, True])
def test_data_that_are_given_twice_count_once(tmp_path, monkeypatch, streamed):
    if streamed:
        monkeypatch.setattr(layout, "CHUNK_BYTES", 2000)
        monkeypatch.setattr(ingest, "SAMPLE_ROWS", 200)
    content = scans(0, 0.07)
    whole, packed = write(tmp_path / "a.uvfits", content=content), tmp_path / "a.uvfits.gz"
    packed.write_bytes(gzip.compress(whole.read_bytes()))
    early, late = (
        write(tmp_path / f"{rows.start}.uvfits", content=[column[rows] for column in content])
        for rows in (slice(0, 360), slice(240, None))
    )
    recalibrated = write(tmp_path / "b.uvfits", content=(*content[:3], 1.1j * content[3]), stokes=(1, 1, 1))
    for paths in ((whole, packed), (early, late), (late, whole, early), (whole, recalibrated)):
        assert read(*paths).weights.sum() == pytest.approx(540 * 200)


def test_other_hands_and_other_ifs_are_not_repeats(tmp_path):
    right, left = (write(tmp_path / f"{code}.uvfits", stokes=(code, -1, 1)) for code in (-1, -2))
    assert read(right, left).weights.sum() == pytest.approx(24 * 200)
    low, high = (write(tmp_path / f"{k}.uvfits", offsets=np.array([k, k + 1]) * 1e6) for k in (0, 1))
    assert read(low, high).weights.sum() == pytest.approx(24 * 200 * 3)


def test_frequency_setups_keep_their_own_bands(tmp_path):
    each = np.ones((3, 1))
    tunings = {"IF_FREQ": [[0.0], [28e9], [71e9]], "CH_WIDTH": 1e6 * each, "SIDEBAND": each.astype("i4")}
    setups = table("FQ", FRQSEL=np.array([1, 2, 3], "i4"), **tunings)
    path = write(tmp_path / "a.uvfits", setups=setups, parameters={"FREQSEL": np.repeat([2, 1], 12)})
    data = read(path)
    assert survey_file(path, (), {})["frequency_hz"] == (15e9 + 43e9) / 2
    assert_clean(data.select(data.observing_band == 0), keep=slice(12, None))
    assert_clean(data.select(data.observing_band == 1), 43e9, keep=slice(12))


@pytest.mark.parametrize(
    ("ghz", "bands"),
    [
        ((8.4, 15.4, 23.8), (0, 1, 2)),
        ((213, 215, 227, 229), (0, 0, 0, 0)),
        ((227, 183, 283), (1, 0, 2)),
        ((8.1, 8.4, 12.1, 15.4), (0, 0, 1, 2)),
        ((4, 4.4, 4.8, 5.2, 5.6, 6), (0, 0, 0, 1, 1, 1)),
    ],
)
def test_observing_bands_do_not_depend_on_order(ghz, bands):
    for order in map(list, permutations(range(len(ghz)))):
        assert observing_bands(np.array(ghz)[order]).tolist() == np.array(bands)[order].tolist()


def test_files_of_several_bands_are_one_epoch_in_any_order(tmp_path):
    paths = [write(tmp_path / f"{ghz}.uvfits", offsets=[ghz * 1e9 - FREQUENCY]) for ghz in (183, 227, 283)]
    for order in permutations(paths):
        surveys = {path: survey_file(path, (), {}) for path in order}
        check_one_campaign(surveys, False)
        assert group_epochs(surveys) == [paths]


def test_the_spread_of_u_and_v_is_carried_through_channels_and_times(tmp_path):
    days, pairs, uv_s = content = track(times=10, step=30 / 86400)
    data = read(write(tmp_path / "a.uvfits", content=content, channels=8, offsets=(0, 8e6)), averaging="scan")
    samples = (uv_s[::6, None] * (FREQUENCY + 1e6 * np.arange(16))[:, None]).reshape(-1, 2)
    np.testing.assert_allclose(data.uv_spread[0], np.cov(samples.T, bias=True).ravel()[[0, 1, 3]], rtol=1e-3)


def test_intra_site_baselines_are_told_from_the_stations_places(tmp_path):
    data = read(write(tmp_path / "a.uvfits", content=track(), positions=PLACES))
    assert not replace(data, uv=data.uv * np.where(data.pairs[:, 1:] == 1, 1e-4, 1)).intra_site.any()
    neighbour = replace(data.stations[1], position_m=PLACES[0] + 2000)
    short = data.pairs[:, 1] == 1
    data = replace(
        data, stations=[data.stations[0], neighbour, *data.stations[2:]], uv=data.uv * np.where(short, 1e-3, 1)[:, None]
    )
    assert data.intra_site.tolist() == short.tolist() and data.select(short).intra_site.all()
