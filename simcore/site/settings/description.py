"""All that is known of a site, beyond the jobs that are scored."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from simcore.site.settings import parameters
from simcore.site.settings.parameters import modelled
from simcore.site.settings.topology import Topology
from simcore.slurmconf.conf import Conf, Keys
from simcore.slurmconf.values import amount, host_list, is_set, names, plain_seconds, tres, value_error, whole_number
from simcore.workload.table import Workload


def stored_configuration(
    conf: Conf, qos: Mapping[str, Keys], associations: Iterable[tuple[tuple[str, str, str], Keys]]
) -> dict[str, Any]:
    """Convert a site's configuration into the plain values that a run stores.

    `configuration` has the shape of a policy's changes, and the other keys hold what a patch also needs.
    """
    accounts, users = dict[str, Keys](), dict[str, Keys]()
    # A policy cannot tell a user's associations in one account apart. That of no partition stands for them.
    for (account, user, _), keys in sorted(associations, key=lambda pair: pair[0]):
        (users if user else accounts).setdefault(f"{account}/{user}" if user else account, keys)
    decaying = {name: keys for name, keys in qos.items() if "nodecay" not in keys.get("flags", "").lower()}
    return {
        "configuration": {
            **_given(conf.settings, parameters.SETTINGS),
            "NodeName": _nodes(conf.nodes),
            "NodeSet": _section(conf.node_sets, ("Nodes", "Features")),
            "PartitionName": _section(conf.partitions, parameters.PARTITION),
            "QOS": _section(qos, parameters.QOS),
            "Account": _section(accounts, parameters.ASSOCIATION),
            "User": _section(users, parameters.ASSOCIATION),
        },
        # The columns that sacctmgr was not asked for. Nothing is known of those limits, not even that they are unset.
        "unknown_keys": {
            section: [key for key in among if not any(key.lower() in keys for keys in entries.values())]
            for section, entries, among in (
                ("QOS", qos, parameters.QOS),
                *((section, accounts | users, parameters.ASSOCIATION) for section in ("Account", "User")),
            )
        },
        "parents": {name: str(keys["parent"]) for name, keys in accounts.items() if "parent" in keys},
        "budgets": [
            f"the {kind} {name}"
            for kind, entries in (("QOS", decaying), ("account", accounts), ("user", users))
            for name, keys in entries.items()
            if is_set(keys.get("grptresmins")) or is_set(keys.get("grpwall"))
        ],
        "cluster": str(conf.settings.get("clustername", "")),
        "is_shown": "slurm_version" in conf.settings,  # whether the settings are as scontrol printed them
        "is_anonymised": conf.settings.get("anonymised") == "yes",
    }


def _given(keys: Keys, among: tuple[str, ...]) -> dict[str, str]:
    return {key: value for key, value in parameters.modelled(keys, among).items() if is_set(value)}


def _section(entries: Mapping[str, Keys], among: tuple[str, ...]) -> dict[str, dict[str, str]]:
    return {str(name): _given(keys, among) for name, keys in entries.items() if name}


def _nodes(nodes: Mapping[str, Keys]) -> dict[str, dict[str, str]]:
    """Group identical nodes under host lists. States such as idle or drained are not configuration, so are dropped."""
    given = {node: _given(keys, parameters.NODE) for node, keys in nodes.items()}
    for keys in given.values():
        if keys.get("State", "").upper() != "FUTURE":
            keys.pop("State", None)
    return by_host_list(given)


def by_host_list(nodes: Mapping[str, Keys]) -> dict[str, Keys]:
    """Group the nodes that have identical keys under one host list, such as `n[1-4]`."""
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for node, keys in nodes.items():
        alike.setdefault(tuple(keys.items()), []).append(node)
    return {host_list(members): dict(keys) for keys, members in alike.items()}


ROOT = "root"
YEAR = 365 * 86400
WHOLE_MEMORY = -1
ASSUMED_PARTITION = {"nodes": "ALL", "assumed": "YES"}  # for one that jobs name and no file has


class Association(NamedTuple):
    """One of Slurm's associations: a user in an account, or the account itself if `user` is empty."""

    account: str
    user: str = ""
    partition: str = ""

    @property
    def entry(self) -> tuple[str, str]:
        """The section and the name under which a policy changes it, such as ("User", "physics/ann")."""
        return ("User", f"{self.account}/{self.user}") if self.user else ("Account", self.account)


@dataclass(frozen=True)
class Configuration:
    """What a policy can change, as text. Associations' keys are sacctmgr's, with `parent` for an account's."""

    conf: Conf
    qos: dict[str, Keys]
    associations: dict[Association, Keys]
    topology: dict[str, Topology] = field(default_factory=dict)  # by name; no policy changes it

    @property
    def has_tree(self) -> bool:
        return any(topology.kind == "tree" for topology in self.topology.values())


class Request(NamedTuple):
    """What a job asked for. Memory is in MB; with neither kind, it takes the default."""

    cpus: int
    nodes: int
    is_elastic: bool = False  # whether it may have more nodes than that
    cpus_per_task: int = 1
    cpus_per_node: int = 0  # if every node must have the same
    mem_per_node: int = 0
    mem_per_cpu: int = 0
    gpus_per_node: int = 0
    gpu_type: str = ""
    exclusive: bool = False
    features: str = ""
    only_on: str = ""
    not_on: str = ""
    gres: tuple[tuple[str, str, int], ...] = ()  # on each node, beside the GPUs above: name, type or "", and count
    licenses: tuple[tuple[str, int], ...] = ()  # name and count
    cpus_follow_gpus: bool = False  # whether it left its CPUs to the default, so that DefCpuPerGPU applies
    exclusive_user: bool = False  # `--exclusive=user`
    oversubscribe: bool = False  # `--oversubscribe`, which matters in a partition with OverSubscribe=YES
    switches: int = 0  # the most leaf switches that it wants to span, or 0 for any number
    switch_wait: int = 0  # how many seconds it waits for those, before Slurm's `max_switch_wait` caps that
    segment: int = 0  # `--segment`: how many of its nodes must share a block

    @property
    def all_gpus_per_node(self) -> int:
        """The GPUs that it asks for on each node, including those of further types in `gres`."""
        return self.gpus_per_node + sum(count for name, _, count in self.gres if name == "gpu")


class JobRules(NamedTuple):
    """Rules for a class of jobs that Slurm's own files cannot state. They come from the cluster of a bare log."""

    tier: int = 0  # outranks every other part of the order of the queue
    usage_factor: float = 1.0
    limits: tuple[tuple[object, str, int], ...] = ()  # for each: who shares it, what it counts, and the most
    closed_hours: frozenset[int] = frozenset()  # the hours of the week, from Monday, in which the job may not start


class Reservation(NamedTuple):
    name: str
    begin: int
    end: int
    nodes: tuple[str, ...]


class Outage(NamedTuple):
    node: str
    begin: int
    end: int
    kills: bool  # as when a node is down, rather than drained


class Delays(NamedTuple):
    """How many seconds a site's nodes take over things that Slurm's files do not time."""

    epilog: int = 1  # from a job's end until its nodes take another
    resume: int = 0  # from when a job is given a node that is powered down until it starts


_BURST_GAP = 5  # seconds


def _usage_unknown(site: "Site") -> tuple[pd.DataFrame, list[str]]:
    return pd.DataFrame(np.nan, site.jobs.index, ["peak_memory_mb", "cpu_seconds"]), []


@dataclass(frozen=True, eq=False)
class Site:
    """A site's configuration, jobs and calendar.

    Times are seconds since 1970 on the site's clock. `reading/runs.py` and `reading/jobs.py` explain the tables.
    """

    family = "site"
    configuration: Configuration
    version: tuple[int, int]
    requests: list[Request]
    runs: pd.DataFrame  # as recorded
    jobs: pd.DataFrame  # as replayed, scored or not
    reservations: list[Reservation]
    outages: list[Outage]
    opens: int  # nothing is scheduled before this
    closes: int  # when it was collected, or else the last time recorded
    usage: dict[Association, float]  # fair-share usage when the period opens, beyond that of the jobs before it
    priorities: list[pd.DataFrame]  # what sprio showed, at each snapshot
    digest: str
    delays: Delays = field(default_factory=Delays)
    # What sshare and scontrol showed of each association's and QOS's use, in TRES-minutes, when it was collected.
    minutes_used: dict[Association | str, dict[str, float]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # slurm.conf and what it includes, if the folder has them
    rules: tuple[JobRules, ...] = (JobRules(),)  # numbered by the `rules` column of the jobs, if they have one
    unrecorded: tuple[str, ...] = ()  # the partitions whose replay is wrong, since their jobs' GPUs are not known
    until: int = 0  # the end of the period that was asked for, if the folder says so
    # Reads the memory and CPU time that each of `jobs` used, and gives notes on that. No replay needs them.
    usage_of_jobs: Callable[["Site"], tuple[pd.DataFrame, list[str]]] = field(default_factory=lambda: _usage_unknown)

    @cached_property
    def submissions(self) -> np.ndarray:
        """Number the submission of each of `jobs`.

        An array is one submission. So is a loop of `sbatch`: jobs that one user submitted at most 5 seconds apart.
        """
        jobs = self.jobs
        first = jobs.groupby(["user", "array"], observed=True)["submit"].transform("min")
        submit, user = first.where(jobs["array"] >= 0, jobs["submit"]).to_numpy(), pd.factorize(jobs["user"])[0]
        order = np.lexsort((submit, user))
        is_new = np.r_[True, (np.diff(submit[order]) > _BURST_GAP) | (np.diff(user[order]) != 0)]
        return pd.factorize(is_new.cumsum()[np.argsort(order)])[0]

    def listed_partitions(self) -> set[str]:
        """Return the partitions that some job was submitted to, whether or not the site has them now."""
        return {name for listed in self.jobs["partitions"].unique() for name in names(listed)}

    def outline(self) -> dict[str, object]:
        """Summarise the site for `inspect`."""
        conf, associations = self.configuration.conf, self.configuration.associations
        return {
            "slurm": "{}.{:02}".format(*self.version),
            "nodes": len(conf.nodes),
            "partitions": len(conf.partitions),
            "QOS": len(self.configuration.qos),
            "accounts": sum(not one.user and one.account != ROOT for one in associations),
            "reservations": len(self.reservations),
            "outages": len(self.outages),
        }

    def people(self) -> tuple[dict[str, int], dict[str, int]]:
        """Count the jobs of each user and of each account, so that a page can give them labels."""
        users, accounts = (self.runs[kind].astype("str").value_counts().to_dict() for kind in ("user", "account"))
        return {one.user: 0 for one in self.configuration.associations} | users, accounts

    def demand(self, workload: Workload, work: np.ndarray) -> float:
        """Return the work that arrives in a second, given the `work` of each of the workload's jobs.

        Jobs that had not ended count too, though they are not scored. Those from before the period do not, since the
        log has only the longest of them.
        """
        submit = workload["submit"] + (workload.origin or 0.0)
        since, jobs = max(submit[0], self.opens) if submit[-1] > self.opens else submit[0], self.jobs
        is_other = (jobs["role"] == "not ended") & jobs["partition"].isin(workload.labels.get("queue", ()))
        others = jobs[is_other & jobs["submit"].between(since, submit[-1])]
        scored = (workload["cpus"] * workload["runtime"])[submit >= since].sum()
        whole = 1 + (others["cpus"] * others["runtime"]).sum() / scored
        return float(work[submit >= since].sum() * whole / (submit[-1] - since))

    def unrecorded_jobs(self, workload: Workload) -> int:
        """Count the workload's jobs whose replay rests on requests that the records lack."""
        return int(workload.among("queue", self.unrecorded).sum())

    def current(self) -> dict[str, object]:
        """Return the configuration as a run stores it, so that the run can say what a policy changes."""
        conf, qos, associations = self.configuration.conf, self.configuration.qos, self.configuration.associations
        real = {name: keys for name, keys in conf.partitions.items() if keys != ASSUMED_PARTITION}
        return {
            **stored_configuration(replace(conf, partitions=real), qos, associations.items()),
            "version": list(self.version),
            "files": self.files,
            "listed_partitions": sorted(self.listed_partitions()),
            "has_tree": self.configuration.has_tree,
            "longest_limit_s": float(self.jobs["limit"].fillna(0).max()),
            "policy": {"policy": "site"},
            "not_modelled": [],
            "settings": modelled(self.configuration.conf.settings),
            "qos": sorted(self.configuration.qos),
            "limited": sorted(
                {
                    resource
                    for keys in (*self.configuration.qos.values(), *self.configuration.associations.values())
                    for key, value in modelled(keys, parameters.QOS).items()
                    for resource in (tres(value) if "TRES" in key else ())
                }
            ),
        }


def parent_of(one: Association, associations: dict[Association, Keys]) -> Association | None:
    if one.user:
        return Association(one.account)
    return None if one.account == ROOT else Association(associations[one]["parent"])


def lineage(one: Association, associations: dict[Association, Keys]) -> list[Association]:
    """List an association and its ancestors, up to the root."""
    above = parent_of(one, associations)
    return [one, *(lineage(above, associations) if above else ())]


def admits(partition: Keys, kind: str, own: set[str]) -> bool:
    """Tell whether a partition takes a job that has these `accounts` (its own and those above), or this `qos`."""
    allowed, denied = (set(names(partition.get(f"{rule}{kind}"))) for rule in ("allow", "deny"))
    return not own & denied if not allowed or "ALL" in map(str.upper, allowed) else bool(own & allowed)


def default_memory(conf: Conf, partition: str) -> tuple[int, int]:
    """Return the default memory per node and per CPU. If there is no default, a job has all of a node's memory."""
    for keys in (conf.partitions.get(partition, {}), conf.settings):
        if any(found := (whole_number(keys.get("defmempernode"), 0), whole_number(keys.get("defmempercpu"), 0))):
            return found
    return WHOLE_MEMORY, 0


def per_gpu_default(conf: Conf, partition: str, key: Literal["defcpupergpu", "defmempergpu"]) -> int:
    """Return the CPUs or memory that a job gets for each GPU unless it asks otherwise, or 0 if there is no default."""
    return whole_number(conf.partitions.get(partition, {}).get(key), whole_number(conf.settings.get(key), 0))


def _factor(value: str | None, default: float) -> float:
    if value is None or not is_set(value) or value == "-1":
        return default
    if not amount(value) >= 0:
        raise value_error(value, "is not a number")
    return amount(value)


def usage_factor(qos: Keys) -> float:
    return _factor(qos.get("usagefactor"), 1.0)


def limit_factor(qos: Keys) -> float:
    """Return the factor by which a QOS scales an association's GrpTRES and MaxTRES, or 0 if it has none."""
    return _factor(qos.get("limitfactor"), 0.0)


def grace_time(keys: Keys) -> int:
    """Return the GraceTime of a partition or a QOS, in seconds."""
    return plain_seconds(keys.get("gracetime"))


def preempt_mode(keys: Keys, usual: set[str], by: str) -> tuple[str, set[str]]:
    """Return what happens to the preempted jobs of a QOS or partition, and all the words of its mode and the site's."""
    own, actions = {word.lower() for word in names(keys.get("preemptmode"))}, {"requeue", "cancel", "suspend"}
    if "off" in own and by != "qos":
        return "off", own | usual
    return min(own & actions or usual & actions, default="off"), own | usual


def preempt_actions(configuration: Configuration) -> dict[tuple[str, str], str]:
    """Say what happens to the jobs of each QOS or partition that may be preempted, by policy section and name."""
    settings = configuration.conf.settings
    by = settings.get("preempttype", "").lower().rpartition("/")[2]
    usual = {word.lower() for word in names(settings.get("preemptmode"))}
    sections = {"qos": ("QOS", configuration.qos), "partition_prio": ("PartitionName", configuration.conf.partitions)}
    if by not in sections or usual <= {"off"}:
        return {}
    section, entries = sections[by]
    actions = {(section, name): preempt_mode(keys, usual, by)[0] for name, keys in entries.items()}
    return {entry: action for entry, action in actions.items() if action != "off"}
