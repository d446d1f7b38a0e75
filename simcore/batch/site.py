"""A site's rules as kernels use them. A cluster without rules has an `OpenSite`, and compiles none of this."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from simcore.batch.cluster import BatchCluster
from simcore.batch.resources import Machine
from simcore.batch.site_model import Rule
from simcore.errors import KeyedError, at
from simcore.jit import NONE, Record, by_type, step
from simcore.workload.table import Workload

HOUR, WEEK = 3600.0, 168
_MONDAY = 4 * 86400.0  # the first of 1970
JOBS, NODES = 0, 1  # of a limit


class OpenSite(NamedTuple):
    partitions: int = 1


class Site(NamedTuple):
    partitions: int  # the listed ones, and a last for all other jobs
    partition_of: np.ndarray  # by job
    tiers: np.ndarray  # by job
    counters: np.ndarray  # [job, limit]: the row of `State.usage` that the job counts in, if any
    limits: np.ndarray  # [limit, JOBS or NODES]
    calendar_of: np.ndarray  # by job
    until_open: np.ndarray  # [calendar, hour of the week]: hours until jobs may start
    until_opening: np.ndarray  # by hour of the week: hours until some calendar next opens; 0 if none ever closes
    week_offset: float  # seconds from a Monday 00:00 to the first arrival
    downtime: np.ndarray  # [spell, begin or end]: sorted, apart, and ending with one that never comes
    drain: bool


def build_site(workload: Workload, cluster: BatchCluster) -> Site | OpenSite:
    if not (cluster.partitions or cluster.tiers or cluster.limits or cluster.start_hours or cluster.downtime):
        return OpenSite()
    partition_of, tiers = np.full(len(workload), len(cluster.partitions)), np.zeros(len(workload))
    for number, (name, partition) in enumerate(cluster.partitions.items()):
        members = workload.among("queue", (name,))
        partition_of[members], tiers[members] = number, partition.tier
    for tier, members in zip(cluster.tiers, _members(workload, "tiers", cluster.tiers)):
        tiers[members] += tier.tier
    limits = np.array([[limit.jobs or 2**62, limit.nodes or 2**62] for limit in cluster.limits], np.int64).reshape(
        -1, 2
    )
    week_offset = 0.0 if workload.origin is None else (workload.origin - _MONDAY) % (WEEK * HOUR)
    return Site(
        len(cluster.partitions) + 1,
        partition_of,
        tiers,
        _counters(workload, cluster),
        limits,
        *_calendars(workload, cluster),
        week_offset,
        _downtime(workload, cluster),
        cluster.drain,
    )


def _members(workload: Workload, key: str, rules: tuple[Rule, ...]) -> list[np.ndarray]:
    members = []
    for index, rule in enumerate(rules):
        with at(key, index, "of"):
            members.append(rule.of.members(workload, strict=False))
    return members


def _counters(workload: Workload, cluster: BatchCluster) -> np.ndarray:
    counters, used = np.empty((len(workload), len(cluster.limits)), np.int32), 0
    for index, (limit, members) in enumerate(zip(cluster.limits, _members(workload, "limits", cluster.limits))):
        if limit.per != "all" and limit.per not in workload:
            raise KeyedError(("limits", index, "per"), f"the log has no {limit.per} column")
        owner = np.zeros(len(workload), np.int32) if limit.per == "all" else workload[limit.per]
        counters[:, index] = np.where(members & (owner >= 0), used + owner, NONE)
        used += max(int(owner.max()), 0) + 1
    return counters


def _hours_until(marked: Any) -> np.ndarray:
    hours = np.flatnonzero(np.tile(marked, 2))
    return hours[hours.searchsorted(np.arange(WEEK))] - np.arange(WEEK)


def _calendars(workload: Workload, cluster: BatchCluster) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A job under several rules may start only in the hours that they share."""
    membership = np.zeros(len(workload), np.int64)
    for bit, members in enumerate(_members(workload, "start_hours", cluster.start_hours)):
        membership |= members.astype(np.int64) << bit
    kinds, calendar_of = np.unique(membership, return_inverse=True)
    is_open = np.ones((len(kinds), WEEK), bool)
    for bit, rule in enumerate(cluster.start_hours):
        is_open[(kinds >> bit) & 1 == 1] &= rule.open_hours()
    if not is_open.any(axis=1).all():
        raise KeyedError(("start_hours",), "some jobs are left with no hour in which to start")
    opens_next = (np.roll(is_open, -1, axis=1) & ~is_open).any(axis=0)
    until_opening = _hours_until(opens_next) + 1 if opens_next.any() else np.zeros(WEEK, np.int64)
    return calendar_of, np.array([_hours_until(hours) for hours in is_open]), until_opening


def _downtime(workload: Workload, cluster: BatchCluster) -> np.ndarray:
    def seconds(moment: float | str) -> float:
        if not isinstance(moment, str):
            return moment
        if workload.origin is None:
            raise KeyedError(("downtime",), "the log has no dates; give times since its first arrival, such as 12d")
        return datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp() - workload.origin

    spells: list[list[float]] = []
    for begin, end in sorted((seconds(begin), seconds(end)) for begin, end in cluster.downtime):
        if spells and begin <= spells[-1][1]:
            spells[-1][1] = max(spells[-1][1], end)
        else:
            spells.append([begin, end])
    return np.array([*spells, [np.inf, np.inf]])


@step
def _hour(site: Site, time: float) -> int:
    return int((time + site.week_offset) / HOUR + 1e-9)


@step
def _clashes(site: Site, spell: int, time: float, request: float) -> bool:
    """Whether a spell that ends after `time` forbids a start then."""
    return time >= site.downtime[spell, 0] or (site.drain and time + request > site.downtime[spell, 0])


@step
def _under_limits(site: Site, usage: np.ndarray, job: int, nodes: int) -> bool:
    for limit in range(len(site.limits)):
        row = site.counters[job, limit]
        if row == NONE or usage[row, JOBS] == 0:
            continue
        if usage[row, JOBS] >= site.limits[limit, JOBS] or usage[row, NODES] + nodes > site.limits[limit, NODES]:
            return False
    return True


@step
def _may_start(site: Site, machine: Machine, clock: Record, usage: np.ndarray, job: int) -> bool:
    if site.until_open[site.calendar_of[job], clock.hour] or _clashes(
        site, clock.spell, clock.now, machine.jobs[job].request
    ):
        return False
    return _under_limits(site, usage, job, machine.jobs[job].nodes)


@step
def _count(site: Site, usage: np.ndarray, job: int, nodes: int, sign: int) -> None:
    for limit in range(len(site.limits)):
        row = site.counters[job, limit]
        if row != NONE:
            usage[row, JOBS] += sign
            usage[row, NODES] += sign * nodes


@step
def _next_start(site: Site, clock: Record, job: int, request: float, time: float) -> float:
    spell = clock.spell
    while True:
        hour = _hour(site, time)
        closed = site.until_open[site.calendar_of[job], hour % WEEK]
        if closed:
            time = (hour + closed) * HOUR - site.week_offset
        while site.downtime[spell, 1] <= time:
            spell += 1
        if not _clashes(site, spell, time, request):
            return time
        time = site.downtime[spell, 1]


@step
def _keep_time(site: Site, clock: Record) -> None:
    hour = _hour(site, clock.now)
    while site.downtime[clock.spell, 1] <= clock.now:
        clock.spell += 1
    clock.hour, clock.opening = hour % WEEK, site.downtime[clock.spell, 1]
    if site.until_opening[clock.hour]:
        clock.opening = min(clock.opening, (hour + site.until_opening[clock.hour]) * HOUR - site.week_offset)


def _either(with_rules: Any, without: Any) -> Any:
    return by_type({Site: with_rules, OpenSite: step(without)})


may_start = _either(_may_start, lambda site, machine, clock, usage, job: True)
"""Whether limits, start hours and downtime let the job start now."""
under_limits = _either(_under_limits, lambda site, usage, job, nodes: True)
count = _either(_count, lambda site, usage, job, nodes, sign: None)
"""Add a job to what its limits count (1), or take it away (-1)."""
next_start = _either(_next_start, lambda site, clock, job, request, time: time)
"""The first time from `time` at which start hours and downtime let the job start."""
keep_time = _either(_keep_time, lambda site, clock: None)
"""Note on the clock the hour of the week, the next downtime, and when the rules may next release a job."""
tier_of = _either(step(lambda site, job: site.tiers[job]), lambda site, job: 0.0)
partition_of = _either(step(lambda site, job: site.partition_of[job]), lambda site, job: 0)
has_tiers = _either(step(lambda site: True), lambda site: False)
