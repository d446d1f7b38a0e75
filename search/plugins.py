"""Adding a space or a sampler from one's own code."""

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
        SAMPLERS[name] = plugin
    elif getattr(plugin, "family", None) in (families := [family.name for family in all_families().values()]):
        SPACES[name] = plugin
    else:
        raise InputError(f"{plugin.__name__} needs a family, one of {', '.join(families)}")
