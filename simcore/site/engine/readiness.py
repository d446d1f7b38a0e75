"""A quick bound for backfill's many tries: how many allocations must end before enough nodes could take a job.

Jobs that need the same of a node share an *outlook*, which holds until anything starts or ends. It is worked out
only as far ahead as is asked.
"""

from simcore.kernel.bits import has, include, lowest, move, size_of_both
from simcore.kernel.jit import Record, routine, step
from simcore.site.engine.fit import give_back, usable_cpus
from simcore.site.engine.records import Machine, Setup


@step
def _is_ready(machine: Machine, shape: Record, slot: int, node: int, ended: int) -> bool:
    if usable_cpus(shape, machine.nodes[node], machine.soon[slot, node]) < shape.useful:
        return False
    outlook = machine.outlooks[slot]
    include(machine.ready[slot], node)
    machine.readied[slot, outlook.readied].node, machine.readied[slot, outlook.readied].ended = node, ended
    outlook.readied += 1
    return True


@routine
def _begin(setup: Setup, machine: Machine, shape: Record, slot: int) -> None:
    outlook = machine.outlooks[slot]
    outlook.need, outlook.changes, outlook.ended, outlook.readied = shape.need, machine.tally[0].changes, 0, 0
    move(machine.soon[slot], 0, machine.free, 0, len(machine.free))
    for word in range(len(machine.open)):
        machine.ready[slot, word] = ~setup.masks[shape.mask, word]  # never allowed, and so not worth following
        left = machine.open[word] & setup.masks[shape.mask, word]
        while left:
            node = (word << 6) + lowest(left)
            left ^= 1 << (node & 63)
            _is_ready(machine, shape, slot, node, 0)


@step
def might_fit_by(setup: Setup, machine: Machine, shape: Record, deadline: int) -> bool:
    """On the allowed nodes. It may also say so of a job that fits only later."""
    slot, tally = shape.need & (len(machine.outlooks) - 1), machine.tally[0]
    outlook = machine.outlooks[slot]
    if outlook.need != shape.need or outlook.changes != tally.changes:
        _begin(setup, machine, shape, slot)
    at, found = outlook.ended, size_of_both(machine.ready[slot], machine.allowed)
    while found < shape.fewest and at < tally.allocations and machine.allocations[at].due <= deadline:
        allocation = machine.allocations[at]
        at += 1
        if not has(machine.ready[slot], allocation.node):
            give_back(machine.soon[slot, allocation.node], allocation)
            if _is_ready(machine, shape, slot, allocation.node, at):
                found += has(machine.allowed, allocation.node)
    outlook.ended = at
    return found >= shape.fewest


@step
def ends_needed(machine: Machine, shape: Record) -> int:
    """For a job that `might_fit_by` some time."""
    readied, at, found = machine.readied[shape.need & (len(machine.outlooks) - 1)], 0, 0
    while found < shape.fewest:
        found += has(machine.allowed, readied[at].node)
        at += 1
    return readied[at - 1].ended
