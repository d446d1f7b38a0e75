"""Speed-up curves: how much faster a model trains on more GPUs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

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
                known, speedups = self.points[model]
                result[chosen] = np.interp(result[chosen], np.r_[0, known], np.r_[0, speedups])
        return result


LINEAR = Curves({})
