"""How two configurations of a site differ, key by key, and the policy that turns one into the other."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from simcore.inputs.errors import InputError
from simcore.inputs.models import parse
from simcore.site.settings import parameters
from simcore.site.settings.description import Association, Configuration
from simcore.site.settings.effects import changes_without_effect
from simcore.site.settings.hardware import Hardware, node_of
from simcore.site.settings.parameters import parameters_of
from simcore.site.settings.policy import SECTIONS, SitePolicy, apply_policy, merged_list
from simcore.slurmconf.conf import Conf, Keys
from simcore.slurmconf.defaults import ENTRIES, Version, default_settings
from simcore.slurmconf.patch.changes import (
    PARAMETERS,
    Change,
    canonical_value,
    is_tres_limit,
    parameter_items,
    sacctmgr_value,
    setting_changes,
)
from simcore.slurmconf.patch.edits import pair
from simcore.slurmconf.values import ENDLESS, host_list, hosts, is_set, plain_seconds

PRESENT = "present"
_DEFAULTS = {
    **ENTRIES,
    "QOS": {"Priority": "0", "UsageFactor": "1", "PreemptMode": "cluster", "GraceTime": "00:00:00"},
    **{section: {"Share": "1"} for section in ("Account", "User")},
}
# The keys that a run of release 2 did not store.
_NEWER_KEYS = (
    *("Licenses", "PreemptExemptTime", "PreemptParameters", "CompleteWait", "DefCpuPerGPU", "DefMemPerGPU"),
    *("GraceTime", "MaxCPUsPerNode", "ExclusiveUser", "LLN", "GrpTRESMins", "GrpWall", "LimitFactor"),
    *("GrpJobsAccrue", "MaxJobsAccrue", "MaxJobsAccruePU", "MaxJobsAccruePA", "MaxTRESRunMinsPU", "MaxTRESRunMinsPA"),
)


def is_known(change: Change, current: Mapping[str, Any]) -> bool:
    """Tell whether a stored configuration says anything of a changed key, even if only that it is not set."""
    unknown = current["unknown_keys"].get(change.section, ()) if "unknown_keys" in current else _NEWER_KEYS
    return change.key not in unknown


def configuration_of(current: Mapping[str, Any]) -> Configuration:
    """Rebuild a configuration from the plain values that `stored_configuration` gives."""
    plain, parents = current["configuration"], current.get("parents", {})
    sections = {
        section: {name: {key.lower(): value for key, value in keys.items()} for name, keys in plain[section].items()}
        for section in SECTIONS
    }
    associations = {
        Association(name): keys | ({"parent": parents[name]} if name in parents else {})
        for name, keys in sections["Account"].items()
    }
    associations |= {Association(*name.rpartition("/")[::2]): keys for name, keys in sections["User"].items()}
    conf = Conf(
        settings={key.lower(): value for key, value in plain.items() if key not in SECTIONS},
        nodes={node: keys for name, keys in sections["NodeName"].items() for node in hosts(name)},
        partitions=sections["PartitionName"],
        node_sets=sections["NodeSet"],
    )
    return Configuration(conf, sections["QOS"], associations)


def machine_changes(before: Conf, after: Conf) -> list[Change]:
    """List the changes to nodes, sets of nodes and partitions."""
    if not (before.nodes or after.nodes):  # a bare log's slurm.conf need not describe any
        return []
    hardware = Hardware(after)
    found = [*_nodes(before, after), *_entries("NodeSet", before.node_sets, after.node_sets)]
    ranked = (
        {name: _with_priority_expanded(keys) for name, keys in conf.partitions.items()} for conf in (before, after)
    )
    return found + [
        one
        for one in _entries("PartitionName", *ranked)
        if one.key != "Nodes" or (hardware.among(one.before) != hardware.among(one.after)).any()
    ]


def database_changes(before: Configuration, after: Configuration) -> Iterator[Change]:
    """Yield the changes to each QOS in `after`, and to the accounts and users that both configurations have."""
    for name in after.qos:
        if name not in before.qos:
            yield Change("", "", PRESENT, "QOS", name)
    for name, keys in after.qos.items():
        yield from _keys("QOS", name, before.qos.get(name, {}), keys)
    for one, keys in after.associations.items():
        if one in before.associations:
            yield from _keys(*one.entry, before.associations[one], keys)


def inherited(change: Change, configuration: Configuration) -> str:
    """Return the value that an account or user inherits if it has none of its own, or "" if there is none."""
    if change.section not in ("Account", "User") or change.key not in parameters.INHERITED:
        return ""
    accounts = {one.account: keys for one, keys in configuration.associations.items() if not one.user}
    above = change.name.rpartition("/")[0] if change.section == "User" else accounts[change.name].get("parent")
    while above in accounts:
        if is_set(value := accounts[above].get(change.key.lower())):
            return str(value)
        above = accounts[above].get("parent")
    return ""


def _with_priority_expanded(partition: Keys) -> Keys:
    """Replace a partition's Priority with the PriorityTier and PriorityJobFactor that it stands for."""
    keys = dict(partition)
    both = keys.pop("priority", None)
    return keys if both is None else dict.fromkeys(("prioritytier", "priorityjobfactor"), both) | keys


def _keys(section: str, name: str, before: Keys, after: Keys) -> Iterator[Change]:
    for key in SECTIONS[section] if before != after else ():
        default = _DEFAULTS[section].get(key, "")
        old, new = (_value(keys.get(key.lower()), default) for keys in (before, after))
        if canonical_value(key, old) != canonical_value(key, new):
            yield Change(key, old, _as_written(key, new), section, name)


def _value(value: str | None, default: str) -> str:
    return str(value) if is_set(value) and str(value).lower() not in ENDLESS else default


def _as_written(key: str, value: str) -> str:
    """Convert a GraceTime to seconds, the only form that Slurm takes."""
    return str(plain_seconds(value)) if key == "GraceTime" else value


def _whole(section: str, keys: Keys) -> str:
    return " ".join(
        pair(key, _as_written(key, value))
        for key, value in parameters.modelled(keys, SECTIONS[section]).items()
        if is_set(value)
    )


def _entries(section: str, before: Mapping[str, Keys], after: Mapping[str, Keys]) -> Iterator[Change]:
    for name in {**before, **after}:
        if name not in after:
            yield Change("", _whole(section, before[name]) or PRESENT, "", section, name)
        elif name not in before:
            yield Change("", "", _whole(section, after[name]), section, name)
        else:
            yield from _keys(section, name, before[name], after[name])


def _nodes(before: Conf, after: Conf) -> Iterator[Change]:
    """Yield the changes to nodes, grouping the nodes that change in the same way."""
    alike: dict[tuple[Hashable, ...], list[str]] = {}
    for node in before.nodes | after.nodes:
        if (old := before.nodes.get(node)) != (new := after.nodes.get(node)):
            alike.setdefault(tuple(keys if keys is None else tuple(keys.items()) for keys in (old, new)), []).append(
                node
            )
    for members in alike.values():
        label, old, new = host_list(members), before.nodes.get(members[0]), after.nodes.get(members[0])
        if old is None or new is None or _capacity(old) != _capacity(new):
            yield from _entries("NodeName", *({} if keys is None else {label: keys} for keys in (old, new)))


def _capacity(keys: Keys) -> Hashable:
    return node_of(keys), keys.get("state", "").upper() == "FUTURE"


def towards(present: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Return the policy that turns the `present` configuration into the `wanted` one.

    An account, user or QOS that only one of them has is skipped, except for a QOS that a wanted partition needs. So is
    a key of which `wanted` knows nothing, and a change that would be refused for having no effect.
    """
    if "configuration" not in present or "configuration" not in wanted:
        raise InputError("the run was stored without its site's whole configuration; run it again")
    before = configuration_of(present)
    after = _without_idle(configuration_of(wanted), before, present.get("listed_partitions"))
    version = (present["version"][0], present["version"][1])
    given = {key: value for key, value in parameters.modelled(after.conf.settings).items() if is_set(value)}
    settings = default_settings((wanted["version"][0], wanted["version"][1])) | given
    policy: dict[str, Any] = {"policy": "site"}
    for one in setting_changes(parameters.modelled(before.conf.settings), settings, version):
        if is_known(one, wanted):
            policy[one.key] = one.after or None
    entries = {"NodeName": after.conf.nodes, "NodeSet": after.conf.node_sets, "PartitionName": after.conf.partitions}
    for one in (one for one in machine_changes(before.conf, after.conf) if is_known(one, wanted)):
        section, member = (
            policy.setdefault(one.section, {}),
            hosts(one.name)[0] if one.section == "NodeName" else one.name,
        )
        if member not in entries[one.section]:
            section[one.name] = None
        elif one.key and one.section != "NodeName":
            section.setdefault(one.name, {})[one.key] = one.after or None
        else:  # a node's keys depend on each other, so all are given
            keys = parameters.modelled(entries[one.section][member], SECTIONS[one.section])
            section[one.name] = section.get(one.name, {}) | ({one.key: None} if one.key else {}) | keys
    is_enforced = parameters_of(after.conf.settings, version).enforces_limits
    needed = {*before.qos, *(keys.get("qos") for keys in after.conf.partitions.values())}
    for one in (one for one in database_changes(before, after) if is_known(one, wanted)):
        if (one.section != "QOS" or one.name in needed) and (
            is_enforced or not one.key.startswith(("Grp", "Max", "LimitFactor"))
        ):
            own = policy.setdefault(one.section, {}).setdefault(one.name, {})
            if one.key:
                own[one.key] = (sacctmgr_value(one) if is_tres_limit(one.key) else one.after) if one.after else None
    return _with_effect(policy, before, version, present.get("has_tree", True))


def _without_idle(wanted: Configuration, site: Configuration, listed: list[str] | None) -> Configuration:
    """Leave out the partitions that the site no longer has and no job `listed`, with nodes that only those had."""
    conf = wanted.conf
    idle = set() if listed is None else conf.partitions.keys() - site.conf.partitions.keys() - set(listed)
    if not idle:
        return wanted
    hardware, partitions = Hardware(conf), {name: keys for name, keys in conf.partitions.items() if name not in idle}
    used = {node for node, at in hardware.number.items() if any(hardware.partitions[name][at] for name in partitions)}
    nodes = {name: keys for name, keys in conf.nodes.items() if name in used or name in site.conf.nodes}
    return replace(wanted, conf=replace(conf, partitions=partitions, nodes=nodes))


def _with_effect(policy: dict[str, Any], site: Configuration, version: Version, has_tree: bool) -> dict[str, Any]:
    """Take out of a policy the changes that can have no effect."""
    after = apply_policy(parse(SitePolicy, policy), site)
    for place, _ in changes_without_effect(site, after, version, has_tree):
        if place[0] == PARAMETERS:
            own = parameter_items(site.conf.settings.get("schedulerparameters")).get(place[1], "")
            policy[PARAMETERS] = merged_list(PARAMETERS, policy[PARAMETERS], {place[1]: own.partition("=")[2] or None})
        else:
            (policy if len(place) == 1 else policy.get(place[0], {}).get(place[1], {})).pop(place[-1], None)
    return policy
