"""A run directory, read whole."""

import json
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from search.experiment.constraints import parse_constraint
from search.frontier import picking
from search.frontier.coverage import coverage_table
from search.frontier.objectives import MetricInfo, Objectives
from search.frontier.reference import read_reference
from search.store import files
from search.store.manifest import read_manifest
from simcore.errors import InputError, shown
from simcore.fidelity import Fidelity


class Snapshot:
    """Everything in a run directory at one moment."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.manifest = read_manifest(directory)
        self.experiment: dict[str, Any] = self.manifest["experiment"]
        self.metrics = {name: MetricInfo(**info) for name, info in self.manifest["metrics"].items()}
        self.objectives = Objectives([self.metrics[name] for name in self.experiment["objectives"]])
        trials = files.read_trials(directory, list(self.metrics)).to_pandas()
        position = pd.Categorical(trials["search"], categories=list(self.experiment["searches"])).codes
        order = np.lexsort((trials["trial"], trials["seed"], position))
        self.evaluations: pd.DataFrame = trials.iloc[order].reset_index(drop=True)
        baselines = files.read_baselines(directory, list(self.metrics)).to_pandas().set_index("baseline")
        self.baselines: pd.DataFrame = baselines.loc[[x for x in self.experiment["baselines"] if x in baselines.index]]
        self.validation: pd.DataFrame = files.read_validation(directory, list(self.metrics)).to_pandas()
        self.frontier = picking.frontier_of(self.evaluations, self.objectives)

    @property
    def planned(self) -> int:
        """How many evaluations the finished run has."""
        return self.experiment["budget"] * len(self.experiment["seeds"]) * len(self.experiment["searches"])

    @property
    def main_baseline(self) -> str | None:
        """The label of the baseline that gains are told against: the first that was evaluated."""
        return next(iter(self.baselines.index[self.baselines["status"] == "ok"]), None)

    @property
    def knee(self) -> pd.Series:
        return self.frontier.loc[picking.knee(self.frontier, self.objectives)]

    @cached_property
    def held_out(self) -> dict[str, dict[str, float]]:
        """The metrics on the held-out jobs of each policy that has been validated."""
        rows = self.validation[self.validation["check"] == "holdout"].drop_duplicates("policy")
        return rows.set_index("policy")[list(self.metrics)].to_dict("index")

    @cached_property
    def fidelity(self) -> Fidelity:
        """The main baseline's replayed waits beside the recorded ones; empty if the log has none."""
        path = self.directory / files.FIDELITY
        try:
            return json.loads(path.read_bytes()) if path.exists() else []
        except ValueError:
            raise InputError(f"{path}: is damaged; remove it and {files.VALIDATION}, and run again") from None

    def coverage(self, reference: str | PathLike[str] | pd.DataFrame | None = None) -> pd.DataFrame:
        names = self.objectives.names
        points = self.frontier[names].to_numpy(float) if reference is None else read_reference(reference, names)
        return coverage_table(self.evaluations, self.objectives, points)

    def pick(self, where: Sequence[str], best: str | None) -> pd.Series:
        """The knee, or the best by one metric, on the frontier of the evaluations that meet `where`."""
        candidates = self.evaluations[self.evaluations["status"] == "ok"]
        if candidates.empty:
            raise InputError(f"{self.directory}: no evaluation is feasible; loosen the constraints or raise the budget")
        for text in where:
            constraint = parse_constraint(text, list(self.baselines.index))
            metric = self._metric(constraint.metric)
            constraint.check_unit(metric.unit)
            values = candidates[metric.name]
            candidates = candidates[constraint.against(self.baselines.to_dict("index")).holds(values)]
            if candidates.empty:
                found = f"{metric.name} runs from {values.min():.6g} to {values.max():.6g} among those left"
                raise InputError(f"no feasible policy meets {text!r}: {found}; loosen it")
        if best is None:
            frontier = picking.frontier_of(candidates, self.objectives)
            return frontier.loc[picking.knee(frontier, self.objectives)]
        widened = Objectives(list(dict.fromkeys([*self.objectives.metrics, self._metric(best)])))
        frontier = picking.frontier_of(candidates, widened)
        return frontier.loc[picking.best_by(frontier, self._metric(best), self.objectives)]

    def _metric(self, name: str) -> MetricInfo:
        if name not in self.metrics:
            raise InputError(
                f"unknown metric {shown(name)} for this run, which stored {', '.join(self.metrics)}; "
                "to have another, list it under `metrics` and run with another --out"
            )
        return self.metrics[name]
