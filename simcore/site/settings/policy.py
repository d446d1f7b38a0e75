"""A site's policy: its own configuration, with changes in Slurm's own names."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import ConfigDict, Field, StrictBool, model_validator

from simcore.inputs import limits
from simcore.inputs.errors import InputError, KeyedError, at, shown, unknown
from simcore.inputs.models import Count, Integer, Seconds, parse
from simcore.model.settings import Cluster, Policy
from simcore.site.settings import parameters
from simcore.site.settings.description import ASSUMED_PARTITION, Association, Configuration
from simcore.site.settings.hardware import gpus_in, with_gpu_type
from simcore.site.settings.job_changes import JobChange
from simcore.site.settings.parameters import scheduler_parameters
from simcore.slurmconf.conf import Conf, Keys
from simcore.slurmconf.defaults import SCHEDULER, SWITCHES
from simcore.slurmconf.patch.changes import DATABASE_SECTIONS
from simcore.slurmconf.values import ENDLESS, hosts, is_set, located, names

SECTIONS = {
    "NodeName": parameters.NODE,
    "NodeSet": ("Nodes", "Features"),
    "PartitionName": parameters.PARTITION,
    "QOS": parameters.QOS,
    "Account": parameters.ASSOCIATION,
    "User": parameters.ASSOCIATION,
}
# Keys that say the same thing in another way, and so go when the first is changed.
_OUTDATES = {
    "defmempercpu": ("defmempernode",),
    "defmempernode": ("defmempercpu",),
    "cpus": ("cpuefctv",),
    "corespeccount": ("cpuefctv", "cpuspeclist"),
    "cpuspeclist": ("cpuefctv", "corespeccount"),
    "oversubscribe": ("exclusive",),
    "socketsperboard": ("sockets",),
    "priority": ("prioritytier", "priorityjobfactor"),
}
# Settings that are lists of named items. A mapping changes the items that it names, and text replaces them all.
LISTS = ("SchedulerParameters", "PreemptParameters", "Licenses")
_SWITCHES = (*SWITCHES, *parameters.PREEMPT_SWITCHES)
K = TypeVar("K")


class SiteCluster(Cluster):
    """The settings of a site that Slurm's files do not hold. The nodes themselves come with the jobs."""

    nodes: Annotated[Count, Field(le=limits.SITE_NODES)] | None = Field(None, exclude=True)
    """The site's number of nodes, which is read from its folder. If it is given, it must agree with the folder."""
    epilog_s: Annotated[Integer, Field(ge=0, le=86_400)] | None = None
    """For how many seconds a job's nodes take no other job after it ends. By default this is measured from the records
    if the site has an `Epilog`, and is otherwise 1."""
    resume_s: Annotated[Integer, Field(ge=0, le=86_400)] | None = None
    """How many seconds a node takes to power up. By default this is measured from the records."""
    slowdown_bound_s: Annotated[Seconds, Field(gt=0)] = 10.0
    """The shortest run time that `bounded_slowdown` divides by."""

    @property
    def capacity(self) -> int:
        return self.nodes or 0

    def sized(self, capacity: int | None) -> "SiteCluster":
        if self.nodes not in (None, capacity):
            raise KeyedError(("nodes",), f"the site has {capacity}; to try other nodes, give a policy with NodeName")
        return self.model_copy(update={"nodes": capacity})

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class SitePolicy(Policy):
    """Changes to a site's configuration, as keys of slurm.conf and sections such as `QOS`.

    With `whole`, a key that is not given takes Slurm's default instead of the site's value. `Jobs`,
    `Reservations` and `Outages` change what happened in the period, and are no part of Slurm's configuration.
    """

    model_config = ConfigDict(extra="allow")
    policy: Literal["site"] = "site"
    whole: bool = False
    """Whether this is a whole configuration, in which a key that is left out takes Slurm's default, not the site's
    value."""
    Jobs: tuple[JobChange, ...] = ()
    """Rules that change the jobs of the period. They apply in order."""
    Reservations: dict[str, None] = Field(default_factory=dict)
    """The reservations to remove, as in `{maintenance: null}`."""
    Outages: StrictBool = True
    """Whether nodes go down and are drained as the records show. With `false`, every node stays in service."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        spelt = _with_usual_spellings(data, (*cls.model_fields, *parameters.SETTINGS, *SECTIONS))
        for key, value in spelt.items():
            with at(key):
                if key in SECTIONS:
                    spelt[key] = _section(value, SECTIONS[key])
                elif key == "SchedulerParameters" and isinstance(value, Mapping):
                    spelt[key] = _scheduler_changes(value)
                elif key in LISTS and isinstance(value, Mapping):
                    spelt[key] = _item_changes(key, value)
                elif key == "Jobs" and isinstance(value, Mapping):
                    spelt[key] = [value]
                elif key == "Reservations" and not (isinstance(value, Mapping) and not any(value.values())):
                    raise InputError("can only remove reservations, as in Reservations: {maintenance: null}")
                elif key not in cls.model_fields:
                    spelt[key] = _text(value)
        return spelt

    @property
    def changes(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def history_changes(self) -> dict[str, Any]:
        """Return whichever of `Jobs`, `Reservations` and `Outages` change anything, as plain values."""
        given = {"Jobs": [rule.to_dict() for rule in self.Jobs], "Reservations": dict(self.Reservations)}
        return {key: value for key, value in given.items() if value} | ({} if self.Outages else {"Outages": False})

    def by_hand(self) -> list[str]:
        """Say, for each of `history_changes`, what must be done on a real cluster, since no patch can do it."""
        return [
            *(rule.by_hand() for rule in self.Jobs),
            *(f"Delete the reservation {name} with scontrol, and do not make it again." for name in self.Reservations),
            *["Repair the nodes that were down or drained, and keep every node in service."] * (not self.Outages),
        ]

    def to_dict(self) -> dict[str, Any]:
        return {"policy": self.policy, **({"whole": True} if self.whole else {}), **self.changes} | self.history_changes


def _with_usual_spellings(data: Any, spellings: tuple[str, ...]) -> dict[str, Any]:
    """Rename each key to its usual spelling, since Slurm ignores case. Refuse unknown and repeated keys."""
    if not isinstance(data, Mapping):
        raise InputError(f"should be a mapping of keys to values; got {shown(data)}")
    usual, spelt = {name.lower(): name for name in spellings}, {}
    for key, value in data.items():
        name = str(key).lower()
        if (name := parameters.SYNONYMS.get(name, name)) not in usual:
            if name in SCHEDULER:
                raise KeyedError((key,), f"is one of SchedulerParameters; write SchedulerParameters: {{{name}: ...}}")
            problem = unknown("key", key, usual)
            raise KeyedError(
                (key,),
                next(
                    (problem.replace(f"'{low}'", f"'{usual[low]}'") for low in usual if f"'{low}'?" in problem), problem
                ),
            )
        if usual[name] in spelt:
            raise KeyedError((key,), f"gives {usual[name]} a second time; keep one")
        spelt[usual[name]] = value
    return spelt


def _text(value: Any) -> Any:
    """Convert a boolean, list or mapping to Slurm's notation.

    Numbers and text are kept, as is None, which asks for Slurm's default.
    """
    if isinstance(value, bool):
        return "YES" if value else "NO"
    if isinstance(value, list | tuple):
        return ",".join(str(_text(item)) for item in value)
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_text(item)}" for key, item in value.items())
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _section(entries: Any, spellings: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(entries, Mapping):
        raise InputError(
            f"should map names to their keys, as in {{NAME: {{{spellings[0]}: ...}}}}; got {shown(entries)}"
        )
    section = {}
    for name, keys in entries.items():
        with at(name):
            section[str(name)] = (
                None
                if keys is None
                else {key: _text(value) for key, value in _with_usual_spellings(keys, spellings).items()}
            )
    return section


def _scheduler_changes(changes: Mapping[str, Any]) -> dict[str, Any]:
    spelt = _with_usual_spellings(changes, (*SCHEDULER, *SWITCHES))
    for name, value in spelt.items():
        if name in SCHEDULER and value is not None and scheduler_parameters(f"{name}={_text(value)}")[1]:
            raise KeyedError((name,), f"must be a whole number from {SCHEDULER[name][1]} to {SCHEDULER[name][2]:,}")
        if name in SWITCHES and value not in (True, False, None):
            raise KeyedError((name,), "must be true or false")
    return spelt


def _item_changes(key: str, changes: Mapping[Any, Any]) -> dict[str, Any]:
    """Check that each licence or preemption parameter is given a count, or true or false if it is a switch."""
    for name, value in changes.items():
        if key == "PreemptParameters" and str(name).lower() in _SWITCHES:
            if value not in (True, False, None):
                raise KeyedError((name,), "must be true or false")
        elif value is not None and not str(_text(value)).isdecimal():
            raise KeyedError((name,), "must be a whole number, or null to remove it")
    return {str(name): value for name, value in changes.items()}


def merged_list(key: str, current: str | None, changes: Mapping[str, Any]) -> str:
    """Return the `current` value of one of `LISTS`, with `changes` made and its other items kept.

    >>> merged_list("Licenses", "solver:2,mesher,viewer:9", {"solver": 4, "viewer": None})
    'solver:4,mesher'
    """
    listed = names(current and current.replace(";", ","))
    items = {re.split("[=:*]", item)[0].lower(): item for item in listed}
    for name, value in changes.items():
        if name.lower() in _SWITCHES and key != "Licenses":
            items[name.lower()] = name if value else ""
        else:
            items[name.lower()] = "" if value is None else f"{name}{':' if key == 'Licenses' else '='}{_text(value)}"
    return ",".join(filter(None, items.values()))


def apply_policy(policy: SitePolicy, site: Configuration) -> Configuration:
    assumed = {name: keys for name, keys in site.conf.partitions.items() if keys == ASSUMED_PARTITION}
    changes, conf = policy.changes, Conf(partitions=assumed) if policy.whole else site.conf
    settings = {key: value for key, value in changes.items() if key not in SECTIONS}
    for key in LISTS:
        if isinstance(settings.get(key), Mapping):
            settings[key] = merged_list(key, conf.settings.get(key.lower()), settings[key])

    def section(name: str, entries: dict[K, Keys], members: Callable[[str], list[K]]) -> dict[K, Keys]:
        entries = dict(entries) if name in changes else entries
        for label, keys in changes.get(name, {}).items():
            with at(name, label):
                for member in members(label):
                    if keys is not None:
                        own = _with_lifted_unset(keys) if name in DATABASE_SECTIONS else keys
                        entries[member] = _changed(entries.get(member, {}), own, f"{name}.{label}.")
                    elif name in DATABASE_SECTIONS or entries.pop(member, None) is None:
                        raise InputError("cannot be removed; only a node or a partition that the site has can")
            if len(entries) > limits.SITE_NODES and name == "NodeName":
                raise KeyedError((name, label), f"brings the nodes to more than {limits.SITE_NODES:,}, the limit")
        return entries

    associations = section("Account", site.associations, lambda name: _associations(site, name, ""))
    return Configuration(
        conf=replace(
            conf,
            settings=_changed(conf.settings, settings, ""),
            nodes=_with_gpu_types(section("NodeName", conf.nodes, hosts), site.conf.nodes),
            partitions=section("PartitionName", conf.partitions, lambda name: [name]),
            node_sets=section("NodeSet", conf.node_sets, lambda name: [name]),
        ),
        qos=section("QOS", site.qos, lambda name: [name]),
        associations=section("User", associations, lambda name: _associations(site, *name.rpartition("/")[::2])),
        topology=site.topology,
    )


def configuration_from(changes: Mapping[str, Any]) -> Configuration:
    """Build a configuration that has nothing but these keys of a policy."""
    return apply_policy(parse(SitePolicy, changes), Configuration(Conf(), {}, {}))


def _with_gpu_types(nodes: dict[str, Keys], own: dict[str, Keys]) -> dict[str, Keys]:
    """Keep the site's own GPU type on nodes whose GPUs a policy only counts."""
    if nodes is own:
        return nodes
    typed = dict(nodes)
    for name, keys in nodes.items():
        if name in own and keys is not own[name] and list(gpus_in(keys.get("gres"))) == [""]:
            kinds = list(gpus_in(own[name].get("gres")))
            if len(kinds) == 1 and kinds[0]:
                typed[name] = keys | {"gres": with_gpu_type(keys["gres"], kinds[0])}
    return typed


def _with_lifted_unset(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Take -1 as sacctmgr does: it unsets a value, so that one which is inherited or overridden applies again."""
    return {key: None if str(value).lower() in ENDLESS else value for key, value in changes.items()}


def _changed(keys: Keys, changes: Mapping[str, Any], place: str) -> Keys:
    new: Keys = {key.lower(): located(value, f"{place}{key}") for key, value in changes.items() if value is not None}
    for key in changes:
        # As with sacctmgr, a limit on one resource leaves those on others, and -1 lifts it.
        if key.startswith(("GrpTRES", "MaxTRES")) and is_set(new.get(key.lower())):
            items = names(keys.get(key.lower())) + names(new[key.lower()])
            merged = {item.partition("=")[0].lower(): item for item in items}
            new[key.lower()] = located(",".join(merged.values()), f"{place}{key}")
    replaced = {key.lower() for key in changes}
    replaced |= {other for key in replaced for other in _OUTDATES.get(key, ())}
    if "corespersocket" in new and new.keys() & {"sockets", "socketsperboard"}:
        replaced |= {"cpus", "cpuefctv"}
    return {key: value for key, value in keys.items() if key not in replaced} | new


def _associations(site: Configuration, account: str, user: str) -> list[Association]:
    """Find an account's own association, or a user's associations in one account or, if none is given, in all."""
    found = [one for one in site.associations if one.user == user and account in ("", one.account)]
    if not found:
        everyone = {one.user if user else one.account: None for one in site.associations}
        raise InputError(unknown("user" if user else "account", user or account, filter(None, everyone)))
    return found
