"""Slurm's Fair Tree, for accounts with users below them.

Old usage is not decayed; new usage is inflated instead, which gives the same ranks and leaves idle users untouched.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from simcore.batch.settings.cluster import BatchCluster
from simcore.kernel.jit import Record, record, records, routine, step
from simcore.workload.table import Workload

PERIOD = 300.0  # seconds: Slurm's default PriorityCalcPeriod
_MOST_GROWTH = 100.0  # as a logarithm, before usage is rescaled

# A user in an account. `ranked` is not about this one: it is the association in this place of the ranking.
ASSOCIATION = record(usage="f8", nodes="f8", since="f8", factor="f8", account_level="f8", level="f8", ranked="i8")
PLACE = record(account="i8", share="f8", account_share="f8")


class FairTree(NamedTuple):
    association_of: np.ndarray  # by job; empty if fair-share has no weight
    places: np.ndarray  # by association
    decay: float  # a second
    account_usage: np.ndarray  # scratch


NO_TREE = FairTree(
    association_of=np.empty(0, np.int64), places=np.empty(0, PLACE), decay=0.0, account_usage=np.empty(0)
)


def build_tree(workload: Workload, cluster: BatchCluster, half_life: float) -> FairTree:
    association_of, pairs = pd.factorize(
        ((workload.codes("group").astype(np.int64) + 1) << 32) + workload.codes("user") + 1
    )
    account = pairs >> 32
    shares = np.array([1.0, *(cluster.shares.get(name, 1.0) for name in workload.labels.get("group", ()))])
    places = records(
        PLACE, len(pairs), account=account, share=1 / np.bincount(account)[account], account_share=shares[account]
    )
    return FairTree(
        association_of=association_of.astype(np.int64),
        places=places,
        decay=float(np.log(2) / half_life) if half_life else 0.0,
        account_usage=np.empty(len(shares)),
    )


def fresh_associations(tree: FairTree, states: int) -> np.ndarray:
    return records(ASSOCIATION, (states, len(tree.places)), factor=1.0, ranked=np.arange(len(tree.places)))


@step
def _settle(tree: FairTree, clock: Record, association: Record, time: float) -> None:
    """Add the usage of the association's running jobs up to `time`."""
    if association.nodes:
        elapsed = time - association.since
        if tree.decay:
            elapsed = -np.exp(tree.decay * (time - clock.usage_epoch)) * np.expm1(-tree.decay * elapsed) / tree.decay
        association.usage += association.nodes * elapsed
    association.since = time


@step
def charge(tree: FairTree, clock: Record, associations: np.ndarray, job: int, nodes: int) -> None:
    """Start charging for a job's nodes, or with a negative number stop."""
    if len(associations):
        association = associations[tree.association_of[job]]
        _settle(tree, clock, association, clock.now)
        association.nodes += nodes


@step
def _ahead(one: Record, other: Record) -> int:
    """Positive if `one` ranks before `other`, and 0 if they tie. Accounts that tie pool their users."""
    for mine, theirs in ((one.account_level, other.account_level), (one.level, other.level)):
        if mine > theirs * (1 + 1e-9) or theirs > mine * (1 + 1e-9):
            return 1 if mine > theirs else -1
    return 0


@routine
def rank_users(tree: FairTree, clock: Record, associations: np.ndarray) -> None:
    """Recompute every factor as of the last multiple of `PERIOD`. Call it before anything changes at this instant."""
    tick, count = np.floor(clock.now / PERIOD) * PERIOD, len(associations)
    clock.next_ranking, rescale = tick + PERIOD, 1.0
    if tree.decay * (tick - clock.usage_epoch) > _MOST_GROWTH:
        rescale, clock.usage_epoch = np.exp(-tree.decay * (tick - clock.usage_epoch)), tick
    for account in range(len(tree.account_usage)):
        tree.account_usage[account] = 0.0
    for index in range(count):
        associations[index].usage *= rescale
        _settle(tree, clock, associations[index], tick)
        tree.account_usage[tree.places[index].account] += associations[index].usage
    for index in range(count):
        this, place = associations[index], tree.places[index]
        total = tree.account_usage[place.account]
        this.account_level = place.account_share / total if total else np.inf
        this.level = place.share * total / this.usage if this.usage else np.inf
    for position in range(1, count):
        moving, at = associations[position].ranked, position
        while at > 0 and _ahead(associations[moving], associations[associations[at - 1].ranked]) > 0:
            associations[at].ranked = associations[at - 1].ranked
            at -= 1
        associations[at].ranked = moving
    rank = count
    for position in range(count):
        this = associations[associations[position].ranked]
        if position and _ahead(associations[associations[position - 1].ranked], this):
            rank = count - position
        this.factor = rank / count
