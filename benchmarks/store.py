"""Opening a large run. Its rows are made up, and go through the real writer."""

import tempfile
from pathlib import Path

from benchmarks.common import in_new_process, table
from tests.search.made_up import made_up_run

_OPEN = "import search\nrun = search.open_run(sys.argv[1])\nrun.frontier(), run.coverage()"


def main() -> None:
    rows = []
    for budget in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as out:
            made_up_run(Path(out), budget=budget, seeds=10)
            seconds, megabytes = in_new_process(_OPEN, out)
            parts = list(Path(out, "evaluations").iterdir())
            size = sum(part.stat().st_size for part in parts) / 1e6
            rows.append([f"{10 * budget:,}", len(parts), f"{size:.0f} MB", f"{seconds:.1f} s", f"{megabytes:,.0f} MB"])
    table(
        "Opening a run for its frontier and coverage", ["Evaluations", "Files", "On disk", "Time", "Peak memory"], rows
    )


if __name__ == "__main__":
    main()
