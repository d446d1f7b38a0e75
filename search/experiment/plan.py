"""An experiment checked against its workload. Every mistake in it is found here, before any work starts."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from search.evaluation.gauge import InParts, Measure, check_parts
from search.evaluation.periods import training_jobs
from search.experiment.model import Experiment
from search.frontier.constraints import Constraint, parse_constraint
from search.frontier.objectives import MetricInfo, Objectives
from search.plain import policy_text
from search.samplers.base import Sampler
from search.samplers.registry import sampler_named
from search.spaces.base import Space
from search.spaces.registry import default_space, make_space
from simcore.inputs.errors import InputError, KeyedError, at
from simcore.model.building import build_workload
from simcore.model.registry import cluster_settings, parse_cluster
from simcore.model.scenario import Scenario


@dataclass(frozen=True)
class Plan:
    experiment: Experiment  # with every default written out
    whole: Scenario  # the whole log
    scenario: Scenario  # what the search sees
    metrics: dict[str, MetricInfo]  # all that is stored, objectives first
    constraints: list[Constraint]
    spaces: dict[str, Space]  # by search
    current: dict[str, Any] | None  # what the family read from the scheduler's own configuration

    @property
    def objectives(self) -> Objectives:
        return Objectives([self.metrics[name] for name in self.experiment.objectives])

    @property
    def measures(self) -> list[Measure]:
        return measures_of(self.metrics, self.constraints, self.baselines)

    def sampler(self, search: str, seed: int) -> Sampler:
        """A fresh one."""
        sampler = sampler_named(self.experiment.searches[search].sampler)
        return sampler(self.spaces[search], self.objectives.width, seed)

    @property
    def total(self) -> int:
        """How many evaluations the finished run has."""
        return self.experiment.budget * len(self.experiment.seeds) * len(self.experiment.searches)

    @property
    def baselines(self) -> dict[str, Any]:
        return self.experiment.baselines or {}


def measures_of(names: Iterable[str], constraints: Iterable[Constraint], baselines: Mapping[str, Any]) -> list[Measure]:
    """How each stored value is measured."""
    in_parts = {
        one.column: InParts(one, one.baseline and policy_text(baselines[one.baseline]))
        for one in constraints
        if one.parts
    }
    return [in_parts.get(name, name) for name in names]


def scenarios(experiment: Experiment, without: Collection[str] = ()) -> tuple[Scenario, Scenario]:
    """The whole log, and what the search sees, `without` some columns."""
    with at("cluster"):
        cluster = parse_cluster(experiment.cluster)
    with at("workload"):
        workload = build_workload(experiment.workload, cluster).without_columns(without)
    whole = Scenario(workload, cluster, experiment.classes)
    seen = training_jobs(len(whole.workload), experiment.validation.holdout)
    return whole, whole.with_jobs(whole.workload.take(slice(seen))) if seen < len(whole.workload) else whole


def make_plan(experiment: Experiment, without: Collection[str] = ()) -> Plan:
    whole, scenario = scenarios(experiment, without)
    if experiment.validation.loads and whole.workload.span == 0:
        raise KeyedError(("validation", "loads"), "every job arrives at once, so the load cannot be changed")
    with at("current"):
        current = read_current(experiment.current, scenario)
        running = scenario.policy(current["policy"]).to_dict() if current else None
    baselines = _baselines(experiment, scenario, running)
    metrics, constraints = _metrics(experiment, scenario, baselines)
    searches, spaces = {}, {}
    for label, search in experiment.searches.items():
        with at("searches", label):
            space = search.space or (running["policy"] if running else default_space(scenario.family.name))
            searches[label] = search.model_copy(update={"space": space})
            spaces[label] = make_space(space, scenario, search.params, running)
            with at("sampler"):
                sampler_named(search.sampler)
    resolved = {"cluster": cluster_settings(scenario.cluster), "baselines": baselines, "searches": searches}
    return Plan(experiment.model_copy(update=resolved), whole, scenario, metrics, constraints, spaces, current)


def read_current(path: str | None, scenario: Scenario) -> dict[str, Any] | None:
    family = scenario.family
    if family.read_folder:
        if path is not None:
            raise InputError("a site's folder brings its own; remove this key, and list changes under baselines")
        return scenario.workload.site.current()
    if path is None:
        return None
    if family.configuration is None:
        raise InputError(f"a {family.name} cluster has no configuration file to read; list its policy under baselines")
    return family.configuration.read(Path(path))


def _baselines(experiment: Experiment, scenario: Scenario, running: dict[str, Any] | None) -> dict[str, Any]:
    """The policy that the site runs comes first, so that gains are told against it."""
    known, baselines = {**scenario.family.baselines}, {"current": running} if running else {}
    known |= baselines
    for label, policy in (known if experiment.baselines is None else experiment.baselines).items():
        with at("baselines", label):
            baselines[label] = scenario.policy(
                known.get(policy, policy) if isinstance(policy, str) else policy
            ).to_dict()
    return baselines


def _metrics(
    experiment: Experiment, scenario: Scenario, baselines: dict[str, Any]
) -> tuple[dict[str, MetricInfo], list[Constraint]]:
    metrics, constraints = {}, []
    for key in ("objectives", "metrics"):
        for index, name in enumerate(getattr(experiment, key)):
            with at(key, index):
                metrics[name] = MetricInfo.of(scenario.metric(name))
    for index, text in enumerate(experiment.constraints):
        with at("constraints", index):
            constraint = parse_constraint(text, baselines)
            metrics[constraint.metric] = MetricInfo.of(scenario.metric(constraint.metric))
            constraint.check_unit(metrics[constraint.metric].unit)
            check_parts(scenario, constraint)
            ratio = MetricInfo(constraint.column, "", log_scale=True, more_is_better=False)
            own = replace(metrics[constraint.metric], name=constraint.column)
            metrics[constraint.column] = ratio if constraint.parts and constraint.baseline else own
            constraints.append(constraint)
    return metrics, constraints
