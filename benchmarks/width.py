"""What a wide search gives up, and how busy it keeps many workers."""

import tempfile
import time
import zlib
from pathlib import Path

import moocore
import numpy as np

from benchmarks.common import PHILLY, WFQ_OBJECTIVES, table
from benchmarks.engine import plan_for, search_into, trivial
from benchmarks.frontiers import AUTO, searched, trace_block
from search.evaluation.protocol import Result
from search.execution.launch import Launch
from search.frontier.coverage import REFERENCE_POINT

SEEDS = [0, 1, 2]
WORKERS = 256


def costs(trace: str, **changes: int) -> list[np.ndarray]:
    """For each seed."""
    trials = searched(trace_block(trace), AUTO, seeds=SEEDS, **changes)[0].query("status == 'ok'")
    return [np.log1p(own[WFQ_OBJECTIVES].to_numpy()) for _, own in trials.groupby("seed")]


def ratios(usual: list[np.ndarray], wide: list[np.ndarray]) -> np.ndarray:
    """Each wide search's hypervolume over the usual ones' median, on the scale of all that was found."""
    best = moocore.filter_dominated(np.concatenate([*usual, *wide]))
    volumes = [
        moocore.hypervolume((found - best.min(axis=0)) / np.ptp(best, axis=0), ref=REFERENCE_POINT)
        for found in (*usual, *wide)
    ]
    return np.array(volumes[len(usual) :]) / np.median(volumes[: len(usual)])


def quality() -> None:
    rows = []
    for trace in PHILLY:
        shares = ratios(costs(trace), costs(trace, budget=3072, parallelism=512))
        rows.append([trace, f"{np.median(shares):.2%}", f"{shares.min():.2%}"])
    table("3,072 evaluations, 512 at a time, against the default's 1,024", ["Trace", "Median seed", "Worst"], rows)


def busy() -> None:
    rows = []
    with Launch(executor="ray", workers=WORKERS).start() as executor:
        for parallelism in (2 * WORKERS, WORKERS, 2 * WORKERS):  # the first starts the workers
            with tempfile.TemporaryDirectory() as out:
                spans = Path(out, "spans")

                def sleeper(policy: str, spans: Path = spans) -> Result:
                    began = time.time()
                    time.sleep(np.random.default_rng(zlib.crc32(policy.encode())).uniform(2, 10))
                    with spans.open("a") as file:
                        file.write(f"{began} {time.time()}\n")
                    return trivial(policy)._replace(seconds=time.time() - began)

                plan = plan_for("auto", 3072 if rows else 1024, parallelism=parallelism)
                seconds = search_into(Path(out, "run"), executor, plan, sleeper)
                rows.append([parallelism, f"{np.diff(np.loadtxt(spans)).sum() / (WORKERS * seconds):.0%}"])
    table(f"{WORKERS} Ray workers, on evaluations of 2 to 10 s", ["parallelism", "Busy, first to last"], rows[1:])


def main() -> None:
    quality()
    busy()


if __name__ == "__main__":
    main()
