"""What a user adds to a scenario: metrics of the job table, and the functions that her policies name."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simcore.inputs.code import function_at
from simcore.inputs.errors import InputError, shown
from simcore.metrics.measures import Quantity, Replay, Scope, wait


class OwnCode(NamedTuple):
    """All by reference."""

    metrics: Mapping[str, str] = {}
    maximize: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()

    def quantities(self) -> dict[str, Quantity]:
        return {
            name: Quantity(
                about=f"Your function {text.rpartition(':')[2].partition('#')[0]}",
                unit="",
                compute=partial(_measured, name, function_at(text)),
                whole_run=True,
                by_job=True,
                log_scale=False,
                more_is_better=name in self.maximize,
            )
            for name, text in self.metrics.items()
        }


def _measured(name: str, function: Any, replay: Replay, scope: Scope) -> float:
    jobs: pd.DataFrame = replay.workload.jobs
    recorded = jobs.rename(columns={"wait": "recorded_wait"})
    table = recorded.assign(start=replay.start, end=replay.end, wait=wait(replay)).iloc[scope.jobs]
    try:
        value = function(table.reset_index(drop=True))
    except OSError as error:  # which would otherwise be taken for the machine's fault, and end the run
        raise RuntimeError(f"{name}: {error}") from error
    if not isinstance(value, int | float | np.number):
        raise InputError(f"the function of {name} must return one number; got {shown(value)}")
    return float(value)
