"""The replays behind `simulate`, and their table."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from search.cli.inputs import Chosen, cluster_for
from search.cli.output import note, print_json, print_table, say
from search.frontier.objectives import MetricInfo
from simcore.errors import InputError
from simcore.fidelity import as_table, disagreement
from simcore.metrics import Metric
from simcore.replay import Bench, Schedule
from simcore.workload.read import read_workload
from simcore.workload.table import list_drops


def bench_for(log: Path, reading: dict[str, Any], cluster: dict[str, Any], first: Chosen) -> tuple[Bench, list[str]]:
    """The jobs and cluster to replay, and the metrics that `log` names if it is an experiment or a run."""
    if log.is_dir() or log.suffix in (".yaml", ".yml"):
        overrides = {f"workload.{key}": value for key, value in reading.items()}
        return _as_searched(log, overrides | {f"cluster.{key}": value for key, value in cluster.items()})
    workload = read_workload(log, **reading)
    with first.document.blamed():
        cluster = cluster or cluster_for(first.policy, workload)
    return Bench(workload, cluster), []


def _as_searched(path: Path, overrides: dict[str, Any]) -> tuple[Bench, list[str]]:
    from search.experiment.plan import benches, make_plan
    from search.experiment.source import load_experiment
    from search.store.manifest import read_manifest

    manifest = read_manifest(path) if path.is_dir() else None
    experiment, document = load_experiment(path, overrides)
    with document.blamed():
        if manifest is None:
            plan = make_plan(experiment)
            return plan.bench, list(plan.metrics)
        whole, bench = benches(experiment)  # the run's spaces and samplers may have been its author's own
    if not overrides and whole.workload.fingerprint() != manifest["workload"]["hash"]:
        note(f"warning: the jobs or curves have changed since {path} was run, so its results will not be reproduced")
    return bench, list(manifest["metrics"])


class Comparison:
    def __init__(
        self, bench: Bench, chosen: list[Chosen], asked: list[str] | None, stored: list[str], keep_jobs: bool
    ) -> None:
        self._bench, self._labels, self._policies = bench, [one.label for one in chosen], []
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
