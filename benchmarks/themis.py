"""Why our `themis` predicts better than the PCS paper's: how its authors' simulator differs, tried in turn."""

from itertools import product
from typing import NamedTuple

import numba
import numpy as np

import simcore
from benchmarks.common import GPUS, philly, table

LEASE = 600.0
JOB = np.dtype(
    [(name, "f8") for name in ("submit", "size", "left", "crowd", "span", "rate")] + [("width", "i8"), ("id", "i8")]
)


class Ways(NamedTuple):
    # Jobs are taken to scale perfectly, the crowd is averaged over events, and each grant is judged on the GPUs left.
    their_ranking: bool
    no_first_lease: bool  # a playout reallocates nothing until some job has ended


@numba.njit
def _allocate(jobs: np.ndarray, speedup: np.ndarray, now: float, gpus: int, ways: Ways) -> None:
    spare = gpus
    jobs["rate"][:] = 0
    while spare:
        best, worst = -1, -1.0
        for index in range(len(jobs)):
            job = jobs[index]
            if job.rate == 0:
                curve = speedup[-1 if ways.their_ranking else job.id]
                share = min(job.width, gpus / (max(job.crowd / job.span, 1.0) if job.span else len(jobs)))
                fair = curve[int(share)] + (share % 1) * (curve[int(share) + 1] - curve[int(share)])
                taken = now - job.submit + job.left / curve[min(job.width, spare if ways.their_ranking else gpus)]
                if taken * fair / job.size > worst + 1e-9:
                    best, worst = index, taken * fair / job.size
        if best < 0:
            return
        given = min(spare, jobs[best].width)
        jobs[best].rate, spare = speedup[jobs[best].id, given], spare - given


@numba.njit
def _advance(
    jobs: np.ndarray, now: float, horizon: float, lease: float, end: np.ndarray, ways: Ways
) -> tuple[np.ndarray, float]:
    step = min(horizon - now, lease) if len(jobs) else horizon - now
    for job in jobs:
        step = min(step, job.left / job.rate) if job.rate else step
    weight = 1.0 if ways.their_ranking else step
    for job in jobs:
        job.left -= job.rate * step
        job.crowd += weight * len(jobs)
        job.span += weight
        end[job.id] = now + step
    return jobs[jobs["left"] > 1e-6], min(now + step, horizon)


@numba.njit
def _replay(log: np.ndarray, speedup: np.ndarray, gpus: int, ways: Ways) -> tuple[np.ndarray, np.ndarray]:
    jobs, now, end, predicted = log[:0].copy(), 0.0, np.zeros(len(log)), np.zeros(len(log))
    for index in range(len(log) + 1):
        horizon = log[index].submit if index < len(log) else np.inf
        while now < horizon and (len(jobs) or index < len(log)):
            jobs, now = _advance(jobs, now, horizon, LEASE, end, ways)
            _allocate(jobs, speedup, now, gpus, ways)
        if index < len(log):
            jobs = np.concatenate((jobs, log[index : index + 1]))
            if ways.their_ranking:
                jobs[-1].crowd, jobs[-1].span = len(jobs), 1
            _allocate(jobs, speedup, now, gpus, ways)
            future, then, lease = jobs.copy(), now, np.inf if ways.no_first_lease else LEASE
            while len(future) and future[-1].id == index:
                future, then = _advance(future, then, np.inf, lease, end, ways)
                lease = LEASE
                _allocate(future, speedup, then, gpus, ways)
            predicted[index] = then
    return end, predicted


def main() -> None:
    workload, gpus = philly("0e4a51", None), GPUS["gpus"]
    log = np.zeros(len(workload), JOB)
    log["submit"], log["size"], log["left"] = workload["submit"], workload["size"], workload["size"]
    log["width"], log["id"] = np.minimum(workload["max_gpus"], gpus), np.arange(len(log))
    counts = np.arange(gpus + 2.0)
    speedup = np.vstack([np.array([workload.speedup(np.full(len(log), count)) for count in counts]).T, counts])
    ours = simcore.evaluate(workload, GPUS, ["afs", "themis"], ["jct.avg", "pred_error.avg", "pred_error.p99"])
    afs = ours["jct.avg"][0]
    rows = [["`themis`", ours["jct.avg"][1] / afs, ours["pred_error.avg"][1], ours["pred_error.p99"][1]]]
    for ways in (Ways(*switches) for switches in product((False, True), repeat=2)):
        end, predicted = _replay(log, speedup, gpus, ways)
        error = 100 * abs(end - predicted) / (predicted - log["submit"])
        label = ", ".join(name for name, is_on in ways._asdict().items() if is_on) or "none"
        rows.append([label, (end - log["submit"]).mean() / afs, error.mean(), np.percentile(error, 99)])
    heading = ["With", "jct.avg over AFS's", "pred_error.avg", "pred_error.p99"]
    table(
        "All of 0e4a51; the paper has 1.324, 48.0 and 212",
        heading,
        [[name, f"{a:.3f}", f"{b:.1f}", f"{c:.0f}"] for name, a, b, c in rows],
    )


if __name__ == "__main__":
    main()
