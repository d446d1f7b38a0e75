"""`auto` for a user's own evaluator, whose evaluations are taken to be dear.

It is the wide search in small batches, with a surrogate tailored to each objective and many steps on that before a
point is tried. Once evaluations have proved plentiful it thinks no harder than the wide one.
"""

from typing import Any

import numpy as np

from search.samplers.auto.tailored import Tailored, first_guess, tuned
from search.samplers.auto.wide import Wide
from search.spaces.base import Space

_DEAR_UNTIL = 512  # evaluations
_STEPS, _CANDIDATES = 8, 96
_TUNING_STEPS = 8
_LATEST, _LATEST_MISSES = 24, 96
_MISS = 0.05  # of the frontier's span behind it; a broken constraint counts as further


class Thorough(Wide):
    batch_size = 8
    _memory = 200
    _near = 4

    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        super().__init__(space, objectives, seed)
        self._steps, self._candidates = _STEPS, _CANDIDATES
        self._settings: np.ndarray | None = None

    def _fit(self, points: np.ndarray, behind: np.ndarray, parents: np.ndarray) -> Any:
        """Once much is forgotten, the latest results and misses are kept, or the steps would lead back to them."""
        if len(behind) > 1.25 * self._memory:
            misses = np.flatnonzero(behind > _MISS)
            behind = behind.copy()
            behind[-_LATEST:] = behind[misses[-_LATEST_MISSES:]] = -np.inf
        return super()._fit(points, behind, parents)

    def _surrogate(self, features: np.ndarray, targets: np.ndarray) -> Any:
        if self._batches * self.batch_size > _DEAR_UNTIL:
            self._steps = Wide._steps
            return super()._surrogate(features, targets)
        if self._settings is None:
            self._settings = np.tile(first_guess(features.shape[1]), (targets.shape[1], 1))
        if len(features) < 100 or self._batches % 3 == 0:
            self._settings = np.array(
                [tuned(own, features, y, _TUNING_STEPS) for own, y in zip(self._settings, targets.T)]
            )
        return Tailored(features, targets, self._settings)
