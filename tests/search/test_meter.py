import io
import sys

import pytest

from search import meter
from search.cli.output import note, print_json
from search.meter import metered
from tests.search.execution.cluster import wait_until

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    for name in ("_FIRST_BAR", "_FIRST_LINE", "_NEXT_LINE"):
        monkeypatch.setattr(meter, name, 0.01)
    monkeypatch.setenv("TERM", "xterm")


def test_an_inner_step_takes_the_place_of_the_outer_while_it_lasts(monkeypatch):
    monkeypatch.setattr(sys, "stderr", errors := io.StringIO())
    with metered("working"):
        with metered("replaying") as step:
            step(3, 2000)
            wait_until(lambda: errors.getvalue().endswith("] replaying: 3 of 2,000\n"))
        with metered("hidden", visible=False):
            wait_until(lambda: errors.getvalue().endswith("] working\n"))
    assert "hidden" not in errors.getvalue() and "\x1b" not in errors.getvalue()


def test_quick_work_shows_nothing(monkeypatch, capsys):
    monkeypatch.setattr(meter, "_FIRST_LINE", 3600)
    with metered("working"):
        print_json([])
    assert tuple(capsys.readouterr()) == ("[]\n", "")


def test_a_bar_lets_notes_through_and_is_gone_before_results(monkeypatch):
    screen = Terminal()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(sys, "stdout", screen)
    with metered("reading [b]"):
        wait_until(lambda: "reading [b]" in screen.getvalue() and sys.stderr is not screen)
        note("note: [b] is text")
        print_json([])
    before, _, after = screen.getvalue().partition(SHOW_CURSOR)
    assert HIDE_CURSOR in before and "note: [b] is text\n" in before
    assert after.endswith("[]\n") and "reading" not in after
