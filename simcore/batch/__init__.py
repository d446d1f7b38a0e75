"""Rigid batch jobs: priorities, backfilling, window selection and power caps."""

from simcore.batch.settings.cluster import BatchCluster
from simcore.batch.settings.policies import (
    Bbsched,
    BinPacking,
    Conservative,
    Constrained,
    Easy,
    Fcfs,
    PowerAware,
    Slurm,
    Weighted,
)

__all__ = [
    "BatchCluster",
    "Bbsched",
    "BinPacking",
    "Conservative",
    "Constrained",
    "Easy",
    "Fcfs",
    "PowerAware",
    "Slurm",
    "Weighted",
]
