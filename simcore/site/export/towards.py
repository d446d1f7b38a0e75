"""The policy that turns one configuration of a site into another."""

from collections.abc import Mapping
from typing import Any

from simcore.inputs.errors import InputError
from simcore.site.export.differences import configuration_of, database_changes, machine_changes
from simcore.site.settings import keys as known
from simcore.site.settings.parameters import parameters_of
from simcore.site.settings.policy import SECTIONS
from simcore.slurmconf.defaults import default_settings
from simcore.slurmconf.patch.changes import is_tres_limit, setting_changes
from simcore.slurmconf.patch.database import argument
from simcore.slurmconf.values import hosts, is_set


def towards(present: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Accounts, users and QOS that only one has are passed over, but for a QOS that a wanted partition needs."""
    if "configuration" not in present or "configuration" not in wanted:
        raise InputError("the run was stored without its site's whole configuration; run it again")
    before, after = configuration_of(present), configuration_of(wanted)
    version = (present["version"][0], present["version"][1])
    given = {key: value for key, value in known.modelled(after.conf.settings).items() if is_set(value)}
    settings = default_settings((wanted["version"][0], wanted["version"][1])) | given
    policy: dict[str, Any] = {"policy": "site"}
    for one in setting_changes(known.modelled(before.conf.settings), settings, version):
        policy[one.key] = one.after or None
    entries = {"NodeName": after.conf.nodes, "NodeSet": after.conf.node_sets, "PartitionName": after.conf.partitions}
    for one in machine_changes(before.conf, after.conf):
        section, member = (
            policy.setdefault(one.section, {}),
            hosts(one.name)[0] if one.section == "NodeName" else one.name,
        )
        if member not in entries[one.section]:
            section[one.name] = None
        elif one.key and one.section != "NodeName":
            section.setdefault(one.name, {})[one.key] = one.after or None
        else:  # a node's keys depend on each other, so all are given
            keys = known.modelled(entries[one.section][member], SECTIONS[one.section])
            section[one.name] = section.get(one.name, {}) | ({one.key: None} if one.key else {}) | keys
    is_enforced = parameters_of(after.conf.settings, version).enforces_limits
    needed = {*before.qos, *(keys.get("qos") for keys in after.conf.partitions.values())}
    for one in database_changes(before, after):
        if (one.section != "QOS" or one.name in needed) and (is_enforced or not one.key.startswith(("Grp", "Max"))):
            own = policy.setdefault(one.section, {}).setdefault(one.name, {})
            if one.key:
                own[one.key] = (argument(one) if is_tres_limit(one.key) else one.after) if one.after else None
    return policy
