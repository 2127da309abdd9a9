"""Results that earlier versions stored open whole, and give the numbers that they were stored with."""

import json
import shutil

import h5py
import numpy as np
import pytest

import uvmovie
from conftest import ROOT
from uvmovie.products.report import write_report
from uvmovie.products.style import Style


@pytest.fixture(params=["format-1", "jet-quick", "m87", "m87-polarised"])
def folder(request):
    if request.param == "format-1":
        return ROOT / "tests/stored/format-1"
    return request.getfixturevalue("shared") / "released/ffd703f" / request.param


def test_a_stored_result_opens_whole(folder, tmp_path):
    result = uvmovie.open(folder)
    checks, saved = (json.loads((folder / name).read_bytes()) for name in ("fit.json", "measurements.json"))
    assert result.checks == checks and result.provenance["inputs"]
    assert list(result.fit["chi2"]) == checks["chi2"]["by_frame"]
    np.testing.assert_allclose(result.times.mjd, saved["mjd"], rtol=1e-12)
    with h5py.File(folder / "movie.h5") as file:
        for name in (name for name in file if getattr(file[name], "ndim", 0) > 2):
            np.testing.assert_array_equal(result.array(name), file[name])
        np.testing.assert_allclose(result.frame_at(result.times[1]), file["I"][1], atol=1e-9)
    summary = result.measurements.summary()
    assert set(saved) - {"name", "credit", "path_rad"} <= set(summary)
    for name, entry in saved.items():
        for part in entry if isinstance(entry, dict) and name != "speed_mas_per_year" else ():
            np.testing.assert_allclose(summary[name][part], entry[part], rtol=1e-3, atol=1e-5, err_msg=name)
    assert (result.ring is None) == (saved["ring_centre"] is None)
    for knot, before in zip(summary["knots"], saved["knots"], strict=True):
        assert set(before) <= set(knot)
        assert knot["speed_mas_per_year"] == pytest.approx(before["speed_mas_per_year"], rel=0.05)
    if "Q" in result:
        assert len(result.polarisation) == len(result) and len(result.leakage) == len(checks["polarisation"]["leakage"])
    shutil.copyfile(folder / "movie.h5", tmp_path / "movie.h5")
    write_report(uvmovie.open(tmp_path), Style())
    assert checks["verdict"]["headline"] in (tmp_path / "report.html").read_text(encoding="utf-8")
