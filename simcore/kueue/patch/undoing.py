"""Sending Workloads back to the ClusterQueues that they would have used before a change added new ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from simcore.inputs.errors import InputError, some
from simcore.kueue.patch.words import changes_of, division_change
from simcore.kueue.settings.applying import Configured
from simcore.kueue.settings.objects import Queues
from simcore.kueue.settings.size_queues import divided_into, teams_in
from simcore.model.family import Undoing
from simcore.workload.table import Workload


def undo_new_queues(workload: Workload, earlier: Mapping[str, Any]) -> Undoing | None:
    """Put a folder's Workloads under the `earlier` objects. Return None if no ClusterQueue has been added since."""
    history, then = workload.site, Queues(**earlier["queues"])
    now, jobs = history.queues, history.jobs.copy()
    added = [name for name in now.cluster_queues if name not in then.cluster_queues]
    if not added:
        return None
    if then.strategies is None:  # It came from a file of objects, which has no fair sharing and may lack flavors.
        then = replace(then, strategies=now.strategies, flavors=now.flavors | then.flavors)
    divisions = {name: queues for name, queues in divided_into(added).items() if teams_in(then, name)}
    teams_of = {queue: teams_in(then, name) for name, queues in divisions.items() for queue in queues}
    moved = jobs[jobs["team"].isin(added) & (jobs["dropped"] == "")]
    for (queue, namespace), rows in moved.groupby(["team", "namespace"]).groups.items():
        jobs.loc[rows, "team"] = _earlier_queue(then, queue, namespace, teams_of.get(queue, []))
    others = {name: queue for name, queue in now.cluster_queues.items() if name not in teams_of}
    undivided = replace(now, cluster_queues=others, local_queues=then.local_queues)
    changes = [division_change(now, teams_in(then, name), queues) for name, queues in divisions.items()]
    notice = (
        f"under the old settings, the Workloads of {some(moved['team'].unique())} go to the ClusterQueue "
        "that their team used before"
    )
    return Undoing(
        replace(workload, site=replace(history, queues=then, jobs=jobs)),
        changes + changes_of(then, undivided, Configured(now, [])),
        [notice] if len(moved) else [],
    )


def _earlier_queue(then: Queues, queue: str, namespace: str, teams: list[str]) -> str:
    """Find where a namespace's Workloads went before `queue` was added.

    If `queue` is for jobs of one size, `teams` are the ClusterQueues that were divided. Otherwise there are none.
    """
    if len(teams) == 1:
        return teams[0]
    own = (one for one in then.local_queues.values() if one["metadata"]["namespace"] == namespace)
    found = {one["spec"]["clusterQueue"] for one in own} & set(teams or then.cluster_queues)
    if len(found) != 1:
        had = f"could use {some(sorted(found))}" if found else "had no LocalQueue for one"
        raise InputError(
            f"the ClusterQueue {queue} is new, and it is not known which ClusterQueue its Workloads would have used "
            f"before, since the namespace {namespace} {had}; compare the two periods with `schedfront health --against`"
        )
    return found.pop()
