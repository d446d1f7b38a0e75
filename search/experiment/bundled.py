"""The experiments that come with schedfront."""

from pathlib import Path


def bundled_experiments() -> dict[str, Path]:
    """By name. A wheel holds them inside the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    folder = package / "experiments" if (package / "experiments").is_dir() else package.parent / "experiments"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
