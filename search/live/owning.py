"""Taking a state folder for one controller."""

import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from search.errors import RunError
from search.live.folder import LOCK, LOG, database_of, socket_of
from simcore.inputs.errors import InputError, writing


@contextmanager
def owned(state: Path) -> Iterator[socket.socket]:
    """The socket listens at once, so that a client which comes while Ray starts only has to wait."""
    with ExitStack() as stack:
        with writing(state):
            state.mkdir(0o700, parents=True, exist_ok=True)
            if not database_of(state).exists() and any(not path.match("controller.*") for path in state.iterdir()):
                raise InputError(f"{state} holds other files; give a new folder, or one that `serve` made")
            state.chmod(0o700)
            try:
                stack.enter_context(FileLock(state / LOCK, timeout=1))
            except Timeout:
                raise RunError(f"a controller is already running for {state}; `schedfront stop` ends it") from None
            path, listener = stack.enter_context(socket_of(state)), stack.enter_context(socket.socket(socket.AF_UNIX))
            path.unlink(missing_ok=True)
            listener.bind(str(path))
            listener.listen(socket.SOMAXCONN)
            stack.callback(path.unlink, missing_ok=True)
            handler = stack.enter_context(closing(logging.FileHandler(state / LOG, encoding="utf-8")))
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log = logging.getLogger(__package__)
        stack.callback(log.setLevel, log.level)
        stack.callback(log.removeHandler, handler)
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        yield listener
