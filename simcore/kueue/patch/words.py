"""A change to Kueue's objects in words: what is set, what could go wrong, and what is left to do by hand."""

from collections.abc import Iterator, Sequence

from simcore.inputs.errors import some
from simcore.inputs.times import HOUR
from simcore.kueue.patch.steps import steps_between
from simcore.kueue.settings.applying import Configured
from simcore.kueue.settings.objects import (
    LIMITS,
    SETTINGS,
    Manifest,
    Queues,
    name_of,
    parent_key,
    parent_of,
    quota_entries,
    quotas_in,
    setting,
)
from simcore.kueue.settings.quantities import is_gpu
from simcore.kueue.settings.quotas import Flavors
from simcore.kueue.settings.size_queues import Division
from simcore.model.family import SettingChange


def _amounts(owner: Manifest, flavor: str, key: str) -> tuple[str, ...]:
    """List one flavor's quotas or limits, as in ("8 nvidia.com/gpu", "88 cpu"), with GPUs first."""
    entries = sorted(quotas_in(owner, flavor).values(), key=lambda entry: not is_gpu(entry["name"]))
    return tuple(f"{entry[key]} {entry['name']}" for entry in entries if entry.get(key) is not None)


def _differences(before: Manifest, after: Manifest) -> Iterator[tuple[str, str, str]]:
    """Yield each setting that differs, with both values. A quota is told by the first of its resources that differs."""
    flavors = [list(dict.fromkeys(flavor for flavor, _, _ in quota_entries(one))) for one in (before, after)]
    pairs = {parent_key(after): (parent_of(before), parent_of(after))}
    pairs |= {key: (setting(before, key), setting(after, key)) for key in SETTINGS}
    pairs["flavors"] = ", ".join(flavors[0]), ", ".join(flavors[1])
    for flavor in dict.fromkeys([*flavors[0], *flavors[1]]):
        for key in ("nominalQuota", *LIMITS):
            sides = [_amounts(one, flavor, key) for one in (before, after)]
            first = [next((text for text in own if text not in other), "") for own, other in (sides, sides[::-1])]
            pairs[f"{key} in {flavor}"] = first[0], first[1]
    for key, values in pairs.items():
        old, new = ("" if value is None else str(value) for value in values)
        if old != new:
            yield key, old, new


def division_change(proposed: Queues, teams: Sequence[str], queues: Sequence[str]) -> SettingChange:
    """Tell a division as one change, as in "the queues of ads from 1 to 2 by size (2 + 6 GPUs of a100)"."""
    made, flavors = [proposed.cluster_queues[name] for name in queues], Flavors(proposed)
    shares = [
        f"{' + '.join(str(flavors.units(queue, flavor)) for queue in made)} {flavors.leading[flavor]} of {flavor}"
        for flavor in dict.fromkeys(flavor for flavor, _, _ in quota_entries(made[0]))
    ]
    after = f"{len(made)} by size ({'; '.join(shares)})"
    return {"key": f"ClusterQueues of {some(teams)}", "before": str(len(teams)), "after": after}


def changes_of(present: Queues, undivided: Queues, configured: Configured) -> list[SettingChange]:
    """List what changes. Objects whose setting changes alike share one entry.

    `undivided` are the objects with every change made but the queues by size, which are told apart.
    """
    proposed = configured.queues
    alike: dict[tuple[str, str, str], list[str]] = {}
    changes = [division_change(proposed, one.teams, one.queues) for one in configured.divisions]
    for before, after in steps_between(present, undivided):
        assert after is not None
        differences = list(_differences(before or after | {"spec": {}}, after))
        for difference in differences or [("spec", "as it is" if before else "", "as change.diff shows")]:
            alike.setdefault(difference, []).append(name_of(after))
    for (key, old, new), names in alike.items():
        is_every = len(names) > 1 and set(names) == present.cluster_queues.keys()
        owners = "every ClusterQueue" if is_every else ", ".join(names)
        changes.append({"key": f"{key} of {owners}", "before": old, "after": new})
    if bool(present.strategies) != bool(proposed.strategies):
        states = ["on" if one.strategies else "off" for one in (present, proposed)]
        changes.append({"key": "fairSharing", "before": states[0], "after": states[1]})
    return changes


def _may_loop(queues: Queues) -> set[str]:
    """Name the ClusterQueues that may preempt each other by fair sharing."""
    own = queues.cluster_queues
    return {name for name in own if queues.strategies and parent_of(own[name]) and _reclaims(own[name])}


def _reclaims(queue: Manifest) -> bool:
    return setting(queue, "reclaimWithinCohort") != "Never"


def hazards_of(present: Queues, proposed: Queues) -> list[str]:
    if len(looping := _may_loop(proposed)) < 2 or not looping - _may_loop(present):
        return []
    return [
        f"With fair sharing and reclaimWithinCohort, {some(sorted(looping))} can preempt each other in an endless "
        "loop. Check preemption_loops.sum in the replay, and watch kueue_preempted_workloads_total afterwards."
    ]


def rule_of(division: Division) -> str:
    """Say how a job's queue is chosen, as in "up to 2 GPU-hours, ads-size-1; more, ads-size-2"."""
    by_gpus = division.rule.by == "gpus"
    sizes = [f"{size:g} GPUs" if by_gpus else f"{size / HOUR:.4g} GPU-hours" for size in division.rule.thresholds]
    parts = [f"up to {size}, {queue}" for size, queue in zip(sizes, division.queues)]
    measure = "the GPUs that it asks for" if by_gpus else "its GPUs times its expected run time"
    return (
        f"Label each job of {some(division.teams)} with the kueue.x-k8s.io/queue-name for {measure}: "
        f"{'; '.join(parts)}; more, {division.queues[-1]}."
    )


def by_hand(present: Queues, proposed: Queues, divisions: Sequence[Division]) -> list[str]:
    found = list(map(rule_of, divisions))
    if divisions and not present.local_queues:
        found.append("Make a LocalQueue of each of those names, in every namespace that submits such jobs.")
    if bool(present.strategies) != bool(proposed.strategies):
        step = "Add the section fairSharing to" if proposed.strategies else "Remove the section fairSharing from"
        found.append(f"{step} the ConfigMap kueue-manager-config, and restart Kueue's controller.")
    if found_new := [
        name
        for name, queue in proposed.cluster_queues.items()
        for key in ("withinClusterQueue", "reclaimWithinCohort")
        if setting(queue, key) != "Never" and setting(present.cluster_queues.get(name, {"spec": {}}), key) == "Never"
    ]:
        found.append(
            f"Tell the teams that {some(dict.fromkeys(found_new))} can now preempt, so jobs should checkpoint."
        )
    return found
