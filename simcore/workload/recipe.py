"""The `workload` block of an experiment: a source, then transforms."""

import zlib
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from simcore.errors import InputError, KeyedError, at
from simcore.families import parse_cluster
from simcore.models import Cluster, Number, Seconds, Seed, parse
from simcore.workload import demands, transforms
from simcore.workload.generators import DEFAULT_CAPACITY, Load, Synthetic, generate
from simcore.workload.read import ReadOptions, read_workload
from simcore.workload.table import Workload


class Recipe(ReadOptions):
    trace: str | None = None
    synthetic: Synthetic | None = None
    curves: str | None = None
    window: tuple[Seconds, Seconds] | None = None
    load: Load | None = None
    size_error: Annotated[Number, Field(ge=0, lt=1)] | None = None
    burst_buffer: demands.Scenario | None = None
    ssd: demands.SsdDemand | None = None
    power: demands.PowerDemand | None = None
    seed: Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _likely_mistakes(cls, data: Any) -> Any:
        if isinstance(data, Workload):
            raise InputError("must name a file, so that a run can resume; save `jobs` as Parquet, and give it as trace")
        if isinstance(data, Mapping) and "queue" in data:
            raise KeyedError(("queue",), "unknown key 'queue'; to keep one queue's jobs, write partition:")
        return data

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.trace is None) == (self.synthetic is None):
            raise InputError("give either trace: (a log file) or synthetic: (a generator), and not both")
        for key in ("curves", "format", "columns", "decimal", "unit", "partition"):
            if self.synthetic is not None and getattr(self, key) is not None:
                raise KeyedError((key,), "applies to a trace, not to a synthetic workload; remove it")
        return self

    def rng(self, transform: str) -> np.random.Generator:
        """A stream for one transform, so that adding another changes none of its draws."""
        return np.random.default_rng([self.seed, zlib.crc32(transform.encode())])


def build_workload(recipe: Recipe | Mapping[str, Any], cluster: Cluster | Mapping[str, Any]) -> Workload:
    """The workload that an experiment's `workload` block describes, for the given cluster."""
    recipe, machine = parse(Recipe, recipe), parse_cluster(cluster)
    workload = _source(recipe, machine)
    machine = machine.sized(workload.capacity)
    if recipe.window is not None:
        with at("window"):
            workload = transforms.time_window(workload, *recipe.window)
    if recipe.load is not None:
        with at("load"):
            workload = transforms.at_load(workload, recipe.load, machine.capacity)
    if recipe.size_error:
        workload = transforms.with_size_error(workload, recipe.size_error, recipe.rng("size_error"))
    if recipe.burst_buffer is not None:
        workload = demands.with_burst_buffer(workload, recipe.burst_buffer, recipe.rng("burst_buffer"))
    if recipe.ssd is not None:
        workload = demands.with_ssd(workload, recipe.ssd, recipe.rng("ssd"))
    if recipe.power is not None:
        workload = demands.with_power(workload, recipe.power, machine.capacity, recipe.rng("power"))
    return workload


def _source(recipe: Recipe, cluster: Cluster) -> Workload:
    if recipe.synthetic is not None:
        return generate(recipe.synthetic, cluster.capacity or DEFAULT_CAPACITY).take(slice(recipe.limit))
    assert recipe.trace is not None
    with at("trace"):
        options = {key: getattr(recipe, key) for key in ReadOptions.model_fields}
        return read_workload(recipe.trace, curves=recipe.curves, **options)
