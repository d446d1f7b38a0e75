"""Spaces of WFQ policies."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from search.spaces.base import Choice, Parameter, Range, Space, rounded
from simcore.inputs.errors import InputError
from simcore.workload.table import is_rigid, team_column

HEURISTIC_QUEUES = 16
RAW_QUEUES = 5
SHIFTS = 3
MOST_TEAMS = 15
_CAPS = {"min_efficiency": Range(0.0, 1.0), "relax_step": Range(0.01, 1.0)}
_BACKFILL = {"backfill_depth": Choice((0, 4, 32, 256))}


def _squared_variation(sizes: np.ndarray) -> np.ndarray:
    """Compute the squared coefficient of variation of each prefix of the sizes."""
    return np.arange(1, len(sizes) + 1) * np.cumsum(sizes * sizes) / np.cumsum(sizes) ** 2 - 1


def variation_thresholds(sizes: np.ndarray, most: float, queues: int = HEURISTIC_QUEUES) -> list[float]:
    """Walk up the sorted sizes, closing a queue just before the job that would lift its variation above `most`."""
    thresholds: list[float] = []
    while len(sizes) and len(thresholds) < queues - 1:
        over = _squared_variation(sizes) > most + 1e-12
        if not over.any():
            break
        thresholds.append(float(sizes[max(int(over.argmax()), 1) - 1]))
        sizes = sizes[sizes.searchsorted(thresholds[-1], side="right") :]
    return thresholds


@lru_cache(maxsize=4096)
def _short_number_between(low: float, high: float) -> float:
    for figures in range(4, 16):
        if low <= (candidate := float(f"{math.sqrt(low * high):.{figures}g}")) < high:
            return candidate
    return float(low)


class WfqSpace(Space):
    family = "gpu"

    @cached_property
    def sizes(self) -> np.ndarray:
        """Return the job sizes that a policy sees, sorted."""
        return np.sort(self.workload.columns.get("size_estimate", self.workload["size"]))

    @cached_property
    def dials(self) -> dict[str, Parameter]:
        """Return the settings beside the queues that matter here: caps for elastic jobs, backfilling for rigid ones."""
        rigid = is_rigid(self.workload)
        return {**({} if rigid.all() else _CAPS), **(_BACKFILL if rigid.any() else {})}

    def _readable(self, threshold: float) -> float:
        """Find a short number that divides the jobs where `threshold` does, midway between the sizes on either side."""
        below = int(self.sizes.searchsorted(threshold, side="right"))
        if not 0 < below < len(self.sizes):
            return float(threshold)
        return _short_number_between(self.sizes.item(below - 1), self.sizes.item(below))

    def wfq(self, thresholds: Sequence[float], weights: Sequence[float], values: Mapping[str, Any]) -> dict[str, Any]:
        total = sum(weights)
        return {
            "policy": "wfq",
            "thresholds": [self._readable(threshold) for threshold in thresholds],
            "weights": [max(rounded(weight / total), 1e-300) for weight in weights],
            **{name: values[name] for name in self.dials},
        }


class WfqHeuristic(WfqSpace):
    """The `wfq` policy, with its queues set by the two heuristics of the PCS paper.

    `T` bounds the squared coefficient of variation of the job sizes in one queue, and gives at most 16 queues. It is
    searched on a log scale, up to 1.1 times the whole workload's value. Queue `k` has the weight `exp(-k * W)`, with
    `W` from -3 to 3. If any job is elastic, the space also has `min_efficiency` (0 to 1) and `relax_step` (0.01 to 1).
    If any is rigid, it has `backfill_depth` (0, 4, 32 or 256).
    """

    def parameters(self) -> Mapping[str, Parameter]:
        # A tenth beyond the workload's own variation, so that a single queue is more than an edge of the cube.
        whole = rounded(1.1 * max(float(_squared_variation(self.sizes)[-1]), 1e-6))
        return {"T": Range(min(0.1, whole / 100), whole, log=True), "W": Range(-3.0, 3.0), **self.dials}

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        thresholds = variation_thresholds(self.sizes, values["T"])
        exponents = [-k * values["W"] for k in range(len(thresholds) + 1)]
        return self.wfq(thresholds, [math.exp(exponent - max(exponents)) for exponent in exponents], values)


class WfqGeneral(WfqHeuristic):
    """The parameters of `wfq-heuristic`, and shifts that move the queues from where its heuristics put them.

    The shifts are `threshold_shift_1` to `threshold_shift_3` and `weight_shift_1` to `weight_shift_3`. They are
    logarithms from -1.5 to 1.5, and are numbered from the queue of the largest jobs. The `auto` sampler goes further:
    it moves, splits and merges single queues, unless the experiment has `start`, or `params` narrows `T`, `W` or a
    shift.
    """

    def parameters(self) -> Mapping[str, Parameter]:
        shifts = {
            f"{what}_shift_{k}": Range(-1.5, 1.5) for what in ("threshold", "weight") for k in range(1, SHIFTS + 1)
        }
        return {**super().parameters(), **shifts}

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        # Shifts are logarithms, and count from the queue of the largest jobs; the last covers all that are left.
        thresholds = variation_thresholds(self.sizes, values["T"])
        exponents = [0.0]
        for k in range(len(thresholds)):
            shift = min(len(thresholds) - k, SHIFTS)
            thresholds[k] *= math.exp(min(values[f"threshold_shift_{shift}"], 100))
            exponents.append(exponents[-1] - values["W"] - values[f"weight_shift_{shift}"])
        return self.wfq(sorted(thresholds), [math.exp(exponent - max(exponents)) for exponent in exponents], values)

    @property
    def has_free_queues(self) -> bool:
        return self.narrowed <= self.dials.keys()


class WfqRaw(WfqSpace):
    """The `wfq` policy without heuristics.

    `queues` is from 1 to 5. `threshold_1` to `threshold_4` are uniform over the range of the job sizes, and `weight_1`
    to `weight_5` are uniform from 0.001 to 1. The parameters for elastic and rigid jobs are those of `wfq-heuristic`.
    """

    def parameters(self) -> Mapping[str, Parameter]:
        sizes = Range(float(self.sizes[0]), float(self.sizes[-1]))
        return {
            "queues": Range(1, RAW_QUEUES, integer=True),
            **{f"threshold_{k}": sizes for k in range(1, RAW_QUEUES)},
            **{f"weight_{k}": Range(0.001, 1.0) for k in range(1, RAW_QUEUES + 1)},
            **self.dials,
        }

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        queues = values["queues"]
        if not 1 <= queues <= RAW_QUEUES:
            raise InputError(f"queues must be from 1 to {RAW_QUEUES}")
        weights = [values[f"weight_{k}"] for k in range(1, queues + 1)]
        if min(weights) <= 0:
            raise InputError("weights must be above 0")
        return self.wfq(sorted(values[f"threshold_{k}"] for k in range(1, queues)), weights, values)


class WfqTeams(WfqSpace):
    """The `wfq` policy with a queue for each of the 15 busiest teams, and one queue for all other jobs.

    Each team has `weight_TEAM`, from 0.01 to 1, and `min_share_TEAM`, which is 0 unless `params` gives it a value or a
    range. The parameters for elastic and rigid jobs are those of `wfq-heuristic`.
    """

    @cached_property
    def teams(self) -> list[str]:
        return self.workload.busiest(team_column(self.workload))[:MOST_TEAMS]

    def parameters(self) -> Mapping[str, Parameter]:
        if len(self.teams) < 2:
            raise InputError("wfq-teams needs a log of two teams or more, with a column named team")
        weights = {f"weight_{team}": Range(0.01, 1.0, log=True) for team in self.teams}
        return {**weights, **{f"min_share_{team}": Range(0.0, 1.0) for team in self.teams}, **self.dials}

    def defaults(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        return {f"min_share_{team}": 0.0 for team in self.teams}

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        teams = {team: {key: values[f"{key}_{team}"] for key in ("weight", "min_share")} for team in self.teams}
        others = rounded(min(team["weight"] for team in teams.values()))
        return {"policy": "wfq", "weights": [others], "teams": teams, **{name: values[name] for name in self.dials}}
