"""Weighted fair queueing on Kueue: dividing the jobs of a team or a cohort among ClusterQueues by their size.

The idea is that of PCS (Faisal et al., OSDI 2024). Each class of size gets a share of the quota, and classes borrow
from each other, so small jobs never wait behind large ones and large ones are never starved.
"""

import re
from collections.abc import Iterable
from copy import deepcopy
from typing import NamedTuple

from simcore.inputs.errors import InputError, unknown
from simcore.kueue.settings.objects import (
    CLUSTER_QUEUE,
    COHORT,
    LIMITS,
    LOCAL_QUEUE,
    Manifest,
    Queues,
    name_of,
    new_manifest,
    nominal,
    parent_of,
    quota_entries,
    resource_groups,
    set_parent,
    set_setting,
    setting,
)
from simcore.kueue.settings.policy import EVERY, SizeQueues
from simcore.kueue.settings.quantities import round_step, written
from simcore.kueue.settings.quotas import apportioned, set_amount


class Division(NamedTuple):
    """Where the jobs of some teams go instead of their own ClusterQueues."""

    teams: tuple[str, ...]
    queues: tuple[str, ...]  # from the smallest jobs to the largest
    rule: SizeQueues


def divide(queues: Queues, name: str, rule: SizeQueues) -> list[Division]:
    """Divide a ClusterQueue, a cohort or each ClusterQueue by size, changing `queues` in place."""
    if name == EVERY:
        return [_divide_team(queues, team, rule) for team in list(queues.cluster_queues.values())]
    if name in queues.cluster_queues:
        return [_divide_team(queues, queues.cluster_queues[name], rule)]
    teams = [queues.cluster_queues[team] for team in teams_in(queues, name)]
    if not teams:
        raise InputError(unknown("ClusterQueue or cohort", name, [*queues.cluster_queues, *queues.cohort_names()]))
    return [_share_out(queues, name, name, teams, rule)]


def teams_in(queues: Queues, name: str) -> list[str]:
    """List the ClusterQueues that a name stands for: the one of that name, or else all those under that cohort."""
    if name in queues.cluster_queues:
        return [name]
    return [team for team, one in queues.cluster_queues.items() if name in queues.ancestors(one)]


def divided_into(names: Iterable[str]) -> dict[str, list[str]]:
    """Pick out the names that `divide` gives to ClusterQueues, and group them by what was divided.

    >>> divided_into(["ads-size-2", "nlp", "ads-size-1"])
    {'ads': ['ads-size-1', 'ads-size-2']}
    """
    found: dict[str, list[str]] = {}
    for name in sorted(names):
        if match := re.fullmatch(r"(.+)-size-[0-9]", name):
            found.setdefault(match[1], []).append(name)
    return found


def _add(objects: dict[str, Manifest], key: str, manifest: Manifest) -> None:
    if key in objects:
        raise InputError(f"there is a {manifest['kind']} {key} already, so one cannot be made for jobs of a size")
    objects[key] = manifest


def _divide_team(queues: Queues, team: Manifest, rule: SizeQueues) -> Division:
    """Put a new cohort in the team's place, with the team's limits and weight, and divide the quota inside it."""
    cohort = new_manifest(team["apiVersion"], COHORT, f"{name_of(team)}-sizes", {})
    set_parent(cohort, parent_of(team))
    set_setting(cohort, "weight", setting(team, "weight"))
    if any(entry.get(key) is not None for _, _, entry in quota_entries(team) for key in LIMITS):
        cohort["spec"]["resourceGroups"] = deepcopy(resource_groups(team))
    for _, _, entry in quota_entries(cohort):
        entry["nominalQuota"] = "0"
    _add(queues.cohorts, name_of(cohort), cohort)
    set_parent(team, name_of(cohort))
    return _share_out(queues, name_of(team), name_of(cohort), [team], rule)


def _pooled_groups(teams: list[Manifest]) -> list[dict]:
    """Merge the teams' resource groups, with every flavor that one of them has, and no quota."""
    flavors: dict[tuple[str, ...], dict[str, None]] = {}
    for group in (group for team in teams for group in resource_groups(team)):
        covered = next((one for one in flavors if set(one) == set(group["coveredResources"])), None)
        flavors.setdefault(covered or tuple(group["coveredResources"]), {}).update(
            dict.fromkeys(flavor["name"] for flavor in group["flavors"])
        )
    return [
        {
            "coveredResources": list(covered),
            "flavors": [
                {"name": flavor, "resources": [{"name": resource, "nominalQuota": "0"} for resource in covered]}
                for flavor in names
            ],
        }
        for covered, names in flavors.items()
    ]


def _share_out(queues: Queues, stem: str, cohort: str, teams: list[Manifest], rule: SizeQueues) -> Division:
    """Move the teams' quota to new ClusterQueues. Their own stay, with no quota, for jobs that are still sent there."""
    names = tuple(map(name_of, teams))
    senders = [one for one in queues.local_queues.values() if one["spec"]["clusterQueue"] in names]
    namespaces = sorted({one["metadata"]["namespace"] for one in senders})
    pooled: dict[tuple[str, str], int] = {}
    for flavor, resource, entry in (entry for team in teams for entry in quota_entries(team)):
        pooled[flavor, resource] = pooled.get((flavor, resource), 0) + nominal(entry)
        set_amount(entry, "nominalQuota", 0)
        for key in LIMITS:
            set_amount(entry, key, None)
    made = []
    for number, share in enumerate(rule.shares):
        spec = deepcopy(teams[0]["spec"]) | {"resourceGroups": _pooled_groups(teams)}
        queue = new_manifest(teams[0]["apiVersion"], CLUSTER_QUEUE, f"{stem}-size-{number + 1}", spec)
        if any(team["spec"].get("namespaceSelector") != spec.get("namespaceSelector") for team in teams):
            chosen = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
            spec["namespaceSelector"] = {"matchExpressions": [chosen]} if namespaces else {}
        set_parent(queue, cohort)
        is_last = number == len(rule.thresholds)
        if queues.strategies:
            set_setting(queue, "weight", written("cpu", max(round(1000 * share / max(rule.shares)), 1)))
        if rule.reclaim and not is_last:
            set_setting(queue, "reclaimWithinCohort", "Any")
        for flavor, resource, entry in quota_entries(queue):
            total = pooled[flavor, resource]
            step = round_step(resource, total)
            own = apportioned(total // step, rule.shares)[number]
            set_amount(entry, "nominalQuota", own * step + total % step * is_last)
            if rule.kept and not is_last:
                set_amount(entry, "lendingLimit", (own - int(rule.kept * own)) * step)
        _add(queues.cluster_queues, name_of(queue), queue)
        made.append(name_of(queue))
        for namespace in namespaces:
            leads_to = {"clusterQueue": name_of(queue), "stopPolicy": "None"}
            local = new_manifest(queue["apiVersion"], LOCAL_QUEUE, name_of(queue), leads_to)
            local["metadata"]["namespace"] = namespace
            _add(queues.local_queues, f"{namespace}/{name_of(queue)}", local)
    return Division(names, tuple(made), rule)
