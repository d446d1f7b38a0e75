"""The `Jobs` of a site's policy: rules that route, cap, split or drop jobs, or change what they ask for."""

import math
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, StrictBool, model_validator

from simcore.inputs.errors import InputError, KeyedError, shown
from simcore.inputs.models import Model, Number
from simcore.inputs.times import parse_duration
from simcore.metrics.measures import Names
from simcore.site.settings.description import YEAR
from simcore.slurmconf.values import amount, seconds

_FACTOR = re.compile(r"([0-9]{1,4}(?:\.[0-9]+)?) *\* *(requested|used)")


class NewRequest(NamedTuple):
    """A new time limit or amount of memory: `number` itself, or that many times what the job requested or used."""

    number: float
    times: Literal["requested", "used"] | None


def time_in(text: str) -> float:
    """Parse a time such as `90m` or `2-00:00:00` into seconds.

    A bare number is refused, since Slurm would take it as minutes and the rest of schedfront as seconds.
    """
    if re.fullmatch(r"[0-9.]+", text) and text != "0":
        raise InputError(f"{shown(text)} has no unit; write {text}m for minutes, or {text}h for hours")
    return seconds(text, 0, exact=True) if re.fullmatch(r"[0-9]+[-:][0-9:]+", text) else parse_duration(text)


def _time_limit_in(text: str) -> float:
    if not 60 <= (found := time_in(text)) <= YEAR:
        raise InputError(f"must be from a minute to a year; got {shown(text)}")
    return found


def _memory_in(text: str) -> float:
    if not 1 <= (found := amount(text, "M")) < 2**40:
        raise InputError(f"{shown(text)} is not an amount of memory, such as 8G")
    return found


def _new_request(text: str, absolute: Callable[[str], float], example: str) -> NewRequest:
    if (match := _FACTOR.fullmatch(text.strip())) and float(match[1]) > 0:
        return NewRequest(float(match[1]), "used" if match[2] == "used" else "requested")
    if re.search(r"[*x%]|used|requested", text):
        raise InputError(f"write {example}, or a factor above 0, as in '0.5 * requested' or '1.5 * used'")
    return NewRequest(absolute(text.strip()), None)


def new_time_limit(text: str) -> NewRequest:
    """Parse a rule's `time_limit`. A time is in seconds.

    >>> new_time_limit("2h"), new_time_limit("1.5 * used")
    (NewRequest(number=7200.0, times=None), NewRequest(number=1.5, times='used'))
    """
    return _new_request(text, _time_limit_in, "a time such as 2h")


def new_memory(text: str) -> NewRequest:
    """Parse a rule's `memory`. An amount is in MB for each node, as with `sbatch --mem`."""
    found = _new_request(text, _memory_in, "an amount such as 8G")
    if found.times == "used":
        raise InputError("cannot follow what jobs used; write an amount such as 8G, or '0.5 * requested'")
    return found


def _text_read_by(read: Callable[[str], object]) -> AfterValidator:
    """Check text by parsing it, but keep it as it was written, so that a stored policy reads as the user's own."""

    def checked(text: str) -> str:
        read(text)
        return text

    return AfterValidator(checked)


def _as_range(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("<", ">")):
        raise InputError("write a range as [low, high], with null for an open end, as in [null, 30m] or [8, null]")
    return value if isinstance(value, list | tuple) else [value, value]


_Time = Annotated[str, _text_read_by(time_in)]
_TimeLimit = Annotated[str, _text_read_by(_time_limit_in)]
_Counts = Annotated[tuple[Number | None, Number | None], BeforeValidator(_as_range)]


class JobSelection(Model):
    """The jobs that meet every condition. A range includes both ends, and `null` leaves an end open."""

    job: Names | None = None
    """The id of a job, an array or an array's task, or a list of ids."""
    partition: Names | None = None
    """A partition's name, or a list of names."""
    user: Names | None = None
    """A user's name, or a list of names."""
    account: Names | None = None
    """An account's name, or a list of names."""
    qos: Names | None = None
    """A QOS's name, or a list of names."""
    time_limit: Annotated[tuple[_Time | None, _Time | None], BeforeValidator(_as_range)] | None = None
    """The time limit that a job asked for: one value, or a range such as `[null, 30m]`."""
    cpus: _Counts | None = None
    """The CPUs that a job asked for: one value, or a range."""
    gpus: _Counts | None = None
    """The GPUs that a job asked for: one value, or a range."""
    nodes: _Counts | None = None
    """The nodes that a job asked for: one value, or a range."""

    def names(self) -> dict[str, tuple[str, ...]]:
        """Return the conditions that list names, by key."""
        listed = {key: getattr(self, key) for key in ("job", "partition", "user", "account", "qos")}
        return {key: names for key, names in listed.items() if names is not None}

    def ranges(self) -> dict[str, tuple[float, float]]:
        """Return the conditions that are ranges, by key, with times in seconds."""
        found = {}
        for key, read in (("time_limit", time_in), ("cpus", float), ("gpus", float), ("nodes", float)):
            if ends := getattr(self, key):
                found[key] = 0.0 if ends[0] is None else read(ends[0]), math.inf if ends[1] is None else read(ends[1])
        return found

    def in_words(self) -> str:
        """Describe the selection, as in "jobs with partition batch and time limit at most 30m"."""
        parts = [f"{'id' if key == 'job' else key} {' or '.join(names)}" for key, names in self.names().items()]
        for key in self.ranges():
            low, high = (f"{end:g}" if isinstance(end, float) else end for end in getattr(self, key))
            ends = [f"at least {low}"] * (low is not None) + [f"at most {high}"] * (high is not None)
            parts += [f"{key.replace('_', ' ')} {low if low == high else ' and '.join(ends)}"] * bool(ends)
        return f"jobs with {' and '.join(parts)}" if parts else "all jobs"


class JobChange(Model):
    """One rule: what becomes of the jobs that `where` selects. Its changes are made in the order of these keys."""

    where: JobSelection = JobSelection()
    """The jobs to change. By default the rule changes all jobs."""
    partition: Names | None = None
    """Submit the jobs to this partition, or to this list of partitions."""
    qos: str | None = None
    """Submit the jobs with this QOS."""
    memory: Annotated[str, _text_read_by(new_memory)] | None = None
    """The memory that the jobs ask for on each node, as in `8G` or `0.5 * requested`."""
    time_limit: Annotated[str, _text_read_by(new_time_limit)] | None = None
    """The time limit that the jobs ask for, as in `2h`, `0.5 * requested` or `1.5 * used`."""
    cap_time: _TimeLimit | None = None
    """Lower any longer time limit to this. A job that ran for longer is cut short."""
    split: _TimeLimit | None = None
    """Run each job as a chain of pieces of at most this time."""
    drop: StrictBool | None = None
    """If this is `true`, the jobs that the rule matches are left out, as if they had never been submitted."""

    @model_validator(mode="after")
    def _has_one_meaning(self) -> Self:
        actions = [key for key in JobChange.model_fields if key != "where"]
        given = [key for key in actions if getattr(self, key)]
        if not given:
            raise InputError(f"does nothing to its jobs; add one of {', '.join(actions)}")
        if self.drop and len(given) > 1:
            raise KeyedError((given[0],), "has no effect on jobs that are dropped; remove it, or `drop`")
        if self.split and self.cap_time:
            raise KeyedError(("cap_time",), "ends long jobs, while `split` lets them go on in pieces; keep one")
        return self

    @property
    def partitions(self) -> list[str]:
        """List the partitions that the jobs go to, which may also be written as for `sbatch -p`: `a,b`."""
        return [name.strip() for listed in self.partition or () for name in listed.split(",")]

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def by_hand(self) -> str:
        """Say what users or a job_submit plugin must do for a real cluster to follow this rule."""
        jobs = self.where.in_words()
        if self.drop:
            return f"Users must stop submitting {jobs}, or a job_submit plugin must reject them."
        steps = [
            *[f"use --partition={','.join(self.partitions)}"] * bool(self.partition),
            *[f"use --qos={self.qos}, which their associations must allow"] * bool(self.qos),
            *[f"ask for memory of {self.memory}"] * bool(self.memory),
            *[f"ask for a time limit of {self.time_limit}"] * bool(self.time_limit),
            *[f"ask for a time limit of at most {self.cap_time}"] * bool(self.cap_time),
            *[f"save checkpoints and run as chains of jobs of at most {self.split}"] * bool(self.split),
        ]
        only_users = self.split or "used" in f"{self.memory}{self.time_limit}"
        who = "Only their users can see to that." if only_users else "Their users or a job_submit plugin must do that."
        return f"{jobs[0].upper()}{jobs[1:]} must {', and '.join(steps)}. {who}"
