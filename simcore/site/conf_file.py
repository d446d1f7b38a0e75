"""Between a site's policy and lines of `slurm.conf`."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simcore.inputs.errors import InputError, naming
from simcore.inputs.files import read_bytes
from simcore.inputs.models import parse
from simcore.site.reading.unmodelled import unmodelled_settings
from simcore.site.settings import keys as known
from simcore.site.settings.parameters import parameters_of
from simcore.site.settings.policy import SECTIONS, SitePolicy, scheduler_line
from simcore.slurmconf.conf import Keys, read_conf
from simcore.slurmconf.values import is_set


def read_policy_file(path: Path) -> dict[str, Any]:
    """A file that names its cluster and has nodes is a whole configuration. Any other is a few changes."""
    ignored: list[str] = []

    def text(file: Path) -> str:
        with naming(file):
            return read_bytes(file).decode("utf-8-sig", "replace")

    def included(name: str, place: str) -> str | None:
        beside = path.with_name(Path(name).name)
        ignored.extend([] if beside.is_file() else [f"{name}, which {place} includes but is not beside it"])
        return text(beside) if beside.is_file() else None

    conf = read_conf(text(path), str(path), included)
    is_whole = bool(
        conf.nodes and conf.partitions and conf.settings.keys() & {"clustername", "slurmctldhost", "controlmachine"}
    )
    sections = {"NodeName": conf.nodes, "NodeSet": conf.node_sets, "PartitionName": conf.partitions}
    changes: dict[str, Any] = known.modelled(conf.settings)
    changes |= {name: _section(name, entries) for name, entries in sections.items() if entries}
    if not changes:
        raise InputError(f"{path}: has no line that bears on scheduling; give a slurm.conf, or some lines of one")
    ignored += unmodelled_settings(conf.settings, parameters_of(conf.settings, (0, 0)))
    if not is_whole:
        ignored += [
            getattr(value, "place", key).rpartition(", ")[2]
            for key, value in conf.settings.items()
            if key not in map(str.lower, known.SETTINGS)
        ]
    return {
        "policy": parse(SitePolicy, {"whole": is_whole, **changes}).to_dict(),
        "not_modelled": ignored,
        "settings": known.modelled(conf.settings),
    }


def _section(name: str, entries: dict[str, Keys]) -> dict[str, Any]:
    """Nodes that are alike are listed together."""
    if name != "NodeName":
        return {label: known.modelled(keys, SECTIONS[name]) for label, keys in entries.items()}
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for node, keys in entries.items():
        alike.setdefault(tuple(known.modelled(keys, known.NODE).items()), []).append(node)
    return {",".join(nodes): dict(keys) for keys, nodes in alike.items()}


def write_policy_lines(settings: Mapping[str, Any], current: Mapping[str, Any] | None) -> str:
    """What to change in `slurm.conf`, and with sacctmgr."""
    policy, before, lines = parse(SitePolicy, {"policy": "site", **settings}), (current or {}).get("settings", {}), []
    for key, value in policy.changes.items():
        if key in SECTIONS:
            lines += [_entry(key, name, keys) for name, keys in value.items()]
            continue
        old = before.get(key)
        new = scheduler_line(old, value) if isinstance(value, Mapping) else value
        if new is None or new == "":
            lines += [f"# Remove {key}"] * is_set(old)
        elif str(new).lower() != str(old).lower():
            lines.append(f"{key}={new}  # changed from {old if is_set(old) else 'its default'}")
    return "\n".join(lines or ["# Nothing changes."]) + "\n"


def _entry(section: str, name: str, keys: Mapping[str, Any] | None) -> str:
    if keys is None:
        return f"# Remove {section}={name}"
    pairs = [f"{key}={-1 if value is None else value}" for key, value in keys.items()]
    if section in ("QOS", "Account", "User"):
        account, _, own = name.rpartition("/")
        return "# " + shlex.join(
            [
                "sacctmgr",
                "modify",
                section.lower(),
                f"name={own}",
                *[f"account={account}"] * bool(account),
                "set",
                *pairs,
            ]
        )
    return f"{section}={name} {' '.join(pairs)}  # on its line; keep its other keys"
