"""Searching around a site's own settings, in round numbers and without harm to what a replay does not see."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from search.spaces.base import Choice, Parameter, Range, Space
from simcore.inputs.errors import KeyedError
from simcore.metrics.measures import Replay, eligible
from simcore.model.registry import family_named
from simcore.workload.table import Workload

NO_LIMIT = 10**9  # the rung that lifts a limit
ROUND = tuple(digit * 10**power for power in range(10) for digit in (1, 2, 5))
ROUND_MINUTES = (10, 30, 60, 120, 240, 360, 720, *(1440 * days for days in (1, 2, 3, 5, 7, 10, 14, 21, 30)))

_SPAN = 1000  # the most by which two rungs above 0 differ


@dataclass(frozen=True)
class Ladder(Range):
    """A setting that takes round numbers (its `rungs`) or the site's `own` value.

    The site's value is drawn about half as often as all the others together.
    """

    own: int = 0
    rungs: tuple[int, ...] = ROUND
    extra: tuple[int, ...] = ()  # steps beyond the ends

    @classmethod
    def around(cls, own: int, low: float, high: float, rungs: tuple[int, ...] = ROUND, *extra: int) -> "Ladder":
        return cls(min(low, high), high, integer=True, own=own, rungs=rungs, extra=(own, *extra))

    @cached_property
    def steps(self) -> list[int]:
        """List the values that the setting can take, in ascending order."""
        inside = {rung for rung in (0, *self.rungs) if self.low <= rung <= self.high}
        return sorted({rung for rung in inside if not 0 < rung * _SPAN < self.high} | set(self.extra))

    @cached_property
    def _chances(self) -> list[int]:
        return sorted(self.steps + [self.own] * (len(self.steps) // 2 - 1) * (self.own in self.steps))

    def at(self, share: float, finely: bool = False) -> int:
        return self._chances[min(int(share * len(self._chances)), len(self._chances) - 1)]

    def nearest(self, value: float) -> int:
        return min(self.steps, key=lambda step: abs(math.log1p(step) - math.log1p(value)))

    def share_of(self, value: float) -> float:
        """Return the position from 0 to 1 at which `at` gives the step nearest to `value`."""
        step = self.nearest(value)
        return (self._chances.index(step) + self._chances.count(step) / 2) / len(self._chances)

    def narrowed(self, wanted: Any) -> "Ladder":
        """Narrow the ladder to `wanted`. True leaves it as it is, and False pins it to the site's own value."""
        if wanted is True:
            return self
        ends = Range(0, 0, integer=True).narrowed(self.own if wanted is False else wanted)
        own = [self.own] * (ends.low <= self.own <= ends.high)
        return replace(self, low=ends.low, high=ends.high, extra=(int(ends.low), int(ends.high), *own))

    @property
    def is_free(self) -> bool:
        return len(self.steps) > 1


@dataclass(frozen=True)
class Options(Choice):
    """A setting that takes one of a few words, of which the first is the site's own."""

    def narrowed(self, wanted: Any) -> "Options":
        """Narrow the options to `wanted`. True leaves them as they are, and False pins them to the site's own."""
        return (
            self
            if wanted is True
            else Options(super().narrowed(self.options[0] if wanted is False else wanted).options)
        )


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
    """Return the least safe backfill window, in minutes. One shorter than the longest time limit starves wide jobs."""
    return min(math.ceil(workload["requested_time"].max() / 60), LONGEST_WINDOW)


def _longest_queue(replay: Replay) -> int:
    """Count the most jobs that were waiting at one moment."""
    arrivals = np.sort(eligible(replay))
    return int((np.arange(1, len(arrivals) + 1) - np.sort(replay.start).searchsorted(arrivals)).max())


def dials_of(family: str, workload: Workload) -> Any:
    """Ask a family which settings of the workload's site can be searched, and what values they have now."""
    folders = family_named(family).folders
    assert folders is not None
    return folders.dials(workload)


class Around(Space):
    """A space of small changes to a site's own settings. A run that searches one ends in a patch.

    Given a `replay` under the site's own settings, it leaves out those that cannot matter, unless `params` names them.
    """

    requests: Mapping[str, str] = {}  # keys of `params` that ask for a whole kind of setting, each with what it does

    def __init__(
        self,
        workload: Workload,
        cluster: Any,
        params: Mapping[str, Any] | None = None,
        current: Mapping[str, Any] | None = None,
        replay: Replay | None = None,
    ) -> None:
        super().__init__(workload, cluster, params, current)
        if replay is not None:
            idle = self._idle_settings(replay)
            self.skipped = {name: idle[name] for name in self.free if name in idle and name not in self.narrowed}
            pinned = {name: self.pinned(name) for name in self.skipped}
            super().__init__(workload, cluster, {**pinned, **(params or {})}, current)

    def pinned(self, name: str) -> Any:
        """Return the value of `params` that keeps a setting as the site has it."""
        return False

    @abstractmethod
    def _idle_settings(self, replay: Replay) -> dict[str, str]:
        """Map each setting that cannot change this log's schedule to the reason."""

    @abstractmethod
    def changes(self, policy: Mapping[str, Any]) -> Changes:
        """Return what a policy changes, or the nearest such changes that are round and harmless."""

    @abstractmethod
    def with_changes(self, changes: Changes) -> dict[str, Any]: ...

    def single_moves(self) -> tuple[dict[str, float], list[dict[str, float]]]:
        """Return the place in the cube of the site's own settings, and each move of one setting to an end."""
        ladders = {name: one for name in self.free if isinstance(one := self.ranges[name], Ladder)}
        own = dict.fromkeys(self.free, 0.0) | {name: one.share_of(one.own) for name, one in ladders.items()}
        return own, [
            {name: end}
            for name in self.free
            for end in (0.0, 1.0)
            if self.ranges[name].at(end) != self.ranges[name].at(own[name])
        ]


class AroundSlurm(Around):
    """A space of small changes to the priority and backfill settings of a Slurm."""

    def pinned(self, name: str) -> Any:
        return self.own[name] if isinstance(self.ranges[name], Choice) else False

    def _idle_settings(self, replay: Replay) -> dict[str, str]:
        own, jobs, idle = self.own, self.workload, dict[str, str]()

        def are_all_alike(*columns: str) -> bool:
            return all(np.ptp(jobs[name]) == 0 for name in columns if name in jobs)

        if are_all_alike("user", "group"):
            idle[FAIRSHARE] = "all jobs have one user and account"
        if are_all_alike("nodes", "cpus", "requested_time"):
            idle |= dict.fromkeys((SIZE, "PriorityFavorSmall", RELATIVE), "all jobs have one size and time limit")
        # The replay's scored jobs are not all that wait, so this leaves a margin.
        if 2 * (longest := _longest_queue(replay)) < own["default_queue_depth"]:
            idle["default_queue_depth"] = f"no more than {longest:,} jobs ever wait at once"
        if own["backfill"] and "backfill" in replay.extra:  # with backfill off, its depth is not known
            depth = int(replay.extra["backfill"][1])
            caps = {name: self.ranges[name].at(0.0) for name in ("bf_max_job_test", *QUOTAS)}
            reason = f"backfill never tests more than {depth:,} jobs in a cycle"
            idle |= {name: reason for name, lowest in caps.items() if depth < lowest}
        return idle

    @abstractmethod
    def read(self) -> dict[str, Any]:
        """Return the site's value of each setting.

        Periods are minutes, and `other_weights` sums the unnamed weights.
        """

    @abstractmethod
    def with_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the site's policy with some settings changed."""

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
        """Make the ladders of the priority weights. Their top is kept low enough not to swamp the weights that stay."""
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
        """List the site's own settings, then each setting alone at its ends, so that small changes come first."""
        own, moves = self.single_moves()
        by_size = [{SIZE: 1.0, "PriorityFavorSmall": a, RELATIVE: b} for a, b in ((1.0, 0.0), (0.0, 1.0), (1.0, 1.0))]
        return [own | move for move in ({}, *by_size, *moves)]
