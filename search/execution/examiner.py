"""The further replays that test a frontier: on held-out jobs, with jitter, at other loads, and by job size."""

import json
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from search.execution.evaluator import Evaluator, Result
from search.experiment.periods import BLOCK_COUNTS, block_edges
from simcore.classes import size_classes
from simcore.errors import WorkLimitError
from simcore.fidelity import fidelity
from simcore.metrics import Replay, jct
from simcore.replay import Bench
from simcore.workload.transforms import at_load, with_jitter

JITTER_SECONDS = 60.0


class Examiner(Evaluator):
    """Answers a request `[policy, check, level]` with rows of `(check, level, block, settling time, *values)`."""

    def __init__(self, whole: Bench, seen: int, metrics: Sequence[str], max_events: int) -> None:
        super().__init__(whole, metrics, max_events)
        self._seen = seen

    def __call__(self, request: Any) -> Result:
        policy, check, level = json.loads(request)
        began = time.perf_counter()
        try:
            rows = list(self._rows(policy, check, level))
        except WorkLimitError:
            rows = [(check.replace("blocks", "holdout"), level, -1, np.nan, *[np.nan] * len(self._names))]
        return Result(rows, None, time.perf_counter() - began)

    def _variant(self, check: str, level: float) -> Bench:
        whole = self._bench
        if check == "size":
            workload = whole.workload.take(slice(self._seen))
        elif check == "jitter":
            workload = with_jitter(whole.workload, JITTER_SECONDS, np.random.default_rng(int(level)))
        elif check == "load":
            workload = at_load(whole.workload, level, whole.cluster.capacity)
        else:
            return whole
        return whole.with_jobs(workload)

    def _rows(self, policy: str, check: str, level: float) -> Iterator[tuple[Any, ...]]:
        bench = self._variant(check, level)
        replay = bench.replay(bench.policy(policy), self._metrics, self._max_events)
        position, jobs = np.arange(len(bench.workload)), len(bench.workload)

        def row(check: str, level: float, block: int, among: np.ndarray) -> tuple[Any, ...]:
            settling = float(np.percentile(jct(replay)[among], 95)) if among.any() else np.nan
            return check, level, block, settling, *(bench.measure(replay, metric, among) for metric in self._metrics)

        if check == "size":
            for index, members in enumerate(size_classes(bench.workload, bench.family.size_column).values()):
                yield row(check, index, -1, members)
            return
        # The whole log is replayed and only the later jobs are scored, so that they meet the real backlog.
        yield row(check.replace("blocks", "holdout"), level, -1, position >= (self._seen if self._seen < jobs else 0))
        for count in BLOCK_COUNTS if check == "blocks" else ():
            for block, (first, end) in enumerate(pairwise(block_edges(self._seen, jobs, count))):
                yield row(check, count, block, (first <= position) & (position < end))


class FidelityCheck(Evaluator):
    """Answers a policy with its replayed waits beside the recorded ones."""

    def _measure(self, replay: Replay) -> Any:
        return fidelity(replay, self._bench.family.size_column)
