"""Slurm's main scheduler, which starts jobs in order of priority and knows nothing of the backfill plan."""

from typing import NamedTuple

import numpy as np

from simcore.batch.engine.state import Setup, State, fits_now, start_job, sweep
from simcore.batch.resources import NODES
from simcore.batch.rules.checks import allowed_until, may_start, partition_of
from simcore.kernel.jit import Record, step


class Bars(NamedTuple):
    """What a job must reach before either scheduler keeps nodes idle for it."""

    age: float
    priority: float  # 0 for none


class MainScheduler(NamedTuple):
    depth: int  # the entries that a short pass examines
    bars: Bars
    closed: np.ndarray  # scratch, by partition


@step
def clears(bars: Bars, setup: Setup, state: State, entry: Record) -> bool:
    is_old = state.clock.now - setup.machine.jobs[entry.job].submit >= bars.age
    return is_old and (bars.priority == 0 or -entry.key >= bars.priority)


@step
def _idle_in_partition(setup: Setup, state: State, job: int) -> int:
    """A partition with no size of its own has every node."""
    return state.free[setup.machine.extras[job].pool if len(setup.machine.extras) else NODES]


@step
def main_pass(rule: MainScheduler, setup: Setup, state: State, depth: int) -> None:
    """A job that does not fit closes its partition, whose idle nodes are then withdrawn from the others."""
    clock, spare, upto, settled_until = state.clock, state.free[NODES], state.clock.first, np.inf
    at, end = clock.first, min(clock.first + depth, clock.last)
    for partition in range(len(rule.closed)):
        rule.closed[partition] = False
    while at < end and spare > 0:
        entry = state.queue[at]
        partition = partition_of(setup.site, entry.job)
        at += 1
        if rule.closed[partition] or not may_start(setup.site, setup.machine, clock, state.usage, entry.job):
            continue
        if entry.nodes <= spare and fits_now(setup, state, entry):
            spare, upto = spare - entry.nodes, at
            start_job(setup, state, entry)
        elif clears(rule.bars, setup, state, entry):
            rule.closed[partition] = True
            spare -= _idle_in_partition(setup, state, entry.job)
            settled_until = min(settled_until, allowed_until(setup.site, clock, entry.request))
    if upto == clock.first and (at == clock.last or spare <= 0):
        # Another pass would end the same way, until the calendar holds back a job that closed a partition.
        clock.settled_until = settled_until
    sweep(state, upto)
