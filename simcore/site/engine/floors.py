"""What a backfill cycle has learnt from the tries that failed.

Promises only grow, so a try that failed for one job fails for any later one that wants as many nodes of the same kind
for as long. A *floor* is the time before which all such tries fail.
"""

from simcore.kernel.jit import step
from simcore.site.engine.records import State


@step
def floor_for(state: State, kind: int, nodes: int, limit: int) -> int:
    row, time = kind & (len(state.floors) - 1), state.clock[0].now
    for index in range(state.floor_counts[row]):
        floor = state.floors[row, index]
        applies = (floor.kind == kind) & (floor.nodes <= nodes) & (floor.limit <= limit)
        time = max(time, floor.time if applies else time)
    return time


@step
def raise_floor(state: State, kind: int, nodes: int, limit: int, time: int) -> None:
    """It replaces those that then say nothing, and the latest of a full row."""
    row, kept = kind & (len(state.floors) - 1), 0
    for index in range(state.floor_counts[row]):
        floor = state.floors[row, index]
        is_needed = (floor.kind != kind) | (floor.nodes < nodes) | (floor.limit < limit) | (floor.time > time)
        state.floors[row, kept] = floor
        kept += is_needed
    floor = state.floors[row, min(kept, state.floors.shape[1] - 1)]
    floor.kind, floor.nodes, floor.limit, floor.time = kind, nodes, limit, time
    state.floor_counts[row] = min(kept + 1, state.floors.shape[1])
