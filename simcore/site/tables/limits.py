"""Working out which limits apply to a job: limits on all running jobs, as counters, and limits on the job alone."""

from collections.abc import Iterator
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from simcore.kernel.jit import NONE, records
from simcore.site.engine import records as kernel
from simcore.site.engine.records import ACCRUING, BUDGET, CHARGE, COUNTER, HELD, NEVER, PAST_USE, RUN_TIME
from simcore.site.settings.description import (
    Association,
    Configuration,
    JobRules,
    Request,
    Site,
    admits,
    limit_factor,
    lineage,
)
from simcore.site.settings.hardware import Hardware
from simcore.site.settings.parameters import ASSOCIATION, QOS, Parameters
from simcore.site.tables.budgets import SpentBefore, has_no_decay
from simcore.site.tables.shapes import tres_by_node
from simcore.slurmconf.conf import Keys
from simcore.slurmconf.values import is_set, seconds, tres, whole_number

_MEASURES = {
    **{"jobs": kernel.PER_JOB, "cpu": kernel.CPUS, "mem": kernel.MEM, "node": kernel.NODES},
    **{"gres/gpu": kernel.GPUS, "billing": kernel.BILLING},
}
# How each of sacctmgr's limits counts, and for a QOS, whether it counts each user's or account's jobs apart.
_GROUP_LIMITS = {
    "grpjobs": HELD,
    "grptres": HELD,
    "grptresrunmins": RUN_TIME,
    "grptresmins": BUDGET,
    "grpwall": PAST_USE,
}
_KINDS = _GROUP_LIMITS | {
    **dict.fromkeys(("maxjobspu", "maxtrespu", "maxjobspa", "maxtrespa"), HELD),
    **dict.fromkeys(("maxtresrunminspu", "maxtresrunminspa"), RUN_TIME),
}
_SLOWEST_REFILL = 90 * 86400  # the longest half-life under which a job can wait for a budget within a year
_APART = {"pu": "user", "pa": "account"}


class Holder(NamedTuple):
    """All of a job that decides the limits that apply to it."""

    association: Association
    qos: str
    partition: str
    rules: JobRules
    extras: tuple[tuple[str, int], ...]  # its licences, and the GRES on each of its nodes that some limit counts
    has_run: bool  # whether it is known to have run, on a site that has budgets


class Caps(NamedTuple):
    """The limits on a single job."""

    is_allowed: bool
    wall: int
    least_nodes: int
    most: dict[str, float]  # by TRES
    most_seconds: dict[str, float]  # by TRES, times the job's time limit


class Limit(NamedTuple):
    """A limit on one resource, as it applies to one holder."""

    owner: Association | str  # the association or QOS that sets it
    key: str  # sacctmgr's, in lower case
    whose: str  # the user or account, if it counts each one's jobs apart
    what: str  # a TRES, or "jobs"
    most: float  # with minutes turned into seconds
    kind: int
    holds: bool  # False if another limit overrides it


def _amounts(keys: Keys, key: str) -> dict[str, float]:
    """Parse one of sacctmgr's limits into amounts by resource."""
    return _parsed(key, keys[key]) if keys.get(key) else {}


@lru_cache(maxsize=2**14)
def _parsed(key: str, value: str) -> dict[str, float]:
    if "tres" in key:
        return tres(value)
    most = seconds(value, NONE) / 60 if key == "grpwall" else whole_number(value, NONE)
    return {} if most < 0 else {"jobs": most}


class Limits:
    """The limits of a configuration, and the counters to which each holder's jobs are charged."""

    def __init__(self, configuration: Configuration, parameters: Parameters, hardware: Hardware, site: Site) -> None:
        self._configuration, self._parameters, self._hardware = configuration, parameters, hardware
        self._site, self._spent = site, SpentBefore(site)
        self._numbers: dict[tuple[object, ...], int] = {}
        self._counters: list[tuple[int, int, bool, float]] = []
        self.counted: list[Limit] = []
        self._lineage = cache(partial(lineage, associations=configuration.associations))
        self._by_owners: dict[tuple[object, ...], tuple[list[Limit], list[Limit]]] = {}
        self.charges: list[tuple[float, float, int, bool, bool]] = []
        owners = [*configuration.qos.values(), *configuration.associations.values()] * parameters.enforces_limits
        set_keys = [(key, keys[key]) for keys in owners for key in _KINDS if is_set(keys.get(key))]
        self.has_budgets = any(_KINDS[key] >= BUDGET for key, _ in set_keys)
        self._limited = {what for key, value in set(set_keys) if "tres" in key for what in tres(value)}

    def extras_of(self, request: Request) -> tuple[tuple[str, int], ...]:
        """Select what a request has, beyond CPUs, memory and GPUs, that a limit or a pool of licences counts."""
        gres = tres_by_node([("gpu", request.gpu_type, request.gpus_per_node), *request.gres])
        return (
            *((what, count) for what, count in sorted(gres.items()) if what in self._limited - _MEASURES.keys()),
            *((f"license/{name.lower()}", count) for name, count in request.licenses),
        )

    def qos_of(self, holder: Holder) -> list[tuple[str, Keys]]:
        """List the QOSs that apply, by precedence: the partition's first, unless the job's has the OverPartQOS flag."""
        known = self._configuration.qos
        order = [str(self._configuration.conf.partitions[holder.partition].get("qos", "")), holder.qos]
        if "overpartqos" in known.get(holder.qos, {}).get("flags", "").lower():
            order.reverse()
        return [(name, known[name]) for name in dict.fromkeys(order) if name in known]

    def _of_qos(self, name: str, key: str) -> dict[str, float]:
        """Parse a QOS's limit. With the Relative flag, TRES are percentages of its partition or of the cluster."""
        keys, partitions = self._configuration.qos[name], self._configuration.conf.partitions
        amounts = _amounts(keys, key)
        if "tres" not in key or "relative" not in keys.get("flags", "").lower():
            return amounts
        partition = next((own for own in partitions if partitions[own].get("qos") == name), None)
        totals = {f"license/{name}": count for name, count in self._parameters.licenses.items()}
        for what in amounts.keys() - totals.keys():
            totals[what] = self._hardware.total("cpu" if what == "billing" else what, partition)
        return {what: min(share, 100) * totals[what] // 100 for what, share in amounts.items()}

    def _scale(self, holder: Holder) -> float:
        return next(filter(None, (limit_factor(keys) for _, keys in self.qos_of(holder))), 1.0)

    def _limits(self, holder: Holder) -> Iterator[Limit]:
        """Yield the limits on running jobs. The first QOS that sets one overrides the other and the associations."""
        one, associations, said = holder.association, self._configuration.associations, set[tuple[str, str]]()
        if not self._parameters.enforces_limits:
            return
        for name, keys in self.qos_of(holder):
            for key in filter(keys.get, _KINDS):
                whose, kind = getattr(one, _APART.get(key[-2:], ""), ""), _KINDS[key]
                for what, most in self._of_qos(name, key).items():
                    yield Limit(name, key, whose, what, most * (60 if kind else 1), kind, (key, what) not in said)
                    said.add((key, what))
        above, scale = self._lineage(one), self._scale(holder)
        for ancestor in above:
            for key in filter(associations[ancestor].get, _GROUP_LIMITS):
                for what, most in _amounts(associations[ancestor], key).items():
                    most = most * scale // 1 if key == "grptres" else most * (60 if _KINDS[key] else 1)
                    yield Limit(ancestor, key, "", what, most, _KINDS[key], (key, what) not in said)
        for most in self._inherited(one, "maxjobs"):
            yield Limit(one, "maxjobs", "", "jobs", most, HELD, ("maxjobspu", "jobs") not in said)

    def _inherited(self, one: Association, key: str) -> list[float]:
        """Return the nearest value of a limit that applies to each user alone, or nothing if none is set."""
        associations = self._configuration.associations
        return [most for above in self._lineage(one) for most in _amounts(associations[above], key).values()][:1]

    def _accrual_limits(self, holder: Holder) -> Iterator[Limit]:
        """Yield the limits on accruing jobs. Only one holds: the QOS's smallest, or else the nearest association's."""
        one, associations, qos = holder.association, self._configuration.associations, self._configuration.qos
        if not self._parameters.enforces_limits or "ACCRUE_ALWAYS" in self._parameters.flags:
            return
        found = [
            (0, most, Limit(holder.qos, key, getattr(one, _APART.get(key[-2:], ""), ""), "jobs", most, ACCRUING, False))
            for key in ("grpjobsaccrue", "maxjobsaccruepa", "maxjobsaccruepu")
            for most in _amounts(qos[holder.qos], key).values()
        ]
        for height, above in enumerate(self._lineage(one), 1):
            own = [("grpjobsaccrue", most) for most in _amounts(associations[above], "grpjobsaccrue").values()]
            own += [("maxjobsaccrue", most) for most in self._inherited(one, "maxjobsaccrue") if above == one]
            found += [(height, most, Limit(above, key, "", "jobs", most, ACCRUING, False)) for key, most in own]
        for place, (_, _, limit) in enumerate(sorted(found, key=lambda ranked: ranked[:2])):
            yield limit._replace(holds=place == 0)

    def _running_and_accruing(self, holder: Holder) -> tuple[list[Limit], list[Limit]]:
        """Return the holder's limits of each kind, working them out once for all holders with the same QOS."""
        key = (holder.association, holder.qos, self._configuration.conf.partitions[holder.partition].get("qos"))
        if key not in self._by_owners:
            self._by_owners[key] = list(self._limits(holder)), list(self._accrual_limits(holder))
        return self._by_owners[key]

    def _charge(self, holder: Holder, limit: Limit) -> None:
        each = 1 if limit.what in _MEASURES else dict(holder.extras).get(limit.what, 0)
        measure = _MEASURES.get(limit.what, kernel.PER_JOB if limit.what.startswith("license/") else kernel.PER_NODE)
        if not each:
            return
        is_budget = limit.kind in (BUDGET, PAST_USE)
        decays = is_budget and not (isinstance(limit.owner, str) and has_no_decay(self._configuration.qos[limit.owner]))
        if self._numbers.setdefault(limit[:4], len(self._counters)) == len(self._counters):
            initial = self._spent.seconds(limit.owner, limit.what) if is_budget else 0.0
            self._counters.append((measure, limit.kind, decays, initial))
            self.counted.append(limit)
        is_strict = is_budget and (not holder.has_run or self._is_lowered(limit))
        self.charges.append((limit.most, each, self._numbers[limit[:4]], limit.holds, is_strict))

    def _is_lowered(self, limit: Limit) -> bool:
        was, now = (
            (one.qos.get(limit.owner) if isinstance(limit.owner, str) else one.associations.get(limit.owner)) or {}
            for one in (self._site.configuration, self._configuration)
        )
        return _amounts(now, limit.key)[limit.what] < _amounts(was, limit.key).get(limit.what, NEVER)

    def add_charges(self, holder: Holder) -> tuple[int, int, int]:
        """Append a holder's charges. Return the index of the first, and how many are for running and accruing jobs.

        A job is charged even to a limit that is overridden.
        """
        first = len(self.charges)
        pools = [
            *(Limit("", "licenses", "", f"license/{name}", most, HELD, True) for name, most in self._licenses(holder)),
            *(Limit("", "rules", repr(whose), what, most, HELD, True) for whose, what, most in holder.rules.limits),
        ]
        running, accruing = self._running_and_accruing(holder)
        for limit in (*running, *pools):
            self._charge(holder, limit)
        middle = len(self.charges)
        for limit in accruing:
            self._charge(holder, limit)
        return first, middle - first, len(self.charges) - middle

    def _licenses(self, holder: Holder) -> list[tuple[str, int]]:
        """List the site's pools of the licences that a holder asks for, with their sizes."""
        asked = dict(holder.extras)
        return [(name, most) for name, most in self._parameters.licenses.items() if f"license/{name}" in asked]

    def caps(self, holder: Holder) -> Caps:
        associations, enforced = self._configuration.associations, self._parameters.enforces_limits
        partition = self._configuration.conf.partitions[holder.partition]
        above, qos = self._lineage(holder.association), self.qos_of(holder)
        most: dict[str, float] = {}
        for one in above * enforced:
            most = {
                what: size * self._scale(holder) for what, size in _amounts(associations[one], "maxtres").items()
            } | most
        for name, _ in qos[::-1] * enforced:
            most |= self._of_qos(name, "maxtres")
        most_seconds: dict[str, float] = {}
        for limit in self._running_and_accruing(holder)[0]:
            if limit.holds and (limit.kind == HELD or (limit.kind >= BUDGET and self._parameters.safe)):
                caps = most if limit.kind == HELD else most_seconds
                caps[limit.what] = min(caps.get(limit.what, NEVER), limit.most)
        for name, count in self._licenses(holder):
            most[f"license/{name}"] = min(most.get(f"license/{name}", NEVER), count)
        sources = [*(keys for _, keys in qos), *(associations[one] for one in above)] * enforced
        flags = "".join(keys.get("flags", "") for _, keys in qos).lower()
        wall = next((seconds(keys["maxwall"], NEVER) for keys in sources if is_set(keys.get("maxwall"))), NEVER)
        if "partitionmaxnodes" not in flags:
            most["node"] = min(most.get("node", NEVER), whole_number(partition.get("maxnodes"), NEVER))
        accounts = {one.account for one in above}
        return Caps(
            is_allowed=admits(partition, "accounts", accounts) and admits(partition, "qos", {holder.qos}),
            wall=wall if "partitiontimelimit" in flags else min(wall, seconds(partition.get("maxtime"), NEVER)),
            least_nodes=whole_number(partition.get("minnodes"), 0) * ("partitionminnodes" not in flags),
            most=most,
            most_seconds=most_seconds,
        )

    def counters(self) -> np.ndarray:
        measure, kind, decays, initial = np.array(self._counters, float).reshape(-1, 4).T
        counts_nodes = (measure == kernel.NODES) & (kind == HELD)
        row = np.where(counts_nodes, counts_nodes.cumsum() - 1, NONE)
        return records(COUNTER, len(kind), measure=measure, kind=kind, decays=decays, initial=initial, row=row)

    @cached_property
    def _sources(self) -> pd.DataFrame:
        """Say, for each counter, which setting it follows, by the section, name and key that a policy would use."""
        spelt, rows = {key.lower(): key for key in (*QOS, *ASSOCIATION, "Licenses")}, []
        for limit in self.counted:
            owner = limit.owner
            if isinstance(owner, str):
                section, name = ("QOS", owner) if owner else ("Licenses", limit.what.removeprefix("license/"))
            else:
                section, name = owner.entry
            rows.append((section, name, spelt.get(limit.key), limit.what, limit.most / (60 if limit.kind else 1)))
        return pd.DataFrame(rows, columns=["section", "name", "key", "resource", "most"])

    def holds(self, counters: np.ndarray) -> pd.DataFrame:
        """Tabulate, after a replay, the job-seconds (`held_s`) for which each limit or licence held jobs back."""
        table = self._sources.assign(held_s=counters["held"])[counters["kind"] != ACCRUING]
        return table.groupby(["section", "name", "key", "resource"], as_index=False).agg(
            {"most": "min", "held_s": "sum"}
        )

    def charge_table(self, parameters: Parameters) -> np.ndarray:
        """Build the charges. A budget that hardly refills must not keep back for years a job that it really let run."""
        table = np.array(self.charges, CHARGE)
        if 0 < parameters.half_life <= _SLOWEST_REFILL or parameters.reset not in ("none", "now"):
            table["strict"] |= self.counters()["decays"][table["counter"]]
        return table
