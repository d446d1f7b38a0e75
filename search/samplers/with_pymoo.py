"""pymoo's algorithms: four by name, and any as an object."""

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
from pymoo.core.problem import Problem as Cube
from pymoo.core.termination import NoTermination
from pymoo.problems.static import StaticProblem
from pymoo.util.ref_dirs import get_reference_directions

from search.samplers.base import FromStarts, Problem
from search.spaces.base import Space

POPULATION = 32
_FAILED = 1e12  # the violation of a trial that failed
_WORST_COST = 1e100  # its costs, for an algorithm that knows no constraints


def _unequal(violations: np.ndarray, earlier: int) -> np.ndarray:
    """As a column. NSGA-III settles equal violations without its seed, so no two are left equal."""
    return (np.minimum(violations, _FAILED) * (1 + 1e-12 * (earlier + np.arange(len(violations)))))[:, None]


def _tell(algorithm: Any, told: Any) -> None:
    with warnings.catch_warnings(), np.errstate(all="ignore"):  # an objective that never varies has no range
        warnings.simplefilter("ignore")
        algorithm.tell(infills=told)


class _Pymoo(FromStarts):
    algorithm: ClassVar[Any]

    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        super().__init__(space, objectives, seed)
        # Default operators are shared between instances, and some keep state.
        self._algorithm = copy.deepcopy(
            self.algorithm(pop_size=POPULATION, n_offsprings=self.batch_size, **self._options())
        )
        problem = Cube(n_var=space.dimensions, n_obj=objectives, n_ieq_constr=1, xl=0.0, xu=1.0)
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
        self._untold.append(self._led_by_starts(points))
        return [self.space.decode(point) for point in points.tolist()]

    def tell(self, costs: np.ndarray, violations: np.ndarray) -> None:
        told = Population.new(X=self._untold.popleft(), F=np.nan_to_num(costs), G=_unequal(violations, self._told))
        self._told += len(costs)
        _tell(self._algorithm, told)

    def describe(self) -> str:
        return f"pymoo {self.algorithm.__name__}, population {POPULATION}, {self.batch_size} offspring a step"


class Nsga2(_Pymoo):
    """NSGA-II from pymoo, with a population of 32."""

    algorithm = NSGA2


class Spea2(_Pymoo):
    """SPEA2 from pymoo, with a population of 32."""

    algorithm = SPEA2


class SmsEmoa(_Pymoo):
    """SMS-EMOA from pymoo, with a population of 32."""

    algorithm = SMSEMOA


class Nsga3(_Pymoo):
    """NSGA-III from pymoo, with a population of 32."""

    algorithm = NSGA3

    def _options(self) -> dict[str, Any]:
        partitions = {2: 31, 3: 6, 4: 3}.get(self.objectives, 2)  # the most directions that the population can fill
        return {"ref_dirs": get_reference_directions("das-dennis", self.objectives, n_partitions=partitions)}


class GivenPymoo(FromStarts):
    """A copy of a user's algorithm, on the unit cube. A batch is whatever it asks for at once."""

    ahead = 0

    def __init__(self, given: Any, problem: Problem, seed: int) -> None:
        super().__init__(problem.space, problem.objectives, seed)
        self._algorithm, self._told = copy.deepcopy(given), 0
        limits = int(problem.has_constraints)
        self._cube = Cube(n_var=self.space.dimensions, n_obj=self.objectives, n_ieq_constr=limits, xl=0.0, xu=1.0)
        self._algorithm.setup(self._cube, termination=NoTermination(), seed=seed, verbose=False)
        self._rng = np.random.default_rng([seed, 1])
        self.batch_size = getattr(given, "pop_size", None) or 1

    def ask(self) -> list[dict[str, Any]]:
        self._asked = self._algorithm.ask()  # a population, one individual, or nothing new
        found = np.atleast_2d(self._asked.get("X")) if self._asked is not None else np.empty((0, 0))
        if found.size == 0:
            self._asked, found = None, self._rng.random((self.batch_size, self.space.dimensions))
        self._points = self._led_by_starts(found.astype(float).clip(0, 1))
        self.batch_size = len(self._points)
        return [self.space.decode(point) for point in self._points.tolist()]

    def tell(self, costs: np.ndarray, violations: np.ndarray) -> None:
        if self._asked is not None:
            told = self._asked if isinstance(self._asked, Population) else Population.create(self._asked)
            told.set("X", self._points)
            values = {"F": np.nan_to_num(costs[:, : self.objectives], nan=_WORST_COST)}
            values |= {"G": _unequal(violations, self._told)} if self._cube.n_ieq_constr else {}
            self._told += len(costs)
            self._algorithm.evaluator.eval(StaticProblem(self._cube, **values), told, skip_already_evaluated=False)
            _tell(self._algorithm, self._asked)

    def describe(self) -> str:
        return f"pymoo {type(self._algorithm).__name__}, as given"
