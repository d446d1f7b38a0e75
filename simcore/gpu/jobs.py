"""How the `gpu` family takes a log's jobs: which may be stopped, what was guessed of them, and what is assumed."""

from collections.abc import Iterator

import numpy as np

from simcore.gpu.settings import GpuCluster
from simcore.inputs.errors import counted
from simcore.inputs.times import format_duration
from simcore.workload.table import ASSUMED, Workload, is_rigid


def trials_of(workload: Workload) -> np.ndarray:
    return workload["gpu_trials"].astype(np.int64) if "gpu_trials" in workload else np.zeros(len(workload), np.int64)


def can_be_stopped(workload: Workload) -> np.ndarray:
    """Mark the jobs that a policy may stop: all but the rigid ones that are not preemptible."""
    return ~is_rigid(workload) | workload.columns.get("preemptible", False)


def runnable(workload: Workload, cluster: GpuCluster) -> Workload:
    """Drop the rigid jobs that are wider than the cluster, and express every job's run and guess in GPU-seconds."""
    workload = cluster.in_its_units(workload).without_requests()
    if "size_estimate" not in workload and (workload["requested_time"] != workload["runtime"]).any():
        guessed = workload["requested_time"] / workload["runtime"]
        workload = workload.with_columns(size_estimate=workload["size"] * guessed)
    if not is_rigid(workload).any():
        return workload
    workload = workload.without(is_rigid(workload) & (workload["max_gpus"] > cluster.gpus), "larger than the cluster")
    rigid, size = is_rigid(workload), workload["size"]
    columns = {"size": np.where(rigid, workload["runtime"] * workload["max_gpus"], size)}
    if "size_estimate" in workload:
        columns["size_estimate"] = workload["size_estimate"] * (columns["size"] / size)
    if "model" in workload:
        columns["model"] = np.where(rigid, -1, workload["model"]).astype(np.int32)
    return workload.with_columns(**columns)


def assumptions(workload: Workload, cluster: GpuCluster, is_whole: bool) -> list[str]:
    """Say what a replay takes for granted of the jobs, their sizes and the GPUs."""
    parts = " and ".join(_kinds(workload, cluster)), _guesses(workload), _gpus(cluster, is_whole)
    return [ASSUMED + part for part in parts if part]


def _kinds(workload: Workload, cluster: GpuCluster) -> Iterator[str]:
    rigid, stoppable = is_rigid(workload), can_be_stopped(workload)
    cost = f"at a cost of {format_duration(cluster.restart_s)}" if cluster.restart_s else "at no cost"
    for marked, what in (
        (~stoppable, "rigid, and never resized or stopped"),
        (rigid & stoppable, f"rigid, but may be stopped and resumed {cost}"),
        (~rigid, f"elastic, and may be resized or stopped {cost}"),
    ):
        if marked.any():
            yield ("every job is " if marked.all() else counted(int(marked.sum()), "job[s] [is|are] ")) + what


def _guesses(workload: Workload) -> str:
    exact = int((workload.columns.get("size_estimate", workload["size"]) == workload["size"]).sum())
    if exact == len(workload):
        return "each job's length is known exactly, since the log has no guesses; real predictions would be worse"
    but = f"; {counted(exact, 'job[s] [has|have] no guess or an exact one')}" if exact > len(workload) / 100 else ""
    return f"the scheduler goes by each job's guessed length, and lets it run past its guess{but}"


def _gpus(cluster: GpuCluster, is_whole: bool) -> str:
    if not is_whole:
        return "GPUs can be shared in any fractions; the live scheduler gives whole ones, as whole_gpus: true does"
    if cluster.gpus_per_node and cluster.gpus_per_node < cluster.gpus:
        return f"each node has {counted(cluster.gpus_per_node, 'GPU[s]')}"
    return "all the GPUs are on one node; give gpus_per_node if they are not" * (cluster.gpus_per_node is None)
