"""Exports that load on first use, so that `--help` pays for no numerical library."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(package: str, modules: dict[str, list[str]], parts: tuple[str, ...] = ()) -> Callable[[str], Any]:
    """A package's `__getattr__`: it finds each name in the module that lists it, and imports the public `parts`."""
    homes = {name: module for module, names in modules.items() for name in names}

    def find(name: str) -> Any:
        if name in parts:
            return import_module(f"{package}.{name}")
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name]), name)

    return find
