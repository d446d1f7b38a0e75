"""The experiments that come with schedfront."""

from pathlib import Path

import search


def bundled_experiments() -> dict[str, Path]:
    """By name. A wheel holds them inside the package, and a checkout beside it."""
    package = Path(search.__file__).parent
    folder = package / "experiments" if (package / "experiments").is_dir() else package.parent / "experiments"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
