"""Replaying a workload under policies, and measuring the result."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from simcore.classes import JobClass
from simcore.errors import InputError, at, unknown
from simcore.families import family_of, parse_cluster, parse_policy
from simcore.fidelity import Fidelity, fidelity
from simcore.limits import UNLIMITED
from simcore.metrics import Metric, Replay, Scope, parse_metric
from simcore.models import Cluster, Policy, parse
from simcore.workload.table import Workload, as_workload

ClusterLike: TypeAlias = Cluster | Mapping[str, Any]
PolicyLike: TypeAlias = Policy | Mapping[str, Any] | str


class Bench:
    """A workload on a cluster, checked once, with the classes of jobs that metrics may name."""

    def __init__(self, workload: Workload, cluster: ClusterLike, classes: Mapping[str, Any] | None = None) -> None:
        workload = as_workload(workload)
        with at("cluster"):
            self.family = family_of(cluster)
            self.cluster = parse_cluster(cluster).sized(workload.capacity)
            self.simulator = self.family.simulator(workload, self.cluster)
        self.workload = self.simulator.workload
        self.classes, self._members = dict(classes or {}), {}
        for name, job_class in self.classes.items():
            with at("classes", name):
                self._members[name] = parse(JobClass, job_class).members(self.workload)

    def with_jobs(self, workload: Workload) -> "Bench":
        """The same cluster and classes, for another workload."""
        return Bench(workload, self.cluster, self.classes)

    def policy(self, policy: PolicyLike) -> Policy:
        parsed = parse_policy(policy, self.family)
        self.simulator.check(parsed)
        return parsed

    def metric(self, name: str) -> Metric:
        """The metric called `name`, if it can be measured here."""
        metric = parse_metric(name, self.family.quantities)
        for column in metric.quantity.columns:
            if column not in self.workload:
                raise InputError(f"{name} needs a {column} column, which the workload lacks")
        for resource in metric.quantity.resources:
            if getattr(self.cluster, resource) is None:
                raise InputError(f"{name} needs {resource} in the cluster; add it")
        if metric.job_class is not None:
            if metric.job_class not in self._members:
                raise InputError(f"{name}: {unknown('class', metric.job_class, self._members)}; see `classes`")
            if not self._members[metric.job_class].any():
                raise InputError(f"{name}: no job is in the class {metric.job_class}; widen it")
        return metric

    def replay(self, policy: Policy, metrics: Iterable[Metric], max_events: int = UNLIMITED) -> Replay:
        """A replay with all that `metrics` need, and no more."""
        return self.simulator.replay(policy, any(metric.quantity.needs_playouts for metric in metrics), max_events)

    def measure(self, replay: Replay, metric: Metric, among: np.ndarray | None = None) -> float:
        """The metric over the jobs that `among` marks, or over all. NaN if that leaves none."""
        if metric.job_class is not None:
            members = self._members[metric.job_class]
            among = members if among is None else among & members
        if among is None:
            return metric.value(replay, Scope())
        return metric.value(replay, Scope(among)) if among.any() else float("nan")


class Schedule:
    """One replay: `jobs` says when each job ran, and `metric` measures it."""

    def __init__(self, bench: Bench, policy: Policy, playouts: bool) -> None:
        self._bench, self._policy, self._has_playouts = bench, policy, playouts
        self._replay = bench.simulator.replay(policy, playouts, UNLIMITED)

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """`job_id`, `submit`, `start` and `end`, and `predicted_end` for GPU policies."""
        replay = self._replay
        columns = {name: replay.workload[name] for name in ("job_id", "submit")}
        extra = {name: replay.extra[name] for name in self._bench.family.job_columns}
        return pd.DataFrame({**columns, "start": replay.start, "end": replay.end, **extra})

    @property
    def dropped(self) -> dict[str, int]:
        """Jobs left out by reading or because they cannot fit the cluster, counted by reason."""
        return dict(self._bench.workload.dropped)

    @property
    def notices(self) -> tuple[str, ...]:
        """What was assumed or changed in reading and replaying, such as runs cut to their requests."""
        return self._bench.workload.notices

    def as_recorded(self) -> Workload:
        """The jobs as a log of this schedule would have recorded them, with its waits and run times."""
        replay = self._replay
        jobs = replay.workload.with_columns(
            wait=replay.start - replay.workload["submit"], runtime=replay.end - replay.start
        )
        return replace(jobs, capacity=self._bench.cluster.capacity)

    def fidelity(self) -> Fidelity:
        """Recorded beside replayed waits, for all jobs, by size and by queue. Empty if the log records none."""
        return fidelity(self._replay, self._bench.family.size_column)

    def metric(self, name: str) -> float:
        """The value of a metric such as `jct.avg` or `wait.p99`."""
        metric = self._bench.metric(name)
        if metric.quantity.needs_playouts and not self._has_playouts:
            self._replay, self._has_playouts = self._bench.replay(self._policy, [metric]), True
        return self._bench.measure(self._replay, metric)


def simulate(
    workload: Workload, cluster: ClusterLike, policy: PolicyLike, *, classes: Mapping[str, Any] | None = None
) -> Schedule:
    """Replay `workload` on `cluster` under `policy`."""
    bench = Bench(workload, cluster, classes)
    return Schedule(bench, bench.policy(policy), bench.family.always_predicts)


def evaluate(
    workload: Workload,
    cluster: ClusterLike,
    policies: Iterable[PolicyLike],
    metrics: Sequence[str],
    *,
    classes: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """A row for each policy, in order, and a column for each metric.

    Runs on one thread and computes only what the metrics need. Policies that must behave alike on
    this workload are replayed once; nothing is remembered after the call.
    """
    if isinstance(policies, Mapping | Policy | str) or isinstance(metrics, str):
        raise InputError("evaluate takes a list of policies and a list of metrics; put single ones in brackets")
    bench = Bench(workload, cluster, classes)
    wanted = [bench.metric(name) for name in metrics]
    parsed = []
    for index, policy in enumerate(policies):
        with at("policies", index):
            parsed.append(bench.policy(policy))
    rows = np.empty((len(parsed), len(wanted)))
    first_row: dict[Hashable, int] = {}
    for row, policy in enumerate(parsed):
        twin = first_row.setdefault(bench.simulator.signature(policy), row)
        if twin == row:
            replay = bench.replay(policy, wanted)
            rows[row] = [bench.measure(replay, metric) for metric in wanted]
        else:
            rows[row] = rows[twin]
    return pd.DataFrame(rows, columns=list(metrics))
