"""Synthetic workloads, so that experiments run with no download."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from simcore import limits
from simcore.models import Count, Model, Number, Seed
from simcore.workload.clean import RawLog, clean
from simcore.workload.curves import Curves
from simcore.workload.table import Workload
from simcore.workload.transforms import at_load

Load = Annotated[Number, Field(ge=0.001, le=1000)]
_SERIAL_SHARE = {"scales-well": 0.01, "scales-fairly": 0.06, "scales-poorly": 0.25}


class Synthetic(Model):
    kind: Literal["gpu", "automl"]
    jobs: Annotated[Count, Field(le=limits.JOBS)] = 2000
    load: Load = 0.9
    seed: Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"kind": data} if isinstance(data, str) else data


def generate(settings: Synthetic, capacity: int) -> Workload:
    """A workload that offers `settings.load` to a cluster of `capacity` units."""
    return _GENERATORS[settings.kind](settings, capacity, np.random.default_rng(settings.seed))


def _finish(raw: RawLog, curves: Curves | None, settings: Synthetic, capacity: int) -> Workload:
    workload = clean(raw, curves)
    return at_load(workload, settings.load, capacity) if len(workload) > 1 else workload


def _gpu_mix(settings: Synthetic, capacity: int, rng: np.random.Generator) -> Workload:
    """Bursts of arrivals, log-normal run times from seconds to weeks, and Amdahl's-law curves."""
    jobs = settings.jobs
    in_burst = rng.random(jobs) < 0.7
    numbers = {
        "submit": np.cumsum(rng.exponential(np.where(in_burst, 0.02, 1.0))),
        "runtime": np.clip(rng.lognormal(np.log(2400), 2.0, jobs), 10, 14 * 86400),
        "max_gpus": np.minimum(rng.choice([1, 2, 4, 8, 16, 32], jobs, p=[0.5, 0.15, 0.15, 0.12, 0.06, 0.02]), capacity),
    }
    gpus = np.arange(1.0, 33)
    curves = Curves({model: (gpus, gpus / (1 + serial * (gpus - 1))) for model, serial in _SERIAL_SHARE.items()})
    models = pd.Series(rng.choice(list(_SERIAL_SHARE), jobs))
    return _finish(RawLog(numbers, {"model": models}, "synthetic"), curves, settings, capacity)


def _automl(settings: Synthetic, capacity: int, rng: np.random.Generator) -> Workload:
    """Poisson arrivals of 1 to 20 equally long one-GPU trials, which scale linearly."""
    jobs = settings.jobs
    numbers = {
        "submit": np.cumsum(rng.exponential(1.0, jobs)),
        "runtime": np.clip(rng.lognormal(np.log(1800), 1.5, jobs), 10, 7 * 86400),
        "max_gpus": rng.integers(1, 21, jobs),
    }
    return _finish(RawLog(numbers, {}, "synthetic"), None, settings, capacity)


_GENERATORS: dict[str, Callable[[Synthetic, int, np.random.Generator], Workload]] = {"gpu": _gpu_mix, "automl": _automl}
