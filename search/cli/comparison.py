"""The replays behind `simulate`, and their table."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from search.cli.inputs import Chosen, cluster_for
from search.cli.output import note, print_json, print_table, say
from search.frontier.objectives import MetricInfo
from simcore.inputs.errors import InputError
from simcore.metrics.fidelity import as_table, disagreement
from simcore.metrics.measures import Metric
from simcore.model.scenario import Scenario
from simcore.model.schedule import Schedule
from simcore.workload.readers.log import read_workload
from simcore.workload.table import list_drops


def scenario_for(
    log: Path, reading: dict[str, Any], cluster: dict[str, Any], first: Chosen
) -> tuple[Scenario, list[str]]:
    """The jobs and cluster to replay, and the metrics that `log` names if it is an experiment or a run."""
    if log.is_dir() or log.suffix in (".yaml", ".yml"):
        overrides = {f"workload.{key}": value for key, value in reading.items()}
        return _as_searched(log, overrides | {f"cluster.{key}": value for key, value in cluster.items()})
    workload = read_workload(log, **reading)
    with first.document.blamed():
        cluster = cluster or cluster_for(first.policy, workload)
    return Scenario(workload, cluster), []


def _as_searched(path: Path, overrides: dict[str, Any]) -> tuple[Scenario, list[str]]:
    from search.api.running import load
    from search.driver.continuation import newly_read
    from search.driver.staleness import staleness
    from search.experiment.plan import make_plan, scenarios
    from search.store.contents import read_contents

    stored = read_contents(path) if path.is_dir() else None
    experiment, document = load(path, overrides)
    with document.blamed():
        if stored is None:
            plan = make_plan(experiment)
            return plan.scenario, list(plan.metrics)
        whole, scenario = scenarios(experiment)  # the run's spaces and samplers may have been its author's own
        if columns := newly_read(whole.workload, stored.manifest):
            whole, scenario = scenarios(experiment, without=columns)
    if not overrides and whole.workload.fingerprint() != stored.manifest["workload"]["hash"]:
        note(f"warning: the jobs or curves have changed since {path} was run, so its results will not be reproduced")
    if reason := staleness(stored):
        note(f"warning: the results of {path} will not be reproduced: {reason}")
    return scenario, list(stored.manifest["metrics"])


class Comparison:
    def __init__(
        self, scenario: Scenario, chosen: list[Chosen], asked: list[str] | None, stored: list[str], keep_jobs: bool
    ) -> None:
        self._scenario, self._labels, self._policies = scenario, [one.label for one in chosen], []
        for _, policy, document in chosen:
            with document.blamed():
                self._policies.append(scenario.policy(policy))
        self._metrics = {name: scenario.metric(name) for name in asked or stored} | ({} if asked else self._usual())
        playouts = any(metric.quantity.needs_playouts for metric in self._metrics.values())
        playouts |= keep_jobs and scenario.family.always_predicts
        self._schedules = [Schedule(scenario, policy, playouts) for policy in self._policies]
        self._values = [{name: schedule.metric(name) for name in self._metrics} for schedule in self._schedules]

    def _usual(self) -> dict[str, Metric]:
        metrics = {}
        for name in self._scenario.family.summary:
            with suppress(InputError):  # this workload or cluster lacks what it measures
                metrics[name] = self._scenario.metric(name)
        return metrics

    def jobs(self) -> pd.DataFrame:
        if len(self._schedules) == 1:
            return self._schedules[0].jobs
        return pd.concat(schedule.jobs.assign(policy=label) for label, schedule in zip(self._labels, self._schedules))

    def print(self, as_json: bool) -> None:
        workload = self._scenario.workload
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
