"""Evaluating a policy by replaying a scenario."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from search.evaluation.protocol import Result, attempt
from simcore.inputs.errors import WorkLimitError
from simcore.metrics.measures import Replay
from simcore.model.scenario import Scenario
from simcore.model.settings import PolicyLike


class ReplayEvaluator:
    def __init__(self, scenario: Scenario, metrics: Sequence[str], max_events: int) -> None:
        self._scenario, self._names, self._max_events = scenario, list(metrics), max_events
        self._metrics = [scenario.metric(name) for name in metrics]
        self._compiled: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_metrics": None, "_compiled": set()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._metrics = [self._scenario.metric(name) for name in self._names]

    def compile(self, policy: PolicyLike) -> None:
        """Load or compile the policy's kernel, by starting a replay that is allowed no events."""
        with suppress(Exception):  # the evaluation proper will meet any fault again, and report it
            parsed = self._scenario.policy(policy)
            if parsed.policy not in self._compiled:
                with suppress(WorkLimitError):
                    self._scenario.replay(parsed, self._metrics, max_events=0)
                self._compiled.add(parsed.policy)

    def __call__(self, policy: str) -> Result:
        self.compile(policy)  # first, so that it is not timed
        return attempt(partial(self._evaluate, policy))

    def _evaluate(self, policy: str) -> Result:
        scenario = self._replayed()
        try:
            replay = scenario.replay(scenario.policy(policy), self._metrics, self._max_events)
        except WorkLimitError:
            return Result(None, f"needed more than max_events ({self._max_events:,}) simulated events")
        return self._measure(scenario, replay)

    def _replayed(self) -> Scenario:
        return self._scenario

    def _measure(self, scenario: Scenario, replay: Replay) -> Result:
        values = tuple(scenario.measure(replay, metric) for metric in self._metrics)
        for name, value in zip(self._names, values):
            if not math.isfinite(value):
                return Result(None, f"{name} is not finite")
        return Result(values)
