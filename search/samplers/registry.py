"""The samplers that an experiment can name. A library is imported only if its sampler is used."""

from pkgutil import resolve_name

from search.samplers.base import Sampler
from simcore.inputs.errors import InputError, unknown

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


def sampler_named(name: str) -> type[Sampler]:
    if name not in SAMPLERS:
        raise InputError(unknown("sampler", name, SAMPLERS))
    sampler = SAMPLERS[name]
    return resolve_name(sampler) if isinstance(sampler, str) else sampler
