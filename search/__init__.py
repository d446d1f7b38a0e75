"""Searching scheduler configurations for their Pareto frontier, and reading what a search stored."""

from typing import TYPE_CHECKING

from simcore.lazy import lazy_exports

if TYPE_CHECKING:
    from search.driver import run
    from search.errors import RunError
    from search.plugins import register
    from search.results import Run, open_run
    from search.samplers.base import Sampler
    from search.spaces.base import Choice, Range, Space

__all__ = ["Choice", "Range", "Run", "RunError", "Sampler", "Space", "open_run", "register", "run"]

__getattr__ = lazy_exports(
    __name__,
    {
        "search.driver": ["run"],
        "search.errors": ["RunError"],
        "search.plugins": ["register"],
        "search.results": ["Run", "open_run"],
        "search.samplers.base": ["Sampler"],
        "search.spaces.base": ["Choice", "Range", "Space"],
    },
)


def __dir__() -> list[str]:
    return __all__
