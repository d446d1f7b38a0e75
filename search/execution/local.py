"""Replays on this process's threads, for questions that are not a run."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress

from search.execution.dispatcher import Dispatcher
from search.execution.threads import ThreadExecutor
from simcore.kernel.cores import usable_cores


@contextmanager
def local_dispatcher(title: str, progress: bool) -> Iterator[Dispatcher]:
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), "replays")
    hidden = not (progress and console.is_terminal)
    with (
        Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden) as bar,
        ThreadExecutor(usable_cores()) as threads,
    ):
        task = bar.add_task(title, total=None)
        dispatcher: Dispatcher = Dispatcher(
            threads, lambda: bar.update(task, completed=dispatcher.answered, total=dispatcher.requested)
        )
        yield dispatcher
