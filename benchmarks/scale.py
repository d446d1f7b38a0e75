"""Reading and replaying a log of ten times RICC's size."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import batch_log, in_new_process, table

_REPLAY = (
    'import simcore\nsimcore.evaluate(simcore.read_workload(sys.argv[1]), {"nodes": 8192}, ["easy"], ["wait.avg"])'
)


def main() -> None:
    with gzip.open(batch_log("RICC"), "rt", encoding="latin-1") as log:
        jobs = pd.DataFrame(np.loadtxt(log, comments=";").astype(np.int64))
    rows, period = [], 2 * jobs[1].max()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "log.swf")
        for copies in range(1, 11):  # end to end, with time for the queue to drain
            jobs.add(np.eye(jobs.shape[1], dtype=int)[1] * period * (copies - 1)).to_csv(
                path, sep=" ", header=False, index=False, mode="a"
            )
            if copies in (1, 10):
                seconds, megabytes = min(in_new_process(_REPLAY, path) for _ in range(2 if copies == 1 else 1))
                rows.append([f"{copies * len(jobs):,}", f"{seconds:.1f} s", f"{megabytes:,.0f} MB"])
    table("RICC, once and ten times over: read and replayed under EASY", ["Jobs", "Time", "Peak memory"], rows)


if __name__ == "__main__":
    main()
