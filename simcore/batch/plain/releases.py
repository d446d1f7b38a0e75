"""When the running jobs are due to end, and from that the shadow time.

A mark stays where the last shadow time was found, since the next is seldom far from it.
"""

import numpy as np

from simcore.kernel.bits import move
from simcore.kernel.jit import Record, record, step

RELEASE = record(time="f8", nodes="i8")  # one for each time, the soonest first
MARK = record(releases="i8", passed="i8", nodes="i8")  # how many there are; those before the mark, and their nodes


@step
def _place(releases: np.ndarray, count: int, time: float) -> int:
    """How many are before the time."""
    low = 0
    while count > 1:
        half = count >> 1
        low += half if releases[low + half - 1].time < time else 0
        count -= half
    return low + (count > 0 and releases[low].time < time)


@step
def expect(releases: np.ndarray, mark: Record, time: float, nodes: int) -> None:
    at = _place(releases, mark.releases, time)
    is_passed = at < mark.passed
    if at == mark.releases or releases[at].time != time:
        move(releases, at + 1, releases, at, mark.releases - at)
        releases[at].time, releases[at].nodes = time, 0
        mark.releases += 1
        mark.passed += is_passed
    releases[at].nodes += nodes
    mark.nodes += nodes * is_passed


@step
def forget(releases: np.ndarray, mark: Record, time: float, nodes: int) -> None:
    at = _place(releases, mark.releases, time)
    is_passed = at < mark.passed
    releases[at].nodes -= nodes
    mark.nodes -= nodes * is_passed
    if releases[at].nodes == 0:
        mark.releases -= 1
        mark.passed -= is_passed
        move(releases, at, releases, at + 1, mark.releases - at)


@step
def shadow_for(releases: np.ndarray, mark: Record, lacking: int) -> tuple[float, int]:
    """The first time by which so many nodes come free, and how many more than that do."""
    passed, nodes = mark.passed, mark.nodes
    while nodes < lacking:
        passed, nodes = passed + 1, nodes + releases[passed].nodes
    while nodes - releases[passed - 1].nodes >= lacking:
        passed, nodes = passed - 1, nodes - releases[passed - 1].nodes
    mark.passed, mark.nodes = passed, nodes
    return releases[passed - 1].time, nodes - lacking
