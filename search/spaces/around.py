"""Searching around a Slurm site's own settings, in round numbers and without harm to what a replay does not see."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeAlias

from search.spaces.base import Choice, Parameter, Space
from search.spaces.ladder import NO_LIMIT, ROUND, ROUND_MINUTES, Ladder
from simcore.inputs.errors import KeyedError
from simcore.workload.table import Workload

Changes: TypeAlias = dict[Any, Any]  # each can be made without the others

RELATIVE = "SMALL_RELATIVE_TO_TIME"
AGE, FAIRSHARE, SIZE = WEIGHTS = ("PriorityWeightAge", "PriorityWeightFairshare", "PriorityWeightJobSize")
STANDING = ("PriorityWeightPartition", "PriorityWeightQOS")  # they say whom the site favours
MAX_AGE, HALF_LIFE = PERIODS = ("PriorityMaxAge", "PriorityDecayHalfLife")
QUOTAS = ("bf_max_job_user", "bf_max_job_assoc", "bf_max_job_part", "bf_max_job_user_part")  # Slurm's 0 is no limit
PLANNER = ("bf_interval", "bf_resolution", "bf_window", "bf_max_job_test", "default_queue_depth", *QUOTAS)

LONGEST_WINDOW = 43_200  # minutes
_MOST_WEIGHT = 500_000_000  # so that their sum is a priority
_SECONDS = (10, 30, 60, 120, 300, 600, 1800, 3600)


def shortest_window(workload: Workload) -> int:
    """In minutes. A backfill window shorter than the longest time limit lets wide jobs starve."""
    return min(math.ceil(workload["requested_time"].max() / 60), LONGEST_WINDOW)


class Around(Space):
    """A policy here is a few changes to the site's own. A run that searches one ends in advice."""

    @abstractmethod
    def read(self) -> dict[str, Any]:
        """The site's value of each setting. Periods are minutes, and `other_weights` is the sum of those unnamed."""

    @abstractmethod
    def with_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The site's policy with some settings changed."""

    @abstractmethod
    def changes(self, policy: Mapping[str, Any]) -> Changes:
        """What one of the family's policies changes, or the nearest to that which is round and harmless."""

    @abstractmethod
    def with_changes(self, changes: Changes) -> dict[str, Any]: ...

    @cached_property
    def own(self) -> dict[str, Any]:
        own = self.read()
        return own | {name: own[name] or NO_LIMIT for name in QUOTAS}

    def parameters(self) -> Mapping[str, Parameter]:
        own, longest = self.own, shortest_window(self.workload)

        def ladder(name: str, low: float, high: float, rungs: tuple[int, ...] = ROUND, *extra: int) -> dict[str, Any]:
            return {name: Ladder.around(own[name], low, high, rungs, *extra)}

        def switch(name: str) -> dict[str, Any]:
            return {name: Choice((own[name], not own[name]))}

        window = next(rung for rung in ROUND_MINUTES if rung >= longest)
        found = self._weights() | switch("PriorityFavorSmall") | switch(RELATIVE)
        for name in PERIODS:
            usual = own[name] if 0 < own[name] <= ROUND_MINUTES[-1] else 7 * 1440
            found |= ladder(name, max(usual / 8, 60), usual * 8, ROUND_MINUTES)
        # Timers are never made faster than Slurm's defaults, since a replay does not see what that costs.
        found |= switch("backfill") | ladder("bf_interval", 30, own["bf_interval"], _SECONDS)
        found |= ladder("bf_resolution", min(own["bf_resolution"], 60), 600, _SECONDS)
        found |= ladder("bf_window", window, window if own["bf_window"] < longest else own["bf_window"], ROUND_MINUTES)
        for name, most in (("bf_max_job_test", 2000), ("default_queue_depth", 500)):
            found |= ladder(name, max(own[name], 20), max(own[name], most))
        for name in QUOTAS:
            found |= ladder(name, 5, 100, ROUND, NO_LIMIT)
        return found

    def _weights(self) -> dict[str, Any]:
        """Only ratios matter. None grows past the site's largest, if that would swamp those that stay."""
        own = self.own
        kept = (*STANDING, *[FAIRSHARE] * ("user" not in self.workload))
        standing = sum(own[name] for name in kept) + own["other_weights"]
        largest = max(own[name] for name in WEIGHTS if name not in kept)
        top = min(max(largest, standing / 10) if standing else 10 * (largest or 1000), _MOST_WEIGHT)
        # A weight in use is lowered tenfold at most, since age keeps jobs from starving and shares are a promise.
        least = {name: 0 if name == SIZE else own[name] / 10 for name in (*WEIGHTS, *STANDING)}
        return {
            name: Ladder.around(own[name], low, top if name in WEIGHTS else min(10 * max(top, own[name]), _MOST_WEIGHT))
            for name, low in least.items()
        }

    def defaults(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        own = self.own
        if params.get(HALF_LIFE, False) is not False and own[HALF_LIFE] == 0:
            raise KeyedError(("params", HALF_LIFE), "is 0 at this site; any other value would refill its budgets")
        if params.get("bf_max_job_user", False) is not False and own["bf_max_job_assoc"] < NO_LIMIT:
            raise KeyedError(("params", "bf_max_job_user"), "has no effect beside this site's bf_max_job_assoc")
        has_users = "user" in self.workload
        quota = "bf_max_job_assoc" if own["bf_max_job_assoc"] < NO_LIMIT else "bf_max_job_user"
        kept = [*STANDING, HALF_LIFE, *(name for name in QUOTAS if own[name] == NO_LIMIT and name != quota)]
        kept += ["bf_max_job_user"] * (quota != "bf_max_job_user") + [FAIRSHARE, *QUOTAS] * (not has_users)
        return dict.fromkeys(kept, False) | ({"backfill": True} if own["backfill"] else {})

    def policy(self, values: Mapping[str, Any]) -> dict[str, Any]:
        changed = {name: value for name, value in values.items() if value != self.own[name]}
        if not values[SIZE]:
            changed = {name: value for name, value in changed.items() if name not in ("PriorityFavorSmall", RELATIVE)}
        return self.with_settings(changed)

    def landmarks(self) -> list[dict[str, float]]:
        """The site's own settings, and then each alone at its ends, so that the smallest changes are tried first."""
        ladders = {name: one for name in self.free if isinstance(one := self.ranges[name], Ladder)}
        own = dict.fromkeys(self.free, 0.0) | {name: one.share_of(one.own) for name, one in ladders.items()}
        moves = [
            {name: end}
            for name in self.free
            for end in (0.0, 1.0)
            if self.ranges[name].at(end) != self.ranges[name].at(own[name])
        ]
        by_size = [{SIZE: 1.0, "PriorityFavorSmall": a, RELATIVE: b} for a, b in ((1.0, 0.0), (0.0, 1.0), (1.0, 1.0))]
        return [own | move for move in ({}, *by_size, *moves)]
