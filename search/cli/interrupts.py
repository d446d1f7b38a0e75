"""Ctrl-C. Python hears of a signal only between its own steps, so never inside a kernel or the compiler."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_GRACE = 1.0  # seconds in which a command can end by itself


@contextmanager
def ended_by_ctrl_c(farewell: Callable[[], object] = lambda: None) -> Iterator[None]:
    """End the process soon after Ctrl-C, unless its handler has asked for more time by ignoring the signal."""
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    before, hook = signal.set_wakeup_fd(wake), sys.unraisablehook
    sys.unraisablehook = lambda lost: _leave_to_the_watcher() if lost.exc_type is KeyboardInterrupt else hook(lost)
    threading.Thread(target=_watch, args=(signals, farewell), daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        sys.unraisablehook = hook
        os.close(wake)


def _leave_to_the_watcher() -> None:
    """The interrupt was raised in a finaliser or a callback of the compiler, and so will unwind nothing."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _watch(signals: int, farewell: Callable[[], object]) -> None:
    with open(signals, "rb", buffering=0) as pipe:
        if not any(signal.SIGINT in numbers for numbers in iter(lambda: pipe.read(64), b"")):
            return
    time.sleep(_GRACE)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        try:
            farewell()
            if sys.stderr.isatty():
                os.write(sys.stderr.fileno(), b"\x1b[?25h\n")  # a progress bar hides the cursor
        finally:
            os._exit(128 + signal.SIGINT)
