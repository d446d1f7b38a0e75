"""Which jobs belong together: those of a user, of a partition, or of a user in an account."""

import numpy as np
import pandas as pd

from simcore.workload.table import Workload


def owners(workload: Workload, *columns: str) -> np.ndarray:
    """A number from 0 for each job, shared by the jobs that agree in these text columns."""
    numbers = np.zeros(len(workload), np.int64)
    for column in columns:
        numbers = pd.factorize((numbers << 32) + workload.codes(column) + 1)[0].astype(np.int64)
    return numbers
