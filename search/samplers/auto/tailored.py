"""A surrogate that learns, for each objective, how much each parameter matters to it."""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from search.samplers.auto.surrogate import by_products

_LOG_LENGTHS, _LOG_NOISE = (-3.0, 4.0), (-14.0, 0.0)
_USUAL_LOG_LENGTH, _SPREAD = -0.3, 1.0  # of their prior


def first_guess(features: int) -> np.ndarray:
    """A process's settings are the logarithms of a length for each feature, and last of its noise."""
    return np.append(np.full(features, _USUAL_LOG_LENGTH), -7.0)


def _kernel(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matern 3/2, and its derivative by minus half the squared distance."""
    scaled = 3**0.5 * distances
    decay = np.exp(-scaled)
    return (1 + scaled) * decay, 3 * decay


def _whitener(similarity: np.ndarray, log_noise: float) -> np.ndarray:
    factor = lapack.dpotrf(similarity + np.exp(log_noise) * np.eye(len(similarity)), lower=True)[0]
    return lapack.dtrtri(factor, lower=True)[0]


def surprise(settings: np.ndarray, features: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
    """Minus the logarithm of the settings' posterior, at the best scale, and its gradient."""
    scaled = features * np.exp(-settings[:-1])
    similarity, slope = _kernel(by_products(scaled, scaled))
    whiten = _whitener(similarity, settings[-1])
    inverse = whiten.T @ whiten
    weights = inverse @ target
    variance = target @ weights / len(target) + 1e-300
    pull = inverse - np.outer(weights, weights / variance)
    pairs, unusual = pull * slope, (settings[:-1] - _USUAL_LOG_LENGTH) / _SPREAD
    by_length = pairs.sum(axis=1) @ scaled**2 - (scaled * (pairs @ scaled)).sum(axis=0) + unusual / _SPREAD
    value = len(target) / 2 * np.log(variance) - np.log(np.diag(whiten)).sum() + unusual @ unusual / 2
    return float(value), np.append(by_length, np.exp(settings[-1]) * np.trace(pull) / 2)


def tuned(settings: np.ndarray, features: np.ndarray, target: np.ndarray, steps: int) -> np.ndarray:
    if np.ptp(target) == 0:
        return settings
    bounds = [*[_LOG_LENGTHS] * features.shape[1], _LOG_NOISE]
    arguments, limits = (features, target - target.mean()), {"maxiter": steps, "maxfun": steps + 3}
    return minimize(surprise, settings, arguments, "L-BFGS-B", True, bounds=bounds, options=limits).x.round(2)


class _Process:
    def __init__(self, settings: np.ndarray, features: np.ndarray, target: np.ndarray) -> None:
        self._shrink, self._mean = np.exp(-settings[:-1]), target.mean()
        self._known = features * self._shrink
        self._whiten = _whitener(_kernel(by_products(self._known, self._known))[0], settings[-1])
        self._white = self._whiten @ (target - self._mean)

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen = _kernel(by_products(features * self._shrink, self._known))[0] @ self._whiten.T
        unexplained = np.maximum(1 - (seen**2).sum(axis=1), 0)
        return self._mean + seen @ self._white, np.sqrt(unexplained * np.mean(self._white**2))


class Tailored:
    """As `Surrogate`, with a row of `settings` for each column of `targets`."""

    def __init__(self, features: np.ndarray, targets: np.ndarray, settings: np.ndarray) -> None:
        self._processes = [
            _Process(own, features, target) if np.ptp(target) else target[0] for own, target in zip(settings, targets.T)
        ]

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        zeros = np.zeros(len(features))
        found = [
            one.predict(features) if isinstance(one, _Process) else (zeros + one, zeros) for one in self._processes
        ]
        mean, deviation = np.transpose(found, (1, 2, 0))
        return mean, deviation

    def mean(self, features: np.ndarray) -> np.ndarray:
        return self.predict(features)[0]
