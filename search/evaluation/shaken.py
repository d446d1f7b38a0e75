"""Replays whose arrivals are shaken, measured so that two policies can be set side by side."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from search.evaluation.gauge import Gauge, Measure, members
from search.evaluation.protocol import FIDELITY, Result, Values, attempt
from search.frontier.constraints import Periods
from simcore.metrics.classes import every_group
from simcore.metrics.fidelity import fidelity
from simcore.metrics.measures import Replay, wait
from simcore.model.scenario import Scenario
from simcore.model.shaking import shaken

BLOCKS = 8


def request(policy: str, shake: int) -> str:
    """What a `ShakenEvaluator` is asked. Shake 0 is the log as it is."""
    return json.dumps([policy, shake])


class ShakenEvaluator:
    """Scores the jobs from `first` on. With `groups_from`, a result's groups hold:

    - under `("without", block)`, the values with one of `BLOCKS` shares of those jobs left out;
    - under `(grouping, label)`, the number and mean wait of a group's jobs, from that position on;
    - under `FIDELITY`, the scored jobs' recorded and replayed waits.
    """

    def __init__(
        self,
        scenario: Scenario,
        measures: Sequence[Measure],
        max_events: int,
        first: int = 0,
        groups_from: int | None = None,
    ) -> None:
        positions = np.arange(len(scenario.workload))
        self._scenario = scenario.with_jobs(scenario.workload.with_columns(position=positions))
        self._measures, self._max_events = list(measures), max_events
        self._first, self._groups_from = first, groups_from
        self._gauges: dict[int, Gauge] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_gauges": {}}

    def __call__(self, policy: str) -> Result:
        return attempt(partial(self._evaluate, *json.loads(policy)))

    def _evaluate(self, policy: str, shake: int) -> Result:
        if shake not in self._gauges:
            self._gauges[shake] = Gauge(shaken(self._scenario, shake - 1) if shake else self._scenario, self._measures)
        gauge = self._gauges[shake]
        replay = gauge.replay(policy, self._max_events)
        position = replay.workload["position"]
        scored = position >= self._first
        if self._groups_from is None:
            return Result(gauge.values(replay, scored))
        blocks = members(self._scenario, Periods(BLOCKS, BLOCKS), np.arange(len(position)) >= self._first)
        groups: dict[Any, Any] = {
            ("without", number): gauge.values(replay, scored & ~block[position], in_parts=False)
            for number, block in enumerate(blocks)
        }
        groups[FIDELITY] = fidelity(replay, gauge.scenario.family.size_column, scored)
        return Result(gauge.values(replay, scored), groups=groups | self._waits(replay, self._groups_from))

    def _waits(self, replay: Replay, first: int) -> dict[Any, Values]:
        waits = wait(replay)[np.argsort(replay.workload["position"])][first:]
        groups = every_group(self._scenario.workload.take(slice(first, None)), self._scenario.family.size_column)
        return {key: (len(jobs), float(waits[jobs].mean())) for key, jobs in groups.items()}
