"""Finding the family of a cluster or a policy."""

import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from simcore.errors import InputError, KeyedError, shown, unknown
from simcore.family import Family
from simcore.models import Cluster, Policy, parse

# By the key that gives a cluster's size. A family is imported when it is first needed.
_MODULES = {"gpus": "simcore.gpu.family", "nodes": "simcore.batch.family", "machines": "simcore.placement.family"}


def all_families() -> dict[str, Family]:
    return {key: import_module(module).FAMILY for key, module in _MODULES.items()}


def family_of(cluster: Cluster | Mapping[str, Any]) -> Family:
    if not isinstance(cluster, Cluster | Mapping):
        raise InputError(f"a cluster is a mapping such as {{gpus: 64}}; got {shown(cluster)}")
    given = type(cluster).model_fields if isinstance(cluster, Cluster) else cluster
    keys = [key for key in _MODULES if key in given]
    if not keys and given:
        raise InputError(f"a cluster needs its size: {unknown('key', next(iter(given)), _MODULES)}")
    if len(keys) != 1:
        raise InputError(f"a cluster is sized by exactly one of {', '.join(_MODULES)}")
    return import_module(_MODULES[keys[0]]).FAMILY


def parse_cluster(cluster: Cluster | Mapping[str, Any]) -> Cluster:
    return parse(family_of(cluster).cluster, cluster)


def size_key(policy: Any) -> str:
    """The key that sizes the clusters on which `policy` runs."""
    name = _name(policy)
    families = all_families()
    for key, family in families.items():
        if name in family.policies:
            return key
    raise InputError(unknown("policy", name, [known for family in families.values() for known in family.policies]))


def parse_policy(policy: Policy | Mapping[str, Any] | str, family: Family) -> Policy:
    """A typed policy of `family`, from a model, a mapping, a bare name or the JSON that a run stores."""
    if isinstance(policy, str) and policy.startswith("{"):
        try:
            policy = json.loads(policy)
        except ValueError:
            raise InputError(f"{shown(policy)} is neither a policy's name nor JSON") from None
    name = _name(policy)
    if name not in family.policies:
        key = size_key(policy)
        raise InputError(f"{name} schedules a cluster sized by {key}; this one runs {', '.join(family.policies)}")
    return parse(family.policies[name], {} if isinstance(policy, str) else policy)


def _name(policy: Any) -> str:
    if isinstance(policy, Policy):
        return policy.policy
    if isinstance(policy, str):
        return policy
    if not isinstance(policy, Mapping):
        raise InputError(f"a policy is a name or a mapping such as {{policy: fifo}}; got {shown(policy)}")
    if not isinstance(policy.get("policy"), str):
        raise KeyedError(("policy",), "this key is required; it names the scheduler, as in policy: wfq")
    return policy["policy"]
