"""Measuring replays: plain metrics, and limits that must hold in parts of the jobs."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from search.evaluation.protocol import Values
from search.frontier.constraints import Constraint, Groups, Periods
from simcore.inputs.counting import counted
from simcore.inputs.errors import InputError, WorkLimitError
from simcore.metrics.classes import grouped
from simcore.metrics.measures import Metric, Replay
from simcore.model.scenario import Scenario

_BEYOND = 1e9  # the ratio to a baseline of 0


class InParts(NamedTuple):
    """Its value is the tightest limit, or factor on the baseline, that enough of the parts meet."""

    constraint: Constraint
    baseline: str | None  # the policy


Measure: TypeAlias = str | InParts


def name_of(measure: Measure) -> str:
    return measure if isinstance(measure, str) else measure.constraint.column


class Gauge:
    """Measures replays of one scenario. A baseline is replayed once, when it is first needed."""

    def __init__(self, scenario: Scenario, measures: Sequence[Measure]) -> None:
        self.scenario, self._measures = scenario, list(measures)
        self.metrics = [scenario.metric(one if isinstance(one, str) else one.constraint.metric) for one in measures]
        self._baseline = cache(lambda policy: scenario.replay(scenario.policy(policy), self.metrics))
        self._references: dict[tuple[InParts, bytes], np.ndarray] = {}

    def replay(self, policy: str, max_events: int) -> Replay:
        try:
            return self.scenario.replay(self.scenario.policy(policy), self.metrics, max_events)
        except WorkLimitError:
            raise InputError(f"needed more than max_events ({max_events:,}) simulated events") from None

    def values(self, replay: Replay, among: np.ndarray | None = None, in_parts: bool = True) -> Values:
        """Over the jobs that `among` marks, or over all. Without `in_parts`, those values are NaN."""
        return tuple(
            self.scenario.measure(replay, metric, among)
            if isinstance(measure, str)
            else (self._tightest(replay, measure, metric, among) if in_parts else np.nan)
            for measure, metric in zip(self._measures, self.metrics)
        )

    def _tightest(self, replay: Replay, measure: InParts, metric: Metric, among: np.ndarray | None) -> float:
        constraint, parts = measure.constraint, measure.constraint.parts
        assert parts is not None

        def by_part(replay: Replay) -> np.ndarray:
            return np.array([self.scenario.measure(replay, metric, x) for x in members(self.scenario, parts, among)])

        values = by_part(replay)
        if measure.baseline is not None:
            if (key := (measure, b"" if among is None else among.tobytes())) not in self._references:
                self._references[key] = by_part(self._baseline(measure.baseline))
            values = _ratios(values - constraint.allowance, self._references[key], constraint.is_ceiling)
        # A part without a job of the metric's class has nothing to object to.
        values = np.sort(values[~np.isnan(values)])[:: -1 if constraint.is_ceiling else 1]
        excused = parts.number - parts.needed if isinstance(parts, Periods) else 0
        return float(values[min(excused, len(values) - 1)]) if len(values) else np.nan


def _ratios(values: np.ndarray, references: np.ndarray, is_ceiling: bool) -> np.ndarray:
    """Any multiple of 0 is 0, so a value is then within every limit or beyond every one."""
    of_zero = np.where(values > 0 if is_ceiling else values >= 0, _BEYOND, 0.0)
    return np.divide(values, references, out=of_zero, where=references != 0).clip(0, _BEYOND)


def members(scenario: Scenario, parts: Periods | Groups, among: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """A mask of the jobs of each part."""
    jobs = len(scenario.workload)
    positions = np.arange(jobs) if among is None else np.flatnonzero(among)
    if isinstance(parts, Periods):
        edges = np.linspace(0, len(positions), parts.number + 1).round().astype(int)
        found = np.split(positions, edges[1:-1])
    else:
        groups = grouped(scenario.workload.take(positions), parts.by, scenario.family.size_column).values()
        found = [positions[group] for group in groups if len(group) >= parts.fewest_jobs]
    for part in found:
        mask = np.zeros(jobs, bool)
        mask[part] = True
        yield mask


def check_parts(scenario: Scenario, constraint: Constraint) -> None:
    parts, jobs, quantity = constraint.parts, len(scenario.workload), scenario.metric(constraint.metric).quantity
    if isinstance(parts, Periods) and parts.number > jobs:
        raise InputError(f"the search sees {counted(jobs, 'job[s]')}, too few for {parts.number} periods")
    if isinstance(parts, Groups):
        if quantity.whole_run and not quantity.by_job:
            raise InputError(f"{constraint.metric} describes the whole cluster, so no {parts.by} has its own")
        if next(members(scenario, parts), None) is None:
            raise InputError(f"no {parts.by} has {parts.fewest_jobs:,} of the jobs that the search sees; ask for fewer")
