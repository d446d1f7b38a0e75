"""`--verbose`, which every command takes. Without it, only compiling is narrated."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

from typer import Option

from search.cli.options import with_parameters
from search.cli.output import note

Verbose = Annotated[bool, Option("--verbose", "-v", help="Say what is being done, on standard error.")]


class Noter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a controller outlives its terminal
            for line in self.format(record).splitlines():
                note(line)


class _Narrator(Noter):
    def filter(self, record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING  # those are printed anyway

    def format(self, record: logging.LogRecord) -> str:
        return f"[{record.relativeCreated / 1000:.1f} s] {record.getMessage()}"


@contextmanager
def narrating(level: int, *names: str) -> Iterator[None]:
    narrator = _Narrator()
    with ExitStack() as undo:
        for logger in map(logging.getLogger, names):
            undo.callback(logger.setLevel, logger.level)
            undo.callback(logger.removeHandler, narrator)
            logger.setLevel(level)
            logger.addHandler(narrator)
        yield


def can_be_verbose(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def with_option(verbose: bool, **arguments: Any) -> None:
        with narrating(logging.DEBUG, "search", "simcore") if verbose else narrating(logging.INFO, "simcore.kernel"):
            command(**arguments)

    added = Parameter("verbose", Parameter.KEYWORD_ONLY, default=False, annotation=Verbose)
    return with_parameters(with_option, [*signature(command).parameters.values(), added])
