"""Slurm's backfill cycle, which plans the queue afresh in order of priority and starts what can start now."""

from typing import NamedTuple

import numpy as np

from simcore.batch.engine.profile import book, earliest_allowed, keep_idle, plan_running
from simcore.batch.engine.state import Setup, State, fits_now, launch, sweep
from simcore.batch.power.learner import believed_power
from simcore.batch.resources import NODES, copy_into
from simcore.batch.rules.checks import may_start
from simcore.batch.slurm.main_scheduler import Bars, clears
from simcore.batch.slurm.quotas import Quotas, renew, use_quotas, within_quotas
from simcore.batch.slurm.slices import Slices, first_room, promise
from simcore.kernel.jit import Record, step

_TOUCH = 1e-3  # seconds added to a job, since a slice that begins exactly at its end counts against it


class Cycle(NamedTuple):
    most_tested: int
    most_slices: int
    resolution: float
    window: float
    bars: Bars
    looks: Quotas  # on the jobs that are looked at
    reservations: Quotas
    slices: Slices  # scratch
    least: np.ndarray  # scratch: free resources


@step
def _round_down(rule: Cycle, time: float) -> float:
    return np.floor(time / rule.resolution) * rule.resolution


@step
def _last_that_fits(setup: Setup, state: State, last: int) -> int:
    if state.free[NODES] < max(state.clock.narrowest, 1):
        return state.clock.first - 1
    while last >= state.clock.first and not fits_now(setup, state, state.queue[last]):
        last -= 1
    return last


@step
def _begin(rule: Cycle, setup: Setup, state: State, last: int) -> None:
    plan_running(state)
    renew(rule.looks, state.queue, state.clock.first, last + 1)
    renew(rule.reservations, state.queue, state.clock.first, last + 1)
    rule.slices.begins[0] = _round_down(rule, state.clock.now)
    copy_into(rule.slices.unpromised[0], setup.machine.capacity)


@step
def _reserve(rule: Cycle, state: State, entry: Record, slot: float, window_end: float) -> tuple[float, float]:
    """Book the job's slot, rounded outwards. Returns the rounded span."""
    begin = _round_down(rule, slot)
    end = min(np.ceil((slot + entry.request) / rule.resolution) * rule.resolution, window_end)
    book(state, slot, end, state.holdings[entry.job], -1)
    keep_idle(state, begin, slot)
    use_quotas(rule.reservations, entry.job)
    return begin, end


@step
def _reaches_selection(rule: Cycle, setup: Setup, state: State, job: int, slices: int, may_wait: bool) -> bool:
    """Whether a job that gets no slot counts as tested all the same."""
    power = believed_power(setup.machine, setup.learner, job)
    room = first_room(rule.slices, slices, setup.machine, job, power, state.clock.now)
    return room < np.inf if may_wait else room == state.clock.now


@step
def backfill_cycle(rule: Cycle, setup: Setup, state: State) -> None:
    """It stops at the last job that could start now, since reservations behind that would change nothing."""
    clock, at, upto = state.clock, state.clock.first - 1, state.clock.first
    last, window_end = _last_that_fits(setup, state, clock.last - 1), _round_down(rule, clock.now + rule.window)
    # The table of slices only counts towards two limits, and a short queue can reach neither.
    is_counted = last - at > rule.most_tested or 2 * (last - at) > rule.most_slices
    looked, tested, slices = 0, 0, 1
    _begin(rule, setup, state, last)
    while at < last and tested < rule.most_tested:
        at += 1
        entry = state.queue[at]
        job = entry.job
        if not within_quotas(rule.looks, job) or not may_start(setup.site, setup.machine, clock, state.usage, job):
            continue
        use_quotas(rule.looks, job)
        looked += 1
        may_wait = clears(rule.bars, setup, state, entry) and within_quotas(rule.reservations, job)
        slot = earliest_allowed(setup, state, job, entry.request + _TOUCH, rule.least)
        if slot <= clock.now:
            book(state, slot, slot + entry.request, state.holdings[job], -1)
            launch(setup, state, entry)
            upto, last = at + 1, _last_that_fits(setup, state, last)
        elif may_wait and slot < window_end:
            if slices >= rule.most_slices:
                break
            begin, end = _reserve(rule, state, entry, slot, window_end)
            if is_counted:
                slices = promise(rule.slices, slices, begin, end, window_end, state.holdings[job])
        elif is_counted and not _reaches_selection(rule, setup, state, job, slices, may_wait):
            continue
        tested += 1
    clock.events += looked * (1 + (clock.segments >> 5))
    clock.segments = 0
    sweep(state, upto)
