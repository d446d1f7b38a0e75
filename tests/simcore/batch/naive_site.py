"""Site rules and multifactor priority, stated plainly on top of the naive batch cluster.

Jobs have two more attributes here, `partition` and `tier`. The first arrival is a Monday at 00:00.
"""

import math

from tests.simcore.batch.naive import Cluster, plus
from tests.simcore.batch.naive_priority import Multifactor

HOUR = 3600


class SiteCluster(Cluster):
    def __init__(self, cluster, policy, jobs=()):
        super().__init__(cluster, policy)
        self.site = cluster
        self.multifactor = Multifactor(policy["multifactor"], cluster, jobs) if "multifactor" in policy else None
        self.total |= {name: partition["nodes"] for name, partition in cluster.get("partitions", {}).items()}

    def take(self, job, available):
        held = super().take(job, available)
        if held is None or job.partition not in available:
            return held
        held[job.partition] = job.nodes
        return held if job.nodes <= available[job.partition] else None

    def start(self, job, held):
        super().start(job, held)
        if self.multifactor:
            self.multifactor.accrue(self.queue, self.now)

    def calendar_allows(self, job, time):
        for begin, end in self.site.get("downtime", ()):
            if time < end and (time >= begin or (self.site.get("drain", True) and time + job.request > begin)):
                return False
        day, hour = divmod(time // HOUR % 168, 24)
        rules = [rule for rule in self.site.get("start_hours", ()) if job.nodes >= rule["of"]["nodes"][0]]
        return day >= 5 or all(not rule["weekdays"][0][1] <= hour < rule["weekdays"][0][0] for rule in rules)

    def under_limits(self, job):
        for limit in self.site.get("limits", ()):
            counted = self.running + [other for other in self.queue if other.slot is not None and other is not job]
            mine = [other for other in counted if limit["per"] == "all" or other.user == job.user]
            nodes = job.nodes + sum(other.nodes for other in mine)
            if mine and (len(mine) >= limit.get("jobs", math.inf) or nodes > limit.get("nodes", math.inf)):
                return False
        return True

    def may_start(self, job):
        return self.calendar_allows(job, self.now) and self.under_limits(job)

    def openings(self):
        """The next week's times at which the calendar lets some job start that it did not let just before."""
        hours = [(self.now // HOUR + k) * HOUR for k in range(1, 170)]
        opening = {rule["weekdays"][0][0] for rule in self.site.get("start_hours", ())}
        on_the_hour = [
            time
            for time in hours
            if opening and (time // HOUR % 168 == 120 or (time // HOUR % 168 < 120 and time // HOUR % 24 in opening))
        ]
        return on_the_hour + [end for _, end in self.site.get("downtime", ()) if end > self.now]

    def order(self):
        if self.multifactor:
            self.queue.sort(key=lambda job: (-job.priority, job.index))
        else:
            super().order()
        self.queue.sort(key=lambda job: -job.tier)

    def easy(self):
        heads = {}  # by partition: the job, its shadow time and the extra

        def try_start(job):
            held = self.may_start(job) and self.take(job, self.available())
            outlasted = [head for head in heads.values() if self.now + job.request > head[1]]
            if not held or any(held[name] > head[2][name] for head in outlasted for name in self.total):
                return False
            for head in outlasted:
                head[2] = plus(head[2], held, -1)
            self.start(job, held)
            return True

        for job in list(self.queue):
            key = job.partition if job.partition in self.total else None
            if key not in heads and self.may_start(job) and not try_start(job):
                shadow = min(
                    due
                    for due in (other.start + other.request for other in self.running)
                    if self.take(job, self.available(due))
                )
                heads[key] = [job, shadow, plus(self.available(shadow), self.take(job, self.available(shadow)), -1)]
        rest = [job for job in self.queue if self.may_start(job) and all(job is not head[0] for head in heads.values())]
        if self.policy.get("backfill_order") == "sjf":
            rest.sort(key=lambda job: job.request)
        for job in rest[: self.policy.get("backfill_depth")] if self.policy["policy"] == "easy" else ():
            try_start(job)

    def earliest(self, job):
        planned = [
            (other.slot if other.start is None else other.start, other.request) for other in self.running + self.queue
        ]
        edges = {edge for begin, length in planned if begin is not None for edge in (begin, begin + length)}
        availability = {time: self.available(time) for time in sorted({self.now, *edges}) if time >= self.now}
        for begin in sorted({*availability, *self.openings()}):
            during = [
                self.available(begin),
                *(free for time, free in availability.items() if begin <= time < begin + job.request),
            ]
            held = self.take(job, {name: min(free[name] for free in during) for name in self.total})
            if held and self.calendar_allows(job, begin):
                return begin, held
        raise AssertionError("the case looks too far ahead")

    def reserve(self, job):
        if job.slot is not None or self.under_limits(job):
            job.slot = None
            job.slot, job.held = self.earliest(job)

    def advance(self, coming, timers):
        """Move to the next event or timer. Returns the jobs that end then, and those that arrive."""
        times = [job.start + job.runtime for job in self.running] + [job.submit for job in coming[:1]]
        self.now = min(times + timers + (self.openings() if self.queue else []))
        ended = [job for job in self.running if job.start + job.runtime <= self.now]
        self.running = [job for job in self.running if job not in ended]
        newcomers = [job for job in coming if job.submit <= self.now]
        del coming[: len(newcomers)]
        if self.multifactor:
            self.multifactor.advance(self.queue, newcomers, self.now)
        return ended, newcomers

    def instant(self, coming):
        ended, newcomers = self.advance(coming, [job.slot for job in self.queue if job.slot is not None])
        if self.policy["policy"] == "conservative":
            self.conservative(ended, newcomers)
            return
        self.queue += newcomers
        self.order()
        self.easy()

    def run(self, jobs):
        coming = list(jobs)
        while coming or self.queue:
            self.instant(coming)
        return [job.start for job in jobs]
