"""What the stages that use torch share: the work files in which models and fits pass between them."""

from pathlib import Path
from typing import Any

import torch

from uvmovie.storage import atomic


def one_thread() -> None:
    """Sums depend on how threads split them, so one thread keeps the movie the same on any number of cores."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def save(path: Path, content: Any) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        torch.save(content, file)


def load(path: Path, device: str = "cpu") -> Any:
    return torch.load(path, device, weights_only=False)
