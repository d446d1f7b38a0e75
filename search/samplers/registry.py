"""The samplers that an experiment can name. A library is imported only if its sampler is used."""

from collections.abc import Callable
from inspect import isroutine
from pkgutil import resolve_name
from typing import Any

from search.samplers.base import FromStarts, Problem, Sampler
from search.spaces.own import OwnSpace
from simcore.inputs.code import is_reference, resolve
from simcore.inputs.errors import InputError, shown, unknown

SAMPLERS: dict[str, str | type[Sampler]] = {
    "auto": "search.samplers.auto.sampler:Auto",
    "random": "search.samplers.blind:Random",
    "sobol": "search.samplers.blind:Sobol",
    "optuna.tpe": "search.samplers.with_optuna:Tpe",
    "optuna.nsga2": "search.samplers.with_optuna:Nsga2",
    "pymoo.nsga2": "search.samplers.with_pymoo:Nsga2",
    "pymoo.nsga3": "search.samplers.with_pymoo:Nsga3",
    "pymoo.spea2": "search.samplers.with_pymoo:Spea2",
    "pymoo.smsemoa": "search.samplers.with_pymoo:SmsEmoa",
}
BUILT_IN_SAMPLERS = frozenset(SAMPLERS)


_USUAL_WIDTH = 24  # of auto


def sampler_named(name: str) -> type[Sampler]:
    if name not in SAMPLERS:
        raise InputError(unknown("sampler", name, SAMPLERS))
    sampler = SAMPLERS[name]
    return resolve_name(sampler) if isinstance(sampler, str) else sampler


def make_sampler(name: str, problem: Problem, seed: int, parallelism: int | None = None) -> Sampler:
    """`name` may also be the reference of a user's object, or of a class or function that makes one."""
    given = resolve(name) if name not in SAMPLERS and is_reference(name) else sampler_named(name)
    if name == "auto" and (parallelism or 0) > _USUAL_WIDTH:
        given = resolve_name("search.samplers.auto.wide:Wide")
    elif name == "auto" and isinstance(problem.space, OwnSpace):
        given = resolve_name("search.samplers.auto.thorough:Thorough")
    if not (isinstance(given, type) and issubclass(given, Sampler)):
        return _adapted(given() if isinstance(given, type) or isroutine(given) else given, problem, seed, parallelism)
    if parallelism is not None:
        batch = _batch_size(given, parallelism) if name in BUILT_IN_SAMPLERS else given.batch_size
        given = type(given.__name__, (given,), {"batch_size": batch, "ahead": max(parallelism // batch - 1, 0)})
    return given(problem.space, max(problem.objectives, 2), seed)


def _batch_size(sampler: type[Sampler], parallelism: int) -> int:
    """Its usual one, or for a wide `auto` a quarter of the width; a little less, if that divides the width better."""
    most = min(sampler.batch_size or max(parallelism // 4, 8), parallelism)
    return min(range(most, most // 2, -1), key=lambda size: parallelism % size)


def _adapted(given: Any, problem: Problem, seed: int, parallelism: int | None) -> Sampler:
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(given).__mro__}
    if "optuna.BaseSampler" in kinds:
        sampler = resolve_name("search.samplers.with_optuna:GivenOptuna")(given, problem, seed)
        if parallelism is not None:
            sampler.batch_size = _batch_size(type(sampler), parallelism)
            sampler.ahead = parallelism // sampler.batch_size - 1
        return sampler
    if "pymoo.Algorithm" in kinds:
        return resolve_name("search.samplers.with_pymoo:GivenPymoo")(given, problem, seed)
    raise InputError(f"takes a name, an Optuna sampler, a pymoo algorithm or a search.Sampler; got {shown(given)}")


def check_sampler(name: str, make: Callable[[], Sampler]) -> None:
    """A library's object may refuse this problem, such as for its number of objectives."""
    try:
        sampler = make()
        if name not in SAMPLERS:
            sampler.ask()
    except InputError:
        raise
    except Exception as error:
        if name in SAMPLERS:
            raise
        raise InputError(f"cannot search this experiment: {type(error).__name__}: {error}") from error
    if sampler.space.starts and not isinstance(sampler, FromStarts):
        raise InputError("cannot be given the points under start; have your sampler propose them, and remove that key")
