"""A backfill cycle's table of time slices, each with what is not promised to a pending job.

Running jobs are not in it. So it does not say when a job can start, but it decides what counts against
`bf_max_job_test` and `bf_node_space_size`. The last slice runs to the end of the window.
"""

from typing import NamedTuple

import numpy as np

from simcore.batch.resources import Machine, copy_into, fits, shift
from simcore.kernel.jit import step


class Slices(NamedTuple):
    begins: np.ndarray
    unpromised: np.ndarray  # [slice, resource]


@step
def _cut(slices: Slices, count: int, time: float) -> int:
    """Have a slice begin at `time`. Returns how many there now are."""
    after = count
    while slices.begins[after - 1] > time:
        after -= 1
    if slices.begins[after - 1] == time:
        return count
    for index in range(count, after - 1, -1):
        slices.begins[index] = slices.begins[index - 1]
        copy_into(slices.unpromised[index], slices.unpromised[index - 1])
    slices.begins[after] = time
    return count + 1


@step
def promise(slices: Slices, count: int, begin: float, end: float, window_end: float, holding: np.ndarray) -> int:
    """Returns how many slices there now are."""
    count = _cut(slices, count, begin)
    if end < window_end:
        count = _cut(slices, count, end)
    index = count - 1
    while index >= 0 and slices.begins[index] >= begin:
        if slices.begins[index] < end:
            shift(slices.unpromised[index], holding, -1)
        index -= 1
    return count


@step
def first_room(slices: Slices, count: int, machine: Machine, job: int, power: int, now: float) -> float:
    """The first time from which every slice that the job touches has enough unpromised; infinite if there is none."""
    begin = now
    for index in range(count):
        if slices.begins[index] > begin + machine.jobs[job].request:
            break
        if not fits(machine, slices.unpromised[index], job, power):
            begin = slices.begins[index + 1] if index + 1 < count else np.inf
    return begin
