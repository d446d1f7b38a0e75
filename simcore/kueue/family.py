"""The `kueue` family: its entry in the registry, and its metrics."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from simcore.inputs.times import HOUR
from simcore.kueue.collecting import collect
from simcore.kueue.explain.terms import TERMS
from simcore.kueue.patch.assemble import kueue_patch
from simcore.kueue.patch.proposals import is_manifest_file, read_manifest_file, towards
from simcore.kueue.patch.undoing import undo_new_queues
from simcore.kueue.reading.folder import is_kueue_folder
from simcore.kueue.reading.read import read_folder
from simcore.kueue.settings.buying import QuotaMarket, altered
from simcore.kueue.settings.dials import Dials
from simcore.kueue.settings.policy import KueueCluster, KueuePolicy
from simcore.metrics.measures import COMMON, Quantity, Replay, Scope, mean_in_use, per_job, share_of_run, wait
from simcore.metrics.queued import QUEUED
from simcore.model.family import Configuration, Family, Folders, Present, Simulator, Starter
from simcore.workload.table import Workload


def _gpu_hours(seconds: str) -> Callable[[Replay, Scope], np.ndarray]:
    return per_job(lambda replay: replay.extra[seconds] * replay.workload["gpus"] / HOUR)


def _gpu_utilization(replay: Replay, scope: Scope) -> float:
    return mean_in_use(replay, scope, replay.workload["gpus"]) / max(replay.extra["gpus"].item(), 1)


QUANTITIES = {
    **COMMON,
    "wait": Quantity("Wait: from a Workload's creation to its last admission", "s", per_job(wait)),
    "bounded_slowdown": QUEUED["bounded_slowdown"],
    "gpu_utilization": share_of_run(
        "GPU utilisation: the share of the GPU quota that was held by runs that were not preempted", _gpu_utilization
    ),
    "preemptions": Quantity(
        "Preemptions: times the Workload was evicted", "", per_job(lambda one: one.extra["evictions"]), log_scale=False
    ),
    "lost_gpu_hours": Quantity(
        "GPU-hours lost: those of the runs that preemption cut short", "", _gpu_hours("lost"), log_scale=False
    ),
    "borrowed_gpu_hours": Quantity(
        "GPU-hours borrowed: those beyond the nominal quota, shared among the Workloads that ran in the ClusterQueue",
        "",
        _gpu_hours("borrowed"),
        log_scale=False,
    ),
    "preemption_loops": Quantity(
        "Preemption loops: 1 for a Workload that was evicted just after admission five times in a row",
        "",
        per_job(lambda replay: replay.extra["has_looped"].astype(np.int64)),
        log_scale=False,
    ),
}


def job_table(replay: Replay) -> dict[str, Any]:
    jobs, extra = replay.workload, replay.extra
    return {
        **{"job_id": jobs["job_id"], "submit": jobs["submit"], "start": replay.start, "end": replay.end},
        **{"wait": wait(replay), "team": np.array(jobs.labels["team"], object)[jobs["team"]]},
        **{
            "cluster_queue": extra["queue_names"][extra["queue"]],
            "flavor": extra["flavor_names"][extra["flavor_slot"]],
        },
        **{"gpus": jobs["gpus"], "preemptions": extra["evictions"]},
    }


def _in_words(policy: KueuePolicy) -> list[str]:
    changed = [key for key in policy.to_dict() if key != "policy"]
    return [f"Kueue with changes to {' and '.join(changed)}." if changed else "Kueue with the cluster's own settings."]


def _simulator(workload: Workload, cluster: KueueCluster) -> Simulator:
    from simcore.kueue.simulator import KueueSimulator  # imports Numba

    return KueueSimulator(workload, cluster)


def _why(workload: Workload, job_id: str, with_names: bool) -> dict[str, Any]:
    from simcore.kueue.explain.why import why  # imports Numba

    return why(workload, job_id)


def _health(workload: Workload, progress: Callable[[int, int], None]) -> dict[str, Any]:
    from simcore.kueue.explain.health import health  # imports Numba

    return health(workload, progress)


def _present(path: Path, policy: KueuePolicy) -> Present:
    from simcore.kueue.present import KueuePresent  # imports Numba

    return KueuePresent(path, policy)


_TOTALS = ("preemptions.sum", "lost_gpu_hours.sum", "borrowed_gpu_hours.sum", "preemption_loops.sum")

FAMILY = Family(
    name="kueue",
    cluster=KueueCluster,
    policies={"kueue": KueuePolicy},
    quantities=QUANTITIES,
    simulator=_simulator,
    objectives=("wait.avg", "wait.p99"),
    baselines={"current": {"policy": "kueue"}},
    summary=("wait.avg", "wait.p50", "wait.p95", "wait.p99", "wait.max", "jct.avg", "gpu_utilization", *_TOTALS),
    size_column="max_gpus",
    in_words=_in_words,
    job_table=job_table,
    terms=TERMS,
    configuration=Configuration(
        format="kueue",
        recognises=is_manifest_file,
        read=read_manifest_file,
        write=lambda policy, current: kueue_patch(policy, current).lines,
        patch=kueue_patch,
        towards=towards,
        undo=undo_new_queues,
    ),
    folders=Folders(
        read=read_folder,
        policy="kueue",
        dials=Dials,
        present=_present,
        waits=None,
        shakes=10,
        why=_why,
        health=_health,
        recognises=is_kueue_folder,
        collect=collect,
    ),
    altered=altered,
    market=QuotaMarket,
    starter=lambda workload, has_site_file, has_current: Starter(
        guard="current", metrics=("lost_gpu_hours.sum",), limits=("preemption_loops.sum <= current",)
    ),
)
