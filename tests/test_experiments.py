"""`uvmovie experiment`, at a sliver of its effort. docs/inverse.md has the figures at full effort."""

import json
import subprocess
import sys
from functools import cache, partial

import numpy as np
import pytest
import torch
from PIL import Image

from conftest import cli, contents
from uvmovie import api
from uvmovie.errors import InputError
from uvmovie.experiments import baselines, blackhole, conditions, equivariant, images, phase, scoring, selection
from uvmovie.experiments.runner import Job, run_experiment
from uvmovie.simulation import demo

digits = cache(images.digits)


def test_scores_are_those_of_their_definitions():
    truth = torch.zeros(2, 4, 4)
    assert scoring.psnr(truth, truth + torch.tensor([0.1, 0.01])[:, None, None]) == (20 + 40) / 2
    assert scoring.snr_sigma(truth + 3, 20) == pytest.approx(0.3)
    image = torch.rand(1, 6, 6, generator=torch.Generator().manual_seed(0))
    assert torch.equal(phase.aligned(image, image.flip(1, 2).roll((1, -2), (1, 2))), image)


def test_inpainting_needs_the_group_for_the_gaps_and_sure_for_the_noise(tmp_path):
    run_experiment("inpainting", Job(tmp_path, effort=0.1))
    scores = json.loads((tmp_path / "results.json").read_text())["psnr"]
    assert scores["consistency alone"] == pytest.approx(scores["pseudo-inverse"], abs=0.2)
    assert scores["supervised"] + 2 > scores["Robust EI"] > scores["EI"] + 3 > scores["pseudo-inverse"] + 5
    assert Image.open(tmp_path / "figure.png").width > 800


@pytest.mark.parametrize(("name", "effort"), [("mri", 0.04), ("ct", 0.05)])
def test_equivariance_teaches_what_consistency_cannot(name, effort, tmp_path):
    scores = run_experiment(name, Job(tmp_path, effort=effort))["psnr"]
    assert scores["consistency alone"] == pytest.approx(scores["pseudo-inverse"], abs=0.2)
    assert scores["supervised"] > scores["EI"] > scores["pseudo-inverse"] + 0.8 > 24
    assert scores["Robust EI"] > scores["pseudo-inverse"] + 0.2


def test_robust_ei_gains_on_ei_as_the_noise_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(equivariant, "NOISE_LEVELS", (0.01, 0.2))
    scores = {k: np.array(v) for k, v in run_experiment("mri-noise", Job(tmp_path, effort=0.03))["psnr"].items()}
    quiet, noisy = scores["Robust EI"] - scores["EI"]
    assert noisy > max(quiet, 0) + 0.4 and np.diff(scores["pseudo-inverse"]) < -2
    assert (scores["supervised"] > scores["Robust EI"]).all()


def test_conditions_give_the_published_verdicts(tmp_path, monkeypatch):
    for name, size in {"PIXELS": 16, "VIEWS": 3, "REACH": 2}.items():
        monkeypatch.setattr(conditions, name, size)
    results = run_experiment("conditions", Job(tmp_path))
    assert {pair: (one["equivariant"], one["learnable"]) for pair, one in results.items() if "," in pair} == {
        "MRI, shifts": (True, False),
        "MRI, rotations": (False, True),
        "CT, shifts": (True, False),
        "CT, rotations": (False, True),
        "inpainting, shifts": (False, True),
    }


def test_the_right_generator_wins(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "digits", lambda: digits()[[0, 1, 4]])
    monkeypatch.setattr(selection, "ROWS", 3)
    monkeypatch.setattr(selection, "EACH", 2)
    results = run_experiment("model-selection", Job(tmp_path, effort=0.2))
    for name in ("denoising", "phase retrieval"):
        assert np.argmin(results[name]["minus_elbo_proxy"], 1).tolist() == [0, 1, 2] and results[name]["rate"] > 0.8
    assert results["correct"] == results["total"] == 6


def test_magnitudes_tell_each_image_from_the_mean_of_all(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "digits", digits)
    monkeypatch.setattr(phase, "COUNT", 20)
    scores = run_experiment("phase-retrieval", Job(tmp_path, effort=0.1))["psnr"]
    assert scores["Gaussian"] > scores["true mean"] + 8 and scores["Fourier, aligned"] > scores["true mean"] + 1


def test_denoising_a_folder_of_your_own(tmp_path, monkeypatch):
    monkeypatch.setattr(baselines, "DIP_RATES", (3e-3,))
    monkeypatch.setattr(baselines, "GAN_BATCH", 4)
    (tmp_path / "in").mkdir()
    rows, columns = np.indices((25, 25))
    truth = np.array([np.exp(-((rows - 10 - k / 3) ** 2 + (columns - 12) ** 2) / 50) for k in range(4)])
    for k, image in enumerate(truth):
        Image.fromarray(np.uint8(255 * image.round(3))).save(tmp_path / f"in/picture {k}.PNG")
    results = run_experiment("denoising", Job(tmp_path / "out", tmp_path / "in", effort=0.12))["your images"]
    scores = results["psnr"]
    assert results["count"] == 4 and scores["noisy"] == pytest.approx(15 - 10 * np.log10(np.mean(truth**2)), abs=0.3)
    for method in ("TV-RML", "DIP, stopped early", "shared generator", "with a residual"):
        assert scores[method] > scores["noisy"] + 4, method
    assert scores["AmbientGAN"] > scores["noisy"] - 3

    before = contents(tmp_path / "out")
    (tmp_path / "in/broken.png").write_text("not a picture")
    with pytest.raises(InputError, match="broken.png: it cannot be read"):
        run_experiment("denoising", Job(tmp_path / "out", tmp_path / "in"))
    with pytest.raises(InputError, match="another kind"):
        run_experiment("conditions", Job(tmp_path / "out"))
    assert contents(tmp_path / "out") == before


def test_the_black_hole_is_sharper_than_the_array(tmp_path, monkeypatch):
    """With four frames and the quick preset, in place of sixty and the published recipe."""
    monkeypatch.setattr(demo, "FRAMES", 4)
    monkeypatch.setattr(demo, "execute", partial(api.execute, quiet=True, fork=True))
    monkeypatch.setattr(blackhole, "run_demo", lambda out, preset, *rest: demo.run_demo(out, "quick", *rest))
    scores = run_experiment("black-hole", Job(tmp_path))
    assert scores["psnr"] > scores["target_psnr"] > 20
    assert {"figure.png", "results.json", "run/demo.png", "run/simulation/truth.h5"} <= set(contents(tmp_path))


def test_an_unknown_name_lists_the_known(tmp_path):
    done = cli("experiment", "mnist", "--out", tmp_path / "out")
    assert done.returncode == 1 and "model-selection" in done.stderr and not (tmp_path / "out").exists()


def test_the_pipeline_imports_no_experiment():
    code = "import sys, uvmovie.cli, uvmovie.workflow.fitting, uvmovie.workflow.combining; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch" in loaded
    assert not [name for name in loaded if name.startswith(("uvmovie.experiments", "zuko", "mlxtend"))]
