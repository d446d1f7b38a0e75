"""Writing YAML that reads well, and that either version of YAML reads back the same."""

import re
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    """Writes lists of scalars on one line, and quotes text that either version of YAML reads as a number."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def _sequence(self, items: Any) -> yaml.Node:
        flat = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=flat)


_Dumper.add_multi_representer(float, _Dumper.represent_float)
_Dumper.add_representer(list, _Dumper._sequence)
_Dumper.add_representer(tuple, _Dumper._sequence)
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9.]+[eE][-+]?[0-9]+$"), "-+.0123456789")


def dump(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)


def inline(data: Any) -> str:
    """`data` as YAML on one line."""
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6, default_flow_style=True)
    return text.removesuffix("...\n").strip()
