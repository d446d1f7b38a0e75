"""From the best evaluations of a search to the fewest changes that keep most of their gain."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from search.frontier.constraints import Constraint
from search.frontier.objectives import MetricInfo
from search.plain import policy_text
from search.spaces.around import Around, Changes
from search.studies.paired import Replayer, values_of

_LEADERS = 8  # the best evaluations that are replayed again, since the very best is partly luck
_FEW_KEYS = (1, 2, 3)  # the best two with each such number of changes join them


class Candidate(NamedTuple):
    changes: Changes
    policy: str
    values: dict[str, float]  # on the log as it is
    gain: float  # in the goal, over all the shakes
    is_allowed: bool
    source: dict[str, Any]  # the evaluation that it was made from


class Simplifier:
    """It sees only the jobs that the search saw. `replayer` measures `metrics`; `limits` are absolute."""

    def __init__(
        self,
        space: Around,
        replayer: Replayer,
        metrics: Sequence[str],
        goal: MetricInfo,
        limits: Sequence[Constraint],
        is_harmless: Callable[[str], bool],
    ) -> None:
        self._space, self._replayer, self._metrics = space, replayer, list(metrics)
        self._goal, self._limits, self._is_harmless = goal, limits, is_harmless

    def smallest(self, ranked: pd.DataFrame, keep: float) -> tuple[Candidate, Candidate] | None:
        """The candidate, and the best found. None if nothing that is allowed gains. `ranked` has the best first."""
        pool = self._tried(self._shortlist(ranked))
        best = max((one for one in pool if one.is_allowed), key=lambda one: one.gain, default=None)
        if best is None or best.gain <= 0:
            return None

        def smallest_so_far() -> Candidate:
            enough = [one for one in pool if one.is_allowed and one.gain >= keep * best.gain]
            return min(enough, key=lambda one: (len(one.changes), -one.gain))

        for start in (best, smallest_so_far()):
            pool += self._thinned(start, keep * best.gain)
        return smallest_so_far(), best

    def _shortlist(self, ranked: pd.DataFrame) -> list[tuple[Changes, dict[str, Any]]]:
        found: dict[str, tuple[Changes, dict[str, Any]]] = {}
        room = dict.fromkeys(_FEW_KEYS, 2)
        for row in ranked.head(5_000).to_dict("records"):
            changes = self._space.changes(json.loads(row["policy"]))
            policy = policy_text(self._space.with_changes(changes))
            if changes and policy not in found and (len(found) < _LEADERS or room.get(len(changes))):
                room[len(changes)] = max(room.get(len(changes), 0) - 1, 0)
                found[policy] = changes, {name: row[name] for name in ("search", "seed", "trial")}
        harmless = [one for policy, one in found.items() if self._is_harmless(policy)]
        return harmless or list(found.values())  # the experiment may have asked for what is harmful

    def _thinned(self, candidate: Candidate, least_gain: float) -> list[Candidate]:
        """Undo the change that is missed least, again and again. The limits may fail on the way and hold again."""
        found: list[Candidate] = []
        while len(candidate.changes) > 1 and candidate.gain >= least_gain:
            changes, source = candidate.changes, candidate.source
            fewer = self._tried([({k: v for k, v in changes.items() if k != key}, source) for key in changes])
            if not fewer:
                break
            found += [one for one in fewer if self._is_harmless(one.policy) >= self._is_harmless(candidate.policy)]
            candidate = max(fewer, key=lambda one: (one.is_allowed and one.gain >= least_gain, one.gain))
        return found

    def _tried(self, wanted: list[tuple[Changes, dict[str, Any]]]) -> list[Candidate]:
        """Without those that cannot run."""
        own, *policies = (policy_text(self._space.with_changes(x)) for x in ({}, *(one[0] for one in wanted)))
        self._replayer.ask([own, *policies])
        column, found = self._metrics.index(self._goal.name), []
        before = values_of(self._replayer.needed(own, "the site's own settings"))[:, column].mean()
        for policy, (changes, source) in zip(policies, wanted):
            replays = self._replayer.tried(policy)
            if all(one.values for one in replays) and np.isfinite(rows := values_of(replays)).all():
                values = dict(zip(self._metrics, rows[0].tolist()))
                gain = (rows[:, column].mean() - before) * (1 if self._goal.more_is_better else -1)
                is_allowed = all(limit.holds(values[limit.metric]) for limit in self._limits)
                found.append(Candidate(changes, policy, values, float(gain), is_allowed, source))
        return found
