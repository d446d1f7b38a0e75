"""The configuration in force: what scontrol showed, with slurm.conf for whatever that lacks."""

import re
from functools import partial

from simcore.inputs import limits
from simcore.inputs.errors import InputError, some
from simcore.site.reading.folder import Folder
from simcore.site.settings.hardware import Hardware, gpus_in, node_of, with_gpu_type
from simcore.site.settings.parameters import assumed_version, parameters_of
from simcore.slurmconf.conf import (
    Conf,
    Keys,
    as_keys,
    parse_scontrol_config,
    parse_scontrol_records,
    place_of,
    read_conf,
    with_exclusive_expanded,
)
from simcore.slurmconf.defaults import Version
from simcore.slurmconf.files import MAIN, kept_files
from simcore.slurmconf.values import conf_lines, hosts, is_set, located, names, seconds, tres_weights, whole_number

_CONFIG, _NODES, _PARTITIONS = "scontrol-config.txt", "scontrol-nodes.txt", "scontrol-partitions.txt"
_CHANGED = "so the configuration may have changed during the period"


def read_machine(folder: Folder) -> tuple[Conf, tuple[int, int]]:
    """Read the configuration in force, and Slurm's version."""
    file, shown = _slurm_conf(folder), {name: folder.text(name) for name in (_CONFIG, _NODES, _PARTITIONS)}
    for name, what in ((_CONFIG, "settings"), (_NODES, "nodes"), (_PARTITIONS, "partitions")):
        if not shown[name]:
            if file is None and name == _NODES:
                raise InputError(
                    f"has neither slurm.conf nor {name}, so its nodes are not known; run `schedfront collect`"
                )
            folder.missing(name, f"the {what} are " + ("those of slurm.conf" if file else "Slurm's defaults"))
    if file is None:
        folder.missing("slurm.conf", "the configuration is as scontrol showed it")
    settings = parse_scontrol_config(shown[_CONFIG] or "", _CONFIG)
    if shown[_CONFIG] and not {"slurm_version", "selecttype", "prioritytype"} <= settings.keys():
        folder.note(
            f"{_CONFIG} lacks some settings and may be cut short; they are taken from slurm.conf, or else "
            "from Slurm's defaults"
        )
    base = file or Conf()
    version = _version(folder, base.settings | settings, shown[_NODES] or "")
    if file and settings:
        _compare_settings(folder, file.settings, settings, version)
    inherited = {
        key: value
        for key, value in base.settings.items()
        if not key.startswith("defmemper") or not any(name.startswith("defmemper") for name in settings)
    }
    nodes = _nodes(folder, base, shown[_NODES])
    settings = inherited | settings
    if _is_anonymised(folder, settings):
        settings["anonymised"] = "yes"
    conf = Conf(settings=settings, nodes=nodes, partitions={}, node_sets=base.node_sets)
    conf.partitions.update(_partitions(folder, base, conf, shown[_PARTITIONS]))
    return conf, version


def _is_anonymised(folder: Folder, settings: Keys) -> bool:
    """Tell whether the folder was anonymised.

    `collected.txt` says so, except in release 2's folders, which have `/removed` in place of every path.
    """
    said = parse_scontrol_config(folder.text("collected.txt") or "", "collected.txt").get("anonymised")
    return "/removed" in settings.values() if said is None else said == "yes"


def read_files(folder: Folder) -> dict[str, str]:
    """Read slurm.conf and the files that it includes, against which a patch is written."""
    text = folder.text(MAIN)
    return {} if text is None else kept_files(text, lambda path, place: folder.included(path))


def included_files(folder: Folder, path: str, place: str) -> dict[str, str]:
    """Return the texts of the files that an `Include` names, with a notice if they are missing or empty."""
    if not (found := folder.included(path)):
        folder.note(f"{place} includes {path}, which is not in the folder, so its lines are left out")
    elif empty := [name for name, text in found.items() if not text]:
        folder.note(f"{place} includes {some(empty)}, which is empty")
    return found


def _slurm_conf(folder: Folder) -> Conf | None:
    text = folder.text("slurm.conf")
    if text is None:
        return None
    conf = read_conf(text, "slurm.conf", partial(included_files, folder))
    add_gpu_types(conf, folder.text("gres.conf") or "")
    return conf


def add_gpu_types(conf: Conf, gres: str) -> None:
    """Take a node's GPU type from gres.conf, if slurm.conf only counts its GPUs and they are of one type."""
    types: dict[str, set[str]] = {}
    for keys in (as_keys(line.pairs, f"gres.conf, line {line.number}") for line in conf_lines(gres)):
        if keys.get("name") == "gpu" and "type" in keys:
            for node in hosts(keys["nodename"]) if "nodename" in keys else conf.nodes:
                types.setdefault(node, set()).add(keys["type"])
    for node, kinds in types.items():
        if node in conf.nodes and len(kinds) == 1 and list(gpus_in(conf.nodes[node].get("gres"))) == [""]:
            typed = with_gpu_type(conf.nodes[node]["gres"], min(kinds))
            conf.nodes[node] = conf.nodes[node] | {"gres": located(typed, "gres.conf")}


def stated_version(settings: Keys) -> Version | None:
    """Return Slurm's version if the settings state it, as those of `scontrol show config` do."""
    match = re.match(r"(\d\d)\.(\d\d)", settings.get("slurm_version", ""))
    return (int(match[1]), int(match[2])) if match else None


def _version(folder: Folder, settings: Keys, nodes: str) -> Version:
    of_nodes = {"slurm_version": nodes.partition(" Version=")[2][:5]}
    if version := stated_version(settings) or stated_version(of_nodes):
        return version
    folder.note("Slurm's version is not given, and is taken to be {}.{:02}".format(*assumed_version(settings)))
    return assumed_version(settings)


def _compare_settings(folder: Folder, file: Keys, shown: Keys, version: tuple[int, int]) -> None:
    one, other = (parameters_of(settings, version)._asdict() for settings in (file, file | shown))
    differing = []
    for key, value in one.items():
        if isinstance(value, dict):
            differing += [
                name if key == "scheduler" else f"the weight of {name}"
                for name in value | other[key]
                if value.get(name) != other[key].get(name)
            ]
        elif value != other[key] and key not in ("other_scheduler", "flags"):
            differing.append(key.replace("_", " "))
    if differing:
        folder.note(f"slurm.conf and {_CONFIG} differ in {some(differing)}, {_CHANGED}; the second is used")


def _nodes(folder: Folder, file: Conf, text: str | None) -> dict[str, Keys]:
    nodes, partial = {}, []
    for keys in parse_scontrol_records(text or "", _NODES, "nodename"):
        if {"cpus", "realmemory", "weight"} <= keys.keys():
            nodes[str(keys["nodename"])] = keys
        else:
            partial.append(keys)
    if partial:
        keys = partial[0]
        others = f", with {len(partial) - 1:,} more like it" * (len(partial) > 1)
        folder.note(
            f"{place_of(keys)}: the record of the node {keys['nodename']} is not whole, and is left out{others}"
        )
    if text and (
        lacking := [
            name for name, keys in file.nodes.items() if name not in nodes and keys.get("state", "").upper() != "FUTURE"
        ]
    ):
        folder.note(
            f"{_NODES} lacks {some(lacking)}, so it is cut short or the configuration has changed; "
            "those nodes are taken from slurm.conf"
        )
    if differing := [
        name
        for name, keys in nodes.items()
        if file.nodes and (name not in file.nodes or _comparable_node(keys) != _comparable_node(file.nodes[name]))
    ]:
        folder.note(f"slurm.conf and {_NODES} differ on {some(differing)}, {_CHANGED}; the second is used")
    if len(nodes) > limits.SITE_NODES:
        raise InputError(f"{_NODES} has more than {limits.SITE_NODES:,} nodes, the limit")
    if not (nodes := file.nodes | nodes):
        raise InputError(
            f"neither slurm.conf nor {_NODES} has a node; one may be cut short, so run `schedfront collect` again"
        )
    return nodes


def _comparable_node(keys: Keys) -> tuple[int, ...]:
    """Return a node's sizes and weight.

    Features and GPU types are left out, since a node may report some that slurm.conf lacks.
    """
    node = node_of(keys)
    return node.cpus, node.mem, node.weight, sum(count for _, count in node.gpus)


def _comparable_partition(partition: Keys) -> dict[str, object]:
    """Return a partition's rules in a form that is the same for slurm.conf and scontrol."""
    return {
        "MaxTime": seconds(partition.get("maxtime"), 0),
        "MaxNodes": whole_number(partition.get("maxnodes"), 0),
        **{
            key: whole_number(partition.get(key.lower(), partition.get("priority")), 1)
            for key in ("PriorityTier", "PriorityJobFactor")
        },
        **{
            key: {name.lower() for name in names(partition.get(key.lower()))} - {"all"}
            for key in ("QOS", "AllowQos", "DenyQos", "DenyAccounts")
        },
        "OverSubscribe": partition.get("oversubscribe", "").upper() == "EXCLUSIVE",
        "TRESBillingWeights": tres_weights(partition.get("tresbillingweights")),
    }


def _with_sharing_expanded(shown: Keys, written: Keys) -> Keys:
    """Expand the Exclusive that scontrol shows from Slurm 26.05. NODE hides whether ExclusiveUser is set too."""
    is_hidden = shown.get("exclusive") == "NODE" and "exclusiveuser" in written
    return with_exclusive_expanded(shown) | ({"exclusiveuser": written["exclusiveuser"]} if is_hidden else {})


def _partitions(folder: Folder, file: Conf, conf: Conf, text: str | None) -> dict[str, Keys]:
    hardware, partitions = Hardware(conf), {}
    for keys in parse_scontrol_records(text or "", _PARTITIONS, "partitionname"):
        name = str(keys["partitionname"])
        if not {"nodes", "state"} <= keys.keys():
            folder.note(f"{place_of(keys)}: the record of the partition {name} is not whole, and is left out")
            continue
        keys = _with_sharing_expanded(keys, file.partitions.get(name, {}))
        # scontrol writes out what a partition inherits. Put back as it was given, it follows a policy's changes.
        is_inherited = keys.get("preemptmode") == conf.settings.get("preemptmode")
        if is_inherited and "preemptmode" not in file.partitions.get(name, {}):
            keys.pop("preemptmode", None)
        given = file.partitions.get(name, {}).get("nodes", "ALL")
        if (hardware.among(given) == hardware.among(keys["nodes"])).all():
            keys["nodes"] = given
        elif name in file.partitions:
            folder.note(f"slurm.conf and {_PARTITIONS} give {name} different nodes, {_CHANGED}; the second is used")
        is_whole = keys.keys() & {"defmempercpu", "defmempernode"}
        partitions[name] = keys if is_whole else file.partitions.get(name, {}) | keys
        if not is_whole:
            folder.note(f"{place_of(keys)}: the record of the partition {name} stops early, and may be cut short")
        if name in file.partitions:
            one, other = _comparable_partition(file.partitions[name]), _comparable_partition(partitions[name])
            if differing := [key for key in one if one[key] != other[key]]:
                folder.note(
                    f"slurm.conf and {_PARTITIONS} differ in {some(differing)} of {name}, {_CHANGED}; "
                    "the second is used"
                )
        elif file.partitions:
            folder.note(f"slurm.conf lacks the partition {name}, {_CHANGED}; it is taken from {_PARTITIONS}")
    if text and (lacking := file.partitions.keys() - partitions.keys()):
        folder.note(f"{_PARTITIONS} lacks {some(sorted(lacking))}; they are taken from slurm.conf")
    partitions = file.partitions | partitions
    for name, keys in partitions.items():
        if strangers := [node for node in hardware.strangers(keys.get("nodes")) if node not in conf.nodes]:
            folder.note(f"the partition {name} lists {some(strangers)}, which no file describes; they are left out")
        if is_set(keys.get("state")) and keys["state"].upper() != "UP":
            folder.note(f"the partition {name} is now {keys['state']}, and is taken to have been up throughout")
    return partitions
