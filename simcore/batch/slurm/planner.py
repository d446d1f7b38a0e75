"""One instant of the `slurm` policy."""

from typing import NamedTuple

import numpy as np

from simcore.batch.backfill.easy import nothing_fits
from simcore.batch.engine.priority import place_newcomers, reorder
from simcore.batch.engine.state import Setup, State, measure_power
from simcore.batch.slurm.cycle import Cycle, backfill_cycle
from simcore.batch.slurm.effort import count_cycles, note_testable
from simcore.batch.slurm.main_scheduler import MainScheduler, main_pass
from simcore.batch.slurm.timers import Timers, is_full_pass, is_short_pass, next_timer, note_change, note_events
from simcore.kernel.jit import step


class Planner(NamedTuple):
    timers: Timers
    main: MainScheduler
    cycle: Cycle


@step
def _run_what_is_due(rule: Planner, setup: Setup, state: State) -> int:
    """Returns how many jobs backfill started."""
    clock, timers, running, backfilled = state.clock, rule.timers, state.clock.running, 0
    reorder(setup, state, clock.last)
    is_full = is_full_pass(timers, clock)
    if is_full or is_short_pass(timers, clock):
        main_pass(rule.main, setup, state, clock.last - clock.first if is_full else rule.main.depth)
    if clock.running > running:
        note_change(timers, clock, clock.now)
    if clock.cycle == clock.now:
        running = clock.running
        backfill_cycle(rule.cycle, setup, state)
        backfilled = clock.running - running
        if backfilled:  # a change that only the next cycle can serve
            note_change(timers, clock, clock.now + timers.bf_interval)
    measure_power(setup, state)
    return backfilled


@step
def slurm_pass(rule: Planner, setup: Setup, state: State) -> None:
    """While no job fits, neither scheduler could start one, so the timers run on without waking anything."""
    clock, backfilled = state.clock, 0
    note_events(rule.timers, clock, setup.priority.period)
    count_cycles(rule.cycle, clock, clock.cycle >= clock.now, 0)
    place_newcomers(setup, state)
    clock.wake = np.inf
    if not nothing_fits(setup, state):
        running = clock.running
        backfilled = _run_what_is_due(rule, setup, state)
        if clock.running == running or not nothing_fits(setup, state):
            clock.wake = next_timer(rule.timers, clock, setup.priority.period)
    clock.release = clock.opening if clock.first < clock.last else np.inf
    note_testable(rule.cycle, setup, state)
    count_cycles(rule.cycle, clock, clock.cycle > clock.now, backfilled)
