"""`auto`: local search from the frontier, with a surrogate to choose among the neighbours.

It begins with a spread over the space. Then each batch varies frontier points, more often those beside gaps
and at the extremes, and keeps the variants that the surrogate expects to push the frontier furthest.
Policies equivalent to one already tried are skipped.
"""

from collections import deque
from collections.abc import Hashable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import ThreadpoolController

from search.frontier.objectives import nondominated, normaliser
from search.samplers.auto.cube import Cube
from search.samplers.auto.leads import lead_over
from search.samplers.auto.neighbourhood import Neighbourhood
from search.samplers.auto.queues import Queues
from search.samplers.auto.surrogate import SETTINGS, Surrogate, best_setting
from search.samplers.base import FromStarts
from search.spaces.base import Space
from search.spaces.gpu import WfqGeneral

OPENING = 32  # evaluations spread over the space before any is varied
MOST_PARENTS = 400
DRAWS = 8


class _Tried(NamedTuple):
    genome: Any
    features: np.ndarray
    costs: np.ndarray
    violation: float
    niche: Hashable


def _neighbourhood_of(space: Space) -> Neighbourhood:
    if isinstance(space, WfqGeneral) and space.has_free_queues and not space.starts:
        return Queues(space)
    return Cube(space)


class Auto(FromStarts):
    batch_size = 8
    ahead = 2
    _candidates = 128  # variants that the surrogate judges for each batch
    _memory = 200  # evaluations that it is fitted to
    _distances = staticmethod(cdist)

    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        super().__init__(space, objectives, seed)
        self._rng, self._neighbourhood = np.random.default_rng(seed), _neighbourhood_of(space)
        self._scatter = self._neighbourhood.scatter(np.random.default_rng([seed, 1]))
        self._seen: set[Hashable] = set()
        self._untold: deque[list[Any]] = deque()
        self._tried: list[_Tried] = []  # all of the frontier, and the most useful of the rest
        self._batches = 0
        self._setting = SETTINGS[0]
        self._blas = ThreadpoolController()

    def describe(self) -> str:
        return (
            f"local search from the frontier with a Gaussian-process surrogate ({type(self._neighbourhood).__name__})"
        )

    def ask(self) -> list[dict[str, Any]]:
        self._batches += 1
        proposals: Iterator[Any] = iter(())
        if self._batches * self.batch_size > OPENING + len(self.space.starts) and len(self._tried) >= 4:
            with self._blas.limit(limits=1):  # more threads would take cores from workers, and change the rounding
                proposals = iter(self._promising())
        genomes, policies = [], []
        for genome in chain(proposals, islice(self._scatter, 4 * self.batch_size)):
            policy = self._neighbourhood.policy(genome)
            if (signature := self._neighbourhood.signature(policy)) not in self._seen:
                self._seen.add(signature)
                genomes.append(genome)
                policies.append(policy)
                if len(genomes) == self.batch_size:
                    break
        missing = self.batch_size - len(genomes)  # the space has run out, so the rest are repeats
        self._untold.append(genomes)
        return policies + [self._neighbourhood.policy(genome) for genome in islice(self._scatter, missing)]

    def tell(self, costs: np.ndarray, violations: np.ndarray) -> None:
        if genomes := self._untold.popleft():
            results = map(
                _Tried,
                genomes,
                self._neighbourhood.features(genomes),
                costs,
                violations,
                map(self._neighbourhood.niche, genomes),
            )
            self._tried += [result for result in results if np.isfinite(result.violation)]

    def _promising(self) -> list[Any]:
        """Variants of good policies, the most promising first."""
        points, front, behind = self._survey()
        parents = self._parents(points, front, behind)
        mates = self._mates(points, parents, front)
        candidates = [
            self._neighbourhood.vary(self._tried[a].genome, self._tried[b].genome, self._rng)
            for a, b in zip(parents, mates)
        ]
        candidates += islice(self._scatter, 2)
        surrogate = self._fit(points, behind, parents)
        pending = [genome for batch in self._untold for genome in batch]
        mean, deviation = surrogate.predict(self._neighbourhood.features(candidates + pending))
        count = len(candidates)
        order = self._rank(mean[:count], deviation[:count], points[front], mean[count:], len(front) > 0)
        # One place goes to a variant that the surrogate did not choose, in case it is wrong.
        return [candidates[index] for index in (0, *order)]

    def _survey(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Normalised costs with very bad ones drawn in, the frontier's indices, and how far each point is behind."""
        costs = np.array([tried.costs for tried in self._tried])
        violations = np.array([tried.violation for tried in self._tried])
        feasible = np.flatnonzero(violations == 0)
        front = feasible[nondominated(costs[feasible])]
        ideal, span = normaliser(costs[front] if len(front) > 1 else costs)
        points = (costs - ideal) / np.maximum(span, 0.02 * np.ptp(costs, axis=0))
        points = np.minimum(points, 1 + np.log(np.maximum(points, 1)))
        if len(front) > MOST_PARENTS:
            crowded = np.argsort(_isolation(points[front]) * self._rng.uniform(0.5, 1, len(front)), kind="stable")
            extremes = front[points[front].argmin(axis=0)]
            front = np.union1d(front[crowded[-MOST_PARENTS:]], extremes)
        behind = (
            violations
            + 0.05 * (violations > 0)
            + (np.maximum(-lead_over(points, points[front]), 0) if len(front) else 0)
        )
        if (
            len(points) > len(front) + 2 * self._memory
        ):  # forget the worst, so that a batch costs the same however long the run
            kept = np.union1d(
                front,
                np.argsort(behind + self._rng.exponential(0.02, len(behind)), kind="stable")[
                    : len(front) + self._memory
                ],
            )
            self._tried = [self._tried[index] for index in kept]
            return points[kept], np.searchsorted(kept, front), behind[kept]
        return points, front, behind

    def _parents(self, points: np.ndarray, front: np.ndarray, behind: np.ndarray) -> np.ndarray:
        runners_up = np.union1d(np.argsort(behind, kind="stable")[:8], self._niche_leaders(points, behind)).astype(int)
        chance = np.zeros(len(points))
        chance[runners_up] = 0.3 / len(runners_up)
        if len(front):
            gaps = np.sqrt(np.minimum(_isolation(points[front]), 0.2)) + 1e-9
            chance[front] += 0.6 * gaps / gaps.sum()
            np.add.at(chance, front[points[front].argmin(axis=0)], 0.1 / self.objectives)
        return self._rng.choice(len(points), self._candidates, p=np.round(chance, 9) / np.round(chance, 9).sum())

    def _niche_leaders(self, points: np.ndarray, behind: np.ndarray) -> list[int]:
        """The frontier of each kind of policy, where it is close behind. These keep other basins alive."""
        niches: dict[Hashable, list[int]] = {}
        for index in np.flatnonzero(behind < 0.05).tolist():
            niches.setdefault(self._tried[index].niche, []).append(index)
        leaders = (members[best] for members in niches.values() for best in nondominated(points[members]))
        return [index for index in leaders if behind[index] > 0]

    def _mates(self, points: np.ndarray, parents: np.ndarray, front: np.ndarray) -> np.ndarray:
        """For each parent, a frontier point that is usually near it."""
        pool = front if len(front) > 2 else np.arange(len(points))
        nearest = np.argsort(cdist(points[parents], points[pool]), axis=1, kind="stable")
        return pool[
            nearest[np.arange(len(parents)), np.minimum(self._rng.geometric(0.25, len(parents)), len(pool) - 1)]
        ]

    def _fit(self, points: np.ndarray, behind: np.ndarray, parents: np.ndarray) -> Surrogate:
        """Targets are the costs, and last the violation."""
        usefulness = behind + self._rng.exponential(0.03, len(behind))
        usefulness[parents] -= 0.03
        rows = np.argsort(usefulness, kind="stable")[: self._memory]
        features = np.array([self._tried[row].features for row in rows])
        costs = points[rows]
        violations = np.array([self._tried[row].violation for row in rows])
        targets = np.column_stack([costs, np.where(violations > 0, 0.1 + np.log1p(violations), -0.1)])
        return self._surrogate(features, targets)

    def _surrogate(self, features: np.ndarray, targets: np.ndarray) -> Surrogate:
        if self._is_time_to_tune():
            self._setting = best_setting(features, targets, self._distances)
        return Surrogate(features, targets, self._setting, self._distances)

    def _is_time_to_tune(self) -> bool:
        return self._batches % 16 == 0 or self._batches < 10

    def _rank(
        self, mean: np.ndarray, deviation: np.ndarray, front: np.ndarray, pending: np.ndarray, any_feasible: bool
    ) -> list[int]:
        """Choose greedily by expected lead over the frontier, assuming that earlier choices do as predicted."""
        draws = mean + deviation * self._rng.standard_normal((DRAWS, 1, mean.shape[1]))
        if not any_feasible:
            return np.argsort(np.round(mean[:, -1] - deviation[:, -1], 7), kind="stable").tolist()
        costs, feasible = draws[..., :-1].reshape(-1, self.objectives), (draws[..., -1] < 0).ravel()
        lead = lead_over(costs, np.concatenate([front, pending[pending[:, -1] < 0, :-1]])) - ~feasible
        trust = feasible.reshape(DRAWS, -1).mean(axis=0) ** 3  # breaking a constraint always looks like a gain
        order: list[int] = []
        for _ in range(2 * self.batch_size):
            by_draw = lead.reshape(DRAWS, -1)
            score = np.round(np.maximum(by_draw, 0).mean(axis=0) * trust + 0.01 * by_draw.max(axis=0), 8)
            score[order] = -np.inf
            order.append(int(score.argmax()))
            lead = np.minimum(lead, lead_over(costs, (mean - 0.5 * deviation)[order[-1:], :-1]))
        return order


def _isolation(front: np.ndarray) -> np.ndarray:
    """The mean distance from each point to its nearest two others."""
    distances = cdist(front, front)
    return np.sort(distances, axis=1)[:, 1:3].mean(axis=1) if len(front) > 1 else np.ones(1)
