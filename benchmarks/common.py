"""What the benchmarks share: the public data, a clock and a table."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import simcore

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("SCHEDFRONT_DATA", ROOT.parent / "shared" / "data")).resolve()
PHILLY = ("0e4a51", "2869ce", "6214e9", "6c71a0", "7f04ca", "b436b2", "e13805", "ee9e8c")
GPUS = {"gpus": 64}
THETA_CLUSTER = {"nodes": 4360, "bb_gb": 1_260_000}
WFQ_OBJECTIVES = ["jct.avg", "pred_error.avg"]


def need(path: Path) -> Path:
    if not path.exists():
        sys.exit(f"{path} is missing; docs/performance.md says what the benchmarks need")
    return path


def philly_files(trace: str) -> tuple[Path, Path]:
    return need(DATA / f"gpu/philly-{trace}.csv"), need(DATA / "gpu/speedup-curves.csv")


def philly(trace: str, limit: int | None = 2001) -> simcore.Workload:
    log, curves = philly_files(trace)
    return simcore.read_workload(log, curves=curves, limit=limit)


def published(trace: str = "") -> list[dict[str, Any]]:
    """The PCS authors' frontier points for one trace, or for all."""
    lines = need(DATA / "gpu/published-frontiers.jsonl").read_text().splitlines()
    return [point for point in map(json.loads, lines) if trace in point["trace"]]


def batch_log(name: str) -> Path:
    return next(iter(sorted((DATA / "batch").glob(f"{name}*.swf.gz"))), None) or need(DATA / f"batch/{name}.swf.gz")


def theta(scenario: str) -> simcore.Workload:
    return simcore.build_workload({"trace": str(batch_log("theta_2022")), "burst_buffer": scenario}, THETA_CLUSTER)


def cpu_seconds(work: Callable[..., Any], *arguments: Any, repeats: int = 3) -> float:
    """The least CPU time of several calls. With two or more, compiling does not count."""
    times = []
    for _ in range(repeats):
        began = time.thread_time()
        work(*arguments)
        times.append(time.thread_time() - began)
    return min(times)


def in_new_process(script: str, *arguments: Any) -> tuple[float, float]:
    """The wall time of a script, imports included, and its peak memory in MB (on Linux)."""
    peak = "print([line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')][0])"
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", f"import sys\n{script}\n{peak}", *map(str, arguments)])
    return time.perf_counter() - began, int(output) / 1024


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(values))))


def table(title: str, heading: list[str], rows: list[list[Any]]) -> None:
    """Print a Markdown table."""
    print(f"\n{title}\n")
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
