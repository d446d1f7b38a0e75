"""When Slurm's schedulers run.

Each timer is kept as the time of its latest or coming run. That time is known as soon as something asks for a run,
so a run that could start nothing needs no instant of its own, and still delays the next as it should.
"""

from typing import NamedTuple

import numpy as np

from simcore.kernel.jit import Record, step


class Timers(NamedTuple):
    sched_interval: float  # infinite for no main scheduler
    batch_sched_delay: float
    bf_interval: float  # infinite for no backfilling


@step
def _multiple_after(time: float, interval: float) -> float:
    return (np.floor(time / interval) + 1) * interval


@step
def _full_pass_from(timers: Timers, time: float) -> float:
    return max(np.ceil(time / timers.sched_interval), 1.0) * timers.sched_interval


@step
def note_change(timers: Timers, clock: Record, time: float) -> None:
    """A change is served by the coming cycle, or else by one as soon as `bf_interval` has passed since the last."""
    clock.settled_until = -np.inf
    if clock.cycle < time and timers.bf_interval < np.inf:
        clock.cycle = max(time, clock.cycle + timers.bf_interval)
        clock.cycles += 1


@step
def _ask_for_pass(timers: Timers, clock: Record) -> None:
    """The pass comes `batch_sched_delay` after the last asked or full one, unless a full one comes first."""
    if clock.asked_pass < clock.now and timers.sched_interval < np.inf:
        coming = _full_pass_from(timers, clock.now)
        latest = clock.asked_pass
        if coming > timers.sched_interval:
            latest = max(latest, coming - timers.sched_interval)
        clock.asked_pass = min(max(clock.now, latest + timers.batch_sched_delay), coming)


@step
def _note_recalculations(timers: Timers, clock: Record, period: float) -> None:
    """Each one since the last instant was a change, if jobs were waiting."""
    if clock.last - clock.first > clock.fresh:
        while clock.recalculation <= clock.now:
            note_change(timers, clock, clock.recalculation)
            clock.recalculation += period
    else:
        clock.recalculation = _multiple_after(clock.now, period)


@step
def note_events(timers: Timers, clock: Record, period: float) -> None:
    """Set the timers for what has happened up to and at this instant. Priorities change every `period`, if not 0."""
    if period:
        _note_recalculations(timers, clock, period)
    if clock.fresh:
        _ask_for_pass(timers, clock)
    if clock.fresh or clock.ended or clock.now >= clock.release:
        note_change(timers, clock, clock.now)


@step
def is_full_pass(timers: Timers, clock: Record) -> bool:
    return clock.now == _full_pass_from(timers, clock.now)


@step
def is_short_pass(timers: Timers, clock: Record) -> bool:
    is_due = clock.ended > 0 or clock.now >= clock.release or clock.now == clock.asked_pass
    return is_due and timers.sched_interval < np.inf


@step
def next_timer(timers: Timers, clock: Record, period: float) -> float:
    """The next time at which a scheduler may start a job, if nothing arrives or ends first."""
    wake = clock.recalculation if period else np.inf
    if clock.cycle > clock.now:
        wake = min(wake, clock.cycle)
    if clock.asked_pass > clock.now and clock.asked_pass >= clock.settled_until:
        wake = min(wake, clock.asked_pass)
    if timers.sched_interval < np.inf:
        earliest = max(_multiple_after(clock.now, timers.sched_interval), clock.settled_until)
        wake = min(wake, _full_pass_from(timers, earliest))
    return wake
