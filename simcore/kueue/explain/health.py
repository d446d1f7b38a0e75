"""A Kueue cluster's waiting and idle quota as plain values, with the bottlenecks that they point to."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from simcore.inputs.times import HOUR
from simcore.kueue.explain import record as causes
from simcore.kueue.explain.record import CAUSES, Moments, Record
from simcore.kueue.explain.terms import TERMS
from simcore.kueue.settings.buying import add_changes, best_effort, ways_to_share
from simcore.kueue.settings.objects import preempts
from simcore.kueue.settings.quantities import CPU, is_gpu, unit_of
from simcore.metrics.periods import format_hours, iso_time, steps_over, waiting_over_time
from simcore.workload.table import Workload

_USES = list(TERMS.uses or ())
_IDLE_FOR = ("scheduler", "limits", "backfill")  # Idle quota is put down to the demand of such jobs, in this order.
_GROWTH = 0.25  # of a flavor's quota, that a remedy adds


class Ledger:
    """The seconds that Workloads waited and that quota stood idle.

    Attributes:
        edges: The times between the steps into which the period is cut.
        groups: Each pair of a `team` and a `namespace`.
        waited: Job-seconds, by step, group and cause.
        uses: Seconds times amounts, by step, use and slot.
        passed_over: The job-seconds for which jobs had room, but StrictFIFO kept them behind others.
        lacking: By flavor, the job-seconds spent waiting for quota that was all in use.
    """

    def __init__(self, record: Record, progress: Callable[[int, int], None]) -> None:
        self._record, jobs = record, record.jobs
        begin = math.floor(jobs["submit"].min())
        self.edges = steps_over(begin, max(math.ceil(record.history.now), begin + 1))
        owners = jobs.groupby(["team", "namespace"])
        self._group, self.groups = owners.ngroup().to_numpy(), owners.size().index.to_frame(index=False)
        self._shapes = list(zip(jobs["team"], jobs["request"]))
        self.waited = np.zeros((len(self.edges) - 1, len(self.groups), len(CAUSES)))
        self.uses = np.zeros((len(self.edges) - 1, len(_USES), len(record.tree.slots)))
        self.passed_over, self.lacking, self.looks = 0.0, dict[str, float](), 0
        self.queue_uses = np.zeros((len(record.tree.queues), *self.uses.shape[1:]))
        for moments in record.moments(self.edges):
            self._add(moments)
            progress(int(moments.edges[-1] - begin), int(self.edges[-1] - begin))

    def _add(self, moments: Moments) -> None:
        tree, seconds = self._record.tree, np.diff(moments.edges)
        steps = self.edges.searchsorted(moments.edges[:-1], "right") - 1
        demand = np.zeros((len(_IDLE_FOR), *moments.idle.shape))
        for wait in self._record.waits(moments):
            own, claims = seconds[wait.spells], self._record.claims[self._shapes[wait.job]]
            np.add.at(self.waited[:, self._group[wait.job]], (steps[wait.spells], wait.causes), own)
            is_queued = (wait.causes == causes.RESOURCES) | (wait.causes == causes.PRIORITY)
            self.passed_over += own[is_queued & wait.has_room].sum()
            kinds = [wait.causes >= causes.SCHEDULER, wait.causes == causes.LIMIT, is_queued]
            for claim in claims:
                flavors = list(filter(None, claim.options))
                for flavor in flavors:
                    share = own[is_queued & ~wait.has_room].sum() / len(flavors) / len(claims)
                    self.lacking[flavor] = self.lacking.get(flavor, 0.0) + share
                    for resource, amount in claim.needs:
                        demand[:, wait.spells, tree.slots[flavor, resource]] += np.multiply(kinds, amount)
        left = np.maximum(moments.idle, 0).astype(float)
        uses = {"used": tree.nominal.sum(axis=0) - left}
        for use, wanted in zip(_IDLE_FOR, demand):
            uses[use] = np.minimum(left, wanted)
            left = left - uses[use]
        amounts = np.stack([(uses | {"no_demand": left})[use] for use in _USES], axis=1) * seconds[:, None, None]
        np.add.at(self.uses, steps, amounts)
        # The idle quota belongs to the queues and cohorts that use less than their own, in proportion.
        count = len(tree.queues)
        unused = np.maximum(tree.nominal[:count] - moments.usage[:, :count], 0).astype(float)
        whole = np.maximum(unused.sum(axis=1) + tree.nominal[count:].sum(axis=0), 1)
        idle = np.einsum("tqs,tus->qus", unused / whole[:, None], amounts)
        idle[:, _USES.index("used")] = 0
        idle[:, _USES.index("used")] = tree.nominal[:count] * seconds.sum() - idle.sum(axis=1)
        self.queue_uses += idle
        self.looks += len(seconds)


def _capacity(record: Record, uses: np.ndarray) -> dict[str, Any]:
    """Summarise the CPU-hours and GPU-hours in `uses`, which is by use and slot, or first by step."""
    found: dict[str, Any] = {}
    for key, counts in (("cpu_hours", CPU.__eq__), ("gpu_hours", is_gpu)):
        hours = uses @ np.array([counts(resource) / unit_of(resource) / HOUR for _, resource in record.tree.slots])
        totals = dict(zip(_USES, hours.reshape(-1, len(_USES)).sum(axis=0).tolist()))
        found[key] = (
            {"capacity": float(hours.sum()), "used": totals.pop("used"), "idle": totals} if hours.any() else None
        )
        if found[key] and hours.ndim > 1:
            found[key]["over_time"] = dict(zip(_USES, hours.T.tolist()))
    return found


def _findings(record: Record, ledger: Ledger) -> Iterator[tuple[str, float, str, str, dict[str, Any]]]:
    """Yield each bottleneck: its kind, its job-seconds, what was seen, a remedy in words, and that as a change."""
    queues, waited = record.history.queues, ledger.waited.sum(axis=(0, 1))
    if ways := ways_to_share(queues):
        policy: dict[str, Any] = {}
        for _, _, change in ways:
            add_changes(policy, change)
        text = (
            f"Jobs waited {format_hours(waited[causes.LIMIT])} job-hours while enough quota stood idle, because of "
            f"{' or '.join(what for what, _, _ in ways)}."
        )
        yield "limit", waited[causes.LIMIT], text, "Let the queues borrow from each other freely.", {"policy": policy}
    if policy := best_effort(queues):
        text = f"StrictFIFO kept jobs that had room behind others for {format_hours(ledger.passed_over)} job-hours."
        yield "order", ledger.passed_over, text, "Let such jobs pass, with BestEffortFIFO.", {"policy": policy}
    if any(map(preempts, queues.cluster_queues.values())):
        never = dict.fromkeys(("withinClusterQueue", "reclaimWithinCohort", "borrowWithinCohort"), "Never")
        hours = format_hours(waited[causes.PREEMPTED])
        text = f"Preempted jobs lost {hours} job-hours to runs cut short and to queueing again."
        remedy, policy = "Weigh that against doing without preemption.", {"clusterQueues": {"*": never}}
        yield "preemption", waited[causes.PREEMPTED], text, remedy, {"policy": policy}
    totals, leading = queues.totals(), queues.leading_resources()
    for flavor, seconds in ledger.lacking.items():
        resource = leading[flavor]
        uses = ledger.uses[:, :, record.tree.slots[flavor, resource]].sum(axis=0)
        more = math.ceil(_GROWTH * totals[flavor][resource] / unit_of(resource))
        text = (
            f"Jobs queued {format_hours(seconds)} job-hours for quota of {flavor}. "
            f"Jobs used {uses[_USES.index('used')] / max(uses.sum(), 1):.0%} of its {resource} over the period."
        )
        if more:
            yield "capacity", seconds, text, f"Add {more:,} {resource} to it.", {"add_nodes": [f"{flavor}={more}"]}


def _by(ledger: Ledger, groups: pd.Series) -> dict[str, Any]:
    parts = {
        name: waiting_over_time(ledger.waited[:, rows].sum(axis=1), CAUSES)
        for name, rows in groups.groupby(groups).indices.items()
    }
    return dict(sorted(parts.items(), key=lambda part: -part[1]["hours"]))


def health(workload: Workload, progress: Callable[[int, int], None]) -> dict[str, Any]:
    """Measure a cluster's health from its record. docs/health.md describes the keys."""
    record = Record(workload)
    ledger = Ledger(record, progress)
    groups = {"by_partition": _by(ledger, ledger.groups["team"]), "by_account": _by(ledger, ledger.groups["namespace"])}
    of_queues = {name: _capacity(record, uses) for name, uses in zip(record.tree.queues, ledger.queue_uses)}
    return {
        "cluster": None,
        "period": {
            "from": iso_time(ledger.edges[0]),
            "to": iso_time(ledger.edges[-1]),
            "edges": list(map(iso_time, ledger.edges)),
        },
        "jobs": len(record.jobs),
        "looks": {"count": ledger.looks, "at_every_event": True},
        "waited": waiting_over_time(ledger.waited.sum(axis=1), CAUSES) | groups,
        "capacity": _capacity(record, ledger.uses) | {"by_partition": of_queues},
        "requests": None,
        "findings": [
            {"kind": kind, "hours": float(seconds / HOUR), "text": text, "remedy": remedy, "change": change}
            for kind, seconds, text, remedy, change in _findings(record, ledger)
            if seconds >= 1
        ],
        "notes": [],
    }
