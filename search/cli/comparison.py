"""The replays behind `simulate`, and their table."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from search.cli.inputs import cluster_for
from search.cli.output import note, print_json, print_table, say
from search.experiment.yamlfile import Document
from search.frontier.objectives import MetricInfo
from simcore.errors import InputError
from simcore.fidelity import as_table, disagreement
from simcore.metrics import Metric
from simcore.replay import Bench, Schedule
from simcore.workload.read import read_workload
from simcore.workload.table import list_drops

Chosen = tuple[str, Any, Document]


def bench_for(log: Path, reading: dict[str, Any], cluster: dict[str, Any], first: Chosen) -> tuple[Bench, list[str]]:
    """The jobs and cluster to replay, and the metrics that the experiment stores if `log` is one."""
    if log.is_dir() or log.suffix in (".yaml", ".yml"):
        from search.experiment.plan import make_plan
        from search.experiment.source import load_experiment
        from search.store.manifest import read_manifest

        overrides = {f"workload.{key}": value for key, value in reading.items()}
        overrides |= {f"cluster.{key}": value for key, value in cluster.items()}
        experiment, document = load_experiment(read_manifest(log)["experiment"] if log.is_dir() else log, overrides)
        with document.blamed():
            plan = make_plan(experiment)
        return plan.bench, list(plan.metrics)
    workload = read_workload(log, **reading)
    with first[2].blamed():
        cluster = cluster or cluster_for(first[1], workload)
    return Bench(workload, cluster), []


class Comparison:
    def __init__(
        self, bench: Bench, chosen: list[Chosen], asked: list[str] | None, stored: list[str], keep_jobs: bool
    ) -> None:
        self._bench, self._labels, self._policies = bench, [label for label, _, _ in chosen], []
        for _, policy, document in chosen:
            with document.blamed():
                self._policies.append(bench.policy(policy))
        self._metrics = {name: bench.metric(name) for name in asked or stored} | ({} if asked else self._usual())
        playouts = any(metric.quantity.needs_playouts for metric in self._metrics.values())
        playouts |= keep_jobs and bench.family.always_predicts
        self._schedules = [Schedule(bench, policy, playouts) for policy in self._policies]
        self._values = [{name: schedule.metric(name) for name in self._metrics} for schedule in self._schedules]

    def _usual(self) -> dict[str, Metric]:
        metrics = {}
        for name in self._bench.family.summary:
            with suppress(InputError):  # this workload or cluster lacks what it measures
                metrics[name] = self._bench.metric(name)
        return metrics

    def jobs(self) -> pd.DataFrame:
        if len(self._schedules) == 1:
            return self._schedules[0].jobs
        return pd.concat(schedule.jobs.assign(policy=label) for label, schedule in zip(self._labels, self._schedules))

    def print(self, as_json: bool) -> None:
        workload = self._bench.workload
        dropped = list_drops(workload.dropped)
        note(f"Replayed {len(workload):,} jobs" + (f"; dropped {dropped}" if dropped else ""))
        for notice in workload.notices:
            note(f"note: {notice}")
        fidelities = [schedule.fidelity() for schedule in self._schedules[: None if as_json else 1]]
        if mismatch := disagreement(fidelities[0]):
            note(f"warning: under {self._labels[0]}, {mismatch}")
        if as_json:
            results = []
            for policy, values, rows in zip(self._policies, self._values, fidelities):
                results.append({"policy": policy.to_dict(), "jobs": len(workload), "metrics": values})
                results[-1] |= {"fidelity": rows} if rows else {}
            print_json(results)
            return
        table = [["metric", *self._labels]]
        for name, metric in self._metrics.items():
            table.append([name, *(MetricInfo.of(metric).show(values[name]) for values in self._values)])
        print_table(table)
        if fidelities[0]:
            say("")
            say(f"Recorded waits, and the replay under {self._labels[0]}:")
            print_table(as_table(fidelities[0]))
