"""The keys of an experiment file."""

from collections import Counter
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from simcore.inputs.errors import InputError, shown
from simcore.inputs.limits import UNLIMITED
from simcore.inputs.models import Count, Model, Number, Seed
from simcore.metrics.classes import JobClass
from simcore.workload.generators import Load
from simcore.workload.spec import WorkloadSpec

MAX_BUDGET = 10_000_000
MAX_OBJECTIVES = 6
MAX_SEEDS = MAX_SEARCHES = MAX_BASELINES = 1_000


def _distinct(items: Any) -> Any:
    for item, count in Counter(items).items():
        if count > 1:
            raise InputError(f"{shown(item)} is listed twice; keep one")
    return items


def labelled(baselines: Any) -> Any:
    """A list of policy names, as a mapping in which each is its own label."""
    if isinstance(baselines, list | tuple):
        if not all(isinstance(name, str) for name in baselines):
            raise InputError("a list holds policy names; for settings, map labels to policies: {mine: {policy: ...}}")
        return {name: name for name in _distinct(baselines)}
    return baselines


Label = Annotated[str, Field(min_length=1, max_length=200)]
Metrics = Annotated[tuple[str, ...], AfterValidator(_distinct)]


class Search(Model):
    space: str | None = None
    sampler: str = "auto"
    params: dict[str, Any] = Field(default_factory=dict)


class Validation(Model):
    holdout: Annotated[Number, Field(gt=0, lt=1)] | None = None
    loads: Annotated[tuple[Load, ...], AfterValidator(_distinct), Field(max_length=20)] = ()


class Experiment(Model):
    name: Label | None = None
    workload: WorkloadSpec
    cluster: dict[str, Any]
    objectives: Annotated[Metrics, Field(min_length=1, max_length=MAX_OBJECTIVES)]
    constraints: tuple[str, ...] = ()
    metrics: Metrics = ()
    classes: dict[str, JobClass] = Field(default_factory=dict)
    baselines: Annotated[dict[Label, Any], BeforeValidator(labelled), Field(max_length=MAX_BASELINES)] | None = None
    current: str | None = None
    budget: Annotated[Count, Field(le=MAX_BUDGET)] = 512
    seeds: Annotated[tuple[Seed, ...], AfterValidator(_distinct), Field(min_length=1, max_length=MAX_SEEDS)] = (0,)
    searches: Annotated[dict[Label, Search], Field(min_length=1, max_length=MAX_SEARCHES)] = Field(
        default_factory=lambda: {"default": Search()}
    )
    validation: Validation = Field(default_factory=Validation)
    max_events: Annotated[Count, Field(le=UNLIMITED)] = 2_000_000_000
