"""An experiment checked against its workload. Every mistake in it is found here, before any work starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search.experiment.constraints import Constraint, parse_constraint
from search.experiment.model import Experiment
from search.experiment.periods import training_jobs
from search.frontier.objectives import MetricInfo, Objectives
from search.samplers.registry import sampler_named
from search.spaces.base import Space
from search.spaces.registry import default_space, make_space
from simcore.batch.slurm_conf import SlurmConf, load_slurm_conf
from simcore.errors import KeyedError, at
from simcore.families import parse_cluster
from simcore.replay import Bench
from simcore.workload.recipe import build_workload


@dataclass(frozen=True)
class Plan:
    experiment: Experiment  # with every default written out
    whole: Bench  # the whole log
    bench: Bench  # what the search sees
    metrics: dict[str, MetricInfo]  # all that is stored, objectives first
    constraints: list[Constraint]
    spaces: dict[str, Space]  # by search
    current: SlurmConf | None

    @property
    def objectives(self) -> Objectives:
        return Objectives([self.metrics[name] for name in self.experiment.objectives])

    @property
    def baselines(self) -> dict[str, Any]:
        return self.experiment.baselines or {}


def benches(experiment: Experiment) -> tuple[Bench, Bench]:
    """The whole log, and what the search sees."""
    with at("cluster"):
        cluster = parse_cluster(experiment.cluster)
    with at("workload"):
        workload = build_workload(experiment.workload, cluster)
    whole = Bench(workload, cluster, experiment.classes)
    seen = training_jobs(len(whole.workload), experiment.validation.holdout)
    return whole, whole.with_jobs(whole.workload.take(slice(seen))) if seen < len(whole.workload) else whole


def make_plan(experiment: Experiment) -> Plan:
    whole, bench = benches(experiment)
    if experiment.validation.loads and whole.workload.span == 0:
        raise KeyedError(("validation", "loads"), "every job arrives at once, so the load cannot be changed")
    with at("current"):
        current = None if experiment.current is None else load_slurm_conf(Path(experiment.current))
        running = bench.policy(current.policy).to_dict() if current else None
    baselines = _baselines(experiment, bench, running)
    metrics, constraints = _metrics(experiment, bench, baselines)
    searches, spaces = {}, {}
    for label, search in experiment.searches.items():
        space = search.space or (running["policy"] if running else default_space(bench.family.name))
        searches[label] = search.model_copy(update={"space": space})
        with at("searches", label):
            spaces[label] = make_space(space, bench, search.params, running)
            with at("sampler"):
                sampler_named(search.sampler)
    resolved = {"cluster": bench.cluster.to_dict(), "baselines": baselines, "searches": searches}
    return Plan(experiment.model_copy(update=resolved), whole, bench, metrics, constraints, spaces, current)


def _baselines(experiment: Experiment, bench: Bench, running: dict[str, Any] | None) -> dict[str, Any]:
    """The policy that the site runs comes first, so that gains are told against it."""
    known, baselines = {**bench.family.baselines}, {"current": running} if running else {}
    known |= baselines
    for label, policy in (known if experiment.baselines is None else experiment.baselines).items():
        with at("baselines", label):
            baselines[label] = bench.policy(known.get(policy, policy) if isinstance(policy, str) else policy).to_dict()
    return baselines


def _metrics(
    experiment: Experiment, bench: Bench, baselines: dict[str, Any]
) -> tuple[dict[str, MetricInfo], list[Constraint]]:
    metrics, constraints = {}, []
    for key in ("objectives", "metrics"):
        for index, name in enumerate(getattr(experiment, key)):
            with at(key, index):
                metrics[name] = MetricInfo.of(bench.metric(name))
    for index, text in enumerate(experiment.constraints):
        with at("constraints", index):
            constraint = parse_constraint(text, baselines)
            metrics[constraint.metric] = MetricInfo.of(bench.metric(constraint.metric))
            constraint.check_unit(metrics[constraint.metric].unit)
            constraints.append(constraint)
    return metrics, constraints
