"""Making the workload that a spec describes, for a cluster."""

from collections.abc import Mapping
from typing import Any

from simcore.inputs.errors import at
from simcore.inputs.models import parse
from simcore.model.registry import parse_cluster
from simcore.model.settings import Cluster
from simcore.workload import demands, transforms
from simcore.workload.generators import DEFAULT_CAPACITY, generate
from simcore.workload.readers.log import ReadOptions, read_workload
from simcore.workload.spec import WorkloadSpec
from simcore.workload.table import Workload


def build_workload(recipe: WorkloadSpec | Mapping[str, Any], cluster: Cluster | Mapping[str, Any]) -> Workload:
    """The workload that an experiment's `workload` block describes.

    Args:
        recipe: That block: a `trace` or a `synthetic` generator, and any transforms.
        cluster: The cluster that loads and generated sizes are relative to.

    Example:
        >>> import simcore
        >>> simcore.build_workload({"synthetic": {"kind": "gpu", "jobs": 50}}, {"gpus": 8})
        <Workload of 50 jobs (synthetic)>
    """
    spec, machine = parse(WorkloadSpec, recipe), parse_cluster(cluster)
    workload = _source(spec, machine)
    machine = machine.sized(workload.capacity)
    if spec.window is not None:
        with at("window"):
            workload = transforms.time_window(workload, *spec.window)
    if spec.load is not None:
        with at("load"):
            workload = transforms.at_load(workload, spec.load, machine.capacity)
    if spec.size_error:
        workload = transforms.with_size_error(workload, spec.size_error, spec.rng("size_error"))
    if spec.burst_buffer is not None:
        workload = demands.with_burst_buffer(workload, spec.burst_buffer, spec.rng("burst_buffer"))
    if spec.ssd is not None:
        workload = demands.with_ssd(workload, spec.ssd, spec.rng("ssd"))
    if spec.power is not None:
        workload = demands.with_power(workload, spec.power, machine.capacity, spec.rng("power"))
    return workload


def _source(spec: WorkloadSpec, cluster: Cluster) -> Workload:
    if spec.synthetic is not None:
        return generate(spec.synthetic, cluster.capacity or DEFAULT_CAPACITY).take(slice(spec.limit))
    assert spec.trace is not None
    with at("trace"):
        options = {key: getattr(spec, key) for key in ReadOptions.model_fields}
        return read_workload(spec.trace, curves=spec.curves, **options)
