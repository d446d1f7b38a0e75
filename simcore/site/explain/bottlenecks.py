"""Ranking what made a site's jobs wait, each with the change that would test it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from simcore.inputs.errors import counted
from simcore.inputs.times import format_duration
from simcore.metrics.periods import format_hours
from simcore.site.engine import records
from simcore.site.explain import looks
from simcore.site.explain.ledger import LOSSES, Ledger
from simcore.site.explain.limit_words import doubled, meaning_of, name_of, setting_of
from simcore.site.settings.description import Site
from simcore.site.tables.limits import Limit
from simcore.slurmconf.defaults import SCHEDULER

_GROWTH = 0.25  # of a partition's nodes, that a remedy adds
_QUOTAS = ("bf_max_job_user", "bf_max_job_part", "bf_max_job_assoc", "bf_max_job_user_part")


class Bottleneck(NamedTuple):
    kind: str
    seconds: float  # of waiting that it is estimated to have caused
    text: str
    remedy: str  # in words
    change: dict[str, Any]  # the same, as `compare` takes it


def _limits(site: Site, ledger: Ledger) -> Iterator[Bottleneck]:
    held = defaultdict[Limit, np.ndarray](lambda: np.zeros(2))
    for counter in np.flatnonzero(ledger.held[0]):
        held[setting_of(ledger.shadow.options.limits.counted[counter], site.configuration)] += ledger.held[:, counter]
    for limit, (seconds, with_room) in held.items():
        change, waited = {"policy": doubled(limit, site.configuration)}, f"{format_hours(seconds)} job-hours"
        if limit.key == "licenses":
            text = f"Jobs waited {waited} for {name_of(limit)}."
            yield Bottleneck("license", with_room, text, "Double the number of these licences.", change)
        else:
            text = f"The limit {name_of(limit)} held jobs for {waited}. It allows {meaning_of(limit)}."
            yield Bottleneck("limit", with_room, text, "Double this limit.", change)


def _lost(ledger: Ledger, use: int) -> str:
    """Say how much of the site's capacity went to one use."""
    totals = ledger.uses.sum(axis=0)
    shares = totals[use] / np.maximum(totals.sum(axis=0), 1)
    return (
        " and ".join(f"{share:.1%} of the {noun} time" for share, noun in zip(shares, ("CPU", "GPU")) if share)
        or "no time"
    )


def _lost_capacity(site: Site, ledger: Ledger) -> Iterator[Bottleneck]:
    relief, waited = dict(zip(LOSSES, ledger.relief)), ledger.waited.sum(axis=(0, 1))
    if site.outages:
        nodes = counted(len({one.node for one in site.outages}), "node[s] [was|were]")
        text = f"{nodes} down or drained for some of the period, which took {_lost(ledger, records.DOWN)}."
        seconds = max(waited[looks.DOWN], relief[records.DOWN].sum())
        yield Bottleneck("down", seconds, text, "Keep the nodes in service.", {"policy": {"Outages": False}})
    by_name = defaultdict[str, float](float)
    for one, seconds in zip(site.reservations, ledger.reserved):
        by_name[one.name] += seconds
    for name in filter(by_name.get, by_name):
        seconds = max(by_name[name], relief[records.RESERVED].sum() * by_name[name] / ledger.reserved.sum())
        idle = _lost(ledger, records.RESERVED)
        text = f"The reservation {name} kept jobs off its nodes. All reservations together left {idle} idle."
        change: dict[str, Any] = {"policy": {"Reservations": {name: None}}}
        yield Bottleneck("reservation", seconds, text, "Shrink or drop this reservation.", change)
    for number, name in enumerate(ledger.partitions):
        pools = relief[records.STRANDED][2 * number : 2 * number + 2]
        resource = int(pools.argmax())
        noun, lack = [("CPU", "memory"), ("GPU", "CPUs or memory")][resource]
        idle = format_hours(ledger.partition_uses[number, records.STRANDED, resource])
        text = f"In partition {name}, {idle} {noun}-hours stood idle while jobs waited"
        text += f", on nodes with too little {lack} left."
        change = {"policy": {"Jobs": [{"where": {"partition": name}, "memory": "0.5 * requested"}]}}
        yield Bottleneck("stranded", pools.sum(), text, "Have its jobs ask for less memory, here half.", change)


def _crowding(site: Site, ledger: Ledger) -> Iterator[Bottleneck]:
    """Yield, for each partition, the waiting for nodes that no loss of capacity accounts for."""
    lacking = ledger.waited[:, :, [looks.RESERVATION, looks.DOWN, looks.RESOURCES, looks.PRIORITY]].sum(axis=(0, 2))
    for number, name in enumerate(ledger.partitions):
        seconds = lacking[ledger.groups["partition"] == name].sum()
        own = ledger.waited[:, ledger.groups["partition"] == name][:, :, [looks.RESERVATION, looks.DOWN]].sum()
        uses = ledger.partition_uses[number]
        resource = int(ledger.lacking[2 * number : 2 * number + 2].argmax())
        share = uses[records.IN_USE, resource] / max(uses[:, resource].sum(), 1)
        busy = f"{share:.0%} of its {('CPU', 'GPU')[resource]} time"
        nodes = math.ceil(_GROWTH * ledger.shadow.options.hardware.partitions[name].sum())
        yield Bottleneck(
            "capacity",
            seconds - max(own, ledger.relief[:-1, 2 * number : 2 * number + 2].sum()),
            f"Jobs queued for the nodes of partition {name}, and used {busy}.",
            f"Add {counted(nodes, 'node[s]')} to it.",
            {"add_nodes": [f"{name}={nodes}"]},
        )


def _scheduling(site: Site, ledger: Ledger) -> Iterator[Bottleneck]:
    scheduler, waited = ledger.shadow.parameters.scheduler, ledger.waited.sum(axis=(0, 1))
    slow = [key for key in ("bf_interval", "sched_interval", "batch_sched_delay") if scheduler[key] > SCHEDULER[key][0]]
    if slow := slow + ["defer"] * bool(scheduler["defer"]):
        hours = format_hours(waited[looks.SCHEDULER])
        text = (
            f"Jobs that had room waited {hours} job-hours for the scheduler's next pass, "
            f"which may take {format_duration(ledger.shadow.patience)} to come."
        )
        change: dict[str, Any] = {"policy": {"SchedulerParameters": dict.fromkeys(slow)}}
        yield Bottleneck(
            "scheduler", waited[looks.SCHEDULER], text, f"Go back to Slurm's default for {', '.join(slow)}.", change
        )
    text = f"Jobs waited {format_hours(ledger.passed_over)} job-hours behind others while there was room for them."
    if scheduler["bf_interval"] <= 0:
        policy = {"SchedulerType": "sched/backfill", "SchedulerParameters": {"bf_interval": None}}
        yield Bottleneck("backfill", ledger.passed_over, text, "Turn backfill on.", {"policy": policy})
    elif quotas := [key for key in _QUOTAS if scheduler[key]]:
        change = {"policy": {"SchedulerParameters": {key: 4 * scheduler[key] for key in quotas}}}
        remedy = f"Let backfill try four times as many jobs, by {', '.join(quotas)}."
        yield Bottleneck("backfill", ledger.passed_over, text, remedy, change)
    hours = format_hours(waited[looks.PREEMPTED])
    text = f"Preempted jobs lost {hours} job-hours to runs cut short and to queueing again."
    change = {"policy": {"PreemptType": None, "PreemptMode": None}}
    yield Bottleneck(
        "preemption", waited[looks.PREEMPTED], text, "Weigh that against doing without preemption.", change
    )


def bottlenecks(site: Site, ledger: Ledger) -> list[Bottleneck]:
    """List all that caused some waiting, the largest first."""
    found = [one for find in (_limits, _lost_capacity, _crowding, _scheduling) for one in find(site, ledger)]
    return sorted((one for one in found if one.seconds >= 1), key=lambda one: -one.seconds)
