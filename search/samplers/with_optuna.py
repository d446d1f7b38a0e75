"""Optuna's samplers."""

from abc import abstractmethod
from collections import deque
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from search.samplers.base import Sampler
from search.spaces.base import Space

POPULATION = 32


class _Optuna(Sampler):
    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        super().__init__(space, objectives, seed)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(directions=["minimize"] * objectives, sampler=self._sampler())
        optuna.logging.set_verbosity(verbosity)
        self._cube = {f"x{axis}": optuna.distributions.FloatDistribution(0, 1) for axis in range(space.dimensions)}
        self._untold: deque[list[Any]] = deque()

    @abstractmethod
    def _sampler(self) -> Any: ...

    def ask(self) -> list[dict[str, Any]]:
        self._untold.append([self._study.ask(self._cube) for _ in range(self.batch_size)])
        points = (trial.params for trial in self._untold[-1])
        return [self.space.decode([point[axis] for axis in self._cube]) for point in points]

    def tell(self, costs: np.ndarray, violations: np.ndarray) -> None:
        for trial, cost, violation in zip(self._untold.popleft(), costs.tolist(), violations.tolist()):
            if violation == np.inf:
                self._study.tell(trial, state=TrialState.FAIL)
            else:
                trial.set_constraint("violation", violation)
                self._study.tell(trial, cost, state=TrialState.COMPLETE)


class Tpe(_Optuna):
    batch_size = 8

    def _sampler(self) -> Any:
        return optuna.samplers.TPESampler(seed=self.seed)

    def describe(self) -> str:
        return "Optuna TPESampler with its defaults"


class Nsga2(_Optuna):
    def _sampler(self) -> Any:
        return optuna.samplers.NSGAIISampler(population_size=POPULATION, seed=self.seed)

    def describe(self) -> str:
        return f"Optuna NSGAIISampler, population {POPULATION}"
