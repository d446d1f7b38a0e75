"""Replaying a workload under policies, and measuring the result."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from simcore.inputs.errors import InputError, at, counted
from simcore.inputs.html import summary_html
from simcore.inputs.limits import UNLIMITED
from simcore.inputs.times import format_duration
from simcore.metrics.fidelity import Fidelity, fidelity
from simcore.metrics.measures import Metric, unfinished_in_words, wait
from simcore.model.own_policy import OwnPolicy
from simcore.model.scenario import Scenario
from simcore.model.settings import ClusterLike, Policy, PolicyLike
from simcore.workload.table import Workload
from simcore.workload.transforms import SHAKE_SECONDS, with_jitter


class Schedule:
    """One replay: `jobs` says when each job ran, and `metric` measures it."""

    def __init__(self, scenario: Scenario, policy: Policy, playouts: bool) -> None:
        self._scenario, self._policy, self._has_playouts = scenario, policy, playouts
        self._replay = scenario.simulator.replay(policy, playouts, UNLIMITED)

    def __repr__(self) -> str:
        return f"<Schedule of {counted(len(self._scenario.workload), 'job[s]')} under {self._policy.policy}>"

    def _repr_html_(self) -> str:
        """Show the policy in words, the usual metrics that need no further replay, and the first jobs."""
        family, rows = self._scenario.family, []
        for name in family.summary:
            with suppress(InputError):  # this workload or cluster lacks what it measures
                quantity = self._scenario.metric(name).quantity
                if self._has_playouts or not quantity.needs_playouts:
                    value = self.metric(name)
                    is_time = quantity.unit == "s" and np.isfinite(value)
                    rows.append((name, format_duration(value) if is_time else f"{value:.4g} {quantity.unit}"))
        words = " ".join(family.in_words(self._policy)) if family.in_words else ""
        tables = {"Metrics": pd.DataFrame(rows, columns=["metric", "value"]), "The first jobs": self.jobs.head()}
        return summary_html(repr(self).strip("<>"), [words, *(f"Note: {one}." for one in self.notices)], tables)

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """Return each job's `job_id`, `submit`, `start` and `end`.

        GPU policies add `predicted_end`, and for rigid or guessed jobs its range, `predicted_low` to `predicted_high`.
        A policy of your own adds them once a metric such as `pred_error.avg` has been measured. A site adds more
        columns.
        """
        replay = self._replay
        if self._scenario.family.job_table:
            return pd.DataFrame(self._scenario.family.job_table(replay))
        columns = {name: replay.workload[name] for name in ("job_id", "submit")}
        return pd.DataFrame({**columns, "start": replay.start, "end": replay.end})

    @property
    def dropped(self) -> dict[str, int]:
        """Count, by reason, the jobs that were left out in reading or because they cannot fit the cluster."""
        return dict(self._scenario.workload.dropped)

    @property
    def notices(self) -> tuple[str, ...]:
        """List what was assumed or changed in reading and replaying, such as runs cut to their requests."""
        unfinished = self._scenario.unfinished(self._policy)
        lost = [unfinished_in_words(unfinished.to_dict())] if unfinished else []
        return (*self._scenario.workload.notices, *self._scenario.assumptions(self._policy), *lost)

    def as_recorded(self) -> Workload:
        """Return the jobs as a log of this schedule would have recorded them, with its waits and run times.

        Example:
            >>> import pandas as pd, simcore
            >>> jobs = simcore.read_workload(pd.DataFrame({"submit": [0, 5], "runtime": [60, 30], "nodes": [2, 1]}))
            >>> simcore.simulate(jobs, {"nodes": 2}, "easy").as_recorded().jobs["wait"].tolist()
            [0.0, 55.0]
        """
        replay = self._replay
        jobs = replay.workload.with_columns(wait=wait(replay), runtime=replay.end - replay.start)
        return replace(
            jobs.without(np.isnan(replay.start), "dropped by the policy"), capacity=self._scenario.cluster.capacity
        )

    def fidelity(self) -> Fidelity:
        """Compare recorded and replayed waits, overall, by size and by queue.

        The result is empty if the log records no waits.

        Example:
            >>> import pandas as pd, simcore
            >>> jobs = simcore.read_workload(pd.DataFrame({"submit": [0, 5], "runtime": [60, 30], "nodes": [2, 1]}))
            >>> log = simcore.simulate(jobs, {"nodes": 2}, "easy").as_recorded()
            >>> overall = simcore.simulate(log, {"nodes": 3}, "easy").fidelity()[0]
            >>> overall["recorded"]["avg"], overall["replayed"]["avg"]
            (27.5, 0.0)
        """
        return fidelity(self._replay, self._scenario.family.size_column)

    def metric(self, name: str) -> float:
        """Measure one metric of this replay.

        Args:
            name: Such as `jct.avg` or `wait.p99`.

        Example:
            >>> import pandas as pd, simcore
            >>> jobs = simcore.read_workload(pd.DataFrame({"submit": [0, 5], "runtime": [60, 30], "nodes": [2, 1]}))
            >>> simcore.simulate(jobs, {"nodes": 2}, "easy").metric("wait.avg")
            27.5
        """
        return self._measure(name, None)

    def _measure(self, name: str, among: np.ndarray | None) -> float:
        metric = self._scenario.metric(name)
        if metric.quantity.needs_playouts and not self._has_playouts:
            self._replay, self._has_playouts = self._scenario.replay(self._policy, [metric]), True
            vars(self).pop("jobs", None)
        return self._scenario.measure(self._replay, metric, among)


def measure_among(schedule: Schedule, name: str, among: np.ndarray) -> float:
    """Measure a metric over only the jobs that `among` marks."""
    return schedule._measure(name, among)


def simulate(
    workload: Workload,
    cluster: ClusterLike,
    policy: PolicyLike | Callable[..., Any],
    *,
    classes: Mapping[str, Any] | None = None,
) -> Schedule:
    """Replay a workload under one policy.

    Args:
        workload: From `read_workload` or `build_workload`.
        cluster: A mapping such as `{"nodes": 64}`, or a typed model.
        policy: A name, a mapping such as `{"policy": "easy", "priority": "sjf"}`, a typed model, or your own function
            or class.
        classes: Classes of jobs, by name, to which `@name` narrows a metric.

    Example:
        >>> import pandas as pd, simcore
        >>> jobs = simcore.read_workload(pd.DataFrame({"submit": [0, 5], "runtime": [60, 30], "nodes": [2, 1]}))
        >>> simcore.simulate(jobs, {"nodes": 2}, "easy").jobs["start"].tolist()
        [0.0, 60.0]
    """
    scenario = Scenario(workload, cluster, classes)
    parsed = scenario.policy(policy)
    return Schedule(scenario, parsed, scenario.family.always_predicts and predicts_quickly(parsed))


def predicts_quickly(policy: Policy) -> bool:
    """Tell whether playouts are cheap enough to run unasked. In plain Python they can take many minutes."""
    return not isinstance(policy, OwnPolicy)


def evaluate(
    workload: Workload,
    cluster: ClusterLike,
    policies: Iterable[PolicyLike | Callable[..., Any]],
    metrics: Sequence[str],
    *,
    classes: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Measure several policies, and return a table with a row for each policy and a column for each metric.

    This uses one thread and computes only what the metrics need. Policies that must behave alike on
    this workload are replayed once; nothing is remembered after the call.

    Args:
        workload: From `read_workload` or `build_workload`.
        cluster: A mapping such as `{"nodes": 64}`, or a typed model.
        policies: Each a name, a mapping, a typed model, or your own function or class.
        metrics: Names such as `wait.avg`.
        classes: Classes of jobs, by name, to which `@name` narrows a metric.

    Example:
        >>> import pandas as pd, simcore
        >>> jobs = simcore.read_workload(pd.DataFrame({"submit": [0, 5], "runtime": [60, 30], "nodes": [2, 1]}))
        >>> simcore.evaluate(jobs, {"nodes": 2}, ["fcfs", "easy"], ["wait.max"])["wait.max"].tolist()
        [55.0, 55.0]
    """
    if isinstance(policies, Mapping | Policy | str) or callable(policies) or isinstance(metrics, str):
        raise InputError("evaluate takes a list of policies and a list of metrics; put single ones in brackets")
    scenario = Scenario(workload, cluster, classes)
    wanted = [scenario.metric(name) for name in metrics]
    parsed = []
    for index, policy in enumerate(policies):
        with at("policies", index):
            parsed.append(scenario.policy(policy))
    rows = np.empty((len(parsed), len(wanted)))
    first_row: dict[Hashable, int] = {}
    for row, policy in enumerate(parsed):
        twin = first_row.setdefault(scenario.simulator.signature(policy), row) if len(parsed) > 1 else row
        if twin == row:
            replay = scenario.replay(policy, wanted)
            rows[row] = [scenario.measure(replay, metric) for metric in wanted]
        else:
            rows[row] = rows[twin]
    return pd.DataFrame(rows, columns=_heading(*(metric.name for metric in wanted)).view(), copy=False)


@lru_cache(maxsize=64)
def _heading(*names: str) -> pd.Index:
    """Return a cached column index, since pandas takes as long to build one as a small replay takes."""
    return pd.Index(names)


def shaken(scenario: Scenario, seed: int) -> Scenario:
    """Return the scenario with its arrivals moved by a few seconds, to show how much of a result is chance."""
    return scenario.with_jobs(with_jitter(scenario.workload, SHAKE_SECONDS, np.random.default_rng(seed)))


def shaken_values(
    scenario: Scenario, policies: Sequence[Policy], metrics: Sequence[Metric], count: int
) -> list[pd.DataFrame]:
    """Return a table for each policy, with a row for each of `count` shakes and a column for each metric."""
    rows: list[list[list[float]]] = [[] for _ in policies]
    for one in (shaken(scenario, seed) for seed in range(count)):
        for own, policy in zip(rows, policies):
            replay = one.replay(policy, metrics)
            own.append([one.measure(replay, metric) for metric in metrics])
    return [pd.DataFrame(own, columns=[metric.name for metric in metrics]) for own in rows]
