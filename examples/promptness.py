"""A metric: a function of the job table."""

import pandas as pd


def prompt_share(jobs: pd.DataFrame) -> float:
    """The share of jobs that waited less than they ran."""
    return float((jobs["wait"] < jobs["end"] - jobs["start"]).mean())
