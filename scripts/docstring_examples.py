"""A Griffe extension that shows the docstrings' examples as code in the manual."""

from typing import Any

from griffe import Extension


class PluralExamples(Extension):
    """Rename each `Example:` section to `Examples:`, the only title under which Griffe recognises a doctest."""

    def on_instance(self, *, obj: Any, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
