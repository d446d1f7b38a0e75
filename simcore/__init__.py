"""A job log in, numbers out: workloads, scheduler simulators and their metrics."""

from typing import TYPE_CHECKING

from simcore.errors import InputError
from simcore.lazy import lazy_exports

if TYPE_CHECKING:
    from simcore.batch.calibration import calibrate
    from simcore.placement.flow import min_cost_flow
    from simcore.replay import Schedule, evaluate, simulate
    from simcore.workload.read import read_workload
    from simcore.workload.recipe import build_workload
    from simcore.workload.table import Workload

__all__ = [
    "InputError",
    "Schedule",
    "Workload",
    "build_workload",
    "calibrate",
    "evaluate",
    "min_cost_flow",
    "read_workload",
    "simulate",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "simcore.batch.calibration": ["calibrate"],
        "simcore.placement.flow": ["min_cost_flow"],
        "simcore.replay": ["Schedule", "evaluate", "simulate"],
        "simcore.workload.read": ["read_workload"],
        "simcore.workload.recipe": ["build_workload"],
        "simcore.workload.table": ["Workload"],
    },
    parts=("batch", "forecast", "gpu", "placement"),
)


def __dir__() -> list[str]:
    return __all__
