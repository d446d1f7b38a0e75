"""Failures that are not a mistake in a user's files."""


class RunError(RuntimeError):
    """A run cannot go on. What it has stored is intact, and the message says what to do."""
