"""The work that travels to a worker: a policy in, metric values out."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from simcore.errors import WorkLimitError
from simcore.metrics import Replay
from simcore.replay import Bench


class Result(NamedTuple):
    values: Any  # None if the evaluation failed
    error: str | None
    seconds: float


class Evaluator:
    """Pure: the same policy gives the same values on any worker, so work may safely be done twice."""

    def __init__(self, bench: Bench, metrics: Sequence[str], max_events: int) -> None:
        self._bench, self._names, self._max_events = bench, list(metrics), max_events
        self._metrics = [bench.metric(name) for name in metrics]
        self._compiled: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        bench = self._bench
        local: dict[str, Any] = {
            "_bench": (bench.workload, bench.cluster, bench.classes),
            "_metrics": None,
            "_compiled": set(),
        }
        return self.__dict__ | local

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _bench=Bench(*state["_bench"]))
        self._metrics = [self._bench.metric(name) for name in self._names]

    def compile(self, policy: Any) -> None:
        """Load or compile the policy's kernel, by starting a replay that is allowed no events."""
        parsed = self._bench.policy(policy)
        if parsed.policy not in self._compiled:
            with suppress(WorkLimitError):
                self._bench.replay(parsed, self._metrics, max_events=0)
            self._compiled.add(parsed.policy)

    def __call__(self, policy: str | Mapping[str, Any]) -> Result:
        began = time.perf_counter()
        try:
            parsed = self._bench.policy(policy)
            if parsed.policy not in self._compiled:
                self.compile(parsed)
                began = time.perf_counter()
            values, error = self._measure(self._bench.replay(parsed, self._metrics, self._max_events)), None
        except WorkLimitError:
            values, error = None, f"needed more than max_events ({self._max_events:,}) simulated events"
        except (ValueError, ArithmeticError) as fault:
            values, error = None, str(fault)
        return Result(values, error, time.perf_counter() - began)

    def _measure(self, replay: Replay) -> Any:
        values = tuple(self._bench.measure(replay, metric) for metric in self._metrics)
        for name, value in zip(self._names, values):
            if not math.isfinite(value):
                raise ValueError(f"{name} is not finite")
        return values
