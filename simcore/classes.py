"""Named classes of jobs, to which a metric can be narrowed: `wait.avg@small`."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from simcore.errors import KeyedError, unknown
from simcore.models import Model, Number, Seconds
from simcore.workload.table import Workload


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Counts = tuple[Number | None, Number | None]
Durations = tuple[Seconds | None, Seconds | None]


class JobClass(Model):
    """The jobs that meet every condition. A range includes both ends, and `null` leaves one open."""

    nodes: Counts | None = None
    max_gpus: Counts | None = None
    size: Durations | None = None
    runtime: Durations | None = None
    requested_time: Durations | None = None
    queue: Names | None = None
    qos: Names | None = None
    group: Names | None = None
    user: Names | None = None

    def members(self, workload: Workload) -> np.ndarray:
        inside = np.ones(len(workload), bool)
        for column in JobClass.model_fields:
            condition = getattr(self, column)
            if condition is None:
                continue
            if column not in workload:
                raise KeyedError((column,), f"the log has no {column} column")
            if column in workload.labels:
                for name in set(condition) - set(workload.labels[column]):
                    raise KeyedError((column,), unknown(column, name, workload.labels[column]))
                inside &= workload.among(column, condition)
            else:
                low, high = condition
                inside &= (workload[column] >= (low or 0)) & (workload[column] <= (np.inf if high is None else high))
        return inside
