"""A stored run, finished or not."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from search.store.manifest import read_manifest
from search.store.snapshot import Snapshot


class Run:
    """A run directory. Each call reads what is stored then, so a run in progress can be watched."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        read_manifest(self.path)

    def __repr__(self) -> str:
        return f"<Run in {self.path}>"

    @property
    def manifest(self) -> dict[str, Any]:
        """The format version, the resolved experiment, the workload's hash and summary, and library versions."""
        return read_manifest(self.path)

    def evaluations(self) -> pd.DataFrame:
        """Every trial, in order of search, seed and trial."""
        return Snapshot(self.path).evaluations

    def baselines(self) -> pd.DataFrame:
        """A row for each baseline, with its label in `baseline`."""
        return Snapshot(self.path).baselines.reset_index()

    def frontier(self) -> pd.DataFrame:
        """The feasible evaluations that no other beats, best in the first objective first."""
        return Snapshot(self.path).frontier

    def coverage(self, reference: str | PathLike[str] | pd.DataFrame | None = None) -> pd.DataFrame:
        """`coverage`, `hypervolume`, `epsilon` and `igd_plus` for each search, seed and number of evaluations.

        They are measured against the best frontier found, or a table with a column for each objective.
        """
        return Snapshot(self.path).coverage(reference)

    def pick(self, where: str | Sequence[str] = (), best: str | None = None) -> dict[str, Any]:
        """One policy: the knee, or the best by the metric `best`, among those that meet `where`."""
        return json.loads(Snapshot(self.path).pick([where] if isinstance(where, str) else where, best)["policy"])

    def slurm_conf(self, policy: Mapping[str, Any]) -> str:
        """The lines of `slurm.conf` that set a policy from `pick`, marked where they change the site's own."""
        from search.frontier.export import as_slurm_conf

        return as_slurm_conf(policy, self.manifest)

    def validation(self) -> pd.DataFrame:
        """The metrics of frontier policies and baselines under each `check`, such as `holdout` or `load`."""
        return Snapshot(self.path).validation

    def report(self, figures: str | PathLike[str] | None = None) -> Path:
        """Write `report.html` in the run's directory and return its path. Plots also go to `figures` as PDF and PNG."""
        from search.report.page import write_report  # plotting libraries are slow to import

        return write_report(Snapshot(self.path), None if figures is None else Path(figures))


def open_run(path: str | PathLike[str]) -> Run:
    """Open a run directory, finished or not."""
    return Run(path)
