"""From a log and a cluster's accounts to the tree that Fair Tree walks."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from simcore.batch.rules.fair_tree import NO_TREE, PLACE, FairTree
from simcore.batch.rules.owners import owners
from simcore.batch.rules.tables import members_of
from simcore.batch.settings.cluster import BatchCluster
from simcore.batch.settings.policies import Multifactor
from simcore.batch.settings.rules import ROOT, Account
from simcore.inputs.dates import DAY, MONDAY
from simcore.kernel.jit import NONE, records
from simcore.workload.table import Workload

_MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}
_UNLISTED = Account()


class _Node(NamedTuple):
    parent: int
    share: float
    users: int = 0  # that it stands for: none for an account, and many for idle ones that have no names
    usage: float = 0.0
    name: str | None = None


def build_tree(workload: Workload, cluster: BatchCluster, factors: Multifactor) -> FairTree:
    owner = owners(workload, "group", "user")
    firsts = np.unique(owner, return_index=True)[1]
    groups, users = ((*workload.labels.get(name, ()), last) for name, last in (("group", ROOT), ("user", "")))
    pairs = [(groups[g], users[u]) for g, u in zip(workload.codes("group")[firsts], workload.codes("user")[firsts])]
    nodes = _nodes(_users_by_account(pairs, workload, cluster), cluster)
    number = {(nodes[node.parent].name, node.name): index for index, node in enumerate(nodes) if node.users}
    parent, share, stands_for, usage, _ = zip(*nodes)
    every = np.arange(len(nodes))
    children = {"first": np.searchsorted(parent, every), "end": np.searchsorted(parent, every, "right")}
    resets, cycle = _resets(factors.usage_reset, MONDAY if workload.origin is None else workload.origin)
    return FairTree(
        association_of=np.array([number[pair] for pair in pairs], np.int64)[owner],
        billing=_billing(workload, cluster),
        places=records(PLACE, len(nodes), parent=parent, share=share, users=stands_for, usage=usage, **children),
        users=sum(stands_for),
        decay=float(-np.log1p(-0.693 / factors.half_life_s)) if factors.half_life_s else 0.0,  # Slurm's own rounding
        period=factors.calc_period_s,
        resets=resets,
        reset_cycle=cycle,
        path=np.empty(len(nodes), np.int64),
    )


def _users_by_account(pairs: list[tuple[str, str]], workload: Workload, cluster: BatchCluster) -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for name, user in pairs:
        found[name].add(user)
    for name, account in cluster.accounts.items():
        found[name].update(account.users, account.usage)
        found.setdefault(account.parent, set())
    # Part of a log still names the users of the rest, though not their accounts. Counting them keeps factors on one
    # scale, unless the cluster has counted them already.
    if not any(account.user_count for account in cluster.accounts.values()):
        found[ROOT] |= set(workload.labels.get("user", ())).difference(*found.values())
    return found


def _nodes(users: dict[str, set[str]], cluster: BatchCluster) -> list[_Node]:
    """Breadth first, so that siblings are side by side and parents come before their children."""
    below = defaultdict(list)
    for name in sorted(users.keys() - {ROOT}):
        below[cluster.accounts.get(name, _UNLISTED).parent].append(name)
    nodes = [_Node(NONE, 1.0, name=ROOT)]
    for index, node in enumerate(nodes):  # which grows
        if node.users or node.name is None:
            continue
        account, named = cluster.accounts.get(node.name, _UNLISTED), sorted(users.get(node.name, ()))
        for user in named:
            share = account.users.get(user, 1.0)
            nodes.append(_Node(index, np.inf if share == "parent" else share, 1, account.usage.get(user, 0.0), user))
        if account.user_count > len(named):
            nodes.append(_Node(index, 1.0, account.user_count - len(named)))
        nodes += [_Node(index, cluster.shares.get(name, 1.0), name=name) for name in below[node.name]]
    return nodes


def _billing(workload: Workload, cluster: BatchCluster) -> np.ndarray:
    billing = workload["nodes"].astype(float)
    for rule, members in zip(cluster.billing, members_of(workload, "billing", cluster.billing)):
        billing[members] *= rule.factor
    return billing


def _resets(period: str, origin: float) -> tuple[np.ndarray, float]:
    """The times, since the first arrival, at which usage is cleared in one cycle of the calendar; and its length."""
    if period == "none":
        return NO_TREE.resets, NO_TREE.reset_cycle
    if period in _MONTHS:
        months = np.arange(0, 48, _MONTHS[period]).astype("datetime64[M]")
        return months.astype("datetime64[s]").astype(float) - origin, 1461 * DAY
    sunday = MONDAY - DAY
    return np.array([sunday - origin]), DAY if period == "daily" else 7 * DAY
