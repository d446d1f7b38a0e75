"""Slurm's two schedulers, stated plainly. Every timer fires, whether or not anything could start."""

import copy
import math

from tests.simcore.batch.naive import plus
from tests.simcore.batch.naive_site import SiteCluster

QUOTAS = {
    "bf_max_job_user": lambda job: job.user,
    "bf_max_job_assoc": lambda job: (job.user, job.group),
    "bf_max_job_part": lambda job: job.partition,
    "bf_max_job_user_part": lambda job: (job.user, job.partition),
}


def cut(table, time):
    """Have a row of a table, from times to what is free from then on, begin at `time`."""
    table[time] = table[max(begin for begin in table if begin <= time)]


def subtract(table, begin, end, held):
    table |= {time: plus(free, held, -1) for time, free in table.items() if begin <= time < end}


class SlurmCluster(SiteCluster):
    def __init__(self, cluster, policy, jobs):
        super().__init__(cluster, policy, jobs)
        self.is_asked, self.last_pass, self.next_full = False, -math.inf, policy["sched_interval"]
        self.is_changed, self.last_cycle = False, -math.inf
        self.tested = []  # by backfill cycle
        self.period = policy.get("multifactor", {}).get("calc_period_s", 300)
        self.recalculation = 0 if policy["priority"] in ("multifactor", "wfp", "score") else math.inf

    def start(self, job, held):
        super().start(job, held)
        self.is_changed = True

    def order(self):
        if self.policy["priority"] in ("wfp", "score"):  # as of the last recalculation, or a later submission
            past = copy.copy(self)
            past.now, past.queue = self.recalculation - self.period, [copy.copy(job) for job in self.queue]
            for job in past.queue:
                job.submit = min(job.submit, past.now)
            SiteCluster.order(past)
            self.queue.sort(key=lambda job: [other.index for other in past.queue].index(job.index))
        else:
            super().order()

    def may_keep_nodes(self, job):
        is_high = not self.multifactor or job.priority >= self.policy["bf_min_prio_reserve"]
        return is_high and self.now - job.submit >= self.policy["bf_min_age_reserve"]

    def main_pass(self, entries):
        closed, withdrawn = set(), 0
        for job in entries:
            partition, free = job.partition if job.partition in self.total else "nodes", self.available()
            if partition in closed or not self.may_start(job):
                continue
            if job.nodes <= free["nodes"] - withdrawn and (held := self.take(job, free)):
                self.start(job, held)
            elif self.may_keep_nodes(job):
                closed.add(partition)
                withdrawn += free[partition]

    def fit(self, job, table, begin):
        """What the job would hold from `begin`, given every row that it touches."""
        first = max(time for time in table if time <= begin)
        rows = [free for time, free in table.items() if first <= time <= begin + job.request]
        return self.take(job, {name: min(free[name] for free in rows) for name in self.total})

    def is_over_quota(self, job, looked):
        limits = {key: self.policy[key] for key in QUOTAS if self.policy[key]}
        if "bf_max_job_assoc" in limits:
            limits.pop("bf_max_job_user", None)
        return any(sum(QUOTAS[key](one) == QUOTAS[key](job) for one in looked) >= limits[key] for key in limits)

    def cycle(self):
        policy, now, step = self.policy, self.now, self.policy["bf_resolution"]
        window_end = (now + 60 * policy["bf_window"]) // step * step
        slices = {now // step * step: self.total}  # what is not promised
        free = {time: self.available(time) for time in (now, *(job.start + job.request for job in self.running))}
        looked, reserved = [], []
        self.tested.append(0)
        for job in list(self.queue):
            if self.tested[-1] == policy["bf_max_job_test"]:
                return
            if not self.may_start(job) or self.is_over_quota(job, looked):
                continue
            looked.append(job)
            has_place = reserved.count(job.partition) < (policy["bf_job_part_count_reserve"] or math.inf)
            may_wait = has_place and self.may_keep_nodes(job)
            if not any(
                self.fit(job, slices, time) for time in [now, *slices] if time == now or (may_wait and time > now)
            ):
                continue
            self.tested[-1] += 1
            times = sorted({*free, *self.openings()})
            slot = next(time for time in times if self.fit(job, free, time) and self.calendar_allows(job, time))
            held = self.fit(job, free, slot)
            if slot == now:
                cut(free, now + job.request)
                subtract(free, now, now + job.request, held)
                self.start(job, held)
            elif may_wait and slot < window_end:
                if len(slices) >= (policy["bf_node_space_size"] or policy["bf_max_job_test"]):
                    return
                reserved.append(job.partition)
                begin, end = slot // step * step, min(math.ceil((slot + job.request) / step) * step, window_end)
                for time in {begin, end} - {window_end}:
                    cut(slices, time)
                subtract(slices, begin, end, held)
                for time in (max(begin, now), slot, end):
                    cut(free, time)
                subtract(free, slot, end, held)
                for time in [time for time in free if begin <= time < slot]:
                    free[time] = {name: min(free[time][name], free[slot][name]) for name in self.total}

    def instant(self, coming):
        policy, has_main, openings = (
            self.policy,
            self.policy["sched_interval"] > 0,
            self.openings() if self.queue else [],
        )
        asked_pass = self.last_pass + policy["batch_sched_delay"]
        cycle = self.last_cycle + policy["bf_interval"] if policy["backfill"] else math.inf
        timers = [
            self.recalculation,
            *[cycle] * self.is_changed,
            *[self.next_full, *[asked_pass] * self.is_asked] * has_main,
        ]
        ended, newcomers = self.advance(coming, timers)
        self.queue += newcomers
        if self.now == self.recalculation:
            self.recalculation += self.period
            self.is_changed |= bool(self.queue)
        is_event = bool(ended) or self.now in openings
        self.is_changed |= is_event or bool(newcomers)
        self.is_asked |= bool(newcomers)
        self.order()
        if has_main and self.now == self.next_full:
            self.is_asked, self.last_pass, self.next_full = False, self.now, self.now + policy["sched_interval"]
            self.main_pass(list(self.queue))
        elif has_main:
            if self.is_asked and self.now >= asked_pass:
                self.is_asked, self.last_pass, is_event = False, self.now, True
            self.main_pass(self.queue[: policy["default_queue_depth"] + 1] if is_event else [])
        if self.is_changed and self.now >= cycle:
            self.is_changed, self.last_cycle = False, self.now
            self.cycle()
