"""How many jobs real backfill cycles would test, those that the replay skips or cuts short included."""

from simcore.batch.engine.state import Setup, State
from simcore.batch.rules.checks import may_start
from simcore.batch.slurm.cycle import Cycle
from simcore.batch.slurm.quotas import renew, use_quotas, within_quotas
from simcore.kernel.jit import Record, step

_RECOUNT_SHIFT = 4  # a count stands for as many instants and changes of length as a sixteenth of the queue


@step
def _testable(rule: Cycle, setup: Setup, state: State) -> int:
    clock, count = state.clock, 0
    renew(rule.looks, state.queue, clock.first, clock.last)
    for at in range(clock.first, clock.last):
        job = state.queue[at].job
        if count == rule.most_tested:
            break
        if within_quotas(rule.looks, job) and may_start(setup.site, setup.machine, clock, state.usage, job):
            use_quotas(rule.looks, job)
            count += 1
    return count


@step
def note_testable(rule: Cycle, setup: Setup, state: State) -> None:
    """The waiting jobs that no limit or quota keeps from a test. That holds until the next instant."""
    clock = state.clock
    length = clock.last - clock.first
    clock.uncounted += 1
    if len(state.usage) == 0 and len(rule.looks.most) == 0:
        clock.testable = length
    elif (clock.uncounted + abs(length - clock.counted_length)) << _RECOUNT_SHIFT >= length:
        clock.testable, clock.counted_length, clock.uncounted = _testable(rule, setup, state), length, 0


@step
def count_cycles(rule: Cycle, clock: Record, is_one_to_come: bool, started: int) -> None:
    """Those that have come due since the last call, in which so many jobs were `started`."""
    due = clock.cycles - is_one_to_come
    if due > clock.counted_cycles:
        tested = min(clock.testable + started, rule.most_tested)
        clock.tests += tested * (due - clock.counted_cycles)
        clock.most_tests, clock.counted_cycles = max(clock.most_tests, tested), due
