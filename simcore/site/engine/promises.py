"""Backfill's plan: whole nodes, promised to jobs from one time to another."""

from simcore.kernel.bits import clear, include, move
from simcore.kernel.jit import step
from simcore.site.engine.records import NEVER, Machine, Setup, State


@step
def pass_promises(state: State, first: int, time: int) -> int:
    """The place of the first from `first` that ends after `time`. The nodes of those before it leave `promised`."""
    while first < state.clock[0].promises and state.promises[first].end <= time:
        state.promised[state.promises[first].word] &= ~state.promises[first].bits
        first += 1
    return first


@step
def next_release(state: State, machine: Machine, first: int, end: int) -> int:
    """When the first promise of an allowed node ends, of those from `first` that begin by `end`."""
    for index in range(first, state.clock[0].promises):
        promise = state.promises[index]
        if promise.begin <= end and promise.bits & machine.allowed[promise.word]:
            return promise.end
    return NEVER


@step
def find_promised(state: State, first: int, end: int) -> None:
    """Add to `promised` the nodes of those from `first` that begin by `end`."""
    for index in range(first, state.clock[0].promises):
        promise = state.promises[index]
        state.promised[promise.word] |= promise.bits * (promise.begin <= end)


@step
def collides(state: State, machine: Machine, begin: int, end: int) -> bool:
    """Also leaves the picks as a set, in `withdrawn`."""
    clear(state.withdrawn)
    for index in range(machine.tally[0].picks):
        include(state.withdrawn, machine.picks[index].node)
    found = False
    for index in range(state.clock[0].promises):
        promise = state.promises[index]
        found |= (promise.end > begin) & (promise.begin < end) & (promise.bits & state.withdrawn[promise.word] != 0)
    return found


@step
def make_promise(setup: Setup, state: State, begin: int, end: int) -> bool:
    """Of the nodes in `withdrawn`, if there is room. Each time that is new to Slurm's plan adds a slice to it."""
    clock, begins_anew, ends_anew, at = state.clock[0], True, True, 0
    if clock.slices >= setup.settings[0].bf_node_space_size or clock.promises + len(state.withdrawn) > len(
        state.promises
    ):
        return False
    for index in range(clock.promises):
        promise = state.promises[index]
        begins_anew &= (promise.begin != begin) & (promise.end != begin)
        ends_anew &= (promise.begin != end) & (promise.end != end)
        at += promise.end <= end
    clock.slices += int(begins_anew) + int(ends_anew)
    for word in range(len(state.withdrawn)):
        if state.withdrawn[word]:
            move(state.promises, at + 1, state.promises, at, clock.promises - at)
            promise = state.promises[at]
            promise.begin, promise.end, promise.word, promise.bits = begin, end, word, state.withdrawn[word]
            clock.promises += 1
    clock.promised_from = min(clock.promised_from, begin)
    return True
