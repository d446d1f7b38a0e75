"""A Gaussian process that guesses how a policy will do from the nearest ones tried."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

# Length scales, as multiples of the median distance, and noise, as a share of the variance.
SETTINGS = [(length, noise) for length in (0.5, 1.5, 4.0) for noise in (1e-4, 1e-2)]

Distances = Callable[[np.ndarray, np.ndarray], np.ndarray]


def by_products(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """As `cdist`, but several times as fast and exact to fewer figures."""
    squared = these @ (-2 * those.T)
    squared += (these**2).sum(axis=1)[:, None]
    squared += (those**2).sum(axis=1)
    return np.sqrt(np.abs(squared, out=squared), out=squared)


class Surrogate:
    """A Matern 3/2 process for each column of `targets`, all with the same kernel."""

    def __init__(
        self, features: np.ndarray, targets: np.ndarray, setting: tuple[float, float], measure: Distances = cdist
    ) -> None:
        self._measure, distances = measure, measure(features, features)
        self._features, self._length = features, setting[0] * (np.median(distances[:: 1 + len(features) // 16]) or 1.0)
        self._mean = targets.mean(axis=0)
        factor = lapack.dpotrf(self._kernel(distances) + setting[1] * np.eye(len(features)), lower=True)[0]
        self._whiten = lapack.dtrtri(factor, lower=True)[0]
        white = self._whiten @ (targets - self._mean)
        self._weights = self._whiten.T @ white
        self._noise = setting[1]
        # Errors are judged by leaving each point out in turn, which costs nothing once the inverse is known.
        precision = (self._whiten**2).sum(axis=0)
        misses = np.abs(self._weights) / precision[:, None]
        self._scale = np.median(misses * np.sqrt(precision)[:, None], axis=0) / 0.6745
        self.error = float((np.sqrt(misses).mean(axis=0) / np.sqrt(targets.std(axis=0) + 1e-12)).sum())

    def _kernel(self, distances: np.ndarray) -> np.ndarray:
        scaled = distances * (3**0.5 / self._length)
        return (1 + scaled) * np.exp(-scaled)

    def mean(self, features: np.ndarray) -> np.ndarray:
        return self._mean + self._kernel(self._measure(features, self._features)) @ self._weights

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of each target."""
        similarity = self._kernel(self._measure(features, self._features))
        unexplained = np.maximum(1 - ((similarity @ self._whiten.T) ** 2).sum(axis=1), 0) + self._noise
        return self._mean + similarity @ self._weights, np.sqrt(unexplained)[:, None] * self._scale


def best_setting(features: np.ndarray, targets: np.ndarray, measure: Distances) -> tuple[float, float]:
    return min(SETTINGS, key=lambda setting: round(Surrogate(features, targets, setting, measure).error, 6))
