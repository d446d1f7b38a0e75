"""Wall times of whole commands, with the kernel cache cold and then warm."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.common import ROOT, batch_log, philly_files, table


def wall(cache: Path, *arguments: Any) -> float:
    began = time.perf_counter()
    environment = os.environ | {"SCHEDFRONT_CACHE": str(cache)}
    subprocess.run(
        [sys.executable, "-m", "search", *map(str, arguments)], env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - began


def main() -> None:
    log, curves = philly_files("0e4a51")
    settings = [f"workload.trace={log}", f"workload.curves={curves}", "workload.limit=2001", "budget=1024", "seeds=[0]"]
    settings += ["baselines=[fifo]", "searches={default: {}}"]
    search = ["run", ROOT / "experiments/quickstart.yaml", *(f"--set={setting}" for setting in settings)]
    commands = {
        "`simulate --policy wfq`, 0e4a51": ["simulate", log, "--curves", curves, "--gpus", 64, "--policy", "wfq"],
        "`simulate --policy easy`, KTH": ["simulate", batch_log("KTH"), "--policy", "easy"],
        "`simulate --policy bbsched`, KTH": ["simulate", batch_log("KTH"), "--policy", "bbsched"],
        "`run`, 1,024 evaluations on 0e4a51": search,
        "The same with `--executor threads`": [*search, "--executor", "threads"],
        "The same with `--executor ray`": [*search, "--executor", "ray"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        rows = [["`--help`", "", f"{min(wall(Path(scratch), '--help') for _ in range(5)):.2f} s"]]
        for number, (name, command) in enumerate(commands.items()):
            outs = [
                ["--out", Path(scratch, f"run{number}{again}")] if command[0] == "run" else [] for again in range(2)
            ]
            rows.append([name, *(f"{wall(Path(scratch, str(number)), *command, *out):.1f} s" for out in outs)])
    table("Whole commands", ["Command", "First time", "Afterwards"], rows)


if __name__ == "__main__":
    main()
