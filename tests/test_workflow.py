import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import uvmovie
from conftest import ROOT, cli
from uvmovie.storage import sha256
from uvmovie.workflow.folder import locked
from writer import write

PRODUCTS = ["movie.h5", "movie.mp4", "report.html", "spacetime.png", "ring.csv", "fit.json", "frames/frame_0002.fits"]


def quick(manifest, out, *options):
    done = cli("run", manifest, "--out", out, "--preset", "quick", *options)
    assert done.returncode == 0, done.stderr
    return uvmovie.open(out).read("I")


def stamps(folder, pattern="*"):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob(pattern) if path.is_file()}


def changed(before, after):
    return {name for name in after if before.get(name) != after[name]}


@pytest.fixture(scope="module")
def reference(small_campaign, tmp_path_factory):
    out = tmp_path_factory.mktemp("reference")
    return out, quick(small_campaign, out)


@pytest.fixture
def copies(small_campaign, reference, tmp_path):
    data, out = tmp_path / "it's {a} $data", tmp_path / 'the "out" {x} folder'
    return shutil.copytree(small_campaign.parent, data) / "campaign.yaml", shutil.copytree(reference[0], out)


def test_running_again_redoes_only_what_changed(copies, reference):
    manifest, out = copies
    quick(manifest, out)
    before, epochs = stamps(out), stamps(out / "work/epochs")
    quick(manifest, out)
    assert not changed(before, stamps(out))

    (out / "movie.mp4").unlink()
    (out / "frames/mine.txt").write_text("mine")
    quick(manifest, out)
    assert changed(before, stamps(out)) == {"movie.mp4"} and (out / "frames/mine.txt").exists()

    before = stamps(out)
    manifest.write_text(manifest.read_text() + "name: another\n")
    quick(manifest, out)
    assert changed(before, stamps(out)) == {"report.html", "spacetime.png", "ring.csv", "measurements.json"}

    # Other content under the same name, size and date.
    path = manifest.with_name("epoch0001.uvfits")
    status, original = path.stat(), path.read_bytes()
    shutil.copy(uvmovie.simulate("disk", out.parent / "other", frames=3, gains=0).with_name(path.name), path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not np.allclose(quick(manifest, out), reference[1], atol=1e-4)
    assert len(changed(epochs, stamps(out / "work/epochs"))) == 1

    path.write_bytes(original)
    np.testing.assert_array_equal(quick(manifest, out), reference[1])


def test_snakemake_resumes_to_the_same_movie_and_leaves_the_inputs_alone(small_campaign, reference, tmp_path):
    before = {path: sha256(path) for path in small_campaign.parent.glob("*.*")}
    relative = os.path.relpath(small_campaign, tmp_path)
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", "--cores", "2", "--configfile", relative]
    command += ["--config", "out=out", "preset=quick"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL, start_new_session=True) as killed:
        while not (tmp_path / "out/work/progress/fit-0").exists() and killed.poll() is None:
            time.sleep(0.01)
        with pytest.raises(uvmovie.InputError, match="another run"), locked(tmp_path / "out"):
            pass
        os.killpg(killed.pid, signal.SIGKILL)
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    np.testing.assert_array_equal(uvmovie.open(tmp_path / "out").read("I"), reference[1])
    assert before == {path: sha256(path) for path in before}


def test_killed_at_ten_points_it_resumes_to_the_same_movie(small_campaign, reference, tmp_path):
    command = [sys.executable, "-m", "uvmovie", "run", small_campaign, "--out", tmp_path, "--preset", "quick"]
    points = [".uvmovie", "work/snakemake.log", "work/progress/ingest", "work/epochs/*.h5", "work/progress/operators"]
    points += ["work/progress/fit-0", "work/progress/combine", "movie.h5", "frames/*.png", "dirty/*.png"]
    for point in points:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            while not any(tmp_path.glob(point)) and process.poll() is None:
                time.sleep(0.005)
            process.kill()
            assert process.wait() == -signal.SIGKILL, (point, process.stderr.read())
    np.testing.assert_array_equal(quick(small_campaign, tmp_path), reference[1])
    assert all((tmp_path / name).exists() for name in PRODUCTS)


def test_a_fit_resumes_from_its_checkpoint(small_campaign, reference, tmp_path, monkeypatch):
    from uvmovie.api import prepare
    from uvmovie.workflow import fitting
    from uvmovie.workflow.stages import run_stage

    plan, shares = prepare(small_campaign, tmp_path, preset="quick"), []
    run_stage(plan, "ingest")
    run_stage(plan, "operators")
    monkeypatch.setattr(fitting, "CHECKPOINT_INTERVAL_S", 0)
    with pytest.raises(ZeroDivisionError):
        fitting.fit(plan, lambda share: 1 / (share < 0.7), 0)
    fitting.fit(plan, shares.append, 0)
    assert shares[0] >= 0.7
    np.testing.assert_array_equal(quick(small_campaign, tmp_path), reference[1])


def test_a_disk_that_takes_no_more_damages_nothing(copies, reference):
    manifest, out = copies
    before = {name: sha256(out / name) for name in PRODUCTS}

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    failed = cli("run", manifest, "--out", out, "--preset", "quick", "--seed", "1", preexec_fn=small_files)
    assert failed.returncode and "Traceback" not in failed.stderr
    assert before == {name: sha256(out / name) for name in PRODUCTS}
    assert not np.array_equal(quick(manifest, out, "--seed", "1"), reference[1])


def test_a_second_run_into_the_same_folder_is_turned_away(copies):
    manifest, out = copies
    with locked(out):
        second = cli("run", manifest, "--out", out)
    assert second.returncode and "another run" in second.stderr


def test_bare_files_get_a_manifest_that_repeats_the_run_and_is_never_overwritten_once_edited(small_campaign, tmp_path):
    files = sorted(small_campaign.parent.glob("*.uvfits"))
    result = uvmovie.run(files, tmp_path / "a", preset="quick", quiet=True)
    written = tmp_path / "a/campaign.yaml"
    assert uvmovie.compare(small_campaign.parent, result)["correlation"] > 0.95
    np.testing.assert_array_equal(quick(written, tmp_path / "b"), result.read("I"))
    written.write_text("# mine")
    uvmovie.run(files, tmp_path / "a", preset="quick", quiet=True)
    assert written.read_text() == "# mine"


def test_ehtim_observations_in_and_a_movie_out(small_campaign, reference, ehtim, tmp_path):
    observations = [ehtim.obsdata.load_uvfits(str(path)) for path in small_campaign.parent.glob("*.uvfits")]
    settings = {"calibration": "calibrated", "image": {"fov": "160 uas", "pixels": 64}}
    movie = uvmovie.run(observations, tmp_path, preset="quick", settings=settings, quiet=True).to_ehtim()
    assert np.corrcoef(np.ravel(movie.frames), reference[1].ravel())[0, 1] > 0.99


def test_a_survey_on_dask_outlives_a_killed_worker(small_campaign, reference, tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    from distributed import Client, LocalCluster

    variants = {"plain": {}, "noisy": {"systematic_noise": "5%"}}
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client, ThreadPoolExecutor() as pool:
        pids = client.run(os.getpid)
        survey = pool.submit(
            uvmovie.survey, small_campaign, tmp_path, variants, preset="quick", client=client, quiet=True
        )
        while not survey.done() and not any(tmp_path.glob("*/work/progress/fit-0")):
            time.sleep(0.01)
        os.kill(pids[next(worker for worker, tasks in client.processing().items() if tasks)], signal.SIGKILL)
        results = survey.result()
    np.testing.assert_array_equal(results["plain"].read("I"), reference[1])
    assert results["noisy"].checks["systematic_noise"] == 0.05
    assert "rule fit" not in (tmp_path / "plain/work/snakemake.log").read_text()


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
    "not a whole FITS file": holding(lambda path: b"hello"),
    "every visibility in it is flagged": lambda path: [write(path, edit=flag_all)],
    "no total intensity": lambda path: [write(path, stokes=(-7, -1, 1))],
    "Give files of one source": lambda path: [write(path.with_name("a")), write(path, header={"OBJECT": "3C273"})],
    "unknown key": manifest_with("pixels: 64"),
    "has no unit": manifest_with("compact_flux: 0.6"),
    "Set image.pixels to 93 or more": manifest_with("image: {fov: 23 mas, pixels: 16}"),
    "GB; the limits are": manifest_with("image: {fov: 20 mas, pixels: 8192}"),
    "no file has a station ZZ": manifest_with("flags: {station: ZZ}"),
}


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_bad_input_gets_one_line(tmp_path, message):
    import re

    done = cli("run", *BAD_INPUTS[message](tmp_path / "bad.uvfits"), "--out", tmp_path / "out")
    lines = [line for line in done.stderr.splitlines() if line not in ("Reading", "Operators")]
    assert done.returncode == 1 and len(lines) == 1
    assert re.search(rf"bad\.(uvfits|yaml).*{message}", lines[0])


def test_a_folder_of_other_things_is_left_alone(small_campaign, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    done = cli("run", small_campaign, "--out", tmp_path)
    assert done.returncode and "holds other things" in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("report.html", "mine")]


def test_inspect(tmp_path):
    done = cli("inspect", write(tmp_path / "a.uvfits", offsets=(0, 2e9)), "--json", "--plot", tmp_path / "uv.png")
    (facts,) = json.loads(done.stdout)
    assert (facts["source"], facts["stations"], facts["visibilities"]) == ("M87", ["AA", "BB", "CC", "DD"], 24)
    assert (facts["frequency_hz"], facts["mjd_start"]) == pytest.approx((16e9, 58000.99), abs=1e-5)
    assert (tmp_path / "uv.png").read_bytes().startswith(b"\x89PNG")
