"""Counts in messages."""

import re


def counted(count: int, phrase: str) -> str:
    """`counted(n, "job[s] [has|have] ended")`. The phrase is ours, and holds no user's text."""
    return f"{count:,} " + re.sub(r"\[(?:(\w*)\|)?(\w*)\]", r"\1" if count == 1 else r"\2", phrase)
