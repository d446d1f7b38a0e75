"""From a command's arguments to a cluster and policies."""

import math
from pathlib import Path
from typing import Any

from search.experiment.yamlfile import Document
from simcore.batch.recorded import peak_in_use
from simcore.batch.slurm_conf import load_slurm_conf
from simcore.errors import InputError
from simcore.families import all_families, parse_cluster, size_key
from simcore.workload.table import Workload


def _document(spec: str, option: str) -> Document:
    return Document(spec, option) if spec.lstrip().startswith("{") else Document.read(Path(spec))


def read_policy(spec: str) -> tuple[str, Any, Document]:
    """A label, the policy and where it came from, given a name, a YAML or JSON file, or inline YAML."""
    named: dict[str, Any] = {name: name for family in all_families().values() for name in family.policies}
    named |= {name: policy for family in all_families().values() for name, policy in family.baselines.items()}
    if spec in named or not (any(mark in spec for mark in "{./") or Path(spec).exists()):
        return spec, named.get(spec, spec), Document("", "--policy")
    if ".conf" in Path(spec).suffixes and not spec.endswith((".yaml", ".json")):
        return spec, load_slurm_conf(Path(spec)).policy, Document("", spec)
    document = _document(spec, "--policy")
    policy = document.data
    if isinstance(policy, dict) and isinstance(policy.get("policy"), dict):  # the JSON of `pick`, or a site model
        policy = policy["policy"]
    return spec, policy, document


def site_file(spec: str | None) -> dict[str, Any]:
    """The whole of what `--cluster` gives, if that is a site model with its `policy` and how its log was read."""
    data = None if spec is None else _document(spec, "--cluster").data
    return data if isinstance(data, dict) and "cluster" in data else {}


def read_cluster(spec: str | None, **sizes: int | None) -> dict[str, Any]:
    """The cluster that `--cluster` and the size options describe; empty if none was given."""
    cluster: Any = {}
    given = {key: size for key, size in sizes.items() if size is not None}
    if len(given) > 1:
        raise InputError(f"give only one of {' and '.join(f'--{key}' for key in given)}")
    if spec is not None:
        document = _document(spec, "--cluster")
        cluster = document.data.get("cluster", document.data) if isinstance(document.data, dict) else document.data
        with document.blamed():
            parse_cluster(cluster | given if isinstance(cluster, dict) else cluster)
    return cluster | given


def cluster_for(policy: Any, workload: Workload, option: str = "--{} N") -> dict[str, Any]:
    """The cluster that the log itself states, for a policy given without one."""
    key = size_key(policy)
    if workload.capacity is None or key == "machines":
        raise InputError(f"the log does not say how large its cluster is; give {option.format(key)}")
    return {key: workload.capacity}


def guess_cluster(workload: Workload) -> tuple[dict[str, Any], str]:
    """A cluster for `init` when none is given, and a comment on where it came from."""
    if workload.capacity is not None:
        return {"nodes": workload.capacity}, "as the log's header states"
    if "wait" in workload and not workload.elastic:
        return {"nodes": peak_in_use(workload)}, "the most that the log shows in use at once; check it"
    demand = workload.load(1)
    size = max(math.ceil(demand / 0.9) if math.isfinite(demand) else 1, int(workload["nodes"].max()))
    return {
        "gpus" if workload.elastic else "nodes": size
    }, "A GUESS that gives a load of about 0.9; put in the real size"
