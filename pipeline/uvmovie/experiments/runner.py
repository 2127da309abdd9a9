"""`uvmovie experiment`: running one by name, and writing its figure and results."""

import time
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from uvmovie import __version__
from uvmovie.errors import InputError
from uvmovie.storage import write_json
from uvmovie.workflow.folder import Folder

HOMES = {
    "model-selection": "selection",
    "denoising": "denoising",
    "phase-retrieval": "phase",
    "black-hole": "blackhole",
    "conditions": "conditions",
    **dict.fromkeys(("mri", "mri-noise", "inpainting", "ct"), "equivariant"),
}
OWN_IMAGES = ("model-selection", "black-hole", "conditions")


@dataclass(frozen=True)
class Job:
    """`images` is the user's folder or file, and `effort` multiplies every number of training steps."""

    out: Path
    images: Path | None = None
    published: bool = False
    effort: float = 1.0
    seed: int = 0

    def steps(self, default: int, published: int) -> int:
        return max(2, round(self.effort * (published if self.published else default)))


def run_experiment(name: str, job: Job) -> dict[str, Any]:
    if name not in HOMES:
        raise InputError(f"There is no experiment {name!r}. Choose from {', '.join(HOMES)}.")
    if job.images is not None and name in OWN_IMAGES:
        raise InputError(f"The experiment {name} brings its own images. Leave out --images.")
    from uvmovie.solvers.elbo import seeded

    start = time.perf_counter()
    folder = Folder(job.out, f"{name}-experiment", [job.images] if job.images else [])
    with folder.replacing() as scratch, seeded(job.seed):
        job = replace(job, out=scratch)
        try:
            results = getattr(import_module(f"uvmovie.experiments.{HOMES[name]}"), name.replace("-", "_"))(job)
        except ModuleNotFoundError as error:
            raise InputError(
                f"{error.name} is missing. Install uvmovie with its extra: pip install '.[experiments]'."
            ) from None
        results |= {"experiment": name, "images": str(job.images or "from packages"), "published_size": job.published}
        results |= {"effort": job.effort, "seed": job.seed, "version": __version__}
        write_json(job.out / "results.json", results | {"seconds": round(time.perf_counter() - start, 1)})
    return results
