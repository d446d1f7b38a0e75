"""Two ways to run the same jobs, side by side: each difference with its noise, and whose waits it moves."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtrit

from search.driver.events import Failed, Listener
from search.evaluation.protocol import FIDELITY, Result
from search.evaluation.shaken import BLOCKS, ShakenEvaluator, request
from search.execution.dispatcher import Dispatcher
from search.frontier.objectives import MetricInfo
from search.studies.intervals import CONFIDENCE
from simcore.inputs.errors import InputError
from simcore.metrics.classes import GROUPINGS
from simcore.metrics.fidelity import Fidelity

FEWEST_JOBS = 5 * BLOCKS  # for an interval
MOST_SHAKES = 1_000
LONG_LOG = 20_000  # jobs, past which chance evens out and replays are dear

Replays = list[Result]  # of one policy: the log as it is, and then each shake


def usual_shakes(jobs: int) -> int:
    return 10 if jobs <= LONG_LOG else 3


class Replayer:
    """Has policies replayed, each under the same shakes, and remembers the results."""

    def __init__(self, evaluator: ShakenEvaluator, shakes: int, dispatcher: Dispatcher, tell: Listener) -> None:
        self._evaluator, self._shakes, self._dispatcher, self._tell = evaluator, shakes, dispatcher, tell
        self._known: dict[str, Replays] = {}

    def ask(self, policies: Iterable[str]) -> None:
        for policy in policies:
            if policy not in self._known:
                self._known[policy] = [Result(None)] * (1 + self._shakes)
                for shake in range(1 + self._shakes):
                    self._dispatcher.request(
                        self._evaluator, request(policy, shake), partial(self._keep, policy, shake)
                    )

    def _keep(self, policy: str, shake: int, result: Result) -> None:
        self._known[policy][shake] = result
        if result.traceback is not None:
            self._tell(Failed("a shaken replay", policy, result))

    def tried(self, policy: str) -> Replays:
        self.ask([policy])
        self._dispatcher.drain()
        return self._known[policy]

    def needed(self, policy: str, label: str) -> Replays:
        for result in self.tried(policy):
            if result.values is None:
                raise InputError(f"{label}: {result.error}")
        return self._known[policy]


def values_of(replays: Replays, group: Any = None) -> np.ndarray:
    """A row for each replay."""
    return np.array([(one.groups or {})[group] if group else one.values for one in replays], float)


def differences(before: Replays, after: Replays, metrics: Sequence[MetricInfo], jobs: int) -> dict[str, dict[str, Any]]:
    """For each metric, its means over the replays, their relative `change`, and what that is worth.

    The change varies by chance, seen in the shakes, and with the jobs, seen by leaving out each block of them in turn
    (the jackknife). `interval` holds the change that such jobs would show in the long run. `expected` holds the change
    in one more period of this length, and is wider.
    """
    groups = [None, *(("without", block) for block in range(BLOCKS))]
    old, new = (np.array([values_of(side, group) for group in groups]) for side in (before, after))
    return {metric.name: _difference(old[..., k], new[..., k], metric, jobs) for k, metric in enumerate(metrics)}


def _difference(old: np.ndarray, new: np.ndarray, metric: MetricInfo, jobs: int) -> dict[str, Any]:
    """Rows are all the jobs and then those left by each block; columns are replays."""
    before, after, count = float(old[0].mean()), float(new[0].mean()), old.shape[1]
    found: dict[str, Any] = {"before": before, "after": after, "change": after / before - 1 if before else None}
    found["unit"] = metric.unit
    floor = 1.0 if metric.unit == "s" else 1e-3  # so that a ratio to 0 is large, and not infinite

    def log_ratio(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(new, floor) / np.maximum(old, floor))

    centre, *left_out = log_ratio(old.mean(axis=1), new.mean(axis=1))
    by_chance = float(log_ratio(old[0], new[0]).var(ddof=1)) if count > 1 else 0.0
    by_jobs = (BLOCKS - 1) * float(np.var(left_out))
    found |= {"noise": by_chance**0.5, "interval": None, "expected": None, "verdict": "too few jobs"}
    if jobs < FEWEST_JOBS or not np.isfinite(by_jobs + by_chance):
        return found

    def about(variance: float) -> list[float]:
        half = stdtrit(BLOCKS - 1, (1 + CONFIDENCE) / 2) * variance**0.5
        return np.expm1([centre - half, centre + half]).tolist()

    low, high = interval = about(by_jobs + by_chance / count)
    verdict = "within the noise" if low < -1e-9 or high > 1e-9 else "no change"
    if low > 1e-9 or high < -1e-9:
        verdict = "better" if (low > 0) == metric.more_is_better else "worse"
    return found | {"interval": interval, "expected": about(2 * by_jobs + by_chance), "verdict": verdict}


def widened(found: dict[str, Any], before: float, after: float) -> dict[str, Any]:
    """With an `expected` range that also holds if the next period is like an earlier one, which had these values.

    A few hours of jobs do not show how much a gain varies with the load.
    """
    if not (found["expected"] and min(before, after) > 0):
        return found
    low, high = np.log1p(found["expected"])
    earlier, half = np.log(after / before), (high - low) / 2
    return found | {"expected": np.expm1([min(low, earlier - half), max(high, earlier + half)]).tolist()}


def who_pays(before: Replays, after: Replays) -> list[dict[str, Any]]:
    """Each group's mean wait. `noise` is the standard error of the difference over the shakes, in seconds."""
    rows = []
    for by, label in (key for key in before[0].groups or {} if key[0] in GROUPINGS):
        (jobs, old), (_, new) = (values_of(side, (by, label)).T for side in (before, after))
        noise = (new - old).std(ddof=1) / len(old) ** 0.5 if len(old) > 1 else 0.0
        waits = {"before": float(old.mean()), "after": float(new.mean()), "noise": float(noise)}
        rows.append({"by": by, "group": label, "jobs": int(jobs[0]), **waits})
    return rows


def has_moved(row: Mapping[str, Any]) -> bool:
    """Whether a group's mean differs by more than its noise, where that is known, and by enough to be felt."""
    return abs(row["after"] - row["before"]) > max(2 * row.get("noise", 0.0), 0.01 * row["before"], 1.0)


def worst_hit(rows: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Of each kind of group, the one whose mean wait rises most, if any rises beyond its noise; the worst first."""
    hit = [row for row in rows if row["after"] > row["before"] and has_moved(row)]
    worst: dict[str, Mapping[str, Any]] = {}
    for row in sorted(hit, key=lambda row: row["before"] - row["after"]):
        worst.setdefault(row["by"], row)
    return list(worst.values())


def mean_fidelity(replays: Replays) -> Fidelity:
    """Recorded waits beside the mean of the replayed, and the `deviation` of the replays' mean waits."""
    tables: list[Any] = [(one.groups or {})[FIDELITY] for one in replays]
    replayed = [{row["group"]: row["replayed"] for row in table} for table in tables]

    def mean(group: str, measure: str) -> float:
        return float(np.mean([one[group][measure] for one in replayed if group in one]))

    rows = [row | {"replayed": {name: mean(row["group"], name) for name in row["replayed"]}} for row in tables[0]]
    for row in rows:
        row["deviation"] = float(np.std([one[row["group"]]["avg"] for one in replayed if row["group"] in one]))
    return rows
