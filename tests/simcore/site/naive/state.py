"""What waits and what runs."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tests.simcore.site.naive.limits import is_barred, is_held
from tests.simcore.site.naive.preemption import depth
from tests.simcore.site.naive.priority import priority
from tests.simcore.site.naive.request import Request, Run


@dataclass(eq=False)
class Unit:
    """What has a place in the queue: a job, or the tasks of an array that have yet to run."""

    lead: object
    waiting: list
    begin: int
    accrue: float = math.inf
    eligible: int | None = None  # while it is in the queue


class Entry(NamedTuple):
    unit: Unit
    choice: int  # among its partitions
    priority: int


def requests_of(site, job):
    """A job that is barred everywhere did run, so it is let run."""
    fitting = [request for partition in job.partitions if (request := Request(site, job, partition)).fewest]
    return [request for request in fitting if not is_barred(request)] or fitting


class State:
    def __init__(self, site):
        self.site, self.now = site, site.jobs[0].submit
        self.requests = {job: requests_of(site, job) for job in site.jobs}
        self.units, self.runs, self.history, self.done = [], [], defaultdict(list), set()
        self.last_tick = self.now - (self.now - max(site.opens, site.jobs[0].submit)) % site.period
        self.usage, self.factors = dict.fromkeys(site.associations, 0.0), {}
        self.changed_at = math.inf  # the first change that no backfill cycle has seen
        self.seen = Counter()  # what the case has exercised

    def note_change(self):
        self.changed_at = min(self.changed_at, self.now)

    def _is_met(self, kind, name):
        named = [job for job in self.site.jobs if name in (job.id, str(job.number))]
        return all(job in self.done or (kind == "after" and self.history[job]) for job in named)

    def room(self, unit):
        """How many more of its jobs could run."""
        running = sum(run.job.number == unit.lead.number for run in self.runs)
        return min(len(unit.waiting), (unit.lead.throttle or math.inf) - running)

    def update_queue(self):
        """A requeued task keeps its place while its array is at its throttle."""
        for unit in self.units:
            is_ready = (
                (self.room(unit) > 0 or any(self.history[job] for job in unit.waiting))
                and unit.begin <= self.now
                and all(self._is_met(*dependency) for dependency in unit.lead.after)
            )
            if not is_ready:
                unit.eligible = None
            elif unit.eligible is None:
                unit.eligible, unit.accrue = self.now, min(unit.accrue, self.now)
                self.note_change()

    def queue(self):
        entries = []
        for unit in self.units:
            for choice, request in enumerate(self.requests[unit.lead] if unit.eligible is not None else ()):
                job, age = unit.lead, max(self.last_tick - unit.accrue, 0)
                entry = Entry(unit, choice, priority(request, age, self.factors[job.association]))
                rank = depth(self.site, job.qos), not job.reservation, -request.partition.tier, -entry.priority
                entries.append(((rank, unit.waiting[0].order, choice), entry))
        return [entry for _, entry in sorted(entries)]

    def request_of(self, entry):
        return self.requests[entry.unit.waiting[0]][entry.choice]

    def is_too_new_to_reserve(self, entry):
        age, least = self.site.parameter("bf_min_age_reserve"), self.site.parameter("bf_min_prio_reserve")
        return self.now - entry.unit.eligible < age or entry.priority < least

    def up(self):
        down = {outage.node for outage in self.site.outages if outage.begin <= self.now < outage.end}
        return set(range(len(self.site.nodes))) - down

    def reservation_of(self, job):
        return job.reservation if job.reservation and job.reservation.end > self.now else None

    def allowed(self, request, begin):
        """The nodes that it may use from `begin`, and the ends of the reservations in its way."""
        nodes = request.nodes & self.up()
        if own := self.reservation_of(request.job):
            return nodes & own.nodes, []
        others = [one for one in self.site.reservations if one.begin < begin + request.limit and one.end > begin]
        return nodes.difference(*(one.nodes for one in others)), [one.end for one in others]

    def planned(self, request, picks):
        end = min(self.now + request.job.runtime, request.job.cancel or math.inf)
        return Run(request, self.now, end, request.shares(picks, self.runs))

    def try_start(self, request, picks, by):
        run = self.planned(request, picks)
        if is_held(self, request, run):
            return False
        self.start(run, by)
        return True

    def start(self, run, by):
        self.leave_queue(run.job)
        self.runs.append(run)
        self.history[run.job].append(run)
        self.seen[f"started {by}"] += 1

    def leave_queue(self, job):
        for unit in self.units:
            unit.waiting = [other for other in unit.waiting if other is not job]
        self.units = [unit for unit in self.units if unit.waiting]
        self.note_change()

    def stop(self, run, again, why):
        """It keeps its nodes until its epilog has run."""
        if run.end > self.now:
            run.end, run.stopped, run.again = self.now, True, again
            self.seen[why] += 1
