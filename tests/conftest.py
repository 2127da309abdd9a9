import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


def cli(*arguments, **options):
    command = [sys.executable, "-m", "uvmovie", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@pytest.fixture(scope="session")
def shared():
    if not (ROOT.parent / "shared/data").is_dir():
        pytest.skip("needs the public data in ../shared")
    return ROOT.parent / "shared"


@pytest.fixture(scope="session")
def ehtim():
    import ehtim

    return ehtim


@pytest.fixture(scope="session")
def small_campaign(tmp_path_factory):
    """The manifest of three calibrated epochs."""
    import uvmovie

    return uvmovie.simulate("hotspot", tmp_path_factory.mktemp("small"), frames=3, gains=0)


def quick(inputs, out, settings=None, **options):
    """`uvmovie run --preset quick`, from a fork of this process, so that no library is imported again."""
    import snakemake.cli  # noqa: F401
    import torch

    from uvmovie.api import execute
    from uvmovie.workflow import combining, drawing, fitting, reading  # noqa: F401
    from uvmovie.workflow.batch import plan_batch
    from uvmovie.workflow.plan import Request

    torch.set_flush_denormal(False)
    batch = plan_batch(inputs, out, Request.of_options("quick", **options), settings or {})
    execute([batch], quiet=True, fork=True)
    return batch


def contents(folder):
    """The digest of each file that users see."""
    from uvmovie.storage import files_under, sha256

    return {name: sha256(path) for name, path in files_under(folder).items() if not re.search(r"(^|/)(\.|work/)", name)}


@pytest.fixture(scope="session")
def finished(small_campaign, tmp_path_factory):
    """The folder of a quick run of `small_campaign`, from the command line. Leave it as it is."""
    out = tmp_path_factory.mktemp("finished")
    done = cli("run", small_campaign, "--out", out, "--preset", "quick")
    assert done.returncode == 0, done.stderr
    return out


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / 'the "out" {x} folder', symlinks=True)
