"""A stored run: what it found, its policies in the scheduler's own format, and its jobs read again from their logs."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from search.driver.recheck import staleness
from search.experiment.model import OWN_CODE_OF_REPLAYS, most_evaluations
from search.experiment.plan import Plan
from search.experiment.planning import logs_of
from search.experiment.source import load_experiment
from search.frontier import analysis
from search.frontier.analysis import coverage_table
from search.frontier.constraints import parse_constraint
from search.frontier.estimates import UNREPEATED, estimated
from search.frontier.objectives import MetricInfo, Objectives, with_error
from search.spaces.registry import end_in_a_patch
from search.store.reading import Checks, Contents, Manifest, is_noisy, read_contents
from search.store.tables import run_column
from simcore.inputs.errors import InputError, naming, shown
from simcore.metrics.fidelity import AUDIT_ADVICE, disagreement
from simcore.model.family import Configuration, Family, Patch, Terms
from simcore.model.registry import ENTRIES, all_families, family_named
from simcore.workload.readers import sheet as sheets
from simcore.workload.readers.cells import Cells

OWN_FRONTIER = "own"
Reference: TypeAlias = str | PathLike[str] | pd.DataFrame | None


def rebuilt(manifest: Manifest, label: str, overrides: Mapping[str, Any]) -> Plan:
    """Return a plan that can replay the run's policies. It has no spaces, as those may have been a user's own."""
    division = {} if "held_out" in manifest["periods"] or not manifest["workload"] else {"validation.holdout": 0}
    experiment, document = load_experiment(manifest["experiment"], {**division, **overrides}, label)
    with document.with_error_locations():
        logs = logs_of(experiment)
    metrics = {name: MetricInfo(**info) for name, info in manifest["metrics"].items()}
    constraints = [parse_constraint(text, experiment.baselines or {}) for text in experiment.constraints]
    return Plan(experiment, logs, metrics, constraints, {}, manifest["current"])


def export_formats() -> list[str]:
    return list(
        dict.fromkeys(family.configuration.format for family in all_families().values() if family.configuration)
    )


def stored_configuration(manifest: Manifest, format: str | None = None) -> Configuration:
    """Return how the scheduler of a run's family is configured. If a `format` is given, it must be that one's."""
    wanted = format or "a scheduler's configuration"
    if manifest["workload"] is None:
        raise InputError(f"an evaluator's values cannot be exported as {wanted}; take them as YAML")
    family = family_named(manifest["model"]["family"])
    if family.configuration is None or format not in (None, family.configuration.format):
        raise InputError(f"a policy of the {family.name} family cannot be exported as {wanted}; take it as YAML")
    return family.configuration


def exported(policy: Mapping[str, Any], manifest: Manifest, format: str | None = None) -> str:
    """Write a policy in the scheduler's own format, marking the lines that change the site's own settings."""
    return stored_configuration(manifest, format).write(policy, manifest.get("current"))


def patch_for(policy: Mapping[str, Any], manifest: Manifest) -> Patch:
    return stored_configuration(manifest).patch(policy, manifest.get("current"))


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
        self.is_noisy = is_noisy(self.manifest)
        # For a noisy evaluator, the columns of `points` that hold each metric's error, and the calls behind a mean.
        self.error_columns = {name: run_column(f"{name}_error", self.metrics) for name in self.metrics if self.is_noisy}
        self.calls_column = run_column("calls", self.metrics)
        self.points = self._estimates() if self.is_noisy else self.evaluations  # what frontiers are made of
        self.frontier = analysis.frontier_of(self.points, self.objectives)
        if self.is_noisy:
            self.frontier = self.frontier.drop(columns=["evaluator_seed"])
        self.set_checks(contents.checks)

    def _estimates(self) -> pd.DataFrame:
        texts, rows = self.experiment["constraints"] if len(self.evaluations) else (), self.baselines.to_dict("index")
        limits = [parse_constraint(text, self.experiment["baselines"]).against(rows) for text in texts]
        return estimated(self.evaluations, self.error_columns, self.calls_column, self.objectives, limits)

    def shown(self, point: Mapping[str, Any], name: str) -> str:
        """Write a point's value of a metric, with its error if it has one."""
        return with_error(self.metrics[name], point[name], point.get(self.error_columns.get(name, ""), 0))

    @property
    def is_generated(self) -> bool:
        """Tell whether the run's jobs came from a generator, and not from a cluster's log."""
        workload = self.manifest["workload"]
        return workload is not None and workload["format"] == "synthetic"

    @property
    def awaits_repeats(self) -> bool:
        """Tell whether a noisy evaluator has given results, of which none has yet been repeated enough to count."""
        return set(self.points["status"]) - {"failed"} == {UNREPEATED}

    @classmethod
    def read(cls, directory: Path) -> Self:
        return cls(read_contents(directory))

    def set_checks(self, checks: Checks) -> None:
        self.checks, self.validation, self.groups = checks, checks.validation.to_pandas(), checks.groups.to_pandas()
        self.fidelity, self.audit, self.stored_decision = checks.fidelity, checks.audit, checks.decision
        self.mismatch = disagreement(self.fidelity, AUDIT_ADVICE if self.audit else self.terms.if_it_misfits)
        self._groups_by_policy = self.groups.groupby("policy").indices
        # The metrics on the held-out jobs of each policy that could be replayed there.
        rows = self.checked("holdout").dropna(subset=self.objectives.names, how="all").drop_duplicates("policy")
        self.held_out: dict[str, dict[str, float]] = rows.set_index("policy")[list(self.metrics)].to_dict("index")

    def checked(self, check: str, policy: str | None = None) -> pd.DataFrame:
        """Return the validation table's rows of one kind, such as `load`, for one policy or for all."""
        rows = self.validation[self.validation[run_column("check", self.metrics)] == check]
        return rows if policy is None else rows[rows["policy"] == policy]

    def group_means(self, policy: str) -> dict[tuple[str, str], tuple[int, float]]:
        """Give the number of jobs and the mean wait under a policy of each group, such as `("user", "ann")`."""
        rows = self.groups.iloc[self._groups_by_policy.get(policy, [])]
        return dict(zip(zip(rows["by"], rows["group"]), zip(rows["jobs"].tolist(), rows["mean"].tolist())))

    @cached_property
    def family(self) -> Family | None:
        """Return the run's family if it is built in. Reading a run imports no user's code."""
        entry = ENTRIES.get(self.manifest["model"]["family"])
        return entry.load() if entry and entry.module.startswith("simcore.") else None

    @property
    def terms(self) -> Terms:
        # Only a family that brings its own settings has other words, and importing a family takes time.
        return self.family.terms if self.manifest.get("current") and self.family else Terms()

    @property
    def errors(self) -> pd.Series:
        """Return the error text of each evaluation that failed."""
        return self.evaluations[run_column("error", self.metrics)].dropna()

    @property
    def has_log(self) -> bool:
        """Tell whether the run replayed a log, rather than calling a user's own evaluator."""
        return self.manifest["workload"] is not None

    @property
    def names_own_code(self) -> bool:
        """Tell whether the experiment or a baseline names a user's code, which planning it again would import."""
        in_a_baseline = any('"function"' in policy for policy in self.baselines["policy"])
        return in_a_baseline or bool({"evaluator", *OWN_CODE_OF_REPLAYS} & self.experiment.keys())

    @property
    def planned(self) -> int:
        """Count the evaluations that the finished run has. A search that may yet stop early counts in full."""
        stops = self.manifest.get("stops", ())
        others = len(self.experiment["seeds"]) * len(self.experiment["searches"]) - len(stops)
        return sum(stop["evaluations"] for stop in stops) + others * most_evaluations(self.experiment["budget"])

    @property
    def main_baseline(self) -> str | None:
        """Return the label of the baseline that gains are measured against: the first that succeeded."""
        return next(iter(self.baselines.index[self.baselines["status"] == "ok"]), None)

    @cached_property
    def baseline(self) -> pd.Series | None:
        """Return the row of the main baseline."""
        return None if self.main_baseline is None else self.baselines.loc[self.main_baseline]

    @property
    def ends_in_patch(self) -> bool:
        """Tell whether the run searched a site's own settings, so that its answer is a small change to them."""
        spaces = [search["space"] for search in self.experiment["searches"].values()]
        return "workloads" not in self.experiment and end_in_a_patch(spaces, bool(self.manifest.get("current")))

    @cached_property
    def notable(self) -> dict[str, Hashable]:
        """Return the rows of the frontier's knee and extremes, by label."""
        return analysis.notable(self.frontier, self.objectives)

    @cached_property
    def staleness(self) -> str | None:
        """Return a warning if a result that the run stored has been corrected since, and otherwise None."""
        reason = staleness(self._contents)
        return reason and f"this run's values are out of date: {reason}"

    @cached_property
    def own_coverage(self) -> pd.DataFrame:
        """Return the coverage of each search and seed, measured against the frontier that it ended with."""
        objectives, replicates = self.objectives, self.points.groupby(["search", "seed"], sort=False)
        tables = [
            coverage_table(rows, objectives, analysis.frontier_of(rows, objectives)[objectives.names].to_numpy(float))
            for _, rows in replicates
        ]
        return pd.concat(tables, ignore_index=True) if tables else self.coverage()

    def coverage(self, reference: Reference = None, evaluations: int | None = None) -> pd.DataFrame:
        """Measure coverage against a table, each search's `own` frontier or the best found, up to so many trials."""
        if evaluations is not None:
            if evaluations < 1:
                raise InputError(f"give a number of evaluations from 1 up; got {evaluations}")
            return self.coverage(reference).loc[lambda table: table["evaluations"] <= evaluations]
        if isinstance(reference, str) and reference == OWN_FRONTIER:
            return self.own_coverage
        names = self.objectives.names
        points = self.frontier[names].to_numpy(float) if reference is None else _read_reference(reference, names)
        return coverage_table(self.points, self.objectives, points)

    def meeting(self, where: Sequence[str]) -> pd.DataFrame:
        """Return the feasible evaluations that meet some further limits, or raise an input error if there are none."""
        candidates = self.points[self.points["status"] == "ok"]
        if candidates.empty:
            raise self.nothing_feasible()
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

    def nothing_feasible(self) -> InputError:
        if self.awaits_repeats:
            return InputError(f"{self.directory}: no point has been repeated yet; let the run go on, or resume it")
        return InputError(f"{self.directory}: no evaluation is feasible; loosen the constraints or raise the budget")

    def metric(self, name: str) -> MetricInfo:
        if name not in self.metrics:
            raise InputError(
                f"unknown metric {shown(name)} for this run, which stored {', '.join(self.metrics)}; "
                "to have another, list it under `metrics` and run with another --out"
            )
        return self.metrics[name]


def _read_reference(source: sheets.Source, objectives: list[str]) -> np.ndarray:
    """Read a user's reference frontier, which is a table with a column for each objective."""
    keys = [sheets.column_key(name) for name in objectives]
    with naming(source):
        sheet = sheets.load(source, keys)
        if sheet.cells.empty or not all(key in sheet for key in keys):
            raise InputError(f"a reference frontier is a table of points with the columns {', '.join(objectives)}")
        cells = Cells(sheet, keys)
        columns = [cells.numbers(key, 1e300) for key in keys]
        for key, values in zip(keys, columns):
            sheet.refuse(sheet[key], np.isnan(values), "is missing; fill it in or remove the row")
    return np.column_stack(columns)
