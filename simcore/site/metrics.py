"""What can be measured on a site's replay. A wait runs from when the job is eligible to the start of its last run."""

from typing import Any

import numpy as np

from simcore.metrics.measures import COMMON, Quantity, Replay, Scope, mean_in_use, per_job, share_of_run, wait
from simcore.metrics.queued import QUEUED


def _in_use(replay: Replay, scope: Scope, what: str) -> float:
    return mean_in_use(replay, scope, replay.extra[what]) / max(replay.extra["capacity"][int(what == "gpus")], 1)


QUANTITIES = {
    **COMMON,
    "wait": Quantity("Wait: from when the job is eligible to the start of its last run", "s", per_job(wait)),
    **QUEUED,
    "utilization": share_of_run(
        "Utilisation: the share of CPUs held by runs that finished",
        lambda replay, scope: _in_use(replay, scope, "cpus"),
    ),
    "gpu_utilization": share_of_run(
        "GPU utilisation: the share of GPUs held by runs that finished",
        lambda replay, scope: _in_use(replay, scope, "gpus"),
        columns=("gpus",),
    ),
    "preemptions": Quantity(
        "Preemptions: times the job was preempted, or lost a node",
        "",
        per_job(lambda replay: replay.extra["stops"]),
        log_scale=False,
    ),
    "lost_work": Quantity(
        "Lost work: CPU time of the runs that were cut short", "s", per_job(lambda replay: replay.extra["lost"])
    ),
}


def job_table(replay: Replay) -> dict[str, Any]:
    jobs = replay.workload

    def text(name: str) -> np.ndarray:
        return np.array([*jobs.labels.get(name, ()), ""], object)[jobs.codes(name)]

    return {
        **{name: jobs[name] for name in ("job_id", "submit")},
        **{"eligible": replay.extra["eligible"], "start": replay.start, "end": replay.end, "wait": wait(replay)},
        **{"user": text("user"), "account": text("group"), "partition": replay.extra["partition"], "qos": text("qos")},
    }
