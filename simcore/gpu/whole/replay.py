"""Replaying a workload on whole GPUs."""

from typing import Any

import numpy as np

from simcore.gpu.allocation.problem import Outcome, Problem
from simcore.gpu.jobs import trials_of
from simcore.gpu.settings import GpuCluster
from simcore.gpu.whole.engine import Course, run
from simcore.gpu.whole.world import Jobs, new_world, rule_of, widths
from simcore.inputs import limits
from simcore.inputs.errors import InputError
from simcore.kernel.jit import NONE
from simcore.workload.table import Workload, is_rigid, team_column


def on_nodes(workload: Workload, cluster: GpuCluster) -> Workload:
    """Narrow each job to the GPUs that it can use: one node's for an elastic job, and one for each trial."""
    trials = trials_of(workload)
    if trials.sum() > limits.JOBS:
        raise InputError(f"the jobs have more than {limits.JOBS:,} trials in all, the limit")
    width = widths(workload["max_gpus"], trials, is_rigid(workload), cluster.gpus_per_node or limits.UNITS)
    if narrowed := int(((width < workload["max_gpus"]) & (trials == 0)).sum()):
        workload = workload.with_notice(f"elastic jobs run on one node, which narrows {narrowed:,} of them")
    if "model" in workload:  # trials scale linearly
        workload = workload.with_columns(model=np.where(trials > 0, -1, workload["model"]).astype(np.int32))
    return workload.with_columns(max_gpus=width)


def jobs_of(workload: Workload) -> Jobs:
    teams = team_column(workload)
    return Jobs(
        trials=trials_of(workload),
        is_rigid=is_rigid(workload),
        is_preemptible=workload.columns.get("preemptible", np.zeros(len(workload), bool)),
        team=workload.codes(teams),
        team_names=workload.labels.get(teams, ()),
        expected=workload["size"],
    )


def replay_whole(
    problem: Problem, jobs: Jobs, cluster: GpuCluster, policy: Any, playouts: bool, max_events: int
) -> tuple[Outcome, int]:
    """Replay the jobs. Return the outcome and the number of events; past `max_events`, the outcome is incomplete."""
    size, count = cluster.gpus_per_node or cluster.gpus, len(problem.jobs)
    capacity = np.minimum(size, np.arange(cluster.gpus, 0, -size))
    real = new_world(problem, policy, jobs, capacity)
    copy = new_world(problem, policy, jobs, capacity, is_playout=True) if playouts else real
    outcome = Outcome(np.empty(count), np.empty(count * playouts), real.wishes.history)
    rule = rule_of(policy, real.problem, cluster.lease_s)
    return outcome, run(rule, real, copy, outcome, Course(0, 0, NONE, max_events))
