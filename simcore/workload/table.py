"""The job table that every family replays."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from simcore.inputs.errors import InputError, counted
from simcore.inputs.html import summary_html
from simcore.inputs.times import format_duration
from simcore.workload.curves import LINEAR, Curves


@dataclass(frozen=True, eq=False)
class Accounting:
    """What sacct printed, and how it was read.

    What a job asked for can be worked out only against the site's slurm.conf, which comes later, with a policy.
    Most replays never need it, so the text is kept compressed.
    """

    compressed: bytes = field(repr=False)
    size: int
    unit: str  # what the workload's `nodes` column counts: nodes, cpus or gpus
    timezone: str | None
    clock_offset: float  # seconds by which the workload's clock is ahead of these times, once they are in UTC
    cluster_name: str | None

    @classmethod
    def of(
        cls, text: bytes, unit: str, timezone: str | None, clock_offset: float, cluster_name: str | None
    ) -> "Accounting":
        return cls(pa.compress(text, "lz4", asbytes=True), len(text), unit, timezone, clock_offset, cluster_name)

    @property
    def text(self) -> bytes:
        return pa.decompress(self.compressed, self.size, "lz4", asbytes=True)


TEXT_COLUMNS = ("model", "user", "group", "queue", "qos")
ASSUMED = "it is assumed that "  # a notice that begins so is shown on the first screen of a report
ESTIMATED_REQUESTS = "no requested time, so the run time stands in and backfilling has perfect knowledge of it"


@dataclass(frozen=True, eq=False, repr=False)
class Workload:
    """Jobs in order of submission, as read-only NumPy columns. The first arrives at 0.

    `workload.jobs` is the table as a DataFrame, and `len(workload)` its length. `dropped` counts what
    reading left out, by reason, and `notices` says what it assumed. Its other attributes are private.
    """

    columns: Mapping[str, np.ndarray]
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # text columns hold indices into these, or -1
    curves: Curves = LINEAR
    format: str = "table"
    dropped: Mapping[str, int] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    origin: float | None = None  # the first arrival on the site's clock, as seconds since 1970
    capacity: int | None = None  # the machine's size, where the log states it
    unused: tuple[str, ...] = ()  # the columns of the log that were not read
    # For a log that brings its cluster: that `family`'s account of it, with a `digest`, `outline()`, `current()`,
    # `demand()`, `unrecorded_jobs()` and `people()`.
    site: Any = None
    accounting: Accounting | None = None  # the records of a Slurm log, with all that its jobs asked for
    sharing: float = 1.0  # how many jobs a busy node really ran on average, where a replay gives each its nodes whole
    in_force: Mapping[str, Any] | None = None  # the `cluster` and `policy` of the live scheduler whose history it is

    def __post_init__(self) -> None:
        for values in self.columns.values():
            values.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    def __len__(self) -> int:
        return len(self.columns["submit"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __repr__(self) -> str:
        return f"<Workload of {counted(len(self), 'job[s]')} ({self.format})>"

    def _repr_html_(self) -> str:
        """Show the period, the demand, what was dropped or assumed, the main columns' spread and the first jobs."""
        demand = f", and keep {self.load(1):,.1f} nodes or GPUs busy on average" if self.span > 0 else ""
        size = f" The log's cluster has {self.capacity:,}." if self.capacity else ""
        names = [name for name in ("runtime", "requested_time", "wait", "nodes", "size") if name in self]
        spread = pd.DataFrame({name: self[name] for name in names}).describe(percentiles=[0.5, 0.95]).drop("count")
        return summary_html(
            repr(self).strip("<>"),
            [f"They arrive over {format_duration(self.span)}{demand}.{size}", *(f"Note: {x}." for x in self.caveats())],
            {"Times are in seconds": spread.T.reset_index(names="column"), "The first jobs": self.take(slice(5)).jobs},
        )

    @property
    def jobs(self) -> pd.DataFrame:
        """Return a copy of the table as a DataFrame."""
        return pd.DataFrame(
            {
                name: pd.Categorical.from_codes(values, list(self.labels[name])) if name in self.labels else values
                for name, values in self.columns.items()
            }
        )

    @property
    def span(self) -> float:
        """The time in seconds from the first arrival to the last."""
        return float(self["submit"][-1] - self["submit"][0])

    def load(self, capacity: int) -> float:
        """Return the offered load: the jobs' unit-seconds, over those that `capacity` supplies while jobs arrive."""
        work = self["runtime"] * self.columns.get("node_share", self["nodes"])
        if self.span <= 0:
            return float("inf")
        return (
            float(work.sum()) / (capacity * self.span) if self.site is None else self.site.demand(self, work) / capacity
        )

    def codes(self, name: str) -> np.ndarray:
        """Return a text column as indices into its labels. All are -1 if the log lacks the column."""
        return self[name] if name in self else np.full(len(self), -1, np.int32)

    def among(self, name: str, wanted: tuple[str, ...]) -> np.ndarray:
        """Return a mask of the jobs whose text column `name` has one of the `wanted` values."""
        codes = [code for code, label in enumerate(self.labels.get(name, ())) if label in wanted]
        return np.isin(self.codes(name), codes)

    def kinds(self) -> np.ndarray:
        """Number the jobs from 0, giving one number to all jobs with the same user and node count."""
        return pd.factorize((self.codes("user").astype(np.int64) << 32) + self["nodes"])[0]

    def busiest(self, name: str) -> list[str]:
        """List the values of a text column, the most common first."""
        counts = np.bincount(self.codes(name) + 1)[1:]
        return [self.labels[name][code] for code in np.argsort(-counts, kind="stable") if counts[code]]

    def speedup(self, gpus: np.ndarray) -> np.ndarray:
        """Return each job's speed-up on its entry of `gpus`."""
        return self.curves.speedup(self.labels.get("model", ()), self.codes("model"), gpus)

    def with_columns(self, **columns: np.ndarray) -> "Workload":
        return replace(self, columns={**self.columns, **columns})

    def without_requests(self) -> "Workload":
        """Remove the notice about missing requested times, for a family that never uses them."""
        notices = tuple(notice for notice in self.notices if ESTIMATED_REQUESTS not in notice)
        return self if notices == self.notices else replace(self, notices=notices)

    def caveats(self) -> list[str]:
        """List notices of which jobs were dropped and what was assumed."""
        dropped = list_drops(self.dropped)
        return [f"dropped {dropped}; {counted(len(self), 'job[s] [is|are]')} left"] * bool(dropped) + list(self.notices)

    def with_notice(self, notice: str) -> "Workload":
        return self if notice in self.notices else replace(self, notices=(*self.notices, notice))

    def take(self, rows: np.ndarray | slice) -> "Workload":
        """Select the given rows, without shifting their times."""
        return replace(self, columns={name: values[rows] for name, values in self.columns.items()})

    def without(self, unwanted: np.ndarray, reason: str) -> "Workload":
        """Drop the marked jobs and count them under `reason`."""
        count = int(unwanted.sum())
        if count == 0:
            return self
        dropped = {**self.dropped, reason: self.dropped.get(reason, 0) + count}
        if count == len(self):
            raise no_job_left(dropped)
        return replace(self.take(~unwanted), dropped=dropped)

    def from_zero(self) -> "Workload":
        """Shift the clock so that the first job arrives at 0."""
        first = float(self["submit"][0])
        origin = None if self.origin is None else self.origin + first
        return replace(self.with_columns(submit=self["submit"] - first), origin=origin)

    def without_columns(self, names: Collection[str]) -> "Workload":
        labels = {name: values for name, values in self.labels.items() if name not in names}
        return replace(self, columns={name: self[name] for name in self.columns if name not in names}, labels=labels)

    def fingerprint(self) -> str:
        """Hash everything in the table that can change a result."""
        digest = hashlib.sha256(b"" if self.site is None else self.site.digest.encode())
        # Runs stored by releases that took every GPU job as elastic have hashes without that column.
        unsaid = {"job_id", "elastic"} if np.all(self.columns.get("elastic", True)) else {"job_id"}
        for name in sorted(self.columns.keys() - unsaid):
            digest.update(f"{name}{self.labels.get(name, '')}".encode())
            digest.update(self[name].astype("<f8").tobytes())
        for model in self.labels.get("model", ()):
            for values in self.curves.points.get(model, ()):
                digest.update(values.astype("<f8").tobytes())
        return digest.hexdigest()


def as_workload(given: object) -> Workload:
    if not isinstance(given, Workload):
        raise InputError(f"expected a workload, not a {type(given).__name__}; pass it through read_workload")
    return given


def list_drops(dropped: Mapping[str, int]) -> str:
    """List each count of dropped jobs with its reason. The text is empty if nothing was dropped."""
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())


def no_job_left(dropped: Mapping[str, int]) -> InputError:
    counts = list_drops(dropped)
    return InputError(f"no job is left to replay (dropped: {counts})" if counts else "it holds no jobs")


def is_rigid(workload: Workload) -> np.ndarray:
    """Mark the jobs that run on a fixed number of GPUs: all but those that are elastic or made of trials."""
    is_movable = workload.columns.get("elastic", np.zeros(len(workload), bool))
    return ~is_movable & (workload["gpu_trials"] == 0) if "gpu_trials" in workload else ~is_movable


def team_column(workload: Workload) -> str:
    """Name the column that gives a job's team: its group or account, or in a log without those, its queue."""
    return "group" if "group" in workload else "queue"
