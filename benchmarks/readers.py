"""Whether each reader's time and memory grow no faster than its file."""

import tempfile
from pathlib import Path

from benchmarks.common import in_new_process, table
from tests.simcore.workload.formats import WRITERS, some_jobs

SIZES = (100, 100_000, 1_000_000)  # the first shows what starting costs
NAMES = ("sacct", "sacct json", "records", "jobcomp", "pbs", "sge", "lsf, short")
SCRIPT = "import simcore; assert len(simcore.read_workload(sys.argv[1])) == int(sys.argv[2])"


def main() -> None:
    rows, jobs = [], some_jobs(SIZES[-1])
    with tempfile.TemporaryDirectory() as folder:
        for name in NAMES:
            path, costs = Path(folder, "log"), []
            for size in SIZES:
                with path.open("w") as file:
                    file.writelines(WRITERS[name](jobs[at : min(at + 50_000, size)]) for at in range(0, size, 50_000))
                costs.append(in_new_process(SCRIPT, path, size))
            (start, small, large), size = costs, f"{path.stat().st_size / 2**20:,.0f} MB"
            growth = (f"{(large[k] - start[k]) / (small[k] - start[k]):.1f}x" for k in (0, 1))
            rows.append([name, size, f"{large[0]:.0f} s", f"{large[1]:,.0f} MB", *growth])
    table("A million jobs, and against a tenth as many", ["Format", "File", "Time", "Peak", "Time", "Memory"], rows)


if __name__ == "__main__":
    main()
