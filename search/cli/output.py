"""Printing results. Names from logs and experiments are always printed as text."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from search.meter import end_meter
from search.plain import plain, printable


def write(text: str) -> None:
    """All standard output goes this way, so that no progress bar is drawn over it."""
    end_meter()
    print(text, end="")


def print_json(data: Any) -> None:
    write(json.dumps(plain(data), indent=2, allow_nan=False) + "\n")


def say(message: str) -> None:
    write(printable(message) + "\n")


def note(message: str) -> None:
    print(printable(message) + "\n", end="", file=sys.stderr)  # in one piece, since the meter writes there too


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
    for line in captured.get().splitlines():
        (note if to_stderr else say)(line.rstrip())
