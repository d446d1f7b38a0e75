"""Batch scheduling stated as plainly as possible: lists, dictionaries and brute force."""

import copy
import itertools
import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from scipy import stats


@dataclass
class Job:
    index: int
    submit: float
    runtime: float
    request: float
    nodes: int
    bb: float = 0
    ssd: float = 0
    power: float = 0
    user: int = 0
    group: int = 0
    samples: tuple = (0, 0, 0)  # count, mean, sum of squared deviations
    start: float | None = None
    slot: float | None = None
    passed_over: int = 0
    held: Counter = field(default_factory=Counter)


def plus(available, held, sign=1):
    return {name: available[name] + sign * held.get(name, 0) for name in available}


def pareto(values):
    """The indices of the rows that no other beats; of equal rows, the first."""
    rounded = [tuple(round(x, 10) for x in row) for row in values]
    beaten = [any(all(a >= b for a, b in zip(other, row)) and other != row for other in rounded) for row in rounded]
    return [index for index, row in enumerate(rounded) if not beaten[index] and rounded.index(row) == index]


def decide(points, factor):
    """The index that BBSched's rule picks, where each point is (nodes, other objectives...)."""
    nodes, others = [round(point[0], 10) for point in points], [round(sum(point[1:]), 10) for point in points]
    base = max(range(len(points)), key=lambda k: (nodes[k], others[k]))
    better = [k for k in range(len(points)) if others[k] - others[base] > factor * (nodes[base] - nodes[k]) + 1e-9]
    return max(better, key=lambda k: (others[k], nodes[k]), default=base)


class Cluster:
    def __init__(self, cluster, policy):
        self.policy, self.ssd = policy, dict(sorted(cluster.get("ssd_gb", {}).items()))
        self.total = {
            "nodes": cluster["nodes"],
            "bb": cluster.get("bb_gb", math.inf),
            "power": cluster.get("power_cap_w", math.inf),
            **self.ssd,
        }
        self.peak = cluster.get("node_peak_w")
        self.now, self.queue, self.running, self.profiles, self.learns = 0.0, [], [], {}, True
        self.promises = []  # (head, shadow time)

    def believed(self, job):
        if self.policy.get("power_knowledge") != "learned":
            return job.power
        profile = self.profiles.get((job.user, job.nodes)) or self.profiles.get(job.group)
        return (profile[1] if profile else self.peak) * self.policy.get("margin", 1) * job.nodes

    def learn(self, job):
        count, mean, squares = job.samples
        for key in ((job.user, job.nodes), job.group) if count and self.learns else ():
            known, known_mean, known_squares = self.profiles.get(key, (0, 0, 0))
            if known >= 2 and count >= 2:
                deviations = math.sqrt(known_squares / (known - 1)), math.sqrt(squares / (count - 1))
                if stats.ttest_ind_from_stats(
                    known_mean, deviations[0], known, mean, deviations[1], count
                ).pvalue < self.policy.get("alpha", 0.05):
                    known = known_mean = known_squares = 0
            joint = (known * known_mean + count * mean) / (known + count)
            spread = known_squares + squares + known * (known_mean - joint) ** 2 + count * (mean - joint) ** 2
            self.profiles[key] = (known + count, joint, spread)

    def take(self, job, available):
        """What the job would hold, or None if it does not fit."""
        held = Counter(nodes=job.nodes, bb=job.bb, power=self.believed(job))
        alone = available["nodes"] == self.total["nodes"]
        if (
            job.nodes > available["nodes"]
            or job.bb > available["bb"]
            or (held["power"] > available["power"] and not alone)
        ):
            return None
        wanted = job.nodes
        for size in self.ssd:
            held[size] = min(wanted, available[size]) if size >= job.ssd else 0
            wanted -= held[size]
        return None if self.ssd and wanted else held

    def available(self, time=None):
        """What is free now, or will be at `time` by requested ends and reservations."""
        available = self.total
        for job in self.running + self.queue:
            begin = job.slot if job.start is None else job.start
            if begin is not None and (time is None or begin <= time < begin + job.request):
                available = plus(available, job.held, -1)
        return available

    def start(self, job, held):
        job.start, job.held = self.now, held
        self.queue.remove(job)
        self.running.append(job)

    def is_starved(self, job):
        return job.passed_over >= self.policy.get("starvation_limit", 50)

    def order(self):
        def key(job):
            wait, name = self.now - job.submit, self.policy.get("priority", "fcfs")
            if self.is_starved(job):
                return -2, 0
            if name == "score":
                score = self.policy["score"]
                logs = {
                    "wait": math.log(1 + wait),
                    "nodes": math.log(job.nodes),
                    "requested_time": math.log(job.request),
                }
                return (-1, 0) if wait > score["front_after_s"] else (0, -sum(score[x] * logs[x] for x in logs))
            ratio = wait / job.request
            return 0, {
                "fcfs": 0,
                "sjf": job.request,
                "saf": job.request * job.nodes,
                "wfp": -ratio * ratio * ratio * job.nodes,
            }[name]

        self.queue.sort(key=lambda job: (key(job), job.index))

    def subsets(self, window):
        """Every subset that fits, those nearest the head first, with its four utilisations."""
        free, all_ssd = self.available(), sum(size * count for size, count in self.ssd.items()) or 1
        for flags in itertools.product([True, False], repeat=len(window)):
            jobs, available = list(itertools.compress(window, flags)), free
            for job in jobs:
                if (held := self.take(job, available)) is None:
                    break
                available = plus(available, held, -1)
            else:
                asked = sum(job.ssd * job.nodes for job in jobs) if self.ssd else 0
                waste = sum(size * (free[size] - available[size]) for size in self.ssd) - asked
                nodes, bb = (
                    sum(job.nodes for job in jobs) / self.total["nodes"],
                    sum(job.bb for job in jobs) / self.total["bb"],
                )
                yield jobs, (nodes, bb, asked / all_ssd, -waste / all_ssd)

    def pack(self, window):
        def alignment(job):
            available = self.available()
            bb = job.bb * available["bb"] / self.total["bb"] ** 2 if self.total["bb"] < math.inf else 0
            return round(job.nodes * available["nodes"] / self.total["nodes"] ** 2 + bb, 12)

        while fitting := [job for job in window if job.start is None and self.take(job, self.available())]:
            best = max(fitting, key=alignment)
            self.start(best, self.take(best, self.available()))

    def select(self):
        policy, window = self.policy, self.queue[: self.policy["window"]]
        if policy["policy"] == "bin_packing":
            self.pack(window)
        else:
            subsets, values = zip(*self.subsets(window))
            if policy["policy"] == "bbsched":
                front = pareto(values)
                best = front[decide([values[k] for k in front], policy.get("decision_factor", 2))]
            else:
                weight = policy.get("node_weight", policy.get("maximize") != "bb")
                best = np.argmax([round(weight * nodes + (1 - weight) * bb, 10) for nodes, bb, _, _ in values])
            for job in subsets[best]:
                self.start(job, self.take(job, self.available()))
        for position, job in enumerate(window):
            job.passed_over += job.start is None and any(later.start is not None for later in window[position:])
        self.order()

    def backfill(self):
        head, planned_ends = self.queue[0], sorted(job.start + job.request for job in self.running)
        shadow = next(due for due in planned_ends if self.take(head, self.available(due)))
        extra = plus(self.available(shadow), self.take(head, self.available(shadow)), -1)
        self.promises.append((head, shadow))
        rest = self.queue[1:]
        if self.policy.get("backfill_order") == "sjf":
            rest.sort(key=lambda job: job.request)
        for job in rest[: self.policy.get("backfill_depth")]:
            if held := self.take(job, self.available()):
                if self.now + job.request <= shadow:
                    self.start(job, held)
                elif all(held[name] <= extra[name] for name in extra):
                    extra = plus(extra, held, -1)
                    self.start(job, held)

    def reserve(self, job):
        job.slot = None
        planned = [
            (other.slot if other.start is None else other.start, other.request) for other in self.running + self.queue
        ]
        edges = {edge for begin, length in planned if begin is not None for edge in (begin, begin + length)}
        times = sorted({self.now} | {edge for edge in edges if edge > self.now})
        availability = [self.available(time) for time in times]
        for begin in times:
            during = [available for time, available in zip(times, availability) if begin <= time < begin + job.request]
            if held := self.take(job, {name: min(available[name] for available in during) for name in self.total}):
                job.slot, job.held = begin, held
                return

    def conservative(self, anything_ended, newcomers):
        self.order()
        for job in self.queue if anything_ended else ():
            self.reserve(job)
        for job in newcomers:
            self.queue.append(job)
            self.reserve(job)
        for job in [job for job in self.queue if job.slot is not None and job.slot <= self.now]:
            self.start(job, job.held)

    def greedy(self, newcomers):
        self.queue += newcomers
        self.order()
        if "window" in self.policy and not any(map(self.is_starved, self.queue)):
            self.select()
        while self.queue and (held := self.take(self.queue[0], self.available())):
            self.start(self.queue[0], held)
        if self.queue and self.policy["policy"] != "fcfs" and self.policy.get("backfill") != "none":
            self.backfill()
        for job in self.running:
            job.held["power"] = job.power

    def instant(self, coming):
        slots = [job.slot for job in self.queue if job.slot is not None]
        self.now = min([job.start + job.runtime for job in self.running] + slots + [job.submit for job in coming[:1]])
        ended = [job for job in self.running if job.start + job.runtime <= self.now]
        for job in sorted(ended, key=lambda job: job.index):
            self.running.remove(job)
            self.learn(job)
        newcomers = [job for job in coming if job.submit <= self.now]
        del coming[: len(newcomers)]
        if self.policy["policy"] == "conservative":
            self.conservative(ended, newcomers)
        else:
            self.greedy(newcomers)
        return newcomers

    def predict(self, job):
        future = copy.deepcopy(self)
        future.learns, jobs = False, future.running + future.queue
        for other in jobs:
            other.runtime = other.request
        twin = next(other for other in jobs if other.index == job.index)
        while twin.start is None:
            future.instant([])
        return twin.start


def simulate(jobs, cluster, policy, predict=False):
    """Each job's start and predicted start, and the shadow times promised to heads of the queue."""
    machine, coming, predicted, promises = Cluster(cluster, policy), list(jobs), [], []
    while coming or machine.queue:
        newcomers = machine.instant(coming)
        promises, machine.promises = promises + machine.promises, []
        predicted += [machine.predict(job) for job in newcomers if predict]
    return [job.start for job in jobs], predicted, promises
