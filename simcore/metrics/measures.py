"""The definition of a metric, the syntax of its name, and its measurement on a replay."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, model_validator

from simcore.inputs.errors import InputError, KeyedError, counted, shown, unknown
from simcore.inputs.models import Model, Number, Seconds
from simcore.inputs.times import format_duration
from simcore.workload.table import Workload

# Named classes of jobs, to which a metric can be narrowed: `wait.avg@small`.

_SIZE_CLASSES = 5
# The schedulers' names for text columns.
SPLITS = {"partition": "queue", "qos": "qos", "account": "group", "user": "user", "team": "team"}
GROUPINGS = (*SPLITS, "size")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Counts = tuple[Number | None, Number | None]
Durations = tuple[Seconds | None, Seconds | None]


class JobClass(Model):
    """A class of jobs: those that meet every condition. A range includes both ends, and `null` leaves an end open."""

    nodes: Counts | None = None
    """The range of nodes that a job asks for, as in `[1, 8]`."""
    max_gpus: Counts | None = None
    """The range of the most GPUs that a job can use."""
    size: Durations | None = None
    """The range of a job's work, as the time that it would take on one GPU."""
    runtime: Durations | None = None
    """The range of a job's run time."""
    requested_time: Durations | None = None
    """The range of a job's requested time."""
    queue: Names | None = None
    """A partition's name, or a list of names. The key may also be written `partition`."""
    qos: Names | None = None
    """A QOS's name, or a list of names."""
    group: Names | None = None
    """An account's name, or a list of names. The key may also be written `account`."""
    user: Names | None = None
    """A user's name, or a list of names."""
    team: Names | None = None
    """A team's name, or a list of names. A team is a ClusterQueue in Kueue, and the log's `group` elsewhere."""

    @model_validator(mode="before")
    @classmethod
    def _in_our_names(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return {SPLITS[key] if key in SPLITS and SPLITS[key] not in data else key: data[key] for key in data}

    def members(self, workload: Workload, strict: bool = True) -> np.ndarray:
        """Return a mask of the jobs in this class. If `strict`, a name that no job has is an error."""
        inside = np.ones(len(workload), bool)
        for key in JobClass.model_fields:
            condition, column = getattr(self, key), _column_in(workload, key)
            if condition is None:
                continue
            if column not in workload:
                raise KeyedError((column,), f"the log has no {column} column")
            if column in workload.labels:
                for name in set(condition) - set(workload.labels[column]) if strict else ():
                    raise KeyedError((column,), unknown(column, name, workload.labels[column]))
                inside &= workload.among(column, condition)
            else:
                low, high = condition
                inside &= (workload[column] >= (low or 0)) & (workload[column] <= (np.inf if high is None else high))
        return inside


def split_column(workload: Workload, by: str) -> str:
    if by not in SPLITS:
        raise InputError(unknown("way to split jobs", by, SPLITS))
    if (column := _column_in(workload, SPLITS[by])) not in workload:
        raise InputError(f"the log does not say which {by} a job has")
    return column


def _column_in(workload: Workload, column: str) -> str:
    """Return the column that holds this. Only a Kueue folder has `team`; an ordinary log's teams are its `group`."""
    return "group" if column == "team" and column not in workload and "group" in workload else column


def split_members(workload: Workload, name: str) -> np.ndarray:
    """Return a mask of the jobs in a built-in class, such as `partition:gpu`."""
    by, _, label = name.partition(":")
    if label not in (labels := workload.labels[column := split_column(workload, by)]):
        raise InputError(unknown(by, label, labels))
    return workload.among(column, (label,))


def size_classes(workload: Workload, column: str) -> dict[str, np.ndarray]:
    """Split the jobs into up to five classes by `column`, equally wide on a log scale. Return masks by label."""
    sizes, show = workload[column], format_duration if column == "size" else "{:,.0f}".format
    least, most = np.percentile(sizes, [2, 99.5])
    inner = [float(f"{edge:.2g}") for edge in np.geomspace(least, most, _SIZE_CLASSES + 1)[1:-1]]
    index, classes = np.searchsorted(inner, sizes), {}
    for members in (index == number for number in np.unique(index)):
        low, high = show(sizes[members].min()), show(sizes[members].max())
        classes[low if low == high else f"{low} to {high}"] = members
    return classes


def grouped(workload: Workload, by: str, size_column: str) -> dict[str, np.ndarray]:
    """Map each group's label to its jobs' positions. The busiest group comes first, or the smallest for "size"."""
    if by == "size":
        return {label: np.flatnonzero(members) for label, members in size_classes(workload, size_column).items()}
    column = split_column(workload, by)
    codes, labels = workload[column], workload.labels[column]
    order = np.argsort(codes, kind="stable")
    found = dict(zip(labels, np.split(order, np.searchsorted(codes[order], np.arange(len(labels))))[1:]))
    return {label: found[label] for label in workload.busiest(column)}


def every_group(workload: Workload, size_column: str, most: int | None = None) -> dict[tuple[str, str], np.ndarray]:
    """Map (grouping, label) to job positions, for the first `most` groups of every grouping that the log has."""
    known = [by for by in GROUPINGS if by not in SPLITS or SPLITS[by] in workload]
    return {
        (by, label): jobs for by in known for label, jobs in list(grouped(workload, by, size_column).items())[:most]
    }


# The definition of a metric, the syntax of its name, and its measurement on a replay.

_NAME = re.compile(r"(\w+)(?:\.([\w.]+))?(?:@([\w-]+(?::\S+)?))?")
_MEASURE = re.compile(r"avg|max|sum|p(?:100|[0-9]{1,2}(?:\.[0-9]+)?)")


@dataclass(frozen=True)
class Replay:
    """The outcome of a replay: each job's start and end. `extra` holds the family's own arrays, by name."""

    workload: Workload
    cluster: Any
    start: np.ndarray
    end: np.ndarray
    extra: Mapping[str, np.ndarray]


class Unfinished(NamedTuple):
    """The jobs that a policy drops or cuts short. No metric counts them, lest doing less should pass for a gain."""

    jobs: np.ndarray  # marks them in the workload
    dropped: int  # these counts include any jobs that are replayed but not scored
    cut_short: int
    work_share: float  # of all the jobs' CPU time, the share that is not run

    def to_dict(self) -> dict[str, Any]:
        return {"dropped": self.dropped, "cut_short": self.cut_short, "work_share": self.work_share}


def unfinished_in_words(found: Mapping[str, Any]) -> str:
    """Describe what `Unfinished.to_dict` gave."""
    phrases = {"dropped": "job[s] [is|are] dropped", "cut_short": "job[s] [is|are] cut short by a time limit"}
    counts = " and ".join(counted(found[key], phrase) for key, phrase in phrases.items() if found[key])
    return f"{counts}, so {found['work_share']:.1%} of the CPU time is not run. The figures are of the other jobs."


def measured(replay: Replay) -> np.ndarray | None:
    """Mark the jobs that metrics count, or return None if they count all.

    Those left out are the ones that this policy does not finish, or that a policy with which it is compared does not.
    """
    masks = [x for x in (replay.extra.get("unfinished"), replay.workload.columns.get("left_out")) if x is not None]
    return ~np.logical_or.reduce(masks) if masks else None


class Scope(NamedTuple):
    """The jobs that are scored, and the period in which they arrive."""

    jobs: np.ndarray | slice = slice(None)

    def period(self, replay: Replay) -> tuple[float, float]:
        """Return the first and last arrival times. If they are equal, the period runs to the last job's end."""
        submit = replay.workload["submit"][self.jobs]
        return float(submit[0]), float(submit[-1] if submit[-1] > submit[0] else np.nanmax(replay.end[self.jobs]))


@dataclass(frozen=True)
class Quantity:
    """Something a family can measure: an array (for each job or user) or one number for the run."""

    about: str  # a plain name, a colon, and a line of explanation
    unit: Literal["s", "%", "W", "GB", "fraction", ""]
    compute: Callable[[Replay, Scope], Any]
    whole_run: bool = False
    by_job: bool = False  # whether a whole-run quantity can be narrowed to a class of jobs
    log_scale: bool = True
    more_is_better: bool = False
    needs_playouts: bool = False
    columns: tuple[str, ...] = ()  # of the workload
    resources: tuple[str, ...] = ()  # of the cluster
    # If several jobs count as one, this numbers each job's set, in order of arrival. A test keeps those sets whole.
    counted_together: Callable[[Workload], np.ndarray] | None = None


def per_job(values: Callable[[Replay], np.ndarray]) -> Callable[[Replay, Scope], np.ndarray]:
    return lambda replay, scope: values(replay)[scope.jobs]


def group_means(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the mean of `values` in each group that has any. Groups are numbered from 0."""
    counts = np.bincount(groups)
    return np.bincount(groups, values)[counts > 0] / counts[counts > 0]


def share_of_run(about: str, compute: Callable[[Replay, Scope], float], **settings: Any) -> Quantity:
    """Define a whole-run quantity that is a fraction. More is better, unless `settings` say otherwise."""
    return Quantity(about, "fraction", compute, whole_run=True, log_scale=False, **{"more_is_better": True, **settings})


def mean_in_use(replay: Replay, scope: Scope, amounts: np.ndarray) -> float:
    """Average the sum of the running jobs' `amounts` over the scope's period."""
    begin, end = scope.period(replay)
    return float((amounts * (np.clip(replay.end, begin, end) - np.clip(replay.start, begin, end))).sum()) / (
        end - begin
    )


def jct(replay: Replay) -> np.ndarray:
    """Return each job's completion time (JCT), from its submission to its end."""
    return replay.end - replay.workload["submit"]


def eligible(replay: Replay) -> np.ndarray:
    """Return when each job became eligible to start: at submission, unless the family records a later time."""
    return replay.extra.get("eligible", replay.workload["submit"])


def wait(replay: Replay) -> np.ndarray:
    """Return each job's wait. For a job that runs in pieces, it is the sum of their waits."""
    first = replay.start - eligible(replay)
    return first + replay.extra["later_waits"] if "later_waits" in replay.extra else first


COMMON = {
    "jct": Quantity("Completion time: from submission to the end", "s", per_job(jct)),
    "wait": Quantity("Wait: from submission to the start", "s", per_job(wait)),
}


@dataclass(frozen=True)
class Metric:
    """A parsed metric name, such as `wait.p99`, `utilization` or `wait.avg@small`."""

    name: str
    quantity: Quantity
    measure: str | None
    job_class: str | None

    def value(self, replay: Replay, scope: Scope) -> float:
        values = self.quantity.compute(replay, scope)
        if self.measure is None:
            return float(values)
        if len(values) == 0:
            return float("nan")
        if self.measure.startswith("p"):
            return float(np.percentile(values, float(self.measure[1:])))
        if self.measure == "avg":
            return float(np.add.reduce(values, dtype=float)) / len(values)  # as `mean` does, without its overhead
        return float(values.max() if self.measure == "max" else values.sum())


def parse_metric(name: str, quantities: Mapping[str, Quantity]) -> Metric:
    match = _NAME.fullmatch(name) if isinstance(name, str) else None
    if match is None:
        raise InputError(f"{shown(name)} is not a metric; write it like jct.avg or wait.p99")
    base, measure, job_class = match.groups()
    if base not in quantities:
        raise InputError(unknown("metric", base, quantities))
    quantity = quantities[base]
    if quantity.whole_run and measure is not None:
        raise InputError(f"{base} is one number for the whole run; write it without .{measure}")
    if quantity.whole_run and job_class is not None and not quantity.by_job:
        raise InputError(f"{base} describes the whole cluster, so it cannot be narrowed to @{job_class}")
    if not quantity.whole_run and not _MEASURE.fullmatch(measure or ""):
        raise InputError(f"{shown(name)} needs a measure: {base}.avg, .max, .sum or a percentile such as .p99")
    return Metric(name, quantity, measure, job_class)
