"""YAML as people type it, with the line of every key.

Scalars follow YAML 1.2: `1e3` is a number, while `no`, `010` and `12:30` are what they look like.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import yaml

from simcore.inputs.errors import InputError, KeyedError, naming, shown
from simcore.inputs.files import decode
from simcore.inputs.models import MaybeThousands

MAX_BYTES = 2**20
MAX_VALUES = 200_000  # once aliases are expanded
MAX_DEPTH = 30


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def _float(self, node: Any) -> float:
        value = self.construct_yaml_float(node)
        return MaybeThousands(value) if re.fullmatch(r"[1-9][0-9]{0,2}\.000", node.value) else value


_Loader.add_constructor("tag:yaml.org,2002:float", _Loader._float)

for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+|\.inf)|\.nan",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


class Document:
    """Parsed YAML that can say where a key is."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._lines: dict[tuple[str, ...], int] = {}
        self._values = 0
        try:
            loader = _Loader(text)
            root = loader.get_single_node()
            if root is not None:
                self._index(root, ())
            self.data: Any = None if root is None else loader.construct_document(root)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            hint = "indent with spaces, not tabs" if "\\t" in str(error.problem) else "check indents, brackets, quotes"
            raise InputError(f"{name}, line {mark.line + 1 if mark else 1}: {error.problem}; {hint}") from None
        except RecursionError:
            raise InputError(f"{name}: nests more than {MAX_DEPTH} deep, the limit") from None
        except InputError:
            raise
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{name}: is not YAML ({str(error).splitlines()[0]})") from None

    @classmethod
    def read(cls, path: Path) -> "Document":
        with naming(path):
            try:
                with path.open("rb") as file:
                    content = file.read(MAX_BYTES + 1)
            except OSError as error:
                raise InputError(f"cannot be read ({error.strerror}); check the path") from None
            if len(content) > MAX_BYTES:
                raise InputError("is larger than 1 MiB, the limit for YAML; is it the right file?")
            text = decode(content)
        return cls(text, str(path))

    def forget(self, path: tuple[str, ...]) -> None:
        """The value at `path` has been replaced, so no line of the file holds it."""
        self._lines = {key: line for key, line in self._lines.items() if key[: len(path)] != path}
        self._lines[path] = 0

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Add this file's name, and the line of the nearest key, to input errors raised inside."""
        try:
            yield
        except InputError as error:
            path = tuple(map(str, error.path)) if isinstance(error, KeyedError) else ()
            while path and path not in self._lines:
                path = path[:-1]
            line = self._lines.get(path)
            place = "" if line is None else f", line {line}" if line else " with --set"
            raise InputError(f"{self.name}{place}: {error}") from None

    def _index(self, node: yaml.Node, path: tuple[str, ...]) -> None:
        self._values += 1
        if self._values > MAX_VALUES or len(path) > MAX_DEPTH:
            raise InputError(f"{self.name}: expands past {MAX_VALUES:,} values or {MAX_DEPTH} levels, the limits")
        children = []
        if isinstance(node, yaml.SequenceNode):
            children = [(str(index), item, item) for index, item in enumerate(node.value)]
        elif isinstance(node, yaml.MappingNode):
            children = [(key.value if isinstance(key.value, str) else "", key, value) for key, value in node.value]
        for name, marker, child in children:
            line = marker.start_mark.line + 1
            if (*path, name) in self._lines:
                first = self._lines[(*path, name)]
                raise InputError(f"{self.name}, line {line}: {shown(name)} is also on line {first}; keep one")
            self._lines[(*path, name)] = line
            self._index(child, (*path, name))
