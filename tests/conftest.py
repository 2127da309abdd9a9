import os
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
