"""Backfill's plan: whole nodes, promised to jobs from one time to another."""

import numpy as np

from simcore.kernel.bits import clear, include, move, ones, size
from simcore.kernel.jit import routine, step
from simcore.site.engine.records import NEVER, Machine, Setup, State


@step
def first_ending_after(state: State, time: int) -> int:
    low, count = 0, state.clock[0].promises
    while count > 1:
        low += (count >> 1) * (state.promises[low + (count >> 1) - 1].end <= time)
        count -= count >> 1
    return low + (count > 0 and state.promises[low].end <= time)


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


@routine
def remove_promised(state: State, allowed: np.ndarray, first: int, end: int, wanted: int) -> bool:
    """Move to `promised` the nodes of those from `first` that begin by `end`. It gives up once too few are left."""
    clock, left = state.clock[0], size(allowed)
    for index in range(first, clock.promises):
        promise = state.promises[index]
        if left < wanted or promise.end > end + clock.longest_promise:
            break
        taken = promise.bits & allowed[promise.word] if promise.begin <= end else 0
        if taken:
            allowed[promise.word] ^= taken
            state.promised[promise.word] |= taken
            left -= ones(taken)
    return left >= wanted


@step
def collides(state: State, machine: Machine, begin: int, end: int) -> bool:
    """Also leaves the picks as a set, in `withdrawn`."""
    clear(state.withdrawn)
    for index in range(machine.tally[0].picks):
        include(state.withdrawn, machine.picks[index].node)
    found = False
    for index in range(first_ending_after(state, begin), state.clock[0].promises):
        promise = state.promises[index]
        found |= (promise.begin < end) & (promise.bits & state.withdrawn[promise.word] != 0)
    return found


@step
def make_promise(setup: Setup, state: State, begin: int, end: int) -> bool:
    """Of the nodes in `withdrawn`, if there is room. Each time that is new to Slurm's plan adds a slice to it."""
    clock, begins_anew, ends_anew, at = state.clock[0], True, True, first_ending_after(state, begin - 1)
    if clock.slices >= setup.settings[0].bf_node_space_size or clock.promises + len(state.withdrawn) > len(
        state.promises
    ):
        return False
    for index in range(at, clock.promises):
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
    clock.longest_promise = max(clock.longest_promise, end - begin)
    clock.promised_from = min(clock.promised_from, begin)
    return True
