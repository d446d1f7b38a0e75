"""The settings of a batch cluster, including a site's own rules."""

import math
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from simcore.inputs import limits
from simcore.inputs import limits as bounds
from simcore.inputs.errors import InputError, KeyedError, shown
from simcore.inputs.models import Count, Fraction, Integer, Model, Number, Positive, Seconds, parse
from simcore.inputs.times import parse_duration
from simcore.metrics.measures import JobClass
from simcore.model.settings import Cluster
from simcore.site.settings.description import ROOT

Nodes = Annotated[Count, Field(le=limits.UNITS)]
Level = Annotated[Integer, Field(ge=0, le=2**32)]
Hour = Annotated[Integer, Field(ge=0, le=24)]


class Partition(Model):
    """A partition, named by a value of the log's `queue` column."""

    nodes: Nodes | None = None
    """How many of the cluster's nodes the partition has. By default it has all of them."""
    tier: Level = 0
    """The partition's priority tier. Jobs of a higher tier go first."""
    priority: Level = 1
    """The partition's priority, from which multifactor priority takes its partition factor."""
    max_time_s: Annotated[Seconds, Field(gt=0)] | None = None
    """The partition's longest time limit, as in Slurm's `MaxTime`. Only the `slurm` policy uses it."""


def _share(value: Any) -> Any:
    """Validate a number of shares here, since pydantic would report a union's errors under the names of its types."""
    if value != "parent" and (type(value) not in (int, float) or not 0 <= value <= limits.AMOUNT):
        raise InputError(f"should be a number of shares from 0 to {limits.AMOUNT:g}, or parent; got {shown(value)}")
    return value


class Account(Model):
    """An account, named by a value of the log's `group` column or as a parent.

    Its shares are in the cluster's `shares`.
    """

    parent: str = ROOT
    """The account above this one in the fair-share tree."""
    users: dict[str, Annotated[float | Literal["parent"], BeforeValidator(_share)]] = Field(default_factory=dict)
    """The shares of the account's users, by name. A user who is not listed has 1, and a listed one need have no
    jobs."""
    user_count: Annotated[Integer, Field(ge=0, le=limits.UNITS)] = 0
    """How many users the account has in all. Those that neither the log nor `users` names count as idle."""
    usage: dict[str, Annotated[Number, Field(ge=0, le=limits.UNITS * limits.SECONDS)]] = Field(default_factory=dict)
    """Each user's past usage when the log begins, in unit-seconds, as in the `RawUsage` of `sshare`."""


class Rule(Model):
    of: JobClass = Field(default_factory=JobClass)
    """The jobs to which the rule applies. By default it applies to all."""


class Tier(Rule):
    """A priority tier. Jobs of a higher tier go before all jobs of a lower one."""

    tier: Annotated[Integer, Field(ge=-(2**32), le=2**32)]
    """The tier of those jobs. If several rules apply to a job, their tiers add up."""


class Billing(Rule):
    """A factor on the fair-share usage that jobs are charged. The factors of a job's rules multiply."""

    factor: Annotated[Number, Field(ge=0, le=1e4)]
    """The factor by which the jobs' usage is multiplied."""


class Limit(Rule):
    """A limit on the jobs or nodes in use at once.

    A job that alone exceeds `nodes` runs when no other job under the limit does.
    """

    per: Literal["all", "user", "group", "queue", "qos"] = "all"
    """Whether the limit applies to all those jobs together, or to each user, group, queue or QOS among them."""
    jobs: Nodes | None = None
    """The most jobs that may run at once."""
    nodes: Nodes | None = None
    """The most nodes that may be in use at once."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.jobs is None and self.nodes is None:
            raise InputError("a limit needs jobs, nodes or both")
        return self


class StartHours(Rule):
    """Ranges of hours in which jobs may start. For example, `[[18, 6]]` is the evening and the early morning."""

    weekdays: tuple[tuple[Hour, Hour], ...] = ((0, 24),)
    """The ranges of hours from Monday to Friday."""
    weekends: tuple[tuple[Hour, Hour], ...] = ((0, 24),)
    """The ranges of hours on Saturday and Sunday."""

    def open_hours(self) -> list[bool]:
        """Tell whether jobs may start in each hour of the week, from Monday 00:00."""
        days = [self.weekdays] * 5 + [self.weekends] * 2
        return [
            any(begin <= hour < end if begin <= end else not end <= hour < begin for begin, end in ranges)
            for ranges in days
            for hour in range(24)
        ]


def _moment(value: Any) -> Any:
    """Convert a date and time to ISO text, and a duration to seconds."""
    if isinstance(value, str | datetime):
        try:
            stamp = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        except ValueError:
            return parse_duration(str(value))
        return (stamp.astimezone(UTC).replace(tzinfo=None) if stamp.tzinfo else stamp).isoformat(" ")
    return value


def _in_order(outage: Any) -> Any:
    if type(outage[0]) is not type(outage[1]) or not outage[0] < outage[1]:
        raise InputError(
            "an outage is [begin, end]: two dates and times, or two times since the first arrival, in order"
        )
    return outage


def _checked(value: float | str) -> float | str:
    if isinstance(value, str):
        datetime.fromisoformat(value)
    return value


Moment = Annotated[
    Annotated[float, Field(ge=0, le=limits.SECONDS)] | str, BeforeValidator(_moment), AfterValidator(_checked)
]
Outage = Annotated[tuple[Moment, Moment], AfterValidator(_in_order)]


Amount = Annotated[Positive, Field(le=bounds.AMOUNT)]
Size = Annotated[Number, Field(ge=0, le=bounds.AMOUNT)]
_FEW = Field(max_length=bounds.SITE_RULES)


def _left_to_log(value: Any) -> Any:
    return None if value == "from_log" else value


class BatchCluster(Cluster):
    """Nodes (or CPUs, or GPUs) that jobs hold from start to end, and the resources that go with them."""

    nodes: Annotated[Annotated[Count, Field(le=bounds.UNITS)] | None, BeforeValidator(_left_to_log)]
    """The number of nodes, CPUs or GPUs. `from_log` takes the size that the log states, such as an SWF header's
    `MaxProcs`, or 4,096 for a generated workload."""
    bb_gb: Amount | None = None
    """The size of the shared burst buffer, in GB."""
    ssd_gb: Annotated[dict[Size, Positive], Field(min_length=1, max_length=bounds.SSD_CLASSES)] | None = None
    """Maps each size of local SSD, in GB, to the nodes that have it. Give counts that add up to `nodes`, or shares that
    add up to 1."""
    power_cap_w: Amount | None = None
    """The most power that the running jobs may draw together, in watts."""
    node_peak_w: Amount | None = None
    """The draw per node that is assumed of a job about which nothing has been learned, in watts. The default is the
    highest in the log."""
    power_sample_s: Annotated[Seconds, Field(gt=0)] = 300.0
    """The interval between the samples of a running job's power draw, from which estimates are learned."""
    power_noise: Fraction = 0.03
    """The relative noise of each power sample."""
    slowdown_bound_s: Annotated[Seconds, Field(gt=0)] = 10.0
    """The shortest run time that `bounded_slowdown` divides by."""
    partitions: Annotated[dict[str, Partition], Field(max_length=bounds.PARTITIONS)] = Field(default_factory=dict)
    """The partitions, by name."""
    qos: dict[str, Level] = Field(default_factory=dict)
    """The priority of each QOS, by name, from which multifactor priority takes its QOS factor."""
    shares: dict[str, Size] = Field(default_factory=dict)
    """The fair-share shares of each account, by name. An account that is not listed has 1."""
    tiers: Annotated[tuple[Tier, ...], _FEW] = ()
    """Rules that put some jobs ahead of others, under any `priority`."""
    limits: Annotated[tuple[Limit, ...], _FEW] = ()
    """Limits on the jobs or nodes in use at once."""
    start_hours: Annotated[tuple[StartHours, ...], _FEW] = ()
    """Rules that let some jobs start only at certain hours."""
    downtime: Annotated[tuple[Outage, ...], Field(max_length=bounds.DOWNTIMES)] = ()
    """The outages of the whole cluster. Each is `[begin, end]`, as two dates with times, or two durations since the
    first arrival."""
    drain: bool = True
    """Whether a job is held back if it would run into an outage."""
    units_per_node: Annotated[Number, Field(ge=1, le=bounds.UNITS)] = 1.0
    """How many CPUs or GPUs one real node has, if `nodes` counts those."""
    accounts: dict[str, Account] = Field(default_factory=dict)
    """The fair-share tree, by the names of its accounts. By default the tree is the log's accounts and their users."""
    billing: Annotated[tuple[Billing, ...], _FEW] = ()
    """Rules that charge some jobs more or less fair-share usage."""
    max_jobs_accrue: Nodes | None = None
    """How many waiting jobs of one user in one account gain age priority at once. The `slurm` policy refuses this
    key."""

    @model_validator(mode="after")
    def _accounts_form_a_tree(self) -> Self:
        rooted: set[str] = set()
        for name, account in self.accounts.items():
            if name == ROOT and account.parent != ROOT:
                raise KeyedError(("accounts", name, "parent"), f"{ROOT} is above all accounts; remove this")
            path, above = set(), name
            while above != ROOT and above in self.accounts and above not in rooted:
                if above in path:
                    raise KeyedError(("accounts", above, "parent"), "puts the account below itself")
                path.add(above)
                above = self.accounts[above].parent
            rooted |= path
        return self

    @model_validator(mode="after")
    def _ssd_covers_nodes(self) -> Self:
        if self.ssd_gb is not None and self.nodes is not None:
            total, whole = sum(self.ssd_gb.values()), all(count % 1 == 0 for count in self.ssd_gb.values())
            if not math.isclose(total, 1) and not (whole and total == self.nodes):
                problem = f"must give node counts that sum to {self.nodes}, or shares that sum to 1; got {total:g}"
                raise KeyedError(("ssd_gb",), problem)
        return self

    @property
    def capacity(self) -> int:
        return self.nodes or 0

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def sized(self, capacity: int | None) -> Self:
        if self.nodes is not None:
            return self
        if capacity is None:
            raise KeyedError(("nodes",), "the log does not say how large its cluster is; give a number")
        return parse(type(self), self.to_dict() | {"nodes": capacity})

    def ssd_classes(self) -> dict[float, int]:
        """Count the nodes of each SSD size, smallest first."""
        sizes = sorted(self.ssd_gb or ())
        totals = [0.0, *accumulate((self.ssd_gb or {})[size] for size in sizes)]
        edges = [round(total / (totals[-1] or 1) * self.capacity) for total in totals]
        return {size: high - low for size, (low, high) in zip(sizes, pairwise(edges))}
