"""The further replays that test a frontier: on held-out jobs, with jitter, at other loads, and by job size."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from search.evaluation.gauge import Gauge, Measure
from search.evaluation.periods import BLOCK_COUNTS, block_edges
from search.evaluation.protocol import FIDELITY, Result, Values
from search.evaluation.replay import ReplayEvaluator
from simcore.metrics.classes import every_group, size_classes
from simcore.metrics.fidelity import fidelity
from simcore.metrics.measures import Replay, Scope, jct
from simcore.model.scenario import Scenario
from simcore.workload.transforms import at_load, with_jitter

JITTER_SECONDS = 60.0
_BUSIEST = 500  # groups of each kind


class Check(NamedTuple):
    # `blocks` is `holdout` with its blocks. Both, and `groups`, say how each group of jobs fares over the whole log.
    kind: Literal["size", "jitter", "holdout", "blocks", "load", "groups"]
    level: float = 0.0  # the seed of the jitter, or the load


class Validator(ReplayEvaluator):
    """Its first value is the 95th percentile of completion times. Groups are by level and block.

    Those under a grouping and a label have only their number of jobs and their mean of the family's `felt_as`.
    """

    def __init__(self, whole: Scenario, seen: int, check: Check, measures: Sequence[Measure], max_events: int) -> None:
        super().__init__(whole, measures, max_events)
        self._seen, self._check = seen, check

    def _replayed(self) -> Scenario:
        whole, (kind, level) = self._scenario, self._check
        if kind == "size":
            workload = whole.workload.take(slice(self._seen))
        elif kind == "jitter":
            workload = with_jitter(whole.workload, JITTER_SECONDS, np.random.default_rng(int(level)))
        elif kind == "load":
            workload = at_load(whole.workload, level, whole.cluster.capacity)
        else:
            return whole
        return whole.with_jobs(workload)

    @cached_property
    def _groups(self) -> dict[tuple[str, str], np.ndarray]:
        return every_group(self._scenario.workload, self._scenario.family.size_column, _BUSIEST)

    def _measure(self, gauge: Gauge, replay: Replay) -> Result:
        def values(among: np.ndarray, in_parts: bool = False) -> Values:
            settling = float(np.percentile(jct(replay)[among], 95)) if among.any() else np.nan
            return settling, *gauge.values(replay, among, in_parts)

        scenario = gauge.scenario
        jobs = len(scenario.workload)
        position, groups = np.arange(jobs), dict[Any, Values]()
        if self._check.kind in ("holdout", "blocks", "groups"):
            felt = scenario.family.quantities[scenario.family.felt_as].compute(replay, Scope())
            groups |= {key: (len(members), float(felt[members].mean())) for key, members in self._groups.items()}
        if self._check.kind == "size":
            classes = size_classes(scenario.workload, scenario.family.size_column).values()
            groups |= {(index, -1): values(members) for index, members in enumerate(classes)}
        for count in BLOCK_COUNTS if self._check.kind == "blocks" else ():
            for block, (first, end) in enumerate(pairwise(block_edges(self._seen, jobs, count))):
                groups[count, block] = values((first <= position) & (position < end))
        # The whole log is replayed and only the later jobs are scored, so that they meet the real backlog.
        return Result(values(position >= (self._seen if self._seen < jobs else 0), in_parts=True), groups=groups)


class FidelityCheck(ReplayEvaluator):
    """It has no values, and its one group is the table of recorded and replayed waits."""

    def _measure(self, gauge: Gauge, replay: Replay) -> Result:
        return Result((), groups={FIDELITY: fidelity(replay, gauge.scenario.family.size_column)})
