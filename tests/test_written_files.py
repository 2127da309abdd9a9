"""Self-calibrated and simulated UVFITS files, as other programs read them."""

import re

import numpy as np
import pytest
from astropy.io import fits

from test_uvfits import read
from uvmovie.campaign import ingest, layout
from uvmovie.campaign.calibrated import Leakage, write_calibrated
from uvmovie.campaign.export import write_uvfits
from uvmovie.campaign.ingest import ingest_epoch
from uvmovie.campaign.manifest import parse_manifest
from uvmovie.campaign.visibilities import concatenate
from uvmovie.simulation.arrays import ARRAYS
from writer import FREQUENCY, JD, MAS, NAMES, PLACES, angles, double, track, write

pytestmark = pytest.mark.filterwarnings("ignore")
OFFSETS, CHANNELS = np.array([0, 2e9]), 2
HZ = FREQUENCY + OFFSETS[:, None] + 1e6 * np.arange(CHANNELS)
# RR, LL, RL and LR over total intensity.
POLARISED = np.array([1.02, 0.98, 0.1 + 0.05j, 0.1 - 0.05j])


@pytest.fixture(scope="module")
def pyuvdata():
    from astropy.utils import iers

    module = pytest.importorskip("pyuvdata")
    with iers.conf.set_temp("auto_download", False):
        yield module


def observed(path, leakage=0.0, shift=(0.0, 0.0), **dialect):
    """A polarised double through gains for each minute and IF, and through feeds that turn and leak.

    Every third row has its stations the other way round. Returns the gains (minutes, IFs, stations).
    """
    days, pairs, uv_s = track(times=24, step=20 / 86400)
    days, minute = days + np.arange(len(days)) // 18 * 0.02, np.arange(len(days)) // 18
    pairs[::3] = pairs[::3, ::-1]
    turn, places_s = angles(days)[2:]
    uv_s = -np.diff(np.take_along_axis(places_s, pairs[..., None], 1), axis=1)[:, 0, :2]
    gains = np.exp(np.random.default_rng(0).normal(size=(8, 2, 4, 2)) @ [0.2, 2j])
    feeds = np.eye(2) + np.multiply.outer(leakage * np.array([1, 1j, -1, 0.5]), [[0, 1], [-1j, 0]])
    jones = np.take_along_axis(feeds * np.exp(1j * turn[..., None, None] * [-1, 1]), pairs[..., None, None], 1)
    products = (jones[:, 0] @ POLARISED[[[0, 2], [3, 1]]] @ jones[:, 1].conj().swapaxes(1, 2)).reshape(-1, 4)
    uv = uv_s[:, None, None] * HZ[..., None]
    factors = gains[minute, :, pairs[:, 0]] * gains[minute, :, pairs[:, 1]].conj()
    vis = double(uv) * np.exp(2j * np.pi * uv @ shift) * factors[..., None]

    def fill(cube):
        values = vis[..., None] * products[:, None, None, [0, 3, 1, 2]]
        cube[..., 0], cube[..., 1] = values.real, values.imag

    options = {"stokes": (-1, -1, 4), "offsets": OFFSETS, "channels": CHANNELS, "positions": PLACES, "edit": fill}
    write(path, content=(days, pairs, uv_s), parameters={"INTTIM": 0 * days + 20}, **options | dialect)
    return gains


def exported(tmp_path, leakage=0.0, shift=(0.0, 0.0), keys=None, **dialect):
    gains = observed(tmp_path / "in.uvfits", leakage, shift, **dialect)
    keys = {"files": "x", "noise_scale": 2, "averaging": "scan", "feed_rotation": "present", **(keys or {})}
    manifest = parse_manifest(keys | {"stokes": "IQUV" if leakage else "I"}, "test")
    data = ingest_epoch([tmp_path / "in.uvfits"], manifest)[0]
    terms = np.tile(leakage * np.array([1, 1j, -1, 0.5])[:, None] * [1, -1j, 0], (2, 1, 1))
    solved = gains.reshape(16, 4)[:, [NAMES.index(name) for name in data.names]]
    instrument = solved, Leakage(terms, data.stations) if leakage else None, np.tile(shift, (2, 1))
    (name,) = write_calibrated(tmp_path / "out", [[tmp_path / "in.uvfits"]], manifest, data, *instrument)
    assert name == "20170904T1800_band0.uvfits"
    return tmp_path / "out" / name, gains


def assert_the_sky(theirs, atol=1e-4):
    """pyuvdata takes a baseline from its other end, and so conjugates."""
    uv = -theirs.uvw_array[:, None, :2] * theirs.freq_array[:, None] / 299792458
    expected = double(uv)[..., None] * POLARISED
    np.testing.assert_allclose(theirs.data_array.conj()[~theirs.flag_array], expected[~theirs.flag_array], atol=atol)


@pytest.mark.parametrize("streamed", [False, True])
def test_self_calibrated_files_keep_every_row_channel_and_product(tmp_path, pyuvdata, monkeypatch, streamed):
    if streamed:
        monkeypatch.setattr(layout, "CHUNK_BYTES", 4000)
        monkeypatch.setattr(ingest, "SAMPLE_ROWS", 100)
    # The input has no w, and stations that are left-handed and numbered with gaps.
    path, gains = exported(tmp_path, shift=(0.3 * MAS, -MAS), positions=PLACES * [1, -1, 1], numbers=(2, 5, 6, 30))
    theirs = pyuvdata.UVData.from_file(path, strict_uvw_antpos_check=False, run_check_acceptability=False)
    assert theirs.data_array.shape == (144, 4, 4) and not theirs.flag_array.any()
    assert_the_sky(theirs)
    assert theirs.get_pols() == ["rr", "ll", "rl", "lr"] and list(theirs.telescope.antenna_names) == list(NAMES)
    np.testing.assert_allclose(theirs.freq_array, HZ.ravel())
    np.testing.assert_allclose(theirs.channel_width, 1e6)
    np.testing.assert_allclose(theirs.integration_time, 20)
    places_s = angles(theirs.time_array[:1] - JD)[3][0]
    assert theirs.uvw_array[0, 2] == pytest.approx((places_s[1, 2] - places_s[0, 2]) * 299792458, rel=1e-3)
    np.testing.assert_allclose(theirs.time_array[0], JD + 0.75, rtol=0, atol=1e-7)
    np.testing.assert_allclose(theirs.nsample_array[0, 0], 100 / 2**2 * np.abs(gains[0, 0, :2].prod()) ** 2, rtol=1e-5)


def test_leakage_is_taken_out_of_every_row(tmp_path, pyuvdata):
    theirs = pyuvdata.UVData.from_file(exported(tmp_path, leakage=0.08)[0], run_check_acceptability=False)
    assert theirs.flag_array.mean() < 0.01
    assert_the_sky(theirs)


def test_what_the_manifest_flags_is_kept_and_flagged(tmp_path, pyuvdata):
    path = exported(tmp_path, keys={"flags": [{"station": "BB"}]})[0]
    theirs = pyuvdata.UVData.from_file(path, run_check_acceptability=False)
    assert theirs.flag_array.all((1, 2)).tolist() == ((theirs.ant_1_array == 2) | (theirs.ant_2_array == 2)).tolist()
    assert np.abs(theirs.data_array).min() > 0
    assert_the_sky(theirs)


def test_epochs_are_written_about_the_campaigns_centre_and_ehtim_opens_a_lone_hand(tmp_path, ehtim):
    paths, manifest = [], parse_manifest({"files": "x", "calibration": "calibrated"}, "test")
    for k in range(2):
        days, pairs, uv_s = track(start=0.75 + 3 * k)
        content = days, pairs, uv_s, double(uv_s * FREQUENCY) * np.exp(-2j * np.pi * FREQUENCY * uv_s[:, 1] * k * MAS)
        dialect = {"stokes": (-2, -1, 1), "one_date": True, "if_axis": "absent", "coding": None}
        paths.append([write(tmp_path / f"{k}.uvfits", content=content, header={"CRVAL6": 12.4 + k / 3.6e6}, **dialect)])
    data = concatenate([ingest_epoch(epoch, manifest)[0] for epoch in paths])
    for k, name in enumerate(write_calibrated(tmp_path / "out", paths, manifest, data, None)):
        theirs = ehtim.obsdata.load_uvfits(str(tmp_path / "out" / name), polrep="circ")
        assert (len(theirs.data), theirs.dec, theirs.mjd, theirs.bw) == (144, 12.4, 58000 + 3 * k, 1e6)
        np.testing.assert_allclose(theirs.data["llvis"], double(np.c_[theirs.data["u"], theirs.data["v"]]), atol=1e-4)
    assert k == 1


@pytest.fixture
def simulated(tmp_path):
    data = ARRAYS["vlba"].coverage(np.array([-2000]))
    data.correlations[:, 0] = double(data.uv)
    write_uvfits(tmp_path / "simulated.uvfits", data, "test")
    return tmp_path / "simulated.uvfits", data


def test_simulated_files_open_with_their_values(simulated, ehtim, pyuvdata):
    path, data = simulated
    np.testing.assert_allclose(read(path, averaging="none").vis, data.vis, rtol=1e-5)
    theirs = ehtim.obsdata.load_uvfits(str(path))
    np.testing.assert_allclose(theirs.data["vis"], double(np.c_[theirs.data["u"], theirs.data["v"]]), atol=1e-5)
    np.testing.assert_allclose(theirs.data["sigma"], data.sigma, rtol=1e-5)
    theirs = pyuvdata.UVData.from_file(path)
    np.testing.assert_allclose(theirs.data_array[:, 0, 0].conj(), data.vis, atol=1e-5)
    np.testing.assert_allclose(theirs.time_array - 2400000.5, data.time_mjd, rtol=0, atol=1e-7)
    written = theirs.uvw_array.copy()
    theirs.set_uvws_from_antenna_positions(update_vis=False)
    # The simulation leaves out precession.
    np.testing.assert_allclose(written, theirs.uvw_array, atol=0.01 * np.abs(written).max())


def test_written_files_have_what_difmap_and_casa_ask_for(simulated, tmp_path):
    for path in (simulated[0], exported(tmp_path)[0]):
        with fits.open(path) as hdus:
            hdus.verify("exception")
            header, antennas = hdus[0].header, hdus["AIPS AN"]
            assert all(f"{key}{n + 1}" in header for key in ("PSCAL", "PZERO") for n in range(header["PCOUNT"]))
            assert all(re.match(r"\d", form) for hdu in hdus[1:] for form in hdu.header["TFORM*"].values())
            assert "ORBPARM" in antennas.columns.names and antennas.header["TIMSYS"] == "UTC"
            first, second = np.divmod(hdus[0].data.par("BASELINE"), 256)
            assert (first < second).all()


@pytest.mark.parametrize(("stokes", "products"), [((1, 1, 1), ["rr", "ll"]), ((-5, -1, 2), ["xx", "yy"])])
def test_total_intensity_and_linear_feeds_keep_their_values_and_noise(tmp_path, pyuvdata, stokes, products):
    path = write(tmp_path / "in.uvfits", content=track(), positions=PLACES, stokes=stokes)
    data, manifest = read(path), parse_manifest({"files": "x", "noise_scale": 1}, "test")
    gains = np.full((data.cell.max() + 1, 4), 2j)
    (name,) = write_calibrated(tmp_path, [[path]], manifest, data, gains)
    theirs = pyuvdata.UVData.from_file(tmp_path / name, run_check_acceptability=False)
    assert [pyuvdata.utils.polnum2str(code) for code in theirs.polarization_array] == products
    np.testing.assert_allclose(theirs.data_array[:, 0].conj(), data.correlations[:, [0, 0]] / 4, rtol=1e-5)
    np.testing.assert_allclose(theirs.nsample_array.sum(2), data.weights * 16, rtol=1e-5)
