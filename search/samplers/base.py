"""The one interface that every sampler has."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from search.spaces.base import Space


class Sampler(ABC):
    """Proposes batches of policies, and learns from their results.

    Batches are told in the order they were asked, and `ahead` further batches are asked before the
    first is told. Given the same seed and results, a sampler must make the same proposals: runs are
    resumed by replaying it. It never learns the budget or the number of workers.

    Args:
        space: Has `dimensions` and `decode`.
        objectives: How many costs each policy has.
        seed: For all its randomness.

    Example:
        >>> import search
        >>> class Centre(search.Sampler):
        ...     def ask(self):
        ...         return [self.space.decode([0.5] * self.space.dimensions)] * self.batch_size
        >>> search.register("centre", Centre)
    """

    batch_size: int = 16
    ahead: int = 1

    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        self.space, self.objectives, self.seed = space, objectives, seed

    @abstractmethod
    def ask(self) -> list[dict[str, Any]]:
        """Exactly `batch_size` policies, usually from `self.space.decode`."""

    def tell(self, costs: np.ndarray, violations: np.ndarray) -> None:  # noqa: B027
        """Hear the results of the oldest batch not yet told.

        Args:
            costs: A row of values to minimise for each policy; NaN for one that failed.
            violations: 0 for a feasible policy, positive if it breaks a constraint, and infinite if it failed.
        """

    def describe(self) -> str:
        """Return the method and its settings, which a run stores in its manifest."""
        return type(self).__name__


class FromStarts(Sampler):
    """A sampler that tries the experiment's starting points first."""

    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        super().__init__(space, objectives, seed)
        self._starts = list(space.starts)

    def _led_by_starts(self, points: np.ndarray) -> np.ndarray:
        for row in range(min(len(points), len(self._starts))):
            points[row] = self._starts.pop(0)
        return points


class Problem(NamedTuple):
    space: Space
    objectives: int  # a sampler is told of two at least
    has_constraints: bool
