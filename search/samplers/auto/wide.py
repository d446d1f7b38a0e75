"""`auto` with hundreds of evaluations in flight.

Few rounds of results come back, so each must go further: the variants that the surrogate likes best are varied again
before any is tried. A batch is large, so the surrogate remembers more, and is fitted once for all of it.
"""

from collections import deque
from itertools import islice
from typing import Any

import numpy as np

from search.frontier.objectives import nondominated
from search.samplers.auto.leads import lead_over
from search.samplers.auto.sampler import Auto
from search.samplers.auto.surrogate import Surrogate, by_products
from search.spaces.base import Space

_VARIANTS = 3  # for each place in a batch, in each step
_UNJUDGED = 0.12  # the share of a batch that the surrogate does not choose, in case it is wrong
_DRAWS = 4


class Wide(Auto):
    batch_size = 0  # set from the width
    _memory = 300
    _steps = 2
    _near = 0  # places kept for the first step, in case the surrogate is right only near what it knows
    _distances = staticmethod(by_products)

    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        super().__init__(space, objectives, seed)
        self._candidates = max(_VARIANTS * self.batch_size, 64)
        self._untold_features: deque[np.ndarray] = deque()

    def ask(self) -> list[dict[str, Any]]:
        policies = super().ask()
        if self._untold[-1]:
            self._untold_features.append(self._neighbourhood.features(self._untold[-1]))
        return policies

    def tell(self, costs: np.ndarray, violations: np.ndarray) -> None:
        if self._untold[0]:
            self._untold_features.popleft()
        super().tell(costs, violations)

    def _is_time_to_tune(self) -> bool:
        return (self._batches - self.ahead - 2) % 8 == 0

    def _promising(self) -> list[Any]:
        points, front, behind = self._survey()
        parents = self._parents(points, front, behind)
        mates = [self._tried[index].genome for index in self._mates(points, parents, front)]
        surrogate = self._fit(points, behind, parents)
        expected = self._expected_front(surrogate, points[front])
        noise = self._rng.standard_normal((_DRAWS // 2, 1, self.objectives + 1))
        noise = np.concatenate([noise, -noise])
        genomes = self._neighbourhood.vary_each([self._tried[index].genome for index in parents], mates, self._rng)
        genomes += islice(self._scatter, 2)
        mean, deviation = surrogate.predict(self._neighbourhood.features(genomes))
        near = _greedy(mean, deviation, noise, expected, self._near)
        for _ in range(self._steps - 1):
            best = _greedy(mean, deviation, noise, expected, max(self.batch_size // 2, 16))
            again = self._neighbourhood.vary_each(
                [genomes[index] for index in np.resize(best, len(mates))],
                [mates[index % len(mates)] for index in np.resize(best, len(mates))],
                self._rng,
            )
            mean, deviation = map(
                np.concatenate, zip((mean, deviation), surrogate.predict(self._neighbourhood.features(again)))
            )
            genomes += again
        unjudged = range(max(round(_UNJUDGED * self.batch_size), 1))
        if near:
            expected = np.concatenate([expected, mean[near][mean[near, -1] < 0, :-1]])
        order = _greedy(mean, deviation, noise, expected, self.batch_size * 5 // 4)
        return [genomes[index] for index in dict.fromkeys((*unjudged, *near, *order, *range(len(genomes))))]

    def _expected_front(self, surrogate: Surrogate, front: np.ndarray) -> np.ndarray:
        """If all that is in flight does as predicted."""
        if self._untold_features and len(front):
            pending = surrogate.mean(np.concatenate(self._untold_features))
            front = np.concatenate([front, pending[pending[:, -1] < 0, :-1]])
        return front[nondominated(front)]


def _greedy(mean: np.ndarray, deviation: np.ndarray, noise: np.ndarray, front: np.ndarray, count: int) -> list[int]:
    """`count` candidates by expected lead over the frontier, assuming that earlier choices do as hoped."""
    if not len(front):
        return np.argsort(np.round(mean[:, -1] - deviation[:, -1], 7), kind="stable")[:count].tolist()
    draws = mean + deviation * noise
    costs, feasible = draws[..., :-1], draws[..., -1] < 0
    lead = lead_over(costs.reshape(-1, costs.shape[-1]), front).reshape(feasible.shape) - ~feasible
    trust = feasible.mean(axis=0) ** 3 / len(noise)
    columns, hopes = np.ascontiguousarray(np.moveaxis(costs, 2, 0)), (mean - 0.5 * deviation)[:, :-1, None, None]
    order = []
    for _ in range(min(count, len(mean))):
        best = int((np.maximum(lead, 0).sum(axis=0) * trust + 0.01 * lead.max(axis=0)).round(8).argmax())
        np.minimum(lead, (hopes[best] - columns).max(axis=0), out=lead)
        lead[:, best] = -np.inf
        order.append(best)
    return order
