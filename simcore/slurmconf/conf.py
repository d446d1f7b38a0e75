"""Parsing `slurm.conf` and the output of `scontrol show` into text values by lower-case key."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from simcore.inputs import limits
from simcore.inputs.errors import InputError, shown
from simcore.slurmconf.allowed import PLUGIN_SECTION
from simcore.slurmconf.values import conf_lines, hosts, located, value_error

Keys = dict[str, str]
Included = Callable[[str, str], dict[str, str]]

DEEPEST_INCLUDE = 10
OTHER_LINES = ("downnodes", "frontendname", "poweraction", "switchname", "blockname")
SYNONYMS = {
    **{"procs": "cpus", "feature": "features", "shared": "oversubscribe"},
    **{"cputot": "cpus", "availablefeatures": "features"},  # as scontrol has them
}
_SHOWN = re.compile(r"(?<!\S)(\w+)=(\S*)")
_JOB_DEFAULT = re.compile(r"(\w+)=([^,]*)")
_FREE_TEXT = re.compile(r"(?<!\S)(?:Reason|Comment|Extra|OS)=.*?(?= RealMemory=|$)")


@dataclass(frozen=True)
class Conf:
    settings: Keys = field(default_factory=dict)
    nodes: dict[str, Keys] = field(default_factory=dict)
    partitions: dict[str, Keys] = field(default_factory=dict)
    node_sets: dict[str, Keys] = field(default_factory=dict)


def read_conf(text: str, name: str, included: Included) -> Conf:
    """Parse a `slurm.conf`. `included(path, place)` returns the texts of the files that an `Include` names."""
    conf, defaults = Conf(), dict[str, Keys](nodename={}, partitionname={})
    for keys in lines_of(text, name, included):
        kind, label = next(iter(keys.items()))
        own = {key: value for key, value in keys.items() if key != kind}
        if kind in (*defaults, "nodeset") and not re.fullmatch(r"[^\s=]+", label):
            raise value_error(label, "is not a name; give one, with no quotes around the keys that follow it")
        if kind in defaults and label.upper() == "DEFAULT":
            defaults[kind] = _over(defaults[kind], own)
        elif kind == "nodename":
            conf.nodes.update(dict.fromkeys(hosts(label), _over(defaults[kind], own)))
            if len(conf.nodes) > limits.SITE_NODES:
                raise value_error(label, f"brings the nodes to more than {limits.SITE_NODES:,}, the limit")
        elif kind == "partitionname":
            inherited = {key: value for key, value in defaults[kind].items() if key != "exclusiveuser"}  # as in Slurm
            conf.partitions[str(label)] = with_exclusive_expanded(inherited | own)
        elif kind == "nodeset":
            conf.node_sets[str(label)] = own
        elif kind not in OTHER_LINES:
            conf.settings.update(keys)
    return conf


def with_exclusive_expanded(partition: Keys) -> Keys:
    """Replace the Exclusive of Slurm 26.05 with the OverSubscribe and ExclusiveUser that it overrides.

    TOPO means more than those two can say, so it is kept beside them.

    >>> with_exclusive_expanded({"exclusive": "NODE", "oversubscribe": "NO"})
    {'oversubscribe': 'EXCLUSIVE', 'exclusiveuser': 'NO'}
    """
    if not (word := partition.get("exclusive", "").upper()):
        return partition
    sharing = partition.get("oversubscribe") or "NO"
    if word in ("NODE", "TOPO"):
        sharing = "EXCLUSIVE"
    elif word in ("NO", "NONE") and sharing.upper() == "EXCLUSIVE":
        sharing = "NO"
    is_said_in_full = word in ("NO", "NONE", "NODE", "USER")
    others = {key: value for key, value in partition.items() if key != "exclusive" or not is_said_in_full}
    return others | {"oversubscribe": sharing, "exclusiveuser": "YES" if word == "USER" else "NO"}


def _over(defaults: Keys, own: Keys) -> Keys:
    """Put a line's keys over those of `DEFAULT`. Slurm reads `Procs` only if neither of them has `CPUs`."""
    spellings = [getattr(keys.get("cpus"), "place", "").rpartition(" ")[2].lower() for keys in (defaults, own)]
    return defaults | own | ({"cpus": defaults["cpus"]} if spellings == ["cpus", "procs"] else {})


def lines_of(text: str, name: str, included: Included, depth: int = 0) -> Iterator[Keys]:
    """Yield the keys of each line of one of Slurm's configuration files, and of the files that it includes."""
    for line in conf_lines(text):
        place = f"{name}, line {line.number}"
        if line.included is not None:
            if depth == DEEPEST_INCLUDE:
                raise InputError(f"{place}: files include each other without end; remove this Include")
            for inner, content in included(line.included, place).items():
                yield from lines_of(content, inner, included, depth + 1)
        elif line.leftover:
            raise InputError(f"{place}: {shown(line.leftover)} is not Key=Value; complete or remove it")
        elif line.pairs:
            yield as_keys(line.pairs, place)


def as_keys(pairs: list[tuple[str, str]], place: str) -> Keys:
    """Index values by lower-case key. A key wins over its older synonym, as `CPUs` does over `Procs`.

    scontrol shows DefCpuPerGPU and DefMemPerGPU inside JobDefaults.
    """
    inside = [pair for key, value in pairs if key.lower() == "jobdefaults" for pair in _JOB_DEFAULT.findall(value)]
    given = {key.lower(): located(value, f"{place}, {key}") for key, value in (*inside, *pairs)}
    return {SYNONYMS.get(key, key): value for key, value in given.items() if SYNONYMS.get(key) not in given}


def place_of(keys: Keys) -> str:
    """Return the file and line at which the last of these keys was written."""
    return re.split(r"[,.] ?(?=\w+$)", getattr(next(reversed(keys.values()), ""), "place", ""))[0]


def parse_scontrol_config(text: str, name: str) -> Keys:
    """Parse the output of `scontrol show config`.

    The plug-ins' own sections, which come last, are left out. Of a key that is repeated, the first value is kept.
    """
    settings: Keys = {}
    for number, line in enumerate(text.splitlines(), 1):
        if re.fullmatch(PLUGIN_SECTION, line):
            break
        if match := re.fullmatch(r"\s*(\w+)(?:\[\d+\])?\s*=\s*(.*?)(?: sec| min)?\s*", line):
            settings = as_keys([(match[1], match[2])], f"{name}, line {number}") | settings
    return settings


def parse_scontrol_records(text: str, name: str, first: str) -> list[Keys]:
    """Parse the nodes, partitions or reservations that `scontrol show` prints.

    Each record begins with the key `first`, and may have several lines.
    """
    records: list[Keys] = []
    for number, line in enumerate(text.splitlines(), 1):
        keys = as_keys(_SHOWN.findall(_FREE_TEXT.sub("", line)), f"{name}, line {number}")
        if line.lstrip().lower().startswith(f"{first}="):
            records.append(keys)
        elif records:
            records[-1] = keys | records[-1]
    return records
