"""The progress bar of a run, and its warnings. Both go to standard error."""

import time
from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from search.driver.events import Evaluated, Event, Failed, Notice, Resumed, Stage, Tick
from search.frontier.objectives import Objectives, nondominated
from search.store import files

_REDRAW_EVERY = 0.25  # seconds
_LOG_EVERY = 15.0  # seconds, where standard error is not a terminal


class RunProgress:
    def __init__(self, objectives: Objectives, total: int, visible: bool) -> None:
        self._objectives, self._total, self._visible = objectives, total, visible
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TextColumn("{task.fields[figures]}"))
        self._bar = Progress(
            *columns,
            TimeRemainingColumn(),
            console=self._console,
            disable=not visible,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=total, figures="")
        self._front = np.empty((0, objectives.width))
        self._fresh: list[Sequence[float]] = []
        self._done = self._done_before = 0
        self._has_crashed = False
        self._began = self._drawn = self._logged = time.monotonic()

    def __enter__(self) -> "RunProgress":
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._draw()
        self._bar.stop()

    def __call__(self, event: Event) -> None:
        match event:
            case Evaluated(trial):
                self._count(trial.values[: len(self._objectives.names)] if trial.status == "ok" else None)
            case Tick():
                self._refresh()
            case Stage(name):
                self._bar.update(self._task, description=name)
            case Resumed(done, feasible):
                self._done = self._done_before = done
                self._merge(feasible)
            case Notice(text, is_warning) if is_warning or self._visible:
                self._console.print(f"{'warning' if is_warning else 'note'}: {text}")
            case Failed(what, _, result) if result.traceback is not None and not self._has_crashed:
                self._has_crashed = True
                self._console.print(
                    f"warning: {what}: {result.error}. "
                    f"{files.LOG} has its traceback, and those of any more. The run goes on"
                )

    def _count(self, feasible_values: Sequence[float] | None) -> None:
        if self._done == self._done_before:
            self._began = time.monotonic()  # the rate leaves start-up out
        self._done += 1
        self._last = time.monotonic()
        if feasible_values is not None:
            self._fresh.append(feasible_values)

    def _refresh(self) -> None:
        if time.monotonic() - self._drawn >= _REDRAW_EVERY:
            figures = self._draw()
            if self._visible and not self._console.is_terminal and self._drawn - self._logged >= _LOG_EVERY:
                self._logged = self._drawn
                self._console.print(f"{self._done}/{self._total} {figures}")

    def _merge(self, values: np.ndarray) -> None:
        merged = np.concatenate([self._front, self._objectives.signed(values)])
        self._front = merged[nondominated(merged)]

    def _draw(self) -> str:
        if self._fresh:
            self._merge(np.array(self._fresh))
            self._fresh = []
        self._drawn = time.monotonic()
        new = self._done - self._done_before
        rate = f"{(new - 1) / (self._last - self._began):,.1f}/s, " if new > 8 and self._last > self._began else ""
        figures = f"evaluations, {rate}frontier {len(self._front)}"
        self._bar.update(self._task, completed=self._done, figures=figures)
        return figures


def to_stderr(event: Event) -> None:
    """A listener for work that has no bar of its own and no log."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    match event:
        case Notice(text, is_warning):
            console.print(f"{'warning' if is_warning else 'note'}: {text}")
        case Failed(what, _, result):
            console.print(f"warning: {what} {result.error}\n{result.traceback}")
