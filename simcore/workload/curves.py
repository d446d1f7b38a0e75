"""Speed-up curves: how much faster a model trains on more GPUs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Curves:
    """Measured points by model: linear between points, and constant past the last."""

    points: Mapping[str, tuple[np.ndarray, np.ndarray]]

    def speedup(self, models: Sequence[str], codes: np.ndarray, gpus: np.ndarray) -> np.ndarray:
        """Each job's speed-up on `gpus`. `codes` index `models`; a job with -1 scales linearly."""
        result = np.array(gpus, dtype=float)
        for code, model in enumerate(models):
            if model in self.points:
                chosen = codes == code
                result[chosen] = np.interp(result[chosen], *self._from_zero[model])
        return result

    @cached_property
    def _from_zero(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {model: (np.r_[0, gpus], np.r_[0, speedups]) for model, (gpus, speedups) in self.points.items()}


LINEAR = Curves({})
