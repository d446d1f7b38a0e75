"""The `workload` block of an experiment, and the generators of synthetic workloads that it can name."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field, field_validator, model_validator

from simcore.inputs import limits
from simcore.inputs.errors import InputError, KeyedError, unknown
from simcore.inputs.models import Count, Model, Number, Seconds, Seed, parse
from simcore.inputs.times import DAY
from simcore.workload import transforms
from simcore.workload.clean import RawLog, clean
from simcore.workload.curves import Curves
from simcore.workload.readers.options import ReadOptions
from simcore.workload.table import Workload
from simcore.workload.transforms import at_load


def _not_a_percentage(load: float) -> float:
    if load > limits.LOAD:
        raise InputError(f"may be at most {limits.LOAD}; a load of 90% is written 0.9")
    return load


Load = Annotated[Number, Field(ge=0.001), AfterValidator(_not_a_percentage)]
DEFAULT_CAPACITY = 4096  # for a cluster that leaves its size to the log
_TIME_LIMITS = 60.0 * np.array([10, 30, 60, 120, 180, 360, 720, 1440])
_SERIAL_SHARE = {"scales-well": 0.01, "scales-fairly": 0.06, "scales-poorly": 0.25}


class Synthetic(Model):
    """The settings of a generated workload. A bare name, such as `hpc`, is short for `{kind: hpc}`."""

    kind: Literal["gpu", "training", "gangs", "automl", "hpc", "tasks"]
    """The kind of jobs to generate, such as `hpc` for a batch cluster or `training` for a GPU cluster."""
    jobs: Annotated[Count, Field(le=limits.JOBS)] = 2000
    """How many jobs to generate."""
    load: Load = 0.9
    """The load that the jobs put on the cluster, where 1 just fills it."""
    seed: Seed = 0
    """The generator's random seed."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"kind": data} if isinstance(data, str) else data


def generate(settings: Synthetic, capacity: int) -> Workload:
    """Generate a workload that puts `settings.load` on a cluster of `capacity` units."""
    return _GENERATORS[settings.kind](settings, capacity, np.random.default_rng(settings.seed))


def _finish(raw: RawLog, curves: Curves | None, settings: Synthetic, capacity: int) -> Workload:
    workload = replace(clean(raw, curves), capacity=capacity)
    return at_load(workload, settings.load, capacity) if len(workload) > 1 else workload


def _gpu_mix(settings: Synthetic, capacity: int, rng: np.random.Generator) -> Workload:
    """Generate GPU jobs with bursty arrivals, log-normal run times from seconds to weeks, and Amdahl's-law curves."""
    jobs = settings.jobs
    in_burst = rng.random(jobs) < 0.7
    numbers = {
        "submit": np.cumsum(rng.exponential(np.where(in_burst, 0.02, 1.0))),
        "runtime": np.clip(rng.lognormal(np.log(2400), 2.0, jobs), 10, 14 * DAY),
        "max_gpus": np.minimum(rng.choice([1, 2, 4, 8, 16, 32], jobs, p=[0.5, 0.15, 0.15, 0.12, 0.06, 0.02]), capacity),
    }
    return _with_amdahls_law(numbers, settings, capacity, rng)


def _training(settings: Synthetic, capacity: int, rng: np.random.Generator) -> Workload:
    """Generate GPU jobs shaped like the Philly traces: most are short trials, and a few train for days.

    They come in sweeps, which are submitted together and have similar run times. A few sweeps have hundreds of jobs.
    """
    jobs = settings.jobs
    lengths = np.ceil(rng.lognormal(0.3, 2, jobs)).clip(max=300).astype(int)
    sweep = np.searchsorted(np.cumsum(lengths), np.arange(jobs), side="right")
    sweeps = int(sweep[-1]) + 1
    is_long = (rng.random(sweeps) < 0.3) & (lengths[:sweeps] < 30)
    typical = np.where(is_long, rng.lognormal(np.log(2 * DAY), 0.8, sweeps), rng.lognormal(np.log(1800), 1.3, sweeps))
    pauses = rng.lognormal(0, 1.5, sweeps)[sweep] * (np.diff(sweep, prepend=0) > 0)
    numbers = {
        "submit": np.cumsum(pauses + rng.exponential(0.001, jobs)),
        "runtime": np.clip(typical[sweep] * rng.lognormal(0, 0.5, jobs), 10, 30 * DAY),
        "max_gpus": np.minimum(rng.choice([1, 2, 4, 8], sweeps, p=[0.55, 0.1, 0.2, 0.15])[sweep], capacity),
    }
    return _with_amdahls_law(numbers, settings, capacity, rng)


def _with_amdahls_law(
    numbers: dict[str, np.ndarray], settings: Synthetic, capacity: int, rng: np.random.Generator
) -> Workload:
    """Finish a workload of elastic jobs, each of which scales well, fairly or poorly."""
    gpus = np.arange(1.0, 33)
    curves = Curves({model: (gpus, gpus / (1 + serial * (gpus - 1))) for model, serial in _SERIAL_SHARE.items()})
    models = pd.Series(rng.choice(list(_SERIAL_SHARE), settings.jobs))
    return _finish(RawLog(numbers, {"model": models}, "synthetic"), curves, settings, capacity)


def _gangs(settings: Synthetic, capacity: int, rng: np.random.Generator) -> Workload:
    """Generate rigid GPU jobs of 40 users in 4 teams, with bursty arrivals, log-normal run times and guesses."""
    jobs, users = settings.jobs, 40
    activity = 1 / np.arange(1, users + 1)
    user = rng.choice(users, jobs, p=activity / activity.sum())
    numbers = {
        "submit": np.cumsum(rng.exponential(np.where(rng.random(jobs) < 0.6, 0.02, 1.0))),
        "runtime": np.clip(rng.lognormal(np.log(1500) + rng.normal(0, 0.7, users)[user], 1.6), 10, 4 * DAY).round(),
        "gpus": np.minimum(rng.choice([1, 2, 4, 8, 16, 32], jobs, p=[0.6, 0.12, 0.12, 0.11, 0.04, 0.01]), capacity),
    }
    texts = {"user": "user" + pd.Series(user).astype(str), "group": "team" + pd.Series(user % 4).astype(str)}
    return transforms.with_guesses(_finish(RawLog(numbers, texts, "synthetic"), None, settings, capacity), 1.0, rng)


def _automl(settings: Synthetic, capacity: int, rng: np.random.Generator) -> Workload:
    """Generate Poisson arrivals of jobs with 1 to 20 equally long one-GPU trials, which scale linearly."""
    jobs = settings.jobs
    numbers = {
        "submit": np.cumsum(rng.exponential(1.0, jobs)),
        "runtime": np.clip(rng.lognormal(np.log(1800), 1.5, jobs), 10, 7 * DAY),
        "max_gpus": rng.integers(1, 21, jobs),
    }
    return _finish(RawLog(numbers, {}, "synthetic"), None, settings, capacity)


def _hpc_mix(settings: Synthetic, capacity: int, rng: np.random.Generator) -> Workload:
    """Generate HPC jobs with per-user habits, a daily cycle, sizes that halve the machine, and padded time limits."""
    jobs, users = settings.jobs, 120
    activity = 1 / np.arange(1, users + 1)
    user = rng.choice(users, jobs, p=activity / activity.sum())
    halvings = np.clip(np.round(rng.normal(5, 1, users)[user] + rng.normal(0, 1.2, jobs)), 1, 9)
    runtime = np.clip(np.round(rng.lognormal(np.log(2400) + rng.normal(0, 0.6, users)[user], 1.4)), 5, DAY)
    nodes = np.maximum(capacity // 2**halvings, 1)
    padded = np.minimum(runtime * (1 + rng.lognormal(0, 1.2, jobs)), DAY)
    # Arrivals peak at 14:00, at four times the rate of the quietest hour.
    span = (runtime * nodes).sum() / (capacity * settings.load)
    times = np.linspace(0, span, int(min(span / 900, 1e7)) + 2)
    expected = times + 0.6 * DAY / (2 * np.pi) * np.sin(2 * np.pi * (times / DAY - 14 / 24))
    submit = np.interp(np.sort(rng.uniform(expected[0], expected[-1], jobs)), expected, times)
    numbers = {
        "submit": submit,
        "runtime": runtime,
        "nodes": nodes,
        "requested_time": _TIME_LIMITS[_TIME_LIMITS.searchsorted(padded)],
    }
    texts = {"user": "user" + pd.Series(user).astype(str), "group": "group" + pd.Series(user % 30).astype(str)}
    return _finish(RawLog(numbers, texts, "synthetic"), None, settings, capacity)


def _task_mix(settings: Synthetic, capacity: int, rng: np.random.Generator) -> Workload:
    """Generate Poisson arrivals of data-parallel jobs, most with a few tasks that last minutes."""
    numbers = {
        "submit": np.cumsum(rng.exponential(1.0, settings.jobs)),
        "runtime": np.clip(np.round(rng.lognormal(np.log(120), 0.8, settings.jobs)), 5, 3600),
        "nodes": np.clip(np.round(rng.lognormal(np.log(4), 1.0, settings.jobs)), 1, 100),
    }
    return _finish(RawLog(numbers, {}, "synthetic"), None, settings, capacity)


_GENERATORS: dict[str, Callable[[Synthetic, int, np.random.Generator], Workload]] = {
    "gpu": _gpu_mix,
    "training": _training,
    "gangs": _gangs,
    "automl": _automl,
    "hpc": _hpc_mix,
    "tasks": _task_mix,
}


class WorkloadSpec(ReadOptions):
    """A recipe for a workload: a log (`trace`) or a generator (`synthetic`), and transforms of its jobs."""

    trace: str | None = None
    """The path of a log or a collected folder, relative to the experiment file, or the name of a public trace."""
    synthetic: Synthetic | None = None
    """A generated workload, in place of `trace`."""
    curves: str | None = None
    """The path of a table of speed-up curves, or `linear`. Elastic jobs that name models need it."""
    window: tuple[Seconds, Seconds] | None = None
    """Keep only the jobs that arrive in this period, counted from the first arrival, as in `[7d, 28d]`."""
    load: Load | None = None
    """Stretch or compress the arrival times to give this load, where 1 just fills the cluster."""
    size_error: Annotated[Number, Field(ge=0, lt=1)] | None = None
    """Give policies an estimate of each job's size that is off by up to this share, in either direction."""
    guess_error: Annotated[Number, Field(gt=0, le=5)] | None = None
    """Replace each requested time by a generated guess. This is the standard deviation of the logarithm of the guess
    over the run time."""
    burst_buffer: transforms.BurstBuffer | transforms.ContendedBuffer | None = None
    """Add generated burst-buffer requests, from one of the four mixes of the BBSched paper."""
    ssd: transforms.SsdDemand | None = None
    """Add generated requests for local SSD. `true` takes the defaults."""
    power: transforms.PowerDemand | None = None
    """Add generated power draws. `true` takes the defaults."""
    seed: Seed = 0
    """The random seed of the transforms."""

    @model_validator(mode="before")
    @classmethod
    def _likely_mistakes(cls, data: Any) -> Any:
        if isinstance(data, Workload):
            raise InputError("must name a file, so that a run can resume; save `jobs` as Parquet, and give it as trace")
        if isinstance(data, Mapping) and "queue" in data:
            raise KeyedError(("queue",), "unknown key 'queue'; to keep one queue's jobs, write partition:")
        return data

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.trace is None) == (self.synthetic is None):
            raise InputError("give either trace: (a log file) or synthetic: (a generator), and not both")
        for key in ("curves", *ReadOptions.model_fields):
            if key != "limit" and self.synthetic is not None and getattr(self, key) is not None:
                raise KeyedError((key,), "applies to a trace, not to a synthetic workload; remove it")
        return self

    @field_validator("burst_buffer", mode="before")
    @classmethod
    def _one_kind(cls, data: Any) -> Any:
        """Choose the type before validating, so that an error is reported against the type that was meant."""
        if isinstance(data, Mapping):
            return parse(transforms.ContendedBuffer, data)
        if isinstance(data, transforms.ContendedBuffer | None) or data in get_args(transforms.BurstBuffer):
            return data
        raise InputError(unknown("mix", data, get_args(transforms.BurstBuffer)))

    def rng(self, transform: str) -> np.random.Generator:
        """Create a transform's own random stream, so that adding another transform changes none of its draws."""
        return np.random.default_rng([self.seed, zlib.crc32(transform.encode())])
