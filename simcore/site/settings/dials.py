"""What a search may change of a site: its settings as numbers, its limits, and the sizes of its partitions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simcore.metrics.measures import Replay
from simcore.site.settings.description import ROOT, Association, Configuration, lineage
from simcore.site.settings.hardware import Hardware
from simcore.site.settings.parameters import ASSOCIATION, QOS, parameters_of
from simcore.slurmconf.conf import Keys
from simcore.slurmconf.values import host_list, is_set, names, tres, whole_number

_COUNTS = ("GrpJobs", "MaxJobs", "MaxJobsPU", "MaxJobsPA")
_RESOURCES = ("GrpTRES", "MaxTRESPU", "MaxTRESPA", "GrpTRESRunMins", "MaxTRESRunMinsPU", "MaxTRESRunMinsPA")
_HOLDS = ["section", "name", "key", "resource", "held_s"]  # the columns of a replay's table of limits
_MOST_HOLDING = 5  # limits that are searched by default
_WEIGHTS = {"Age": "age", "Fairshare": "fairshare", "JobSize": "jobsize", "Partition": "partition", "QOS": "qos"}


class Amount(NamedTuple):
    own: int | None  # None for no limit
    low: int
    high: int


class Dials:
    """The settings and amounts that a search may change.

    An amount is named by its path, as in `QOS normal MaxTRESPU cpu` or `PartitionName gpu size`.
    """

    def __init__(self, configuration: Configuration, version: tuple[int, int], fixed: tuple[str, ...] = ()) -> None:
        """Take the site's configuration. No node is moved into or out of the `fixed` partitions."""
        self._fixed = fixed
        self._configuration, self._hardware = configuration, Hardware(configuration.conf)
        self._parameters = parameters_of(configuration.conf.settings, version)
        self._paths: dict[str, tuple[str, ...]] = {}

    @property
    def settings(self) -> dict[str, Any]:
        """Return the priority and scheduler settings under Slurm's names, with periods in minutes."""
        parameters, written = self._parameters, self._configuration.conf.settings
        return {
            **{f"PriorityWeight{name}": parameters.weights[factor] for name, factor in _WEIGHTS.items()},
            "other_weights": parameters.weights["assoc"] + sum(map(abs, parameters.tres_weights.values())),
            "multifactor": parameters.is_multifactor,
            "PriorityFavorSmall": parameters.favor_small,
            "SMALL_RELATIVE_TO_TIME": "SMALL_RELATIVE_TO_TIME" in parameters.flags,
            "flags": names(written.get("priorityflags")),
            "PriorityMaxAge": parameters.max_age // 60,
            "PriorityDecayHalfLife": parameters.half_life // 60,
            **parameters.scheduler,
            "backfill": parameters.scheduler["bf_interval"] > 0,
            "builtin": written.get("schedulertype", "").lower().endswith("builtin"),
            "bf_interval": parameters.scheduler["bf_interval"] if parameters.scheduler["bf_interval"] > 0 else 30,
        }

    @property
    def dormant(self) -> list[str]:
        """List the weights that are set but unused, and would take effect under priority/multifactor."""
        written = self._configuration.conf.settings
        weights = [f"PriorityWeight{name}" for name in (*_WEIGHTS, "Assoc")]
        return [
            name
            for name in weights
            if whole_number(written.get(name.lower()), 0) and not self._parameters.is_multifactor
        ]

    @cached_property
    def amounts(self) -> dict[str, Amount]:
        found = dict(self._sizes())
        for section, entry, keys in self._entries() if self._parameters.enforces_limits else ():
            found |= _limits(section, entry, keys)
        self._paths = {" ".join(path): path for path in found}
        return {" ".join(path): amount for path, amount in found.items()}

    @property
    def usual(self) -> list[str]:
        """List the amounts to search by default: partitions' sizes, and the limits set on QOS and accounts.

        If no such limit is set, each QOS's MaxJobsPU is searched instead.
        """
        sizes = [name for name in self.amounts if name.startswith("PartitionName")]
        limits = [name for name in self.amounts if name.startswith(("QOS", "Account"))]
        own = [name for name in limits if self.amounts[name].own is not None]
        return [*(own or [name for name in limits if name.endswith("MaxJobsPU")]), *sizes]

    def holding(self, replay: Replay) -> dict[str, tuple[int, int]]:
        """Map the limits that held jobs back for longest in a replay to the range from their value to twice that.

        Budgets and licences are left out, since more of those is a purchase and not a setting.
        """
        rows, held = pd.DataFrame(replay.extra["limits"]), defaultdict[str, float](float)
        for section, entry, key, resource, seconds in rows[_HOLDS].itertuples(index=False):
            if key == "MaxJobs" and section != "QOS":
                section, entry = setter_of_max_jobs(self._configuration, Association(*entry.split("/", 1)))
            held[" ".join([section, entry, str(key), *[resource] * (key in _RESOURCES)])] += seconds
        own = {name: amount.own for name, amount in self.amounts.items() if amount.own and held[name] > 0}
        return {name: (own[name], 2 * own[name]) for name in sorted(own, key=lambda name: -held[name])[:_MOST_HOLDING]}

    def _entries(self) -> Iterator[tuple[str, str, Keys]]:
        yield from (("QOS", name, keys) for name, keys in self._configuration.qos.items() if name)
        for one, keys in self._configuration.associations.items():
            if one.account != ROOT and not one.partition:
                yield *one.entry, keys

    def _sizes(self) -> Iterator[tuple[tuple[str, ...], Amount]]:
        """Yield the range of each partition's size, from half to at most twice its own.

        The largest partition, and any that has every node, cannot be resized.
        """
        partitions = self._hardware.partitions
        largest = max(partitions, key=lambda name: partitions[name].sum())
        for name, members in partitions.items():
            size = int(members.sum())
            is_free = size and name != largest and name not in self._fixed and not members.all()
            if is_free and len(self._alike(name, partitions)):
                most = size + min(size, len(self._alike(name, partitions)) // 2 or 1)
                yield ("PartitionName", name, "size"), Amount(size, math.ceil(size / 2), most)

    def _alike(self, name: str, partitions: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the nodes of other partitions that have the same hardware as this partition's, last node first."""
        kinds, own = self._hardware.kind_of, self._hardware.partitions[name]
        sizes = [(node.cpus, node.mem, node.gpus) for node in self._hardware.kinds]
        hardware = np.array([sizes.index(size) for size in sizes])[kinds]
        elsewhere = np.logical_or.reduce(list(partitions.values())) & ~partitions[name]
        for fixed in self._fixed:
            elsewhere &= ~partitions[fixed]
        return np.flatnonzero(np.isin(hardware, hardware[own]) & elsewhere)[::-1]

    def turned(self, amounts: Mapping[str, int | None]) -> dict[str, Any]:
        """Return the sections of a policy that sets these amounts. A value of None lifts a limit."""
        sections: dict[str, Any] = {}
        partitions = {name: members.copy() for name, members in self._hardware.partitions.items()}
        for name, value in amounts.items():
            section, entry, key, *resource = self._paths[name]
            if section == "PartitionName":
                self._resize(partitions, entry, value or 1)
                continue
            keys = sections.setdefault(section, {}).setdefault(entry, {})
            limit = resource and f"{resource[0]}={-1 if value is None else value}"
            keys[key] = ",".join([*names(keys.get(key)), limit]) if limit else value
        for name, members in partitions.items():
            if (members != self._hardware.partitions[name]).any():
                nodes = host_list(self._hardware.names[number] for number in np.flatnonzero(members))
                sections.setdefault("PartitionName", {})[name] = {"Nodes": nodes}
        return sections

    def _resize(self, partitions: dict[str, np.ndarray], name: str, size: int) -> None:
        """Resize a partition, moving nodes to or from the partitions that share no node with it."""
        own, alike = partitions[name], self._alike(name, partitions)
        apart = [nodes for other, nodes in partitions.items() if other not in self._fixed and not (nodes & own).any()]
        if size > own.sum():
            taken = alike[: size - own.sum()]
            own[taken] = True
            for members in apart:
                members[taken] = False
        else:
            freed = np.flatnonzero(own)[size:]
            own[freed] = False
            if apart:
                homeless = freed[~np.logical_or.reduce(list(partitions.values()))[freed]]
                max(apart, key=lambda members: members[alike].sum())[homeless] = True


def setter_of_max_jobs(configuration: Configuration, one: Association) -> tuple[str, str]:
    """Return the section and name of the association from which this one has its MaxJobs."""
    known = configuration.associations
    above = lineage(one, known) if one in known else ()
    return next((own for own in above if is_set(known[own].get("maxjobs"))), one).entry


def _limits(section: str, entry: str, keys: Keys) -> Iterator[tuple[tuple[str, ...], Amount]]:
    """Yield the range of each limit, from a quarter to four times its value.

    An unset limit on jobs ranges from 2 to 200. A limit of 0 is a ban, and is not searched.
    """
    for key in (key for key in (QOS if section == "QOS" else ASSOCIATION) if key in _COUNTS + _RESOURCES):
        if key in _RESOURCES:
            own: dict[tuple[str, ...], int] = {
                (key, resource): int(count) for resource, count in tres(keys.get(key.lower())).items()
            }
        else:
            own = {(key,): whole_number(keys.get(key.lower()), -1)}
        for path, count in own.items():
            if count:
                amount = Amount(None, 2, 200) if count < 0 else Amount(count, math.ceil(count / 4), 4 * count)
                yield (section, entry, *path), amount
