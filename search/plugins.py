"""Adding a space or a sampler from one's own code."""

import hashlib
from typing import Any

import numpy as np

from search.plain import policy_text
from search.samplers.base import Sampler
from search.samplers.registry import SAMPLERS
from search.spaces.base import Space
from search.spaces.registry import SPACES
from simcore.errors import InputError, shown
from simcore.families import all_families

_BUILT_IN = {Space: frozenset(SPACES), Sampler: frozenset(SAMPLERS)}


def register(name: str, plugin: type[Space] | type[Sampler]) -> None:
    """Let experiments run by this process name a subclass of `Space` or `Sampler`."""
    if not (isinstance(plugin, type) and issubclass(plugin, Space | Sampler)):
        raise InputError(f"register takes a subclass of search.Space or search.Sampler; got {shown(plugin)}")
    if name in _BUILT_IN[Space if issubclass(plugin, Space) else Sampler]:
        raise InputError(f"{shown(name)} is built in; choose another name")
    if issubclass(plugin, Sampler):
        if plugin.batch_size < 1 or plugin.ahead < 0:
            raise InputError(f"{plugin.__name__} needs a batch_size of at least 1, and an ahead of at least 0")
        SAMPLERS[name] = plugin
    elif getattr(plugin, "family", None) in (families := [family.name for family in all_families().values()]):
        SPACES[name] = plugin
    else:
        raise InputError(f"{plugin.__name__} needs a family, one of {', '.join(families)}")


def behaviour(space_name: str, sampler_name: str, sampler: Sampler) -> str | None:
    """A hash of what a search's own space or sampler proposes, by which a change is noticed; None if it has neither."""
    policies: list[dict[str, Any]] = []
    if space_name not in _BUILT_IN[Space]:
        policies += map(sampler.space.decode, np.random.default_rng(0).random((64, sampler.space.dimensions)))
    if sampler_name not in _BUILT_IN[Sampler]:
        policies += sampler.ask()
    return hashlib.sha256(policy_text(policies).encode()).hexdigest()[:16] if policies else None
