"""A cluster at the moment when its records were collected, as a family offers it for forecasts."""

from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from simcore.inputs.dates import DAY

HORIZON = int(14 * DAY)  # no playout goes further
HISTORY = int(28 * DAY)  # nor does any draw on more of the past


class Future(NamedTuple):
    """One way that things may go on from the moment."""

    rows: np.ndarray  # of `Present.jobs`: all that are present, and then those that are submitted again
    delays: np.ndarray  # for each, how much later than it really was: 0 for those present
    runtimes: np.ndarray
    until: int  # when the playout ends
    phase: float  # from 0 to 1: how far the scheduler's own timers have run, which no record says


class Present(Protocol):
    """`jobs` has all that was known at `now` of each job so far, in order of submission:

    - `job_id`, `user`, `name`, `partition`, `submit` and `limit`;
    - `ran`, its seconds so far, and `is_whole`, whether that is its whole run time;
    - `is_present`, if it runs or may start, and `can_recur`, if its like could be submitted again;
    - `is_pending`, with the scheduler's own `reason` and `estimate`, and `blocked`: why it cannot start by itself.
    """

    now: int
    jobs: pd.DataFrame
    notices: list[str]

    def play(self, future: Future, awaited: np.ndarray) -> np.ndarray:
        """When each of the `awaited` rows of `jobs` starts, or infinity if not by the end."""
