"""Between a site's policy and lines of `slurm.conf`."""

import shlex
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from simcore.inputs.errors import InputError, naming
from simcore.inputs.files import read_bytes
from simcore.inputs.models import parse
from simcore.site.export.patch import site_patch
from simcore.site.reading.folder import Folder
from simcore.site.reading.unmodelled import unmodelled_partition, unmodelled_settings
from simcore.site.settings import keys as known
from simcore.site.settings.parameters import parameters_of
from simcore.site.settings.policy import SECTIONS, SitePolicy, scheduler_line
from simcore.slurmconf.conf import Keys, read_conf
from simcore.slurmconf.defaults import CHECKED_VERSION
from simcore.slurmconf.patch.changes import without_overridden
from simcore.slurmconf.patch.scripts import comments
from simcore.slurmconf.values import host_list, is_set, whole

# Slurm's own keys that are spelt much like one that the model reads.
_LOOKALIKES = (
    *("defmempergpu", "accountingstoragetres", "accountingstorageuser", "accountingstoragepass"),
    *("accountingstorageport", "accountingstoragehost", "accountingstorageloc"),
)
_RIVALS = {"DefMemPerCPU": "DefMemPerNode", "DefMemPerNode": "DefMemPerCPU"}
_CLEARED = {"Preempt": "", "PreemptMode": "cluster"}


def read_policy_file(path: Path) -> dict[str, Any]:
    """A file that names its cluster and has nodes is a whole configuration. Any other is a few changes."""
    ignored: list[str] = []

    def included(name: str, place: str) -> dict[str, str]:
        if not (found := Folder(path.parent).included(name)):
            ignored.append(f"{name}, which {place} includes but is not beside it")
        return found

    with naming(path):
        content = read_bytes(path)
        if b"\0" in content:
            raise InputError("is not text in UTF-8; save it again as that")
    conf = read_conf(content.decode("utf-8-sig", "replace"), str(path), included)
    is_whole = bool(
        conf.nodes and conf.partitions and conf.settings.keys() & {"clustername", "slurmctldhost", "controlmachine"}
    )
    sections = {"NodeName": conf.nodes, "NodeSet": conf.node_sets, "PartitionName": conf.partitions}
    changes: dict[str, Any] = known.modelled(conf.settings)
    changes |= {name: _section(name, entries) for name, entries in sections.items() if entries}
    others = _others(conf.settings, known.SETTINGS)
    for name, entries in sections.items():
        for keys in {id(keys): keys for keys in entries.values()}.values():
            others += _others(keys, SECTIONS[name])
    if not changes:
        raise InputError(f"{path}: has no line that bears on scheduling; give a slurm.conf, or some lines of one")
    ignored += unmodelled_settings(conf.settings, parameters_of(conf.settings, (0, 0)))
    if not is_whole:
        ignored += others
    ignored += [what for keys in conf.partitions.values() for what in unmodelled_partition(keys) if is_whole]
    return {
        "policy": parse(SitePolicy, {"whole": is_whole, **changes}).to_dict(),
        "not_modelled": list(dict.fromkeys(ignored)),
        "settings": known.modelled(conf.settings),
    }


def unmodelled_changes(policy: SitePolicy) -> list[str]:
    """Words of Slurm's that a policy uses and the model does not follow."""
    changes = {key: value for key, value in policy.changes.items() if key not in SECTIONS and value is not None}
    settings = {key.lower(): str(value) for key, value in changes.items() if not isinstance(value, Mapping)}
    found = unmodelled_settings(settings, parameters_of(settings, (0, 0)))
    for keys in policy.changes.get("PartitionName", {}).values():
        found += unmodelled_partition({key.lower(): str(value) for key, value in (keys or {}).items()})
    return list(dict.fromkeys(found))


def _others(keys: Keys, spellings: tuple[str, ...]) -> list[str]:
    """The keys that the model does not read, as they were spelt. One that is nearly a key that it reads is a slip."""
    usual, others = {name.lower(): name for name in spellings}, []
    for key, value in keys.items():
        if key not in usual:
            place = getattr(value, "place", key)
            if key not in _LOOKALIKES and (near := get_close_matches(key, usual, 1, 0.87)):
                raise InputError(f"{place}: is not a key of Slurm's; did you mean {usual[near[0]]}?")
            others.append(place.rpartition(", ")[2])
    return others


def _section(name: str, entries: dict[str, Keys]) -> dict[str, Any]:
    """Nodes that are alike are listed together."""
    if name != "NodeName":
        return {label: known.modelled(keys, SECTIONS[name]) for label, keys in entries.items()}
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for node, keys in entries.items():
        alike.setdefault(tuple(known.modelled(keys, known.NODE).items()), []).append(node)
    return {host_list(nodes): dict(keys) for keys, nodes in alike.items()}


def write_policy_lines(settings: Mapping[str, Any], current: Mapping[str, Any] | None) -> str:
    """What to change in `slurm.conf`, and with sacctmgr."""
    policy, site = parse(SitePolicy, {"policy": "site", **settings}), current or {}
    before = {} if policy.whole else site.get("settings", {})
    lines = ["# These replace all the site's lines on scheduling, nodes and partitions."] * policy.whole
    for key, value in policy.changes.items():
        if key in ("QOS", "Account", "User"):
            lines += [line for name, keys in value.items() for line in _sacctmgr(key, name, keys or {}, site)]
        elif key in SECTIONS:
            lines += [line for name, keys in value.items() for line in _entry(key, name, keys, policy.whole)]
        else:
            old = before.get(key)
            new = scheduler_line(old, value) if isinstance(value, Mapping) else value
            if key == "SchedulerParameters" and new:
                new = without_overridden(before, {key: str(new)}, CHECKED_VERSION)[key]
            if new is None or new == "":
                lines += [f"# Remove {key}"] * (is_set(old) or current is None)
            elif str(new).lower() != str(old).lower():
                was = f"  # changed from {old if is_set(old) else 'its default'}"
                lines.append(f"{key}={new}{was * (current is not None and not policy.whole)}")
                if (rival := _RIVALS.get(key)) and whole(before.get(rival), 0):
                    lines.append(f"# Remove {rival}")
    hazards = comments(f"Hazard: {hazard}" for hazard in site_patch(settings, current).hazards)
    return "\n".join(lines or ["# Nothing changes."]) + "\n" + hazards


def _entry(section: str, name: str, keys: Mapping[str, Any] | None, is_whole: bool) -> Iterator[str]:
    if keys is None:
        yield f"# Remove {section}={name}" + ", and take it out of every partition's Nodes" * (section == "NodeName")
        return
    pairs = [f'{key}=""' if value == "" else f"{key}={value}" for key, value in keys.items() if value is not None]
    if pairs or is_whole:
        yield " ".join([f"{section}={name}", *pairs]) + "  # on its line, if it has one; keep its other keys" * (
            not is_whole
        )
    yield from (f"# Remove {key} from {section}={name}" for key, value in keys.items() if value is None)


def _sacctmgr(section: str, name: str, keys: Mapping[str, Any], site: Mapping[str, Any]) -> Iterator[str]:
    """sacctmgr lifts a limit with -1, and one on resources a resource at a time."""
    lifted = ",".join(f"{resource}=-1" for resource in site.get("limited") or ["cpu"])
    pairs = [
        f"{key}={value if value is not None else lifted if 'TRES' in key else _CLEARED.get(key, -1)}"
        for key, value in keys.items()
    ]
    account, _, own = name.rpartition("/") if section == "User" else ("", "", name)
    if section == "QOS" and name not in site.get("qos", [name]):
        yield "# " + shlex.join(["sacctmgr", "add", "qos", name])
    if pairs:
        where = [f"name={own}", *[f"account={account}"] * bool(account)]
        yield "# " + shlex.join(["sacctmgr", "modify", section.lower(), *where, "set", *pairs])
