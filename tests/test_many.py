"""Many campaigns as one workflow."""

import csv
import json
import shutil

import numpy as np
import pytest

import uvmovie
from conftest import contents, quick
from uvmovie.products.index import write_index
from uvmovie.workflow.batch import plan_batch
from uvmovie.workflow.plan import Request
from writer import write


def table(out):
    with (out / "index.csv").open() as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def test_failures_do_not_stop_the_rest(small_campaign, finished, tmp_path):
    good = shutil.copytree(small_campaign.parent, tmp_path / "3C 120") / "campaign.yaml"
    texts = {"typo": "file: a", "coarse": f"files: {good.parent}/*.uvfits\nimage: {{fov: 2 mas, pixels: 16}}"}
    for name, text in texts.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    manifests, out = [*sorted(tmp_path.glob("*.yaml")), good], tmp_path / "out"
    quick(manifests, out)
    rows = table(out)
    assert [name for name, row in rows.items() if row["verdict"] == "failed"] == ["coarse", "typo"]
    assert "Set image.pixels" in rows["coarse"]["message"] and "Did you mean 'files'" in rows["typo"]["message"]
    np.testing.assert_array_equal(uvmovie.open(out / "3C_120").read("I"), uvmovie.open(finished).read("I"))
    assert rows["3C_120"]["verdict"] == uvmovie.open(finished).checks["verdict"]["level"]
    assert (out / rows["3C_120"]["picture"]).is_file() and 'href="3C_120/report.html"' in (
        out / "index.html"
    ).read_text()

    before = contents(out / "3C_120")
    with pytest.raises(uvmovie.InputError, match="1 of 2 campaigns failed.*typo"):
        uvmovie.run(manifests[1:], out, preset="quick")
    assert list(table(out)) == ["3C_120", "typo"] and contents(out / "3C_120") == before


def test_a_folder_is_sorted_into_sources_by_position(tmp_path):
    data, far = tmp_path / "data", {"CRVAL6": 10.0, "CRVAL7": 41.0}
    (data / "deeper").mkdir(parents=True)
    write(data / "a.uvf")
    write(data / "deeper/b.fits", header={"OBJECT": "1228+126"})
    write(data / "c.UVFITS", header={"OBJECT": "../x {y}", **far})
    (data / "broken.uvf").write_text("hello")
    (data / "notes.fits").write_text("hello")
    batch = plan_batch(data, tmp_path / "out", Request(), {})
    found = {name: sorted(path.name for path in plan.inputs) for name, plan in batch.plans.items()}
    assert found == {"M87": ["a.uvf", "b.fits"], "x_y": ["c.UVFITS"]} and list(batch.failures) == ["broken.uvf"]


def test_the_index_gives_the_measured_speeds_and_keeps_text_as_text(copied, tmp_path):
    measured = json.loads((copied / "measurements.json").read_text())
    measured["speed_mas_per_year"] = {"value": 0.51, "low": 0.42, "high": 0.63}
    measured["knots"] = [{"speed_mas_per_year": speed, "standard_error": speed / 10} for speed in (0.3, 0.75)]
    (copied / "measurements.json").write_text(json.dumps(measured))
    write_index(tmp_path, tmp_path, [copied.name], {"other": "=<script>"})
    row, page = table(tmp_path)[copied.name], (tmp_path / "index.html").read_text()
    assert (row["speed_mas_per_year"], row["speed_mas_per_year_high"], row["moving_knots"]) == ("0.51", "0.63", "2")
    assert (row["fastest_mas_per_year"], row["fastest_standard_error"]) == ("0.75", "0.075")
    assert "0.51 (0.42 to 0.63)" in page and "0.75 ± 0.075" in page
    assert "<script>" not in page and table(tmp_path)["other"]["message"] == "'=<script>"
