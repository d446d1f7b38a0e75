"""A WFQ policy as it applies to one workload: each job's queue, and GPU caps by level of relaxation."""

from typing import NamedTuple

import numpy as np

from simcore.gpu.allocation.problem import Problem
from simcore.gpu.settings import Wfq
from simcore.kernel.jit import kernel


class Rules(NamedTuple):
    weights: np.ndarray  # of the queues that some job joins
    caps: np.ndarray  # [level, model]: distinct and rising; the last level caps nothing
    queue_of: np.ndarray  # by job
    members: np.ndarray  # by queue: how many jobs join it


class RuleBook:
    """Turns policies into rules for one problem. Policies that must behave alike get equal rules."""

    def __init__(self, problem: Problem) -> None:
        jobs = problem.jobs
        self._estimates = np.ascontiguousarray(jobs["estimate"])
        self._sorted = np.sort(self._estimates)
        self._widest = np.ones(len(problem.speedup), np.int32)
        np.maximum.at(self._widest, jobs["model"], jobs["width"])
        self._efficiency = problem.speedup[:, 1:] / np.arange(1, problem.speedup.shape[1])
        self._most_levels = int(self._widest.sum()) - len(self._widest) + 1

    def signature(self, policy: Wfq) -> bytes:
        members, weights = self._queues(policy)
        return b"|".join((members[members > 0].tobytes(), weights.tobytes(), self.caps(policy).tobytes()))

    def rules(self, policy: Wfq) -> Rules:
        members, weights = self._queues(policy)
        used = np.flatnonzero(members)
        queue_of = np.zeros(len(self._estimates), np.int32)
        for queue in used[:-1]:
            queue_of += self._estimates > policy.thresholds[queue]
        return Rules(weights=weights, caps=self.caps(policy), queue_of=queue_of, members=members[used])

    def _queues(self, policy: Wfq) -> tuple[np.ndarray, np.ndarray]:
        """How many jobs join each queue, and the relative weights of those that any job joins."""
        cuts = self._sorted.searchsorted((-1.0, *policy.thresholds, np.inf), side="right")
        members = cuts[1:] - cuts[:-1]
        weights = np.array(policy.weights)[members > 0]
        return members, np.maximum(weights / weights.max(), 1e-300)

    def caps(self, policy: Wfq) -> np.ndarray:
        caps = np.empty((self._most_levels, len(self._widest)), np.int32)
        return caps[: _fill_caps(self._efficiency, self._widest, policy.min_efficiency, policy.relax_step, caps)]


@kernel
def _fill_caps(efficiency: np.ndarray, widest: np.ndarray, level: float, step: float, caps: np.ndarray) -> int:
    """Write one row of `caps` for each level at which some cap rises. Returns how many rows there are."""
    rows = 0
    while True:
        next_rise = -1.0
        for model in range(len(widest)):
            cap = caps[rows - 1, model] if rows else 1
            while cap < widest[model] and efficiency[model, cap] >= level:
                cap += 1
            caps[rows, model] = cap
            if cap < widest[model]:
                next_rise = max(next_rise, efficiency[model, cap])
        rows += 1
        if next_rise < 0:
            return rows
        if step < 1e-5:  # too many steps to take one by one
            level = next_rise - (next_rise - level) % step
        while level > next_rise:
            level -= step
