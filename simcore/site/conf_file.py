"""Reading a site's policy from lines of `slurm.conf`."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from simcore.inputs.errors import InputError, naming
from simcore.inputs.files import read_bytes
from simcore.inputs.models import parse
from simcore.site.reading.folder import Folder
from simcore.site.reading.unmodelled import unmodelled_partition, unmodelled_settings
from simcore.site.settings import keys as known
from simcore.site.settings.parameters import parameters_of
from simcore.site.settings.policy import SECTIONS, SitePolicy
from simcore.slurmconf.conf import Keys, read_conf
from simcore.slurmconf.values import host_list

# Slurm's own keys that are spelt much like one that the model reads.
_LOOKALIKES = (
    *("defmempergpu", "accountingstoragetres", "accountingstorageuser", "accountingstoragepass"),
    *("accountingstorageport", "accountingstoragehost", "accountingstorageloc"),
)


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
