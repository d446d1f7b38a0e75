"""Checking an experiment that has an evaluator of its own."""

import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from search.experiment.model import Experiment
from search.experiment.own_keys import EvaluatorSpec
from search.experiment.plan import Plan
from search.frontier.constraints import parse_constraint
from search.frontier.objectives import MetricInfo
from search.plain import policy_text
from search.spaces.base import Parameter
from search.spaces.own import OWN, OwnSpace
from simcore.inputs.code import function_at
from simcore.inputs.errors import InputError, KeyedError, at, shown, unknown

_TAKEN = ("search", "seed", "trial", "policy", "status", "repeat", "baseline", "label")


def parameters_of(experiment: Experiment) -> dict[str, Parameter]:
    return {name: spec.parameter() for name, spec in (experiment.parameters or {}).items()}


def check_names(key: str, metrics: Iterable[str]) -> None:
    for name in metrics:
        if name in _TAKEN or not name.strip():
            raise KeyedError((key,), f"{shown(name)} names a column of every run; call the metric something else")


def own_plan(experiment: Experiment) -> Plan:
    assert experiment.evaluator is not None
    with at("evaluator"):
        _check_evaluator(experiment.evaluator)
    parameters = parameters_of(experiment)
    baselines = {}
    for label, values in (experiment.baselines or {}).items():
        with at("baselines", label):
            baselines[label] = _baseline(values, parameters)
    constraints, names = [], [*experiment.objectives, *experiment.metrics]
    for index, text in enumerate(experiment.constraints):
        with at("constraints", index):
            constraints.append(constraint := parse_constraint(text, baselines))
            if constraint.parts:
                raise InputError("periods and groups are of a log's jobs, which an evaluator does not have")
            names.append(constraint.metric)
    check_names("objectives", names)
    for index, name in enumerate(maximize := experiment.maximize or ()):
        if name not in names:
            raise KeyedError(("maximize", index), unknown("metric", name, names))
    metrics = {name: MetricInfo(name, "", log_scale=False, more_is_better=name in maximize) for name in names}
    searches, spaces = {}, {}
    for label, search in experiment.searches.items():
        with at("searches", label):
            if search.space not in (None, OWN):
                raise KeyedError(("space",), "an evaluator's space is its parameters; remove this key")
            searches[label], spaces[label] = (
                search.model_copy(update={"space": OWN}),
                OwnSpace(parameters, search.params),
            )
    resolved = experiment.model_copy(update={"baselines": baselines, "searches": searches})
    return Plan(resolved, {}, metrics, constraints, dict(spaces))


def _check_evaluator(own: EvaluatorSpec) -> None:
    if not Path(own.folder).is_dir():
        raise KeyedError(("folder",), f"{own.folder} is not a folder")
    if own.function:
        function_at(own.function)
    elif own.command and not shutil.which(
        Path(own.folder, own.command[0]) if "/" in own.command[0] else own.command[0]
    ):
        raise InputError(f"{shown(own.command[0])} is neither a program that can be run nor a module:function")


def _baseline(values: Any, parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """It may lie outside the ranges that are searched."""
    if not isinstance(values, Mapping):
        raise InputError(f"give a value for each of {', '.join(parameters)}; got {shown(values)}")
    for name in values.keys() - parameters.keys():
        raise KeyedError((name,), unknown("parameter", name, parameters))
    if missing := [name for name, parameter in parameters.items() if name not in values and parameter.is_free]:
        raise InputError(f"needs a value for {', '.join(missing)}")
    return json.loads(policy_text({name: values.get(name, one.at(0.0)) for name, one in parameters.items()}))
