"""Printing results. Names from logs and experiments are always printed as text."""

import gzip
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from search.plain import plain
from simcore.inputs.errors import InputError
from simcore.inputs.saving import save


def print_json(data: Any) -> None:
    print(json.dumps(plain(data), indent=2, allow_nan=False))


def printable(text: object) -> str:
    """`text` without the control characters that a terminal would act on."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def say(message: str) -> None:
    print(printable(message))


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_table(rows: Sequence[Sequence[str]], text_columns: Sequence[int] = (0,), to_stderr: bool = False) -> None:
    """The first row is the heading. Columns other than `text_columns` align right. Nothing is cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, heading in enumerate(rows[0]):
        table.add_column(printable(heading), justify="left" if position in text_columns else "right")
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    console = Console(markup=False, emoji=False, highlight=False, width=10_000)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), file=sys.stderr if to_stderr else None)


def save_text(text: str, path: Path) -> None:
    save(path, text.encode())


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """A function to call with the steps done and planned."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None, visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)
        bar.update(task, completed=1, total=1)


def save_table(table: Any, path: Path) -> None:
    """Write a DataFrame as Parquet, or as CSV in which no text can be taken for a spreadsheet formula."""
    from search.report.downloads import as_csv

    content = table.to_parquet(index=False) if path.suffix == ".parquet" else as_csv(table).encode()
    save(path, gzip.compress(content) if path.suffix == ".gz" else content)


def refuse_to_overwrite(path: Path | None) -> None:
    """For files that people go on to edit."""
    if path is not None and path.exists():
        raise InputError(f"{path}: already exists; remove it, or choose another --out")
