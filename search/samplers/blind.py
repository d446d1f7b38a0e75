"""Samplers that learn nothing, and so can run far ahead of their results."""

from itertools import chain, count, islice
from typing import Any

import numpy as np

from search.samplers.base import FromStarts
from search.spaces.base import Space


class Random(FromStarts):
    """A sampler that draws each point uniformly at random, and learns nothing from the results."""

    batch_size = 64
    ahead = 31

    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        super().__init__(space, objectives, seed)
        self._rng = np.random.default_rng(seed)

    def ask(self) -> list[dict[str, Any]]:
        points = self._rng.random((self.batch_size, self.space.dimensions))
        return list(map(self.space.decode, self._led_by_starts(points)))

    def describe(self) -> str:
        return "uniform random points"


class Sobol(FromStarts):
    """A scrambled Sobol sequence, which covers the space more evenly than random points do."""

    batch_size = 64
    ahead = 31

    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        from scipy.stats import qmc  # slow to import

        super().__init__(space, objectives, seed)
        sequence = qmc.Sobol(space.dimensions, rng=seed)
        self._points = chain.from_iterable(sequence.random(64) for _ in count())

    def ask(self) -> list[dict[str, Any]]:
        points = np.array(list(islice(self._points, self.batch_size)))
        return list(map(self.space.decode, self._led_by_starts(points)))

    def describe(self) -> str:
        return "a scrambled Sobol sequence"
