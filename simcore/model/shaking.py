"""Replays whose arrivals are moved by a few seconds, which show how much of a result is chance."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from simcore.metrics.measures import Metric
from simcore.model.scenario import Scenario
from simcore.model.settings import Policy
from simcore.workload.transforms import SHAKE_SECONDS, with_jitter


def shaken(scenario: Scenario, seed: int) -> Scenario:
    return scenario.with_jobs(with_jitter(scenario.workload, SHAKE_SECONDS, np.random.default_rng(seed)))


def shaken_values(
    scenario: Scenario, policies: Sequence[Policy], metrics: Sequence[Metric], count: int
) -> list[pd.DataFrame]:
    """For each policy, a row for each of `count` shakes and a column for each metric."""
    rows: list[list[list[float]]] = [[] for _ in policies]
    for one in (shaken(scenario, seed) for seed in range(count)):
        for own, policy in zip(rows, policies):
            replay = one.replay(policy, metrics)
            own.append([one.measure(replay, metric) for metric in metrics])
    return [pd.DataFrame(own, columns=[metric.name for metric in metrics]) for own in rows]
