"""pymoo's algorithms, each with a population of 32 that gains 16 offspring a step."""

import copy
import warnings
from collections import deque
from typing import Any, ClassVar

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.algorithms.moo.spea2 import SPEA2
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination
from pymoo.util.ref_dirs import get_reference_directions

from search.samplers.base import Sampler
from search.spaces.base import Space

POPULATION = 32
_FAILED = 1e12


class _Pymoo(Sampler):
    algorithm: ClassVar[Any]

    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        super().__init__(space, objectives, seed)
        # Default operators are shared between instances, and some keep state.
        self._algorithm = copy.deepcopy(
            self.algorithm(pop_size=POPULATION, n_offsprings=self.batch_size, **self._options())
        )
        problem = Problem(n_var=space.dimensions, n_obj=objectives, n_ieq_constr=1, xl=0.0, xu=1.0)
        self._algorithm.setup(problem, termination=NoTermination(), seed=seed, verbose=False)
        self._rng = np.random.default_rng([seed, 1])
        self._untold: deque[np.ndarray] = deque()
        self._told = 0

    def _options(self) -> dict[str, Any]:
        return {}

    def ask(self) -> list[dict[str, Any]]:
        points = self._rng.random((self.batch_size, self.space.dimensions))
        offspring = self._algorithm.ask()  # may be short, or none
        if offspring is not None and len(offspring):
            points[: len(offspring)] = offspring[: self.batch_size].get("X")
        self._untold.append(points)
        return [self.space.decode(point) for point in points.tolist()]

    def tell(self, costs: np.ndarray, violations: np.ndarray) -> None:
        # NSGA-III settles equal violations without its seed, so no two are left equal.
        order = self._told + np.arange(len(costs))
        violations = np.minimum(violations, _FAILED) * (1 + 1e-12 * order)
        self._told += len(costs)
        told = Population.new(X=self._untold.popleft(), F=np.nan_to_num(costs), G=violations[:, None])
        with warnings.catch_warnings(), np.errstate(all="ignore"):  # an objective that never varies has no range
            warnings.simplefilter("ignore")
            self._algorithm.tell(infills=told)

    def describe(self) -> str:
        return f"pymoo {self.algorithm.__name__}, population {POPULATION}, {self.batch_size} offspring a step"


class Nsga2(_Pymoo):
    algorithm = NSGA2


class Spea2(_Pymoo):
    algorithm = SPEA2


class SmsEmoa(_Pymoo):
    algorithm = SMSEMOA


class Nsga3(_Pymoo):
    algorithm = NSGA3

    def _options(self) -> dict[str, Any]:
        partitions = {2: 31, 3: 6, 4: 3}.get(self.objectives, 2)  # the most directions that the population can fill
        return {"ref_dirs": get_reference_directions("das-dennis", self.objectives, n_partitions=partitions)}
