"""Running, running again, and being stopped."""

import contextlib
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import uvmovie
from conftest import ROOT, cli, contents, quick
from uvmovie.api import prepare
from uvmovie.errors import RunError
from uvmovie.workflow import sources
from uvmovie.workflow.stages import HOMES, run_stage
from writer import write


def movie(folder):
    return uvmovie.open(folder).read("I")


def stages_run(out):
    """By the last run, which cleared the records of those before it."""
    return sorted(path.name for path in (out / "work/progress").iterdir())


def test_running_again_redoes_only_what_changed(small_campaign, finished, copied, tmp_path):
    manifest = shutil.copytree(small_campaign.parent, tmp_path / "it's {a} $data") / "campaign.yaml"
    manifest.write_text(manifest.read_text() + "name: another\n")
    quick(manifest, copied)
    assert stages_run(copied) == ["publish", "report"] and "another" in (copied / "report.html").read_text()

    shutil.rmtree(copied / "work/progress")
    quick(manifest, copied)
    assert not (copied / "work/progress").exists()

    before = contents(copied)
    (copied / "movie.mp4").unlink()
    quick(manifest, copied)
    assert contents(copied) == before and stages_run(copied) == ["publish"]

    # Other content under the same name, size and date.
    path = manifest.with_name("epoch0001.uvfits")
    status, original, epochs = path.stat(), path.read_bytes(), set(copied.glob("work/epochs/*.h5"))
    shutil.copy(uvmovie.simulate("disk", tmp_path / "other", frames=3, gains=0).with_name(path.name), path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    quick(manifest, copied)
    assert not np.allclose(movie(copied), movie(finished), atol=1e-4)
    assert len(set(copied.glob("work/epochs/*.h5")) - epochs) == 1

    path.write_bytes(original)
    shutil.rmtree(copied / ".snakemake")
    quick(manifest, copied)
    np.testing.assert_array_equal(movie(copied), movie(finished))
    assert "fit-0" not in stages_run(copied)


def test_changed_code_asks_for_the_stages_that_run_it(small_campaign, tmp_path, monkeypatch):
    for name, root in list(sources.ROOTS.items()):
        copy = shutil.copytree(root, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
        monkeypatch.setitem(sources.ROOTS, name, copy)

    def outputs():
        plan = prepare(small_campaign, tmp_path / "out", preset="quick")
        return {"fit": plan.member_files, **plan.receipts}

    def redone_after_editing(name):
        before = outputs()
        with (tmp_path / name).open("a") as file:
            file.write("\n")
        return {stage for stage, names in outputs().items() if names != before[stage]}

    assert redone_after_editing("uvops/nufft.py") == {"fit", "combine", "video", "report"}
    assert redone_after_editing("uvmovie/products/templates/report.html") & {"fit", "report"} == {"report"}
    assert redone_after_editing("uvmovie/experiments/runner.py") == set()


def test_the_hash_of_a_stage_covers_each_import_statement():
    import ast
    from functools import cache

    @cache
    def imports(name):
        meant = []
        for node in ast.walk(ast.parse(sources._file(name).read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = [node.module] if isinstance(node, ast.ImportFrom) else []
                meant += [*origin, *(".".join([*origin, alias.name]) for alias in node.names)]
        return {one for one in meant if sources._file(one)}

    for module in set(HOMES.values()):
        covered = set(sources.imported(module))
        assert module in covered and all(imports(name) <= covered for name in covered)


def test_a_file_that_changes_under_a_run_is_not_read(tmp_path):
    plan = prepare(write(tmp_path / "a.uvfits"), tmp_path / "out")
    write(tmp_path / "a.uvfits", offsets=(0, 2e9))
    with pytest.raises(uvmovie.InputError, match="a.uvfits: it has changed"):
        run_stage(plan, "ingest")


def test_large_epochs_are_read_by_jobs_of_their_own(small_campaign, tmp_path, monkeypatch):
    monkeypatch.setattr("uvmovie.workflow.plan.JOB_BYTES", 1)
    plan = prepare(small_campaign, tmp_path)
    run_stage(plan, "ingest", 1)
    assert [plan.at(name).exists() for name in (*plan.epoch_files, *plan.ingest_jobs)] == [False, True, False] * 2


def wait_for(folder, pattern, running):
    while not any(folder.glob(pattern)):
        assert running(), pattern
        time.sleep(0.005)


def test_snakemake_resumes_to_the_same_files_and_leaves_the_inputs_alone(small_campaign, finished, copied, tmp_path):
    before, relative = contents(small_campaign.parent), os.path.relpath(small_campaign, tmp_path)
    out = copied.rename(tmp_path / "out")
    for name in ("movie.h5", "report.html", *out.glob("work/.staged/report-*.json")):
        (out / name).unlink()
    shutil.rmtree(out / "work/progress")
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", "--cores", "2", "--configfile", relative]
    command += ["--config", "out=out", "preset=quick"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL, start_new_session=True) as killed:
        try:
            wait_for(out, "work/progress/report", lambda: killed.poll() is None)
            os.killpg(killed.pid, signal.SIGSTOP)
            with pytest.raises(uvmovie.InputError, match="another run"):
                quick(small_campaign, out)
        finally:
            os.killpg(killed.pid, signal.SIGKILL)
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert contents(out) == contents(finished) and contents(small_campaign.parent) == before


def in_a_child(work):
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return psutil.Process(child)


def test_killed_at_ten_points_it_resumes_to_the_same_files(small_campaign, finished, tmp_path):
    quick(small_campaign, finished)
    points = [".uvmovie-*", "work/*.log", "work/progress/ingest*", "work/epochs/*.h5", "work/progress/operators"]
    points += ["work/progress/fit-0", "work/progress/combine", "work/.staged/*/movie.h5", "work/.staged/*/frames/*"]
    for point in [*points, "work/progress/publish"]:
        run = in_a_child(lambda: (quick(small_campaign, tmp_path), time.sleep(600)))
        wait_for(tmp_path, point, lambda: run.status() != psutil.STATUS_ZOMBIE)  # noqa: B023
        jobs = run.children(recursive=True)
        run.kill()
        assert run.wait() == -signal.SIGKILL
        for job in jobs:
            with contextlib.suppress(psutil.NoSuchProcess):
                while job.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)
        assert not contents(tmp_path) or point not in points
    quick(small_campaign, tmp_path)
    assert contents(tmp_path) == contents(finished)


def combined(plan):
    """The movie of a plan whose members are fitted, with no pictures drawn."""
    import torch

    torch.set_flush_denormal(False)
    run_stage(plan, "combine")
    return uvmovie.open(plan.at("movie.h5"))


def test_a_fit_resumes_from_its_checkpoint(small_campaign, finished, tmp_path, monkeypatch):
    from uvmovie.workflow import fitting

    plan, shares = prepare(small_campaign, tmp_path, preset="quick"), []
    run_stage(plan, "ingest")
    run_stage(plan, "operators")
    monkeypatch.setattr(fitting, "CHECKPOINT_INTERVAL_S", 0)
    with pytest.raises(ZeroDivisionError):
        fitting.fit(plan, lambda share: 1 / (share < 0.7), 0)
    fitting.fit(plan, shares.append, 0)
    assert shares[0] >= 0.7
    np.testing.assert_array_equal(combined(plan).read("I"), movie(finished))


def test_a_disk_that_takes_no_more_damages_nothing(small_campaign, finished, copied):
    def run_with_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        with pytest.raises((uvmovie.InputError, RunError), match="same command goes on"):
            quick(small_campaign, copied, seed=1)

    quick(small_campaign, copied)
    assert in_a_child(run_with_small_files).wait() == 0
    assert contents(copied) == contents(finished)
    quick(small_campaign, copied, seed=np.int64(1))
    assert uvmovie.open(copied).provenance["seed"] == 1 and not np.array_equal(movie(copied), movie(finished))


def test_ehtim_observations_in_and_a_movie_out(small_campaign, finished, ehtim, tmp_path):
    observations = [ehtim.obsdata.load_uvfits(str(path)) for path in small_campaign.parent.glob("*.uvfits")]
    settings = {"calibration": "calibrated", "image": {"fov": "160 uas", "pixels": 64}}
    found = uvmovie.run(observations, tmp_path, preset="quick", settings=settings, quiet=True).to_ehtim()
    assert np.corrcoef(np.ravel(found.frames), movie(finished).ravel())[0, 1] > 0.99


def test_a_survey_on_a_dask_worker_of_two_threads_outlives_its_death(small_campaign, finished, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    def finish(out, plans, *options):
        """In Snakemake's place, which must find the fits made."""
        shutil.copy(combined(plans[""]).path, out)

    monkeypatch.setattr("uvmovie.api.drive", finish)
    monkeypatch.setattr("uvmovie.workflow.batch.is_published", lambda plan: True)
    variants = {"plain": {}, "noisy": {"systematic_noise": "5%"}}
    for stage in ("ingest", "operators"):
        run_stage(prepare(small_campaign, tmp_path / "plain", preset="quick"), stage)
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client, ThreadPoolExecutor() as pool:
        (worker,) = client.run(os.getpid).values()
        survey = pool.submit(uvmovie.survey, small_campaign, tmp_path, variants, preset="quick", client=client)
        wait_for(tmp_path, "*/work/progress/fit-0", lambda: not survey.done())
        os.kill(worker, signal.SIGKILL)
        results = survey.result()
    np.testing.assert_array_equal(results["plain"].read("I"), movie(finished))
    assert results["noisy"].checks["systematic_noise"] == 0.05


def test_python_takes_numpy_values(small_campaign, tmp_path):
    files = np.array(sorted(small_campaign.parent.glob("*.uvfits")))
    assert prepare(files, tmp_path / "a", seed=np.int64(1)).key == prepare(list(files), tmp_path / "a", seed=1).key
    assert prepare(files.astype(str), tmp_path / "a", seed=1.0).key == prepare(iter(files), tmp_path / "a", seed=1).key
    uvmovie.simulate("disk", tmp_path / "b", frames=np.int64(2), gains=np.float32(0), seed=np.uint8(3))
    uvmovie.simulate("disk", tmp_path / "c", frames=np.array([0, 3]), gains=0, seed=3)
    assert len(contents(tmp_path / "b")) == 4 and contents(tmp_path / "b") == contents(tmp_path / "c")


@pytest.mark.parametrize(
    "given", [{"seed": -1}, {"seed": 0.5}, {"frames": 0}, {"frames": 10**9}, {"frames": []}, {"gains": np.nan}]
)
def test_absurd_values_are_refused(tmp_path, given):
    with pytest.raises(uvmovie.InputError, match=next(iter(given))):
        uvmovie.simulate("disk", tmp_path / "out", **given)
    assert not (tmp_path / "out").exists()


def test_bare_files_and_a_manifest_get_the_same_defaults(tmp_path):
    path = write(tmp_path / "a.uvfits", header={"OBJECT": "SGRA", "CRVAL6": 266.4168, "CRVAL7": -29.0078})
    (tmp_path / "m.yaml").write_text("files: a.uvfits")
    bare, listed = prepare(path, tmp_path / "a"), prepare(tmp_path / "m.yaml", tmp_path / "b")
    assert bare.member_files == listed.member_files
    assert (listed.manifest.frames, listed.manifest.scattering) == (180, "sgra")


def flag_all(cube):
    cube[..., 2] = 0


def manifest_with(text):
    def make(path):
        path.with_suffix(".yaml").write_text(f"files: [{write(path).name}]\n{text}")
        return [path.with_suffix(".yaml")]

    return make


def holding(content):
    return lambda path: [path] * bool(path.write_bytes(content(path)) + 1)


BAD_INPUTS = {
    "no such file": lambda path: [path],
    "truncated": holding(lambda path: write(path).read_bytes()[:6000]),
    "not a FITS file": holding(lambda path: b"hello"),
    "every visibility in it is flagged": lambda path: [write(path, edit=flag_all)],
    "no total intensity": lambda path: [write(path, stokes=(-7, -1, 1))],
    "Give files of one source": lambda path: [write(path.with_name("a")), write(path, header={"OBJECT": "3C273"})],
    "unknown key": manifest_with("pixels: 64"),
    "has no unit": manifest_with("compact_flux: 0.6"),
    "Set image.pixels to 93 or more": manifest_with("image: {fov: 23 mas, pixels: 16}"),
    "GB; the limits are": manifest_with("image: {fov: 20 mas, pixels: 8192}"),
    "Check the unit": manifest_with("image: {fov: 20 mas}\npath: [[0 mas, 0 mas], [8 arcsec, 0 mas]]"),
    "no file has a station ZZ": manifest_with("flags: {station: ZZ}"),
}


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_bad_input_gets_one_line(tmp_path, message):
    with pytest.raises(uvmovie.InputError, match=rf"\A.*bad\.(uvfits|yaml).*{message}.*\Z"):
        plan = prepare(BAD_INPUTS[message](tmp_path / "bad.uvfits"), tmp_path / "out")
        run_stage(plan, "ingest")
        run_stage(plan, "operators")


def test_what_a_job_refuses_reaches_the_user_as_one_line(tmp_path):
    done = cli("run", write(tmp_path / "bad.uvfits", edit=flag_all), "--out", tmp_path / "out")
    lines = [line for line in done.stderr.splitlines() if line != "Reading"]
    assert done.returncode == 1 and len(lines) == 1 and re.search("bad.uvfits: every visibility", lines[0])


def test_inspect(tmp_path):
    done = cli("inspect", write(tmp_path / "a.uvfits", offsets=(0, 2e9)), "--json", "--plot", tmp_path / "uv.png")
    (facts,) = json.loads(done.stdout)
    assert (facts["source"], facts["stations"], facts["visibilities"]) == ("M87", ["AA", "BB", "CC", "DD"], 24)
    assert (facts["frequency_hz"], facts["mjd_start"]) == pytest.approx((16e9, 58000.99), abs=1e-5)
    assert (tmp_path / "uv.png").read_bytes().startswith(b"\x89PNG")
