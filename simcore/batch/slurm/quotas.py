"""How many jobs of one user, association or partition a backfill cycle takes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simcore.batch.rules.owners import owners
from simcore.kernel.jit import step
from simcore.workload.table import Workload


class Quotas(NamedTuple):
    most: np.ndarray  # by quota
    counters: np.ndarray  # [quota, job]: where the job counts in `used`
    used: np.ndarray  # scratch


def make_quotas(workload: Workload, most_by_columns: Mapping[tuple[str, ...], int]) -> Quotas:
    """Jobs that agree in some columns share a quota. One of 0 is no limit."""
    limited = {columns: most for columns, most in most_by_columns.items() if most}
    counters, used = np.empty((len(limited), len(workload)), np.int64), 0
    for quota, columns in enumerate(limited):
        counters[quota] = used + owners(workload, *columns)
        used = counters[quota].max() + 1
    return Quotas(most=np.array(list(limited.values()), np.int64), counters=counters, used=np.zeros(used, np.int64))


@step
def renew(quotas: Quotas, queue: np.ndarray, begin: int, end: int) -> None:
    for quota in range(len(quotas.most)):
        for at in range(begin, end):
            quotas.used[quotas.counters[quota, queue[at].job]] = 0


@step
def within_quotas(quotas: Quotas, job: int) -> bool:
    within = True
    for quota in range(len(quotas.most)):
        within &= quotas.used[quotas.counters[quota, job]] < quotas.most[quota]
    return within


@step
def use_quotas(quotas: Quotas, job: int) -> None:
    for quota in range(len(quotas.most)):
        quotas.used[quotas.counters[quota, job]] += 1
