"""Whether gains hold: paired intervals over blocks of the held-out period, and the noise floor."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from search.evaluation.periods import BLOCK_COUNTS
from search.frontier.objectives import MetricInfo
from simcore.inputs.durations import format_duration

CONFIDENCE = 0.95
SHORTEST_BLOCK = 86400.0  # seconds, so that a block spans the daily cycle
FEWEST_JOBS = 20  # in a block
MOST_CORRELATION = 0.5  # between neighbouring blocks


@dataclass(frozen=True)
class Comparison:
    """A policy against a baseline in one metric, on the held-out jobs."""

    value: float
    baseline: float
    interval: tuple[float, float] | None = None  # of the mean difference over blocks
    why_not: str = ""

    def verdict(self, metric: MetricInfo) -> str:
        if self.interval is None:
            return "no interval"
        sign = 1 if metric.more_is_better else -1
        low, high = sorted(sign * end for end in self.interval)
        overall = sign * (self.value - self.baseline)
        if low > 1e-9 and overall > 0:
            return "better"
        return "worse" if high < -1e-9 and overall < 0 else "no reliable difference"


def rows_of(validation: pd.DataFrame, policy: str, check: str) -> pd.DataFrame:
    return validation[(validation["policy"] == policy) & (validation["check"] == check)]


def paired_interval(differences: np.ndarray, tests: int) -> tuple[float, float]:
    """Student's interval for the mean, widened by Bonferroni's rule so that `tests` of them hold together."""
    count = len(differences)
    half = stdtrit(count - 1, 1 - (1 - CONFIDENCE) / (2 * tests)) * differences.std(ddof=1) / np.sqrt(count)
    return float(differences.mean() - half), float(differences.mean() + half)


def _correlation(series: np.ndarray) -> float:
    centred = series - series.mean()
    return float(centred[1:] @ centred[:-1] / (centred @ centred)) if centred.any() else 0.0


def compare(
    validation: pd.DataFrame, policy: str, baseline: str, metric: str, held_out: dict[str, float], tests: int
) -> Comparison | None:
    """None if either policy has not been validated.

    The most blocks are used that are long enough to be nearly independent: each must outlast a day and 95% of
    jobs' completion times, and neighbouring blocks' differences must not be strongly correlated.
    """
    ours, theirs = (rows_of(validation, which, "holdout") for which in (policy, baseline))
    if ours.empty or theirs.empty:
        return None
    values = float(ours[metric].iloc[0]), float(theirs[metric].iloc[0])
    needed = max(SHORTEST_BLOCK, ours["settling_s"].iloc[0], theirs["settling_s"].iloc[0])
    blocks = [rows_of(validation, which, "blocks") for which in (policy, baseline)]
    why_not = ""
    for count in BLOCK_COUNTS:
        first, second = (rows.loc[rows["level"] == count, metric].to_numpy() for rows in blocks)
        if held_out["jobs"] < count * FEWEST_JOBS:
            why_not = f"there are too few held-out jobs for {count} blocks of {FEWEST_JOBS}"
        elif not (len(first) == len(second) == count and np.isfinite(first - second).all()):
            why_not = "the metric could not be measured in every block"
        elif held_out["span"] / count < needed:
            why_not = (
                f"the held-out period is too short for {count} nearly independent blocks of {format_duration(needed)}"
            )
        elif _correlation(first - second) > MOST_CORRELATION:
            why_not = f"even {count} blocks are too correlated with their neighbours"
        else:
            return Comparison(*values, paired_interval(first - second, tests))
    return Comparison(*values, why_not=why_not)


def noise(validation: pd.DataFrame, policy: str, metric: str) -> float:
    """Half the range of the metric over replays with jittered arrivals, as a share of its mean."""
    values = rows_of(validation, policy, "jitter")[metric].to_numpy()
    if len(values) == 0:
        return float("nan")
    return float(np.ptp(values) / 2 / values.mean()) if abs(values.mean()) > 1e-9 else 0.0
