"""Changes to a workload that an experiment can name, such as its load or seeded demands. Each returns a new one."""

from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from simcore.inputs import limits
from simcore.inputs.errors import InputError, KeyedError
from simcore.inputs.models import Fraction, Model, Positive
from simcore.inputs.times import DAY, format_duration
from simcore.workload.table import Workload

SHAKE_SECONDS = 5.0  # a jitter too small to matter to anyone, which shows how much of a result is chance
_ROUND_GUESSES = np.r_[
    60 * np.array([1, 2, 5, 10, 15, 30]), 3600 * np.array([1, 2, 4, 6, 8, 12]), DAY * 2.0 ** np.arange(7)
]


def time_window(workload: Workload, start: float, end: float) -> Workload:
    """Keep the jobs that arrive from `start` until just before `end`."""
    outside = (workload["submit"] < start) | (workload["submit"] >= end)
    if outside.all():
        raise InputError(
            f"no job arrives from {format_duration(start)} to {format_duration(end)}; "
            f"the log runs from 0 to {format_duration(workload.span)}"
        )
    return workload.without(outside, "outside the time window").from_zero()


def at_load(workload: Workload, load: float, capacity: int) -> Workload:
    """Scale the arrival times to give `load`. Recorded waits do not apply to the result, and are removed."""
    if workload.span == 0:
        raise InputError("every job arrives at the same instant, so arrivals cannot be scaled to a load")
    submit = workload["submit"] * (workload.load(capacity) / load)
    return workload.without_columns(["wait"]).with_columns(submit=submit)


def with_size_error(workload: Workload, error: float, rng: np.random.Generator) -> Workload:
    """Give each job an estimate that is off by a uniform share of its size, up to `error` either way."""
    return workload.with_columns(size_estimate=workload["size"] * rng.uniform(1 - error, 1 + error, len(workload)))


def with_guesses(workload: Workload, error: float, rng: np.random.Generator) -> Workload:
    """Replace each requested time by a round guess at the run time, off by a factor of about exp(`error`) either way.

    Half the variance of the logarithm of that factor is a habit of the job's user, and half is the job's own.
    """
    owners = workload.codes("user" if "user" in workload else "group") + 1
    factors = np.exp((rng.normal(size=owners.max() + 1)[owners] + rng.normal(size=len(workload))) * error / np.sqrt(2))
    borders = np.sqrt(_ROUND_GUESSES[1:] * _ROUND_GUESSES[:-1])
    guesses = _ROUND_GUESSES[borders.searchsorted(workload["runtime"] * factors)]
    return workload.without_requests().without_columns(["size_estimate"]).with_columns(requested_time=guesses)


def with_jitter(workload: Workload, seconds: float, rng: np.random.Generator) -> Workload:
    """Delay each arrival by a uniform time of up to `seconds`."""
    submit = workload["submit"] + rng.uniform(0, seconds, len(workload))
    return workload.with_columns(submit=submit).take(np.argsort(submit, kind="stable"))


BurstBuffer: TypeAlias = Literal["S1", "S2", "S3", "S4"]
# The share of jobs that ask for burst buffer, and the least that they ask for (Fan et al., HPDC 2019).
_MIXES = {"S1": (0.5, 5e3), "S2": (0.75, 5e3), "S3": (0.5, 20e3), "S4": (0.75, 20e3)}
_MOST_BB_GB = 285e3
_MIRA_RANGE_KW = (36.48, 160.60)  # a rack (Wallace et al., SC 2016)


class ContendedBuffer(Model):
    """A mix of burst-buffer requests, scaled by one factor so that they put `load` on the burst buffer."""

    mix: BurstBuffer
    """The mix from which the requests are drawn."""
    load: Annotated[Positive, Field(le=limits.LOAD)]
    """The load that the requests put on the burst buffer, where 1 just fills it."""


class _Switch(Model):
    @model_validator(mode="before")
    @classmethod
    def _from_true(cls, data: Any) -> Any:
        return {} if data is True else data


class SsdDemand(_Switch):
    """The settings of synthetic local SSD requests, in GB per node."""

    large_share: Fraction = 0.5
    """The share of jobs that ask for between `small_gb` and `large_gb`. The rest ask for up to `small_gb`."""
    small_gb: Positive = 128.0
    """The largest of the small requests."""
    large_gb: Annotated[Positive, Field(le=1e9)] = 256.0
    """The largest of the large requests."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.large_gb < self.small_gb:
            raise KeyedError(("large_gb",), "must be at least small_gb")
        return self


class PowerDemand(_Switch):
    """The settings of synthetic power draws."""

    racks: Annotated[Positive, Field(le=1e5)] = 48.0
    """The whole cluster draws as much as this many racks of the Mira supercomputer."""


def with_burst_buffer(workload: Workload, mix: BurstBuffer, rng: np.random.Generator) -> Workload:
    """Add burst-buffer requests to a share of the jobs, log-uniform between the mix's minimum and 285 TB."""
    share, least = _MIXES[mix]
    asks, size = rng.random((len(workload), 2)).T
    workload = workload.with_columns(bb_gb=np.where(asks < share, np.round(least * (_MOST_BB_GB / least) ** size), 0.0))
    return workload.with_notice(f"burst-buffer requests are synthetic ({mix})")


def at_buffer_load(workload: Workload, load: float, capacity_gb: float | None) -> Workload:
    """Scale the burst-buffer requests to the given load, capping each request at the buffer's capacity."""
    if not capacity_gb:
        raise KeyedError(("load",), "needs a cluster with bb_gb")
    requests, runtime, wanted = workload["bb_gb"], workload["runtime"], load * capacity_gb * workload.span
    if not 0 < wanted < capacity_gb * runtime[requests > 0].sum():
        raise KeyedError(("load",), "cannot be reached with these jobs; lower it")
    low, high = 0.0, capacity_gb / requests[requests > 0].min()
    for _ in range(60):
        factor = (low + high) / 2
        low, high = (factor, high) if np.minimum(factor * requests, capacity_gb) @ runtime < wanted else (low, factor)
    workload = workload.with_columns(bb_gb=np.minimum(np.round(factor * requests), capacity_gb))
    return workload.with_notice(f"burst-buffer requests are scaled by {factor:.2f}, to a load of {load:g}")


def with_ssd(workload: Workload, demand: SsdDemand, rng: np.random.Generator) -> Workload:
    """Add SSD requests: uniform up to `small_gb`, or for `large_share` of the jobs between that and `large_gb`."""
    large, size = rng.random((len(workload), 2)).T
    small_request, large_request = size * demand.small_gb, demand.large_gb - size * (demand.large_gb - demand.small_gb)
    workload = workload.with_columns(ssd_gb=np.where(large < demand.large_share, large_request, small_request))
    return workload.with_notice("local SSD requests are synthetic")


def with_power(workload: Workload, demand: PowerDemand, capacity: int, rng: np.random.Generator) -> Workload:
    """Add power draws, scaled so that the whole cluster draws what `racks` racks of the Mira supercomputer would.

    Draw varies most between groups, less between a user's job sizes, and least between runs; a few jobs are
    outliers. Together these give Mira's mean, spread, percentiles and range.
    """
    owner = next((workload[name] for name in ("group", "user") if name in workload), workload["nodes"])
    groups, kinds = pd.factorize(owner)[0], workload.kinds()
    kilowatts = rng.normal(65.54, 5.0, groups.max() + 1)[groups] + rng.normal(0, 1.7, kinds.max() + 1)[kinds]
    kilowatts += rng.normal(0, 1.0, len(workload))
    kilowatts = np.where(rng.random(len(workload)) < 0.004, rng.uniform(*_MIRA_RANGE_KW, len(workload)), kilowatts)
    watts = 1000 * np.clip(kilowatts, *_MIRA_RANGE_KW) * demand.racks * workload["nodes"] / capacity
    return workload.with_columns(power_w=watts).with_notice("power draws are synthetic, modelled on Mira's")
