"""Exports that load on first use, so that `--help` pays for no numerical library."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(modules: dict[str, list[str]]) -> Callable[[str], Any]:
    """A module-level `__getattr__` that finds each name in the module that lists it."""
    homes = {name: module for module, names in modules.items() for name in names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(name)
        return getattr(import_module(homes[name]), name)

    return find
