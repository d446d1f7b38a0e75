"""Slurm's two schedulers: a main one on every event, and a backfill planner on a timer."""

from typing import NamedTuple

import numpy as np

from simcore.batch.backfill.easy import nothing_fits
from simcore.batch.engine.priority import place_newcomers, reorder
from simcore.batch.engine.profile import book, earliest_allowed, plan_running
from simcore.batch.engine.state import Setup, State, fits_now, launch, measure_power, start_job, sweep
from simcore.batch.rules.checks import may_start, partition_of
from simcore.batch.rules.fair_tree import PERIOD
from simcore.kernel.jit import step


class Planner(NamedTuple):
    queue_depth: int
    interval: float
    most_tested: int  # 0 for no backfilling
    most_of_a_user: int
    resolution: float
    window: float
    user_of: np.ndarray  # by job
    tested: np.ndarray  # scratch, by user
    blocked: np.ndarray  # scratch, by partition
    least: np.ndarray  # scratch: free resources


@step
def _main_scheduler(rule: Planner, setup: Setup, state: State) -> None:
    clock, looked, open_partitions, upto = state.clock, 0, len(rule.blocked), state.clock.first
    for partition in range(len(rule.blocked)):
        rule.blocked[partition] = False
    for at in range(clock.first, clock.last):
        entry = state.queue[at]
        partition = partition_of(setup.site, entry.job)
        if rule.blocked[partition] or not may_start(setup.site, setup.machine, clock, state.usage, entry.job):
            continue
        if fits_now(setup, state, entry):
            start_job(setup, state, entry)
            upto = at + 1
        else:
            rule.blocked[partition] = True
            open_partitions -= 1
        looked += 1
        if looked == rule.queue_depth or open_partitions == 0:
            break
    sweep(state, upto)


@step
def _last_that_fits(setup: Setup, state: State, last: int) -> int:
    while last >= state.clock.first and not fits_now(setup, state, state.queue[last]):
        last -= 1
    return last


@step
def _plan(rule: Planner, setup: Setup, state: State) -> None:
    """Plan afresh in priority order. Reservations behind the last job that could start now would change nothing."""
    clock, tested, upto = state.clock, 0, state.clock.first
    at, last = clock.first - 1, _last_that_fits(setup, state, clock.last - 1)
    plan_running(state)
    for position in range(clock.first, last + 1):
        rule.tested[rule.user_of[state.queue[position].job]] = 0
    while at < last and tested < rule.most_tested:
        at += 1
        entry = state.queue[at]
        user, holding = rule.user_of[entry.job], state.holdings[entry.job]
        if rule.tested[user] >= rule.most_of_a_user or not may_start(
            setup.site, setup.machine, clock, state.usage, entry.job
        ):
            continue
        rule.tested[user] += 1
        tested += 1
        slot = earliest_allowed(setup, state, entry.job, rule.least)
        if slot <= clock.now:
            book(state, slot, slot + entry.request, holding, -1)
            launch(setup, state, entry)
            upto, last = at + 1, _last_that_fits(setup, state, last)
        elif slot <= clock.now + rule.window:
            begin, end = np.floor(slot / rule.resolution), np.ceil((slot + entry.request) / rule.resolution)
            book(state, begin * rule.resolution, end * rule.resolution, holding, -1)
    clock.events += tested * (1 + (clock.segments >> 5))
    clock.segments = 0
    sweep(state, upto)


@step
def slurm_pass(rule: Planner, setup: Setup, state: State) -> None:
    """As in Slurm, the planner skips its turn unless something has changed; priorities change every `PERIOD`."""
    clock = state.clock
    is_timer = clock.now == clock.wake and clock.ended + clock.fresh == 0
    clock.wake = np.inf
    place_newcomers(setup, state)
    if nothing_fits(setup, state):
        return
    reorder(setup, state, clock.last)
    _main_scheduler(rule, setup, state)
    turn = clock.now if is_timer else np.ceil(clock.now / rule.interval) * rule.interval
    if turn <= clock.now:
        _plan(rule, setup, state)
        turn = np.ceil((clock.now + PERIOD) / rule.interval) * rule.interval
    clock.wake = turn
    measure_power(setup, state)
