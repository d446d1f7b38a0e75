"""The room that will be free over time, for policies that plan ahead.

Segment `k` runs from `profile_times[k]` to the next time; the last runs for ever.
"""

import numpy as np

from simcore.batch.resources import NODES, Machine, claim, copy_into, fits, shift
from simcore.batch.state import State
from simcore.jit import step


@step
def _segment_at(state: State, time: float) -> int:
    low, high = 0, state.clock.segments
    while high - low > 1:
        middle = (low + high) >> 1
        if state.profile_times[middle] <= time:
            low = middle
        else:
            high = middle
    return low


@step
def _move(state: State, source: int, target: int) -> None:
    """Move the segments from `source` on so that they begin at `target`."""
    times, rooms, count = state.profile_times, state.profile_rooms, state.clock.segments - source
    for index in range(count):
        offset = index if target < source else count - 1 - index
        times[target + offset] = times[source + offset]
        for resource in range(rooms.shape[1]):
            rooms[target + offset, resource] = rooms[source + offset, resource]
    state.clock.segments += target - source


@step
def _split(state: State, time: float) -> int:
    """The segment that begins at `time`, made if need be."""
    segment = _segment_at(state, time)
    if state.profile_times[segment] >= time:
        return segment
    _move(state, segment, segment + 1)
    state.profile_times[segment + 1] = time
    return segment + 1


@step
def _merge(state: State, segment: int) -> None:
    """Join a segment to the one before it, if their rooms are equal."""
    rooms, same = state.profile_rooms, segment > 0
    for resource in range(rooms.shape[1]):
        same = same and rooms[segment, resource] == rooms[segment - 1, resource]
    if same:
        _move(state, segment + 1, segment)


@step
def book(state: State, begin: float, end: float, holding: np.ndarray, sign: int) -> None:
    """Take a holding (-1) or give it back (1) from `begin` to `end`."""
    if end > max(begin, state.profile_times[0]):
        first = _split(state, begin)
        last = _split(state, end)
        for segment in range(first, last):
            shift(state.profile_rooms[segment], holding, sign)
        _merge(state, last)
        _merge(state, first)


@step
def reset_profile(state: State, room: np.ndarray) -> None:
    state.clock.segments, state.profile_times[0] = 1, state.clock.now
    copy_into(state.profile_rooms[0], room)


@step
def forget_past(state: State) -> None:
    current = _segment_at(state, state.clock.now)
    if current:
        _move(state, current, 0)
    state.profile_times[0] = state.clock.now


@step
def earliest_start(machine: Machine, state: State, job: int, power: int, held_from: float) -> float:
    """On a machine without SSD classes: the earliest time from which the job fits for its whole request.

    From `held_from` it has its holding already, so only the time before that needs room.
    """
    times, rooms, begin = state.profile_times, state.profile_rooms, state.profile_times[0]
    nodes, request = machine.jobs[job].nodes, machine.jobs[job].request
    for segment in range(state.clock.segments - 1):
        until = times[segment + 1]
        if rooms[segment, NODES] < nodes or (rooms.shape[1] > 1 and not fits(machine, rooms[segment], job, power)):
            begin = until
        if until >= min(begin + request, held_from):
            break
    return min(begin, held_from)


@step
def earliest(machine: Machine, state: State, job: int, power: int, least: np.ndarray, holding: np.ndarray) -> float:
    """The earliest time from which the job fits for its whole request. Also claims its holding."""
    times, rooms, request = state.profile_times, state.profile_rooms, machine.jobs[job].request
    if len(machine.ssd_sizes) == 0:
        claim(machine, machine.capacity, job, power, holding)
        return earliest_start(machine, state, job, power, np.inf)
    first = segment = 0
    copy_into(least, rooms[0])
    while segment < state.clock.segments and (segment == first or times[segment] < times[first] + request):
        for resource in range(len(least)):
            least[resource] = min(least[resource], rooms[segment, resource])
        if fits(machine, least, job, power):
            segment += 1
        else:
            # If this segment would do on its own, it is the mix of SSD classes that failed: try the next start.
            first = segment = (first if fits(machine, rooms[segment], job, power) else segment) + 1
            copy_into(least, rooms[first])
    claim(machine, least, job, power, holding)
    return times[first]
