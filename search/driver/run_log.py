"""`run.log`: what happened in a run, with the traceback of anything that crashed."""

import logging
import traceback
from contextlib import suppress
from logging.handlers import MemoryHandler
from pathlib import Path
from types import TracebackType
from typing import Self

from search.driver.events import Event, Failed, Notice, Resumed, Stage
from search.store import files
from simcore.inputs.counting import counted

_log = logging.getLogger("search.run")


class _File(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is for the store to report."""


class RunLog:
    """A listener. The file gets every record, and the caller's own logging gets those that it has asked for."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / files.LOG
        self._held = MemoryHandler(capacity=1)  # keeps records for as long as it has nowhere to send them
        self._tracebacks: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def open(self) -> None:
        """Until this is called nothing is written, so a run that is refused leaves no trace."""
        with suppress(OSError):
            file = _File(self._path, encoding="utf-8", errors="backslashreplace")
            file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
            self._held.setTarget(file)

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, KeyboardInterrupt):
            self.write(logging.INFO, "interrupted")
        elif error is not None and self._held.target is not None:
            self.write(logging.ERROR, f"the run stopped\n{''.join(traceback.format_exception(error))}")
        file = self._held.target
        self._held.close()
        if file is not None:
            with suppress(OSError):
                file.close()

    def write(self, level: int, message: str) -> None:
        self._held.handle(_log.makeRecord(_log.name, level, "", 0, message, (), None))
        _log.log(level, "%s", message)

    def __call__(self, event: Event) -> None:
        match event:
            case Stage(name):
                self.write(logging.INFO, name)
            case Resumed(done) if done:
                self.write(logging.INFO, f"resuming after {counted(done, 'stored trial[s]')}")
            case Notice(text, is_warning):
                self.write(logging.WARNING if is_warning else logging.INFO, text)
            case Failed(what, policy, result) if result.traceback is None:
                self.write(logging.INFO, f"{what} was refused: {result.error}; its policy is {policy}")
            case Failed(what, policy, result):
                trace = "(traceback as before)" if result.traceback in self._tracebacks else result.traceback
                self._tracebacks.add(str(result.traceback))
                self.write(logging.ERROR, f"{what} {result.error}; its policy is {policy}\n{trace}")
