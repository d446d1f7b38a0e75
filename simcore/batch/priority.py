"""The order of the queue. Each job has a key: the least goes first, and ties go by arrival."""

from typing import NamedTuple

import numpy as np

from simcore.batch.policies import BatchPolicy, Score
from simcore.batch.resources import Machine
from simcore.batch.state import Setup, State
from simcore.jit import step

FIXED, WFP, SCORE = 0, 1, 2
STARVED = -np.inf
OVERDUE = -1e300


class Priority(NamedTuple):
    kind: int
    base: np.ndarray  # by job: the part of its key that does not change; empty for arrival order
    wait_weight: float = 0.0
    front_after: float = np.inf


def make_priority(machine: Machine, policy: BatchPolicy) -> Priority:
    request, nodes = machine.jobs["request"], machine.jobs["nodes"]
    if policy.priority == "score":
        score = policy.score or Score()
        base = -score.nodes * np.log(nodes) - score.requested_time * np.log(request)
        return Priority(SCORE, base, score.wait, np.inf if score.front_after_s is None else score.front_after_s)
    if policy.priority == "sjf":
        return Priority(FIXED, request.copy())
    if policy.priority == "saf":
        return Priority(FIXED, request * nodes)
    return Priority(WFP if policy.priority == "wfp" else FIXED, np.empty(0))


@step
def in_arrival_order(priority: Priority) -> bool:
    return priority.kind == FIXED and len(priority.base) == 0


@step
def enqueue(setup: Setup, state: State, job: int) -> None:
    """Add a job at the tail. `place_newcomers` or `reorder` finds its place."""
    entry, fixed = state.queue[state.clock.last], setup.priority.base
    entry.job, entry.nodes, entry.request = job, setup.machine.jobs[job].nodes, setup.machine.jobs[job].request
    entry.key = fixed[job] if len(fixed) else 0.0
    state.clock.last += 1


@step
def sort_queue(state: State, begin: int, end: int) -> None:
    """Insertion sort of the positions from `begin` to `end`; two jobs seldom swap more than once."""
    queue = state.queue
    for index in range(begin, end):
        key, request, job, nodes, at = (
            queue[index].key,
            queue[index].request,
            queue[index].job,
            queue[index].nodes,
            index,
        )
        while at > state.clock.first and (
            queue[at - 1].key > key or (queue[at - 1].key == key and queue[at - 1].job > job)
        ):
            queue[at] = queue[at - 1]
            at -= 1
        if at < index:
            queue[at].key, queue[at].request, queue[at].job, queue[at].nodes = key, request, job, nodes


@step
def place_newcomers(setup: Setup, state: State) -> None:
    """Keep a queue whose keys never change in order."""
    if setup.priority.kind == FIXED and len(setup.priority.base):
        sort_queue(state, state.clock.last - state.clock.fresh, state.clock.last)


@step
def reorder(setup: Setup, state: State, end: int) -> None:
    """Bring keys that change with time up to date, as far as position `end`, and sort by them."""
    priority, clock = setup.priority, state.clock
    if priority.kind == FIXED:
        return
    for at in range(clock.first, end):
        entry = state.queue[at]
        if entry.key == STARVED:
            continue
        wait = clock.now - setup.machine.jobs[entry.job].submit
        if priority.kind == WFP:
            ratio = wait / entry.request
            entry.key = max(-ratio * ratio * ratio * entry.nodes, OVERDUE)
        elif wait > priority.front_after:
            entry.key = OVERDUE
        else:
            entry.key = priority.base[entry.job] - priority.wait_weight * np.log(1 + wait)
    sort_queue(state, clock.first + 1, end)
