"""No command replaces or deletes an input, a file that it did not write, an edited one, or another kind of result."""

import re
import shutil
from contextlib import contextmanager

import numpy as np
import pytest

import uvmovie
from conftest import contents, quick
from uvmovie import cli
from uvmovie.api import prepare
from uvmovie.experiments.runner import Job, run_experiment
from uvmovie.simulation.demo import run_demo
from uvmovie.workflow import folder as folders
from uvmovie.workflow.folder import Folder
from uvmovie.workflow.rules import Campaigns
from writer import write


@contextmanager
def refused(folder, message, error=uvmovie.InputError):
    before = contents(folder)
    with pytest.raises(error, match=message):
        yield
    assert contents(folder) == before


def publish(folder, key, **texts):
    with Folder(folder, "test").staging(key) as scratch:
        for name, text in texts.items():
            (scratch / name).write_text(text)


def texts(folder):
    return {name: (folder / name).read_text() for name in contents(folder)}


def test_a_result_replaces_all_of_the_last_one_and_nothing_else(tmp_path):
    publish(tmp_path, "one", a="1", b="1")
    publish(tmp_path, None, extra="1")
    (tmp_path / "notes").write_text("mine")
    with refused(tmp_path, "notes: it is not part of an earlier result"):
        publish(tmp_path, "two", a="2", notes="2")
    publish(tmp_path, "two", a="2", c="2")
    assert texts(tmp_path) == {"a": "2", "c": "2", "notes": "mine"}
    (tmp_path / "c").write_text("3")
    with refused(tmp_path, "c: it has been edited"):
        publish(tmp_path, "three", a="3")


def test_publishing_that_was_cut_short_is_finished_by_any_later_result(tmp_path, monkeypatch):
    publish(tmp_path, "one", a="1", b="1")
    place = folders._place
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(folders, "_place", lambda source, target: place(source, target) if source.name == "a" else 1 / 0)
        publish(tmp_path, "two", a="2", b="2")
    assert texts(tmp_path) == {"a": "2", "b": "1"}
    assert not Folder(tmp_path, "test").holds("one") and not Folder(tmp_path, "test").holds("two")
    publish(tmp_path, "one", a="1", b="1")
    assert texts(tmp_path) == {"a": "1", "b": "1"}


WRITERS = {
    "run": lambda manifest, out: uvmovie.run(manifest, out, seed=5),
    "survey": lambda manifest, out: uvmovie.survey(manifest, out.parent, {out.name: {}}),
    "many": lambda manifest, out: uvmovie.run(manifest.parent, out),
    "demo": lambda manifest, out: run_demo(out, "quick", 1, 0, "cpu"),
    "simulate": lambda manifest, out: uvmovie.simulate("disk", out, frames=2),
    "experiment": lambda manifest, out: run_experiment("conditions", Job(out)),
    "snakemake": lambda manifest, out: Campaigns([manifest], {"out": out}),
}


@pytest.mark.parametrize("command", WRITERS)
def test_every_command_leaves_other_things_and_edited_results_alone(small_campaign, copied, tmp_path, command):
    error = SystemExit if command == "snakemake" else uvmovie.InputError
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper/report.html").write_text("mine")
    with refused(tmp_path / "paper", "holds other things", error):
        WRITERS[command](small_campaign, tmp_path / "paper")
    runs = command in ("run", "survey", "snakemake")
    if runs:
        (copied / "frames/frame_0001.png").write_text("mine")
    with refused(copied, "frame_0001.png: it has been edited" if runs else "another kind", error):
        WRITERS[command](small_campaign, copied)
    assert len(list(copied.glob("work/members/*.pt"))) == 1 and not list(copied.glob("work/members/*.checkpoint"))


def test_a_published_file_that_was_edited_in_place_is_made_again_once_it_is_moved_away(small_campaign, copied):
    quick(small_campaign, copied, {"name": "linked"})
    original = (copied / "ring.csv").read_bytes()
    with (copied / "ring.csv").open("a") as file:
        file.write("mine")
    quick(small_campaign, copied, {"name": "linked"})
    (copied / "ring.csv").rename(copied / "mine.csv")
    quick(small_campaign, copied, {"name": "linked"})
    assert (copied / "ring.csv").read_bytes() == original and (copied / "mine.csv").read_bytes() == original + b"mine"


def test_simulate_keeps_real_files_its_inputs_and_an_edited_manifest(small_campaign, tmp_path):
    own, simulated = tmp_path / "own", tmp_path / "simulated"
    own.mkdir()
    shutil.copy(small_campaign.with_name("epoch0001.uvfits"), own)
    (own / "m.yaml").write_text("files: epoch0001.uvfits")
    with refused(own, "holds other things"):
        uvmovie.simulate("disk", own, like=own / "m.yaml")
    prepare(own / "m.yaml", own)
    with refused(own, "another kind"):
        uvmovie.simulate("disk", own, like=own / "m.yaml")

    uvmovie.simulate("disk", simulated, frames=3)
    manifest = uvmovie.simulate("disk", simulated, frames=2)
    assert sorted(contents(simulated)) == ["campaign.yaml", "epoch0000.uvfits", "epoch0001.uvfits", "truth.h5"]
    with refused(simulated, "it is an input"):
        uvmovie.simulate("disk", simulated, like=manifest)
    with refused(simulated, "truth.h5: it is an input"):
        uvmovie.simulate(simulated / "truth.h5", simulated)
    manifest.write_text(manifest.read_text() + "name: mine\n")
    with refused(simulated, "campaign.yaml: it has been edited"):
        uvmovie.simulate("disk", simulated, frames=2)
    assert prepare(manifest, simulated).manifest.name == "mine"


def test_the_manifest_of_bare_files_always_describes_the_movie_beside_it(small_campaign, finished, tmp_path):
    files, out = sorted(small_campaign.parent.glob("*.uvfits")), tmp_path / "out"
    first, written = quick(files, out).plans[""], out / "campaign.yaml"
    assert uvmovie.compare(small_campaign.parent, out)["correlation"] > 0.95
    with refused(out, "selfcal.*: it is an input"):
        uvmovie.run(sorted(out.glob("selfcal/*")), out)

    text, movie = written.read_text(), uvmovie.open(out).read("I")
    written.write_text(re.sub(r"^# (\w+: )", r"\1", text, flags=re.MULTILINE))
    assert set(prepare(written, out).manifest.gain_priors) >= {"AA", "LM"}
    for inputs in (files, small_campaign):
        with refused(out, "campaign.yaml: this manifest is yours"):
            uvmovie.run(inputs, out, preset="quick")

    written.write_text(text)
    assert quick(written, out).plans[""].key != first.key and written.read_text() == text
    np.testing.assert_array_equal(uvmovie.open(out).read("I"), movie)

    shutil.rmtree(out / "work")
    shutil.copytree(finished / "work", out / "work", symlinks=True)
    quick(small_campaign, out)
    assert contents(out) == contents(finished)


def test_render_replaces_only_the_pictures_of_the_run_itself(finished, copied, tmp_path):
    paper = tmp_path / "paper"
    paper.mkdir()
    for name in ("report.html", "movie.mp4", "leakage.csv"):
        (paper / name).write_text("mine")
    with refused(paper.joinpath(shutil.copy(copied / "movie.h5", paper / "m87.h5")).parent, "holds other things"):
        cli.render(paper / "m87.h5")
    cli.render(paper / "m87.h5", video_only=True, out=paper / "video")
    assert list(contents(paper / "video")) == ["movie.mp4"]

    (copied / "movie.gif").write_text("mine")
    with refused(copied, "movie.gif: it is not part"):
        cli.render(copied, gif=True, video_only=True)
    cli.render(copied, cmap="magma")
    redrawn = {name for name, digest in contents(finished).items() if contents(copied)[name] != digest}
    assert {"movie.mp4", "report.html", "frames/frame_0000.png"} <= redrawn
    assert not [name for name in redrawn if name.endswith((".h5", ".fits", ".json", ".csv"))]
    (copied / "report.html").write_text("mine")
    with refused(copied, "report.html: it has been edited"):
        cli.render(copied)


def test_a_plot_replaces_only_an_unedited_plot_of_its_kind(small_campaign, copied, tmp_path):
    data, picture = write(tmp_path / "data.png"), tmp_path / "uv.png"
    with refused(tmp_path, "data.png: it is an input"):
        cli.inspect([data], plot=data)
    cli.inspect([data], plot=picture)
    first = picture.read_bytes()
    cli.inspect([small_campaign.with_name("epoch0001.uvfits")], plot=picture)
    assert picture.read_bytes() != first
    for path in (picture, copied / "spacetime.png"):
        with refused(tmp_path, "it is not part of an earlier result"):
            uvmovie.compare(small_campaign.parent, copied, path)
    picture.write_bytes(first)
    with refused(tmp_path, "uv.png: it has been edited"):
        cli.inspect([data], plot=picture)


def test_a_folder_from_before_ledgers_is_used_and_nothing_in_it_is_lost(small_campaign, finished, copied):
    (copied / ".uvmovie-run.json").rename(copied / ".uvmovie").write_text("")
    for name in set(contents(copied)) - {"movie.h5", "fit.json", "movie.mp4"}:
        (copied / name).unlink()
    for name in ("report.html", "frames/frame_0059.png", "notes.txt"):
        (copied / name).write_text("mine")
    before = contents(copied)
    with refused(copied, "another kind"):
        run_demo(copied, "quick", 1, 0, "cpu")
    quick(small_campaign, copied)
    kept = {name if name == "notes.txt" else f"earlier/{name}": digest for name, digest in before.items()}
    assert contents(copied) == contents(finished) | kept
