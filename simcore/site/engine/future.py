"""When a job could start on the allowed nodes, if running jobs end at their limits."""

import numpy as np

from simcore.kernel.bits import has
from simcore.kernel.jit import Record, routine, step
from simcore.site.engine.choice import choose_nodes
from simcore.site.engine.fit import begin_future, enough, imagine_free, survey
from simcore.site.engine.records import NEVER, Machine

_FIRST_WINDOW = 30  # seconds


@step
def imagine_preempted(machine: Machine, shape: Record, preemptable: np.ndarray) -> None:
    for at in range(machine.tally[0].allocations):
        allocation = machine.allocations[at]
        if preemptable[allocation.preempt_class] and has(machine.allowed, allocation.node):
            imagine_free(machine, shape, allocation)


@step
def _last_end_on_picks(machine: Machine, upto: int, preemptable: np.ndarray) -> int:
    for index in range(machine.tally[0].picks):
        machine.usable[machine.picks[index].node] = -1
    last = 0
    for at in range(upto):
        allocation = machine.allocations[at]
        if machine.usable[allocation.node] < 0 and not preemptable[allocation.preempt_class]:
            last = allocation.due
    for index in range(machine.tally[0].picks):
        machine.usable[machine.picks[index].node] = 0
    return last


@routine
def earliest_start(
    machine: Machine, shape: Record, settings: Record, now: int, preemptable: np.ndarray, preempts: bool
) -> int:
    """The time, with the nodes left as the picks; `NEVER` if the allowed nodes could not take the job.

    Jobs are taken away in batches that grow ever longer, so the time can be later than the earliest possible.
    """
    tally, allocations = machine.tally[0], machine.allocations
    tally.by_preempting = False
    if survey(machine, shape, False) and choose_nodes(machine, shape, settings.first_fit):
        return now
    begin_future(machine)
    if preempts:
        imagine_preempted(machine, shape, preemptable)
        tally.by_preempting = enough(shape, tally) and choose_nodes(machine, shape, settings.first_fit)
        if tally.by_preempting:
            return now
    count, edge, window, last, taken = tally.allocations, 0, _FIRST_WINDOW, 0, -1
    for at in range(count):
        allocation = allocations[at]
        if has(machine.allowed, allocation.node) and not (preempts and preemptable[allocation.preempt_class]):
            imagine_free(machine, shape, allocation)
            last, taken = allocation.due, allocation.job
            edge = edge or last - last % _FIRST_WINDOW + _FIRST_WINDOW
        following = allocations[at + 1].due if at + 1 < count else NEVER
        ends_job = allocation.job == taken and (at + 1 == count or allocations[at + 1].job != taken)
        if at + 1 == count or (ends_job and (following > edge + window or settings.one_by_one)):
            if enough(shape, tally) and choose_nodes(machine, shape, settings.first_fit):
                return max(
                    _last_end_on_picks(machine, at + 1, preemptable) if settings.relevant_ends else last, now + 1
                )
            window = _widened(window, following - edge, settings.bf_window_linear) if at + 1 < count else 0
    return NEVER


@step
def _widened(window: int, reach: int, linear: int) -> int:
    """At least once, and until it reaches the next job."""
    if linear:
        return window + linear * max((reach - window + linear - 1) // linear, 1)
    window *= 2
    while window < reach:
        window *= 2
    return min(window, NEVER >> 2)
