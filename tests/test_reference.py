"""The generated reference pages agree with the source, and describe everything."""

import pytest

from scripts import reference
from simcore.inputs.models import Model


def test_the_committed_pages_are_up_to_date():
    """Writing the pages also fails if any key, option, policy, metric, space or sampler has no description."""
    pages = reference.pages()
    stale = [name for name, text in pages.items() if (reference.FOLDER / name).read_text(encoding="utf-8") != text]
    assert not stale, "run `make reference`, and commit the result"


class Described(Model):
    size: int = 1
    """The number of things."""


class Undescribed(Described):
    colour: str = "red"


def test_a_key_inherits_its_description():
    assert reference.description_of(Undescribed, "size") == "The number of things."


def test_a_key_without_a_description_is_refused():
    with pytest.raises(ValueError, match=r"Undescribed\.colour has no description"):
        reference.description_of(Undescribed, "colour")
