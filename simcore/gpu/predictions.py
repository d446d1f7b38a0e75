"""The corrected guesses and the ranges of predicted ends, for a replay of the `gpu` family."""

import numpy as np

from simcore.gpu.jobs import can_be_stopped
from simcore.metrics.measures import Replay
from simcore.metrics.ranges import Guesses, Lengths, corrected_lengths, end_ranges
from simcore.workload.table import team_column


def top_speed(replay: Replay) -> np.ndarray:
    return replay.workload.speedup(np.minimum(replay.workload["max_gpus"], replay.cluster.gpus))


def guesses_of(replay: Replay) -> Guesses:
    """Describe a replay's jobs. Where the log has no users, a team's jobs count as one user's."""
    workload, speed = replay.workload, top_speed(replay)
    length = workload["size"] / speed
    guess = workload.columns.get("size_estimate", workload["size"]) / speed
    return Guesses(
        submit=workload["submit"],
        settled=np.where(can_be_stopped(workload), replay.end, replay.start),
        end=replay.end,
        guess=guess,
        length=length,
        gpus=workload["max_gpus"],
        owner=workload.codes("user" if "user" in workload else team_column(workload)),
    )


def predicted_ranges(replay: Replay) -> np.ndarray:
    """Return a row with the early end of each job's range, and a row with the late end."""
    workload, guesses = replay.workload, guesses_of(replay)
    if (workload.columns.get("size_estimate", workload["size"]) == workload["size"]).all():
        lengths = Lengths(guesses.length, guesses.length, guesses.length)
    else:
        lengths = corrected_lengths(guesses)
    return end_ranges(guesses, lengths, replay.extra["expected"] / top_speed(replay), replay.extra["predicted_end"])
