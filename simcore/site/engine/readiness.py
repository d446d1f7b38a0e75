"""A quick bound for backfill's many tries: how many allocations must end before enough nodes could take a job."""

from simcore.kernel.bits import clear, has, include, lowest, move, size_of_both
from simcore.kernel.jit import NONE, Record, routine, step
from simcore.site.engine.fit import give_back, usable_cpus
from simcore.site.engine.records import Machine


@step
def forget_readiness(machine: Machine) -> None:
    """Before another job is tried."""
    machine.tally[0].ended = NONE


@step
def _note_if_ready(machine: Machine, shape: Record, node: int, ended: int) -> None:
    if usable_cpus(shape, machine.nodes[node], machine.soon[node]) >= shape.useful:
        tally = machine.tally[0]
        include(machine.ready, node)
        machine.readied[tally.readied].node, machine.readied[tally.readied].ended = node, ended
        tally.readied += 1


@step
def _begin(machine: Machine, shape: Record) -> None:
    machine.tally[0].ended = machine.tally[0].readied = 0
    clear(machine.ready)
    move(machine.soon, 0, machine.free, 0, len(machine.free))
    for word in range(len(machine.open)):
        left = machine.open[word]
        while left:
            node = (word << 6) + lowest(left)
            left ^= 1 << (node & 63)
            _note_if_ready(machine, shape, node, 0)


@routine
def ends_needed(machine: Machine, shape: Record, deadline: int) -> int:
    """On the allowed nodes; `NONE` if those that are due by the deadline are not enough."""
    tally = machine.tally[0]
    if tally.ended == NONE:
        _begin(machine, shape)
    at, found = tally.ended, size_of_both(machine.ready, machine.allowed)
    while found < shape.fewest and at < tally.allocations and machine.allocations[at].due <= deadline:
        allocation = machine.allocations[at]
        at += 1
        if not has(machine.ready, allocation.node):
            give_back(machine.soon[allocation.node], allocation)
            _note_if_ready(machine, shape, allocation.node, at)
            found += has(machine.ready, allocation.node) & has(machine.allowed, allocation.node)
    tally.ended = at
    if found < shape.fewest:
        return NONE
    at = found = 0
    while found < shape.fewest:
        found += has(machine.allowed, machine.readied[at].node)
        at += 1
    return machine.readied[at - 1].ended
