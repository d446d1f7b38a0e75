"""The quick start and the guides show what their commands print."""

import re

import pytest

from tests.guides import DOCS, GUIDES, follow


def words(text):
    """Drop the numbers and the layout of tables, since the clock and the processor's rounding may move those."""
    return re.sub(r"[-+]?\d[\d,.:e-]*|─+", "#", text).split()


def test_the_quick_start_reaches_the_verdict_that_it_shows(tmp_path):
    text = (DOCS / "quickstart.md").read_text()
    shown, printed = (
        re.findall(r"^(Verdict: \w+|policy: \w+|Report: .*)", one, re.M) for one in (text, follow(text, tmp_path))
    )
    assert printed == shown and "Verdict: change" in shown


@pytest.mark.slow
@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_shows_what_its_commands_print(guide, tmp_path):
    text = (DOCS / guide).read_text()
    assert words(follow(text, tmp_path)) == words(text), "`make guides` rewrites the guides' output"
