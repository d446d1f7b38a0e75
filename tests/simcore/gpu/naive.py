"""The GPU model stated as plainly as possible: everything is recomputed at every event."""

import copy
import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Job:
    index: int
    submit: float
    size: float
    estimate: float
    max_gpus: int
    curve: list | None  # speed-up on 1, 2, ... GPUs; None is linear
    queue: int = 0
    done: float = 0.0
    held: float = 0.0
    crowd: float = 0.0
    restart_left: float = 0.0
    has_run: bool = False
    is_off: bool = False  # it has run, and then held nothing for a while
    preemptions: int = 0
    start: float | None = None
    end: float | None = None

    def speedup(self, gpus):
        return gpus if self.curve is None else float(np.interp(gpus, range(len(self.curve) + 1), [0, *self.curve]))

    @property
    def believed_left(self):
        return self.estimate - self.done


def max_min(capacity, demands, weights):
    shares, open_ = [0.0] * len(demands), [k for k, demand in enumerate(demands) if demand]
    while open_:
        total = sum(weights[k] for k in open_)
        content = [k for k in open_ if demands[k] <= capacity * weights[k] / total]
        for k in content or open_:
            shares[k] = demands[k] if content else capacity * weights[k] / total
        capacity -= sum(demands[k] for k in content)
        open_ = [k for k in open_ if content and k not in content]
    return shares


def serve(jobs, gpus, cap=lambda job: job.max_gpus):
    for job in jobs:
        job.held = min(cap(job), gpus) if gpus > 1e-9 else 0.0
        gpus -= job.held
    return gpus


def efficiency_cap(job, level):
    return next((g - 1 for g in range(1, job.max_gpus + 1) if job.speedup(g) / g < level), job.max_gpus)


def wfq(jobs, gpus, policy, now):
    queues = [[job for job in jobs if job.queue == k] for k in range(len(policy["weights"]))]
    demands = [sum(job.max_gpus for job in queue) for queue in queues]
    for queue, share in zip(queues, max_min(gpus, demands, policy["weights"])):
        level = policy["min_efficiency"]
        while serve(queue, share, lambda job, level=level: efficiency_cap(job, level)) > 1e-9 and level > 0:
            level -= policy["relax_step"]


def fifo(jobs, gpus, policy, now):
    serve(jobs, gpus)


def srsf(jobs, gpus, policy, now):
    jobs.sort(key=lambda job: job.max_gpus * job.believed_left / job.speedup(job.max_gpus))
    serve(jobs, gpus)


def themis(jobs, gpus, policy, now):
    def unfairness(job):
        crowd = job.crowd / (now - job.submit) if now > job.submit else len(jobs)
        fair = job.estimate / job.speedup(min(job.max_gpus, gpus / crowd))
        return (now - job.submit + job.believed_left / job.speedup(min(job.max_gpus, gpus))) / fair

    serve(sorted(jobs, key=lambda job: (-round(unfairness(job), 9), job.index)), gpus)


def fair_share(jobs, gpus, policy, now):
    for job, share in zip(jobs, max_min(gpus, [job.max_gpus for job in jobs], [1] * len(jobs))):
        job.held = share


def afs(jobs, gpus, policy, now):
    def time(job):
        return job.believed_left / job.speedup(job.held) if job.held else math.inf

    def gain(job):
        return job.speedup(job.held + 1) - job.speedup(job.held)

    for job in jobs:
        job.held = 0
    for _ in range(gpus):
        wanting = [job for job in jobs if job.held < job.max_gpus]
        if not wanting:
            return
        champion = wanting[0]
        for challenger in wanting[1:]:
            short, long = (challenger, champion) if time(challenger) < time(champion) else (champion, challenger)
            if short.held == 0:
                wins = short.believed_left < long.believed_left
            else:
                wins = gain(short) / short.speedup(short.held) > gain(long) / long.speedup(long.held + 1)
            champion = short if wins else long
        champion.held += 1


RULES = {rule.__name__: rule for rule in (wfq, fifo, srsf, themis, fair_share, afs)}


class Cluster:
    def __init__(self, gpus, restart, policy):
        self.gpus, self.restart, self.policy = gpus, restart, policy
        self.now, self.present = 0.0, []

    def reallocate(self):
        RULES[self.policy["policy"]](self.present, self.gpus, self.policy, self.now)
        assert sum(job.held for job in self.present) <= self.gpus + 1e-6
        for job in self.present:
            if job.held and job.start is None:
                job.start = self.now

    def step(self, until):
        """Move to the next completion, lease or `until`. Returns whether something but `until` stopped it."""
        for job in self.present:
            if job.held and job.is_off:
                job.restart_left = self.restart
        running = [job for job in self.present if job.held]
        ends = [job.restart_left + (job.size - job.done) / job.speedup(job.held) for job in running]
        lease = self.policy.get("lease_s", math.inf)
        elapsed = min([*ends, lease, until - self.now])
        reached = elapsed == until - self.now
        for job in self.present:
            job.crowd += elapsed * len(self.present)
            job.done += job.speedup(job.held) * max(elapsed - job.restart_left, 0)
            job.restart_left = max(job.restart_left - elapsed, 0)
            if elapsed > 1e-7:
                job.preemptions += job.has_run and not job.held and not job.is_off
                job.has_run |= job.held > 0
                job.is_off = job.has_run and not job.held
        self.now = until if reached else self.now + elapsed
        ended = [job for job in self.present if job.size - job.done < 1e-6]
        for job in ended:
            job.end = self.now
        self.present = [job for job in self.present if job.end is None]
        for job in self.present:
            while job.believed_left < 1e-6:
                job.estimate *= 2
        if ended or not reached:
            self.reallocate()
        return bool(ended) or not reached

    def predict(self, newcomer):
        future = copy.copy(self)
        future.present = [copy.copy(job) for job in self.present]
        for job in future.present:
            job.size = job.estimate
        twin = next(job for job in future.present if job.index == newcomer.index)
        while twin.end is None:
            future.step(math.inf)
        return twin.end


def simulate(jobs, gpus, restart, policy):
    """Each job's start, end, predicted end and number of preemptions."""
    cluster, predicted = Cluster(gpus, restart, policy), []
    for job in jobs:
        while cluster.step(job.submit):
            pass
        job.queue = sum(job.estimate > threshold for threshold in policy.get("thresholds", ()))
        cluster.present.append(job)
        cluster.reallocate()
        predicted.append(cluster.predict(job))
    while cluster.present:
        cluster.step(math.inf)
    return [job.start for job in jobs], [job.end for job in jobs], predicted, [job.preemptions for job in jobs]
