"""Searching scheduler configurations for their Pareto frontier, and reading what a search stored."""

from typing import TYPE_CHECKING

from simcore.lazy import lazy_exports

if TYPE_CHECKING:
    from search.driver import run
    from search.results import Run, open_run

__all__ = ["Run", "open_run", "run"]

__getattr__ = lazy_exports({"search.driver": ["run"], "search.results": ["Run", "open_run"]})
