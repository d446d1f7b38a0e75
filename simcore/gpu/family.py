"""The `gpu` family: its entry in the registry, its metrics, its policies in words, and how it plays snapshots."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simcore.gpu.jobs import can_be_stopped
from simcore.gpu.settings import Afs, Easy, FairShare, Fifo, GpuCluster, Las, Srsf, Themis, Wfq
from simcore.inputs.errors import counted
from simcore.inputs.times import format_duration
from simcore.metrics.measures import COMMON, Quantity, Replay, Scope, jct, per_job, share_of_run
from simcore.model.enforcing import ClusterState, GpuAssignment
from simcore.model.family import Correction, Family, Simulator, Snapshots, Starter, by_name
from simcore.model.own_policy import OwnPolicy
from simcore.model.scenario import Scenario
from simcore.model.settings import ClusterLike, PolicyLike
from simcore.workload.readers.sheet import Sheet, column_key
from simcore.workload.readers.snapshot import is_blank
from simcore.workload.summary import size_for_load
from simcore.workload.table import Workload, is_rigid, team_column


def _pred_error(replay: Replay) -> np.ndarray:
    predicted = replay.extra["predicted_end"]
    promised = predicted - replay.workload["submit"]
    return np.divide(100 * np.abs(replay.end - predicted), promised, out=np.zeros(len(promised)), where=promised > 0)


def _ranges(replay: Replay) -> np.ndarray:
    from simcore.gpu.predictions import predicted_ranges  # imports Numba

    return predicted_ranges(replay)


def _in_range(replay: Replay, scope: Scope) -> float:
    from simcore.metrics.ranges import is_within

    return float(is_within(replay.end, _ranges(replay))[scope.jobs].mean())


def _job_table(replay: Replay) -> dict[str, Any]:
    columns = {name: replay.workload[name] for name in ("job_id", "submit")}
    columns |= {"start": replay.start, "end": replay.end}
    if not len(replay.extra["predicted_end"]):
        return columns
    columns["predicted_end"] = replay.extra["predicted_end"]
    if "size_estimate" in replay.workload or is_rigid(replay.workload).any():
        columns |= dict(zip(("predicted_low", "predicted_high"), _ranges(replay)))
    return columns


def _mean_jobs_present(submit: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return, for each job, the time-averaged number of jobs present between its submission and its end."""
    times = np.concatenate([submit, end])
    order = np.argsort(times, kind="stable")
    present = np.cumsum(np.where(order < len(submit), 1, -1))
    area = np.empty(len(times))
    area[order] = np.r_[0, np.cumsum(present[:-1] * np.diff(times[order]))]
    crowd = np.divide(area[len(submit) :] - area[: len(submit)], end - submit, np.ones(len(end)), where=end > submit)
    return np.maximum(crowd, 1)


def _time_on(replay: Replay, gpus: np.ndarray | int) -> np.ndarray:
    workload = replay.workload
    return workload["size"] / workload.speedup(np.minimum(workload["max_gpus"], gpus))


def _unfairness(replay: Replay) -> np.ndarray:
    fair = _time_on(replay, replay.cluster.gpus / _mean_jobs_present(replay.workload["submit"], replay.end))
    return np.maximum(0, jct(replay) / fair - 1)


QUANTITIES = {
    **COMMON,
    "pred_error": Quantity(
        "Prediction error: how far the end is from that predicted on arrival, as a share of the time predicted",
        "%",
        per_job(_pred_error),
        needs_playouts=True,
    ),
    "range_width": Quantity(
        "Width of the predicted range: from the earliest to the latest end that the job was told to expect on arrival",
        "s",
        per_job(lambda replay: np.diff(_ranges(replay), axis=0)[0]),
        needs_playouts=True,
    ),
    "in_range": share_of_run(
        "Ends within their range: the share of jobs that ended within their predicted range, which aims at 90%",
        _in_range,
        by_job=True,
        needs_playouts=True,
    ),
    "unfairness": Quantity(
        "Unfairness: how much longer the job took than on an equal share of the cluster; 0 if no longer",
        "",
        per_job(_unfairness),
    ),
    "slowdown": Quantity(
        "Slowdown: completion time over the job's time alone on the cluster",
        "",
        per_job(lambda replay: jct(replay) / _time_on(replay, replay.cluster.gpus)),
    ),
    "preemptions": Quantity(
        "Preemptions: times the job lost all its GPUs",
        "",
        per_job(lambda replay: replay.extra["preemptions"]),
        log_scale=False,
    ),
}


_DESCRIPTIONS = {
    "fifo": "Serve jobs in the order they arrive.",
    "easy": "Serve jobs in the order they arrive, but let others start early if they will not delay the first.",
    "las": "Serve first the jobs that have had the least GPU time so far.",
    "srsf": "Serve first the jobs with the least work left.",
    "themis": "Serve first the jobs that have been treated least fairly.",
    "fair_share": "Share the GPUs equally among the jobs.",
    "afs": "Give each GPU to the job that gains most by it.",
}


def _percent(share: float) -> str:
    return "under 1%" if share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def in_words(policy: Any) -> list[str]:
    if isinstance(policy, OwnPolicy):
        return policy.in_words()
    if not isinstance(policy, Wfq):
        return [_DESCRIPTIONS[policy.policy]]
    sentences = [_DESCRIPTIONS["fifo"]]
    if policy.thresholds:
        sizes = [*(f"sizes up to {format_duration(border)}" for border in policy.thresholds), "larger jobs"]
        shares = [weight / sum(policy.weights) for weight in policy.weights]
        queues = [f"{_percent(share)} for {size}" for size, share in zip(sizes, shares)]
        sentences = [
            f"Sort jobs into {len(queues)} queues by size (GPUs times run time), each served in order of arrival.",
            f"When all queues are busy, share out the GPUs: {', '.join(queues)}.",
        ]
    if policy.teams:
        total = sum(policy.weights) + sum(team.weight for team in policy.teams.values())
        queues = [
            f"{name}, {_percent(team.weight / total)}" + f" and at least {team.min_share:.0%}" * (team.min_share > 0)
            for name, team in policy.teams.items()
        ]
        sentences = [
            f"Give {counted(len(queues), 'team[s] [a queue|a queue each]')}, served in order of arrival.",
            f"When all are busy, their shares of the GPUs are: {'; '.join(queues)}. Other jobs share the rest.",
            *sentences[:1] * bool(policy.thresholds),
        ]
    if policy.backfill_depth:
        sentences.append(
            f"While GPUs are kept for a wide job, look {counted(policy.backfill_depth, 'job[s]')} deep into each queue "
            "for others that can start without delaying it."
        )
    if policy.min_efficiency >= 0.005:
        sentences.append(
            f"While others wait, give a job more GPUs only if it stays at least {policy.min_efficiency:.0%} efficient."
        )
    return sentences


def _columns(sheet: Sheet, mapping: dict[str, str]) -> dict[str, str]:
    remaining, size = (column_key(mapping.get(name, name)) for name in ("remaining", "size"))
    if remaining not in sheet or size not in sheet:
        return mapping
    sheet.cells[remaining] = sheet[remaining].mask(is_blank(sheet[remaining]), sheet[size])
    return mapping | {"size": remaining, "size_estimate": size}


def _play(
    jobs: Workload, started: np.ndarray, now: float, cluster: ClusterLike, policy: PolicyLike
) -> tuple[np.ndarray, np.ndarray]:
    """Replay the jobs as if all arrived now, in order. Under WFQ, a job's whole size still decides its queue."""
    scenario = Scenario(jobs.with_columns(submit=np.full(len(jobs), now)), cluster)
    parsed = scenario.policy(policy)
    if parsed.policy != "wfq":
        scenario = scenario.with_jobs(scenario.workload.with_columns(size_estimate=jobs["size"]))
    replay = scenario.replay(parsed, [])
    return replay.start, replay.end


SNAPSHOTS = Snapshots(_columns, _play)


def _simulator(workload: Workload, cluster: GpuCluster) -> Simulator:
    from simcore.gpu.simulator import GpuSimulator  # imports Numba

    return GpuSimulator(workload, cluster)


def _decide(policy: Any, standing: ClusterState) -> GpuAssignment:
    from simcore.gpu.whole.live import WholeDecision

    return WholeDecision(policy, standing)


def _guess_cluster(workload: Workload) -> tuple[dict[str, Any], str] | None:
    if workload.capacity is not None or "elastic" not in workload:
        return None
    size, comment = size_for_load(GpuCluster(gpus=1).in_its_units(workload))
    return {"gpus": size}, comment


_USUAL_NODE, _USUAL_RESTART = 8, 30


def _completed_cluster(workload: Workload, cluster: dict[str, Any]) -> tuple[dict[str, Any], str] | None:
    """Turn a bare number of GPUs into the cluster that the live scheduler would run. PCS's traces keep their own."""
    if cluster.keys() != {"gpus"} or workload.format == "pcs":
        return None
    per_node, source = _USUAL_NODE, "is ASSUMED"
    if "gpus" in workload:
        per_node, source = int(np.ceil(workload["gpus"] / workload["nodes"]).max()), "is the most that a job had on one"
    completed = cluster | {"whole_gpus": True, "gpus_per_node": max(min(per_node, cluster["gpus"]), 1)}
    if not can_be_stopped(workload).any():
        return completed, f"gpus_per_node {source}"
    return completed | {"restart_s": _USUAL_RESTART}, f"gpus_per_node {source}; restart_s is ASSUMED"


def _starter(workload: Workload, has_site_file: bool, has_current: bool) -> Starter:
    if not is_rigid(workload).any() and (workload.format == "pcs" or "size_estimate" not in workload):
        return Starter()
    comments = ("The log has teams. To search the teams' shares instead of queues by size, use space: wfq-teams.",)
    return Starter(
        baselines=("fifo", "easy", "las") if is_rigid(workload).any() else (),
        comments=comments * (len(workload.labels.get(team_column(workload), ())) > 1),
        objectives=("jct.avg", "range_width.avg"),
        metrics=("in_range", "wait.max"),
    )


def _gave_run_times(log: Mapping[str, Any], cluster: Mapping[str, Any]) -> bool:
    """Tell whether a stored run's log gave run times. A column that was derived from others is listed after them."""
    return log["format"] != "synthetic" and log["columns"].index("runtime") < log["columns"].index("size")


FAMILY = Family(
    name="gpu",
    cluster=GpuCluster,
    policies=by_name(Wfq, Fifo, Easy, Las, Srsf, Themis, FairShare, Afs, OwnPolicy),
    quantities=QUANTITIES,
    simulator=_simulator,
    objectives=("jct.avg", "pred_error.avg"),
    baselines={name: {"policy": name} for name in ("fifo", "srsf", "afs")},
    summary=(
        *("jct.avg", "jct.p50", "jct.p99", "jct.max", "wait.avg", "wait.max", "pred_error.avg", "pred_error.p99"),
        *("range_width.avg", "in_range", "slowdown.avg", "unfairness.avg", "preemptions.avg"),
    ),
    size_column="size",
    felt_as="jct",
    in_words=in_words,
    always_predicts=True,
    sized_by_log=True,
    snapshots=SNAPSHOTS,
    guess_cluster=_guess_cluster,
    completed_cluster=_completed_cluster,
    starter=_starter,
    job_table=_job_table,
    decide=_decide,
    corrections=(
        Correction(
            "jobs that a log gives as run times have become rigid, and their requested times are used as guesses",
            touches_log=_gave_run_times,
        ),
        Correction(
            "predictions on whole GPUs have come to correct each guess from the same user's earlier jobs",
            touches_log=lambda log, cluster: "size_estimate" in log["columns"] and bool(cluster.get("whole_gpus")),
        ),
    ),
)
