"""`uvmovie experiment`, at a sliver of its effort. docs/inverse.md has the figures at full effort."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from conftest import cli
from uvmovie.errors import InputError
from uvmovie.experiments.runner import Job, run_experiment

METHODS = ["pseudo-inverse", "consistency alone", "EI", "Robust EI", "supervised"]


def test_inpainting_from_the_command_line(tmp_path):
    assert cli("experiment", "inpainting", "--out", tmp_path, "--effort", 0.2).returncode == 0
    scores = json.loads((tmp_path / "results.json").read_text())["psnr"]
    assert scores["Robust EI"] > scores["EI"] + 2 > scores["pseudo-inverse"] + 4
    assert Image.open(tmp_path / "figure.png").width > 800


@pytest.mark.parametrize("name", ["mri", "mri-noise", "ct"])
def test_five_methods_are_scored(name, tmp_path):
    scores = run_experiment(name, Job(tmp_path, effort=0.002))["psnr"]
    assert list(scores) == METHODS and (np.array(list(scores.values())) > 12).all()


def test_model_selection_counts_its_table(tmp_path):
    results = run_experiment("model-selection", Job(tmp_path, effort=0.02))
    tables = np.array([results[name]["minus_elbo_proxy"] for name in ("denoising", "phase retrieval")])
    assert tables.shape == (2, 5, 10) and results["total"] == 10
    assert results["correct"] == (tables.argmin(2) == np.arange(5)).sum()


@pytest.mark.parametrize("name", ["denoising", "phase-retrieval"])
def test_a_folder_of_your_own(name, tmp_path):
    (tmp_path / "in").mkdir()
    for k in range(5):
        Image.effect_mandelbrot((40, 30), (-2, -1 - k / 9, 1, 1), 30).save(tmp_path / f"in/picture {k}.PNG")
    results = run_experiment(name, Job(tmp_path / "out", tmp_path / "in", effort=0.005))
    assert results.get("your images", results)["count"] == 5
    (tmp_path / "in/broken.png").write_text("not a picture")
    with pytest.raises(InputError, match="broken.png: it cannot be read"):
        run_experiment(name, Job(tmp_path / "out", tmp_path / "in"))


def test_an_unknown_name_lists_the_known(tmp_path):
    done = cli("experiment", "mnist", "--out", tmp_path / "out")
    assert done.returncode == 1 and "model-selection" in done.stderr and not (tmp_path / "out").exists()


def test_the_pipeline_imports_no_experiment():
    code = "import sys, uvmovie.cli, uvmovie.workflow.fitting, uvmovie.workflow.combining; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "uvmovie.inference.member" in loaded
    assert not [name for name in loaded if name.startswith(("uvmovie.experiments", "zuko", "skimage", "mlxtend"))]
