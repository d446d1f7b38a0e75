"""What a stored run found."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from search.driver.staleness import staleness
from search.frontier import picking
from search.frontier.constraints import Periods, parse_constraint
from search.frontier.coverage import coverage_table
from search.frontier.objectives import MetricInfo, Objectives
from search.spaces.around import Around
from search.spaces.registry import BUILT_IN_SPACES, SPACES
from search.store.contents import Checks, Contents, read_contents
from search.store.tables import ours
from search.studies.reference import read_reference
from simcore.inputs.errors import InputError, shown
from simcore.metrics.fidelity import AUDIT_ADVICE, disagreement


class Results:
    """A run's contents at one moment, as tables, with its frontier."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self.directory, self.manifest = contents, contents.directory, contents.manifest
        self.experiment: dict[str, Any] = self.manifest["experiment"]
        self.metrics = {name: MetricInfo(**info) for name, info in self.manifest["metrics"].items()}
        self.objectives = Objectives([self.metrics[name] for name in self.experiment["objectives"]])
        trials = contents.trials.to_pandas()
        position = pd.Categorical(trials["search"], categories=list(self.experiment["searches"])).codes
        order = np.lexsort((trials["trial"], trials["seed"], position))
        self.evaluations: pd.DataFrame = trials.iloc[order].reset_index(drop=True)
        baselines = contents.baselines.to_pandas().set_index("baseline")
        self.baselines: pd.DataFrame = baselines.loc[[x for x in self.experiment["baselines"] if x in baselines.index]]
        self.frontier = picking.frontier_of(self.evaluations, self.objectives)
        self.set_checks(contents.checks)

    @classmethod
    def read(cls, directory: Path) -> Self:
        return cls(read_contents(directory))

    def set_checks(self, checks: Checks) -> None:
        self.validation: pd.DataFrame = checks.validation.to_pandas()
        self.fidelity, self.audit = checks.fidelity, checks.audit
        # Advice is of one number of evaluations, and no longer stands while a run is being extended.
        is_current = checks.advice is not None and checks.advice["evaluations"] == len(self.evaluations)
        self.advice = checks.advice if is_current else None
        self.mismatch = disagreement(self.fidelity, AUDIT_ADVICE if self.audit else None)
        self.groups: pd.DataFrame = checks.groups.to_pandas()
        self.tests: pd.DataFrame = pa.concat_tables([checks.validation, checks.further]).to_pandas()
        rows = self.tests[self.tests["check"] == "holdout"].drop_duplicates("policy")
        # The metrics on the held-out jobs of each policy that has been validated.
        self.held_out: dict[str, dict[str, float]] = rows.set_index("policy")[list(self.metrics)].to_dict("index")

    @property
    def errors(self) -> pd.Series:
        """Of the evaluations that failed."""
        return self.evaluations[ours("error", self.metrics)].dropna()

    @property
    def has_log(self) -> bool:
        """Whether it replayed one, and had no evaluator of its own."""
        return self.manifest["workload"] is not None

    @property
    def planned(self) -> int:
        """How many evaluations the finished run has."""
        return self.experiment["budget"] * len(self.experiment["seeds"]) * len(self.experiment["searches"])

    @property
    def main_baseline(self) -> str | None:
        """The label of the baseline that gains are told against: the first that was evaluated."""
        return next(iter(self.baselines.index[self.baselines["status"] == "ok"]), None)

    @cached_property
    def baseline(self) -> pd.Series | None:
        """The row of the main one."""
        return None if self.main_baseline is None else self.baselines.loc[self.main_baseline]

    @property
    def is_advisory(self) -> bool:
        """Whether the run searched around a site's own settings, and so ends in advice."""
        spaces = {search["space"] for search in self.experiment["searches"].values()}
        is_around = all(name in BUILT_IN_SPACES and issubclass(SPACES[name], Around) for name in spaces)
        return is_around and "workloads" not in self.experiment

    @cached_property
    def notable(self) -> dict[str, Hashable]:
        """Rows of the frontier by label, the default choice first."""
        return self._notable(self.frontier)

    @property
    def choice(self) -> pd.Series:
        return self.frontier.loc[next(iter(self.notable.values()))]

    def _notable(self, frontier: pd.DataFrame) -> dict[str, Hashable]:
        return picking.notable(frontier, self.objectives, self.safest(frontier))

    def safest(self, points: pd.DataFrame) -> Hashable | None:
        """None unless there is a limit in periods, and something gains."""
        if self.main_baseline is None or points.empty:
            return None
        goal, baselines = self.objectives.metrics[0], self.baselines.to_dict("index")
        constraints = (parse_constraint(text, self.experiment["baselines"]) for text in self.experiment["constraints"])
        limits = [one.against(baselines) for one in constraints if isinstance(one.parts, Periods)]
        return picking.safest(points, goal, baselines[self.main_baseline][goal.name], limits)

    @cached_property
    def staleness(self) -> str | None:
        """A warning, if this version would not give the stored values."""
        reason = staleness(self._contents)
        return reason and f"this run's values are out of date: {reason}"

    def coverage(self, reference: str | PathLike[str] | pd.DataFrame | None = None) -> pd.DataFrame:
        names = self.objectives.names
        points = self.frontier[names].to_numpy(float) if reference is None else read_reference(reference, names)
        return coverage_table(self.evaluations, self.objectives, points)

    def meeting(self, where: Sequence[str]) -> pd.DataFrame:
        """The feasible evaluations that meet some further limits. It is an error if there are none."""
        candidates = self.evaluations[self.evaluations["status"] == "ok"]
        if candidates.empty:
            raise InputError(f"{self.directory}: no evaluation is feasible; loosen the constraints or raise the budget")
        for text in where:
            constraint = parse_constraint(text, list(self.baselines.index))
            constraint.check_unit(self.metric(constraint.metric).unit)
            if constraint.column not in self.metrics:
                raise InputError(
                    f"{shown(text)}: this run did not measure that {constraint.parts}; "
                    "list it under `constraints`, with a loose limit if you like, and run with another --out"
                )
            metric = self.metrics[constraint.column]
            values = candidates[metric.name]
            candidates = candidates[constraint.against(self.baselines.to_dict("index")).holds(values)]
            if candidates.empty:
                found = f"{metric.name} runs from {values.min():.6g} to {values.max():.6g} among those left"
                raise InputError(f"no feasible policy meets {text!r}: {found}; loosen it")
        return candidates

    def pick(self, where: Sequence[str], best: str | None) -> pd.Series:
        """The default choice, or the best by one metric, on the frontier of the evaluations that meet `where`."""
        candidates = self.meeting(where)
        if best is None:
            frontier = picking.frontier_of(candidates, self.objectives)
            return frontier.loc[next(iter(self._notable(frontier).values()))]
        widened = Objectives(list(dict.fromkeys([*self.objectives.metrics, self.metric(best)])))
        frontier = picking.frontier_of(candidates, widened)
        return frontier.loc[picking.best_by(frontier, self.metric(best), self.objectives)]

    def metric(self, name: str) -> MetricInfo:
        if name not in self.metrics:
            raise InputError(
                f"unknown metric {shown(name)} for this run, which stored {', '.join(self.metrics)}; "
                "to have another, list it under `metrics` and run with another --out"
            )
        return self.metrics[name]
