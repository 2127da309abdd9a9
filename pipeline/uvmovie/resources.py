"""Files that ship with the package: inside it in a wheel, and at the root in a checkout."""

from pathlib import Path


def shipped(name: str) -> Path:
    package = Path(__file__).parent
    return package / name if (package / name).exists() else package.parents[1] / name
