"""Slurm's Fair Tree: usage, and the ranks that it gives users.

Old usage is not decayed; new usage is inflated instead, which gives the same ranks and leaves idle users untouched.
"""

from typing import NamedTuple

import numpy as np

from simcore.kernel.jit import Record, record, records, routine, step

_MOST_GROWTH = 100.0  # as a logarithm, before usage is rescaled
_TOP = 0  # the root account

# An account, or a user in one. Its children are those from `first` to `end`, and its `usage` is from before the log.
PLACE = record(parent="i8", first="i8", end="i8", users="i8", share="f8", usage="f8")
# `ranked` is not about this one: it is the association in this place of the ranking of its siblings.
# `counted` is the usage at the last recalculation.
ASSOCIATION = record(
    usage="f8", counted="f8", jobs="i8", billing="f8", since="f8", factor="f8", level="f8", ranked="i8"
)


class FairTree(NamedTuple):
    association_of: np.ndarray  # by job; empty if fair-share has no weight
    billing: np.ndarray  # by job: its usage in a second
    places: np.ndarray  # by association
    users: int
    decay: float  # a second
    period: float
    resets: np.ndarray  # times at which usage is cleared, and again every `reset_cycle` before and after
    reset_cycle: float
    path: np.ndarray  # scratch: the places in the ranking that lead down from the top


NO_TREE = FairTree(
    association_of=np.empty(0, np.int64),
    billing=np.empty(0),
    places=np.empty(0, PLACE),
    users=0,
    decay=0.0,
    period=np.inf,
    resets=np.empty(0),
    reset_cycle=np.inf,
    path=np.empty(0, np.int64),
)


def fresh_associations(tree: FairTree, states: int) -> np.ndarray:
    count = len(tree.places)
    usage = tree.places["usage"] * np.exp(-tree.decay * tree.period) if count else 0.0  # as of the period before 0
    return records(ASSOCIATION, (states, count), usage=usage, factor=1.0, ranked=np.arange(count))


@step
def _inflated(tree: FairTree, clock: Record, begin: float, end: float) -> float:
    """The seconds from `begin` to `end`. Usage decays once a period, so all those of one period weigh the same."""
    period, decay = tree.period, tree.decay
    first, last = np.floor(begin / period) * period, (np.ceil(end / period) - 1) * period
    seconds = end - max(begin, last)
    if first < last:
        between = last - first - period
        seconds += period * np.exp(-decay * period) * np.expm1(-decay * between) / np.expm1(-decay * period)
        seconds += (first + period - begin) * np.exp(-decay * (last - first))
    return seconds * np.exp(decay * (last - clock.usage_epoch))


@step
def _settle(tree: FairTree, clock: Record, association: Record, time: float) -> None:
    """Add the usage of the association's running jobs up to `time`."""
    if time > association.since:
        if association.jobs:
            seconds = _inflated(tree, clock, association.since, time) if tree.decay else time - association.since
            association.usage += association.billing * seconds
        association.since = time


@step
def charge(tree: FairTree, clock: Record, associations: np.ndarray, job: int, sign: int) -> None:
    """Start charging for a job (1), or stop (-1)."""
    if len(associations) and tree.billing[job]:
        association = associations[tree.association_of[job]]
        _settle(tree, clock, association, clock.now)
        association.jobs += sign
        association.billing = association.billing + sign * tree.billing[job] if association.jobs else 0.0


@step
def _latest_reset(tree: FairTree, tick: float) -> float:
    """The last recalculation, up to `tick`, that cleared usage."""
    latest = -np.inf
    for reset in tree.resets:
        latest = max(latest, reset + np.floor((tick - reset) / tree.reset_cycle) * tree.reset_cycle)
    return np.ceil(latest / tree.period) * tree.period


@routine
def count_usage(tree: FairTree, clock: Record, associations: np.ndarray) -> None:
    """Note users' usage as of the last multiple of the period. Call it before anything changes at this instant."""
    tick = np.floor(clock.now / tree.period) * tree.period
    reset = _latest_reset(tree, tick)
    if reset > 0 and reset >= clock.next_ranking:
        for index in range(len(associations)):
            this = associations[index]
            this.usage, this.since = 0.0, max(this.since, reset)
    if tree.decay * (tick - clock.usage_epoch) > _MOST_GROWTH:
        epoch = tick - tree.period
        kept, clock.usage_epoch = np.exp(-tree.decay * (epoch - clock.usage_epoch)), epoch
        for index in range(len(associations)):
            associations[index].usage *= kept
    for index in range(len(associations)):
        this = associations[index]
        if this.jobs:
            _settle(tree, clock, this, tick)
        this.counted = this.usage
    clock.next_ranking, clock.is_ranked = tick + tree.period, False


@step
def _ties(one: Record, other: Record) -> bool:
    return one.level <= other.level * (1 + 1e-9) and other.level <= one.level * (1 + 1e-9)


@step
def _is_ahead(associations: np.ndarray, one: int, other: int) -> bool:
    """Of siblings that tie, the one numbered first leads; users are numbered before accounts."""
    if _ties(associations[one], associations[other]):
        return one < other
    return associations[one].level > associations[other].level


@step
def _sort_siblings(tree: FairTree, associations: np.ndarray) -> None:
    """Siblings have the same totals, so their share of shares over share of usage orders as shares over usage."""
    for index in range(len(associations) - 1, _TOP, -1):
        this, share = associations[index], tree.places[index].share
        this.level = share / this.counted if share else 0.0
        associations[tree.places[index].parent].counted += this.counted
    for position in range(_TOP + 1, len(associations)):
        moving, at, first = associations[position].ranked, position, tree.places[tree.places[position].parent].first
        while at > first and _is_ahead(associations, moving, associations[at - 1].ranked):
            associations[at].ranked = associations[at - 1].ranked
            at -= 1
        associations[at].ranked = moving


@step
def _walk(tree: FairTree, associations: np.ndarray) -> None:
    """Depth first, counting down. A user who ties with the sibling before, or leads such an account, shares a rank."""
    places, depth, at = tree.places, 0, tree.places[_TOP].first
    rank = left = tree.users
    is_tied = False
    while True:
        index, siblings = associations[at].ranked, places[places[at].parent]
        if at > siblings.first:
            is_tied = _ties(associations[associations[at - 1].ranked], associations[index])
        if places[index].first < places[index].end:
            tree.path[depth], depth, at = at, depth + 1, places[index].first
            continue
        if places[index].users:
            rank = rank if is_tied else left
            associations[index].factor = rank / tree.users
            left -= places[index].users
        while at + 1 == places[places[at].parent].end:
            if depth == 0:
                return
            depth -= 1
            at = tree.path[depth]
        at += 1


@routine
def rank_users(tree: FairTree, clock: Record, associations: np.ndarray) -> None:
    """Compute every factor from the counted usage. It is the dear part, so it waits until jobs are to be compared."""
    _sort_siblings(tree, associations)
    _walk(tree, associations)
    clock.is_ranked = True
