"""Optuna's samplers: two by name, and any as an object."""

import copy
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from search.samplers.base import FromStarts, Problem
from search.spaces.base import Choice, Parameter, Space

POPULATION = 32


@contextmanager
def quietly() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def distribution_of(parameter: Parameter) -> Any:
    if isinstance(parameter, Choice):
        return CategoricalDistribution(list(dict.fromkeys(map(as_category, parameter.options))))
    if parameter.step is not None:
        low, high = parameter.at(0.0), parameter.at(1.0)
        if isinstance(low, int) and isinstance(high, int):
            return IntDistribution(low, high, step=int(parameter.step))
        return FloatDistribution(low, high, step=parameter.step)
    if parameter.integer:
        return IntDistribution(int(parameter.low), int(parameter.high), log=parameter.log)
    return FloatDistribution(parameter.low, parameter.high, log=parameter.log)


def as_category(value: Any) -> Any:
    return value if isinstance(value, str | int | float | None) else repr(value)


class _Optuna(FromStarts):
    def __init__(self, space: Space, objectives: int, seed: int) -> None:
        super().__init__(space, objectives, seed)
        with quietly():
            self._study = optuna.create_study(directions=["minimize"] * objectives, sampler=self._sampler())
        self._distributions = self._axes()
        self._untold: deque[list[Any]] = deque()
        for point in space.starts:
            self._study.enqueue_trial(self._params(point))

    @abstractmethod
    def _sampler(self) -> Any: ...

    def _axes(self) -> dict[str, Any]:
        return {f"x{axis}": FloatDistribution(0, 1) for axis in range(self.space.dimensions)}

    def _params(self, point: tuple[float, ...]) -> dict[str, Any]:
        return dict(zip(self._distributions, point))

    def _policy(self, params: dict[str, Any]) -> dict[str, Any]:
        return self.space.decode([params[axis] for axis in self._distributions])

    def _trial(self) -> Any:
        return self._study.ask(self._distributions)

    def ask(self) -> list[dict[str, Any]]:
        self._untold.append([self._trial() for _ in range(self.batch_size)])
        return [self._policy(trial.params) for trial in self._untold[-1]]

    def tell(self, costs: np.ndarray, violations: np.ndarray) -> None:
        for trial, cost, violation in zip(self._untold.popleft(), costs.tolist(), violations.tolist()):
            if violation == np.inf:
                self._study.tell(trial, state=TrialState.FAIL)
            else:
                self._constrain(trial, violation)
                self._study.tell(trial, cost[: self.objectives], state=TrialState.COMPLETE)

    def _constrain(self, trial: Any, violation: float) -> None:
        trial.set_constraint("violation", violation)


class Tpe(_Optuna):
    """Optuna's tree-structured Parzen estimator (TPE).

    Its own cost grows with the number of trials, and a run warns when that cost exceeds the simulator's.
    """

    batch_size = 8

    def _sampler(self) -> Any:
        return optuna.samplers.TPESampler(seed=self.seed)

    def describe(self) -> str:
        return "Optuna TPESampler with its defaults"


class Nsga2(_Optuna):
    """Optuna's NSGA-II, with a population of 32."""

    def _sampler(self) -> Any:
        return optuna.samplers.NSGAIISampler(population_size=POPULATION, seed=self.seed)

    def describe(self) -> str:
        return f"Optuna NSGAIISampler, population {POPULATION}"


class GivenOptuna(_Optuna):
    """A copy of a user's sampler, which sees the parameters by their own names and kinds."""

    batch_size = 4

    def __init__(self, given: Any, problem: Problem, seed: int) -> None:
        self._given, self._has_constraints = given, problem.has_constraints
        super().__init__(problem.space, problem.objectives, seed)
        self._study.stop = lambda: None  # which a grid calls when it has run out, and only `optimize` may hear

    def _sampler(self) -> Any:
        """Optuna has no way to seed a sampler once it is made, and a run's seeds must differ and repeat."""
        locks = {id(part): Lock() for _, _, part in _parts(self._given) if isinstance(part, type(Lock()))}
        sampler, rng = copy.deepcopy(self._given, locks), np.random.default_rng(self.seed)
        for owner, name, part in _parts(sampler):
            if isinstance(part, optuna.samplers._lazy_random_state.LazyRandomState):
                part.rng.seed(int(rng.integers(2**32)))
            elif name == "_seed":
                owner._seed = int(rng.integers(2**31))
        return sampler

    def _axes(self) -> dict[str, Any]:
        return {name: distribution_of(self.space.ranges[name]) for name in self.space.free}

    def _params(self, point: tuple[float, ...]) -> dict[str, Any]:
        space = self.space
        values = {name: space.ranges[name].at(share, space.is_fine) for name, share in zip(space.free, point)}
        return {name: as_category(space.starts[point].get(name, value)) for name, value in values.items()}

    def _trial(self) -> Any:
        """Suggest only the parameters that exist, as an objective function of Optuna's would."""
        trial, values = self._study.ask(), dict[str, Any]()
        for name, kind in self._distributions.items():
            if not self.space.has(name, values):
                continue
            if isinstance(kind, CategoricalDistribution):
                suggested = trial.suggest_categorical(name, kind.choices)
            else:
                suggest = trial.suggest_int if isinstance(kind, IntDistribution) else trial.suggest_float
                suggested = suggest(name, kind.low, kind.high, step=kind.step, log=kind.log)
            values |= self._values({name: suggested})
        return trial

    def _policy(self, params: dict[str, Any]) -> dict[str, Any]:
        return self.space.policy_at(self._values(params))

    def _values(self, params: dict[str, Any]) -> dict[str, Any]:
        values = {}
        for name, value in params.items():
            parameter = self.space.ranges[name]
            if isinstance(parameter, Choice):
                values[name] = parameter.options[list(map(as_category, parameter.options)).index(value)]
            else:  # a built-in space has only the values that it rounds to, and a step only its exact multiples
                is_exact = self.space.is_fine and parameter.step is None
                values[name] = value if is_exact else parameter.at(parameter.share_of(value))
        return values

    def _constrain(self, trial: Any, violation: float) -> None:
        if self._has_constraints:
            super()._constrain(trial, violation)

    def describe(self) -> str:
        return f"Optuna {type(self._given).__name__}, as given"


def _parts(thing: Any, depth: int = 4) -> Iterator[tuple[Any, str, Any]]:
    """Yield the owner, name and value of each attribute of an object, and of the objects inside it."""
    for name, part in list(getattr(thing, "__dict__", {}).items()) if depth else ():
        yield thing, name, part
        yield from _parts(part, depth - 1)
