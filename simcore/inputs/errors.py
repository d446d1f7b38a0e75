"""The error that marks a user's mistake, and the wording that its messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike


class InputError(ValueError):
    """Something the user gave is wrong. The message says where, and what would mend it."""


class KeyedError(InputError):
    """A mistake at a known key of a mapping, so that whoever read the file can add its line."""

    def __init__(self, path: tuple[str | int, ...], problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.problem}" if self.path else self.problem


class WorkLimitError(RuntimeError):
    """A replay needed more simulated events than it was allowed."""


@contextmanager
def at(*path: str | int) -> Iterator[None]:
    """Place input errors raised inside under the key `path`."""
    try:
        yield
    except KeyedError as error:
        raise KeyedError((*path, *error.path), error.problem) from None
    except InputError as error:
        raise KeyedError(path, str(error)) from None


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Begin input errors raised inside with the file that was being read."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source if isinstance(source, str | PathLike) else 'the DataFrame'}: {error}") from None


@contextmanager
def writing(path: str | PathLike[str]) -> Iterator[None]:
    """Report a failure to write a file that the user named."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error}); choose another path") from None


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`, with the nearest one if any is near."""
    choices = list(known)
    nearest = get_close_matches(str(name).lower()[:100], choices, n=1)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(choices[:40]) or 'none'}"
    return f"unknown {kind} {shown(name)}; {hint}"


def shown(value: object) -> str:
    """A user's value, quoted and short enough for a message."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of some names, for a message."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
