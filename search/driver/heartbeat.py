"""Keeping a run's status up to date, for `watch`."""

import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Self

from search.driver.events import Evaluated, Event, Resumed, Stage, Tick
from search.store import files
from search.store.status import BEAT, Status, write_status

_RATE_OVER = 30  # beats, or as many evaluations if those take longer


class Heartbeat:
    """A listener. It writes from a thread of its own, since the driver's may be long in a sampler or the compiler."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._stage, self._tick = directory, "starting", Tick()
        self._done, self._longest, self._heard = 0, 0.0, time.monotonic()
        self._counts: deque[tuple[float, int]] = deque(maxlen=_RATE_OVER)  # at beats that saw more
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        return self

    def start(self) -> None:
        self._thread.start()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if not self._thread.is_alive():
            return
        self._ended.set()
        self._thread.join()
        if error is None:
            with suppress(OSError):
                (self._directory / files.STATUS).unlink()
        else:
            stage = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            write_status(self._directory, self._status()._replace(stage=stage, error=str(error)[:1_000]))

    def __call__(self, event: Event) -> None:
        match event:
            case Evaluated(trial):
                self._done, self._longest = self._done + 1, max(self._longest, trial.seconds)
            case Tick():
                self._heard = time.monotonic() if event.answered != self._tick.answered else self._heard
                self._tick = event
            case Stage(name):
                self._stage, self._heard = name, time.monotonic()
            case Resumed(done):
                self._done = done

    def _beat(self) -> None:
        while True:
            write_status(self._directory, self._status())
            if self._ended.wait(BEAT):
                return

    def _status(self) -> Status:
        now, done, counts = time.monotonic(), self._done, self._counts
        if not counts or done > counts[-1][1]:
            counts.append((now, done))
        rate = (done - counts[0][1]) / (now - counts[0][0]) if len(counts) > 1 else None
        return Status(
            time.time(), self._stage, done, rate, self._tick.workers, self._tick.busy, now - self._heard, self._longest
        )
