"""The settings of a GPU cluster and of its policies."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from simcore.inputs import limits
from simcore.inputs.errors import KeyedError
from simcore.inputs.models import Count, Fraction, Integer, Model, Number, Positive, Seconds
from simcore.model.enforcing import LEASE
from simcore.model.settings import Cluster, Policy
from simcore.workload.table import Workload


class GpuCluster(Cluster):
    """A cluster of identical GPUs."""

    gpus: Annotated[Count, Field(le=limits.GPUS)]
    """The number of GPUs."""
    restart_s: Seconds = 0.0
    """How long a job that resumes holds its GPUs without making progress. Its first start is free."""
    whole_gpus: bool = False
    """Whether GPUs are given out as the live scheduler gives them: whole, on nodes, and under leases. Rigid jobs imply
    this, and so does `gpus_per_node` or a `lease_s` other than the default."""
    lease_s: Annotated[Seconds, Field(gt=0)] = LEASE
    """How long a queue keeps a GPU that it was given by rounding. It must be longer than `restart_s`."""
    gpus_per_node: Count | None = None
    """The number of GPUs in each node. By default they are all in one node."""

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.asks_for_whole_gpus:
            self.check_lease()
        return self

    def check_lease(self) -> None:
        if self.lease_s <= self.restart_s:
            raise KeyedError(("lease_s",), f"must be more than restart_s ({self.restart_s:g}), or no job may progress")

    @property
    def asks_for_whole_gpus(self) -> bool:
        return self.whole_gpus or self.gpus_per_node is not None or self.lease_s != LEASE

    @property
    def capacity(self) -> int:
        return self.gpus

    def in_its_units(self, workload: Workload) -> Workload:
        """Count GPUs where a log gives both `nodes` and `gpus`, and leave out its jobs that use no GPU."""
        if "gpus" not in workload:
            return workload
        workload = workload.without(workload["gpus"] == 0, "with no GPU")
        return workload.with_columns(nodes=workload["max_gpus"]).without_columns(["gpus"])


class Team(Model):
    """A team's own queue. A bare number is short for its `weight`."""

    weight: Positive = 1.0
    """The queue's weight, on the same scale as the policy's `weights`."""
    min_share: Fraction = 0.0
    """The team is served first while it holds less than this share of the cluster's GPUs."""

    @model_validator(mode="before")
    @classmethod
    def _from_weight(cls, data: Any) -> Any:
        return {"weight": data} if isinstance(data, int | float) else data


def _check_ascending(thresholds: tuple[float, ...]) -> None:
    if any(low > high for low, high in pairwise(thresholds)):
        raise KeyedError(("thresholds",), "must be in ascending order")


class Wfq(Policy):
    """Weighted fair queueing: jobs join queues by size, and the queues share the GPUs by weight."""

    policy: Literal["wfq"] = "wfq"
    thresholds: tuple[Annotated[Number, Field(ge=0)], ...] = ()
    """The largest job size, in GPU-seconds, of each queue but the last, in ascending order."""
    weights: Annotated[tuple[Positive, ...], Field(min_length=1, max_length=limits.QUEUES)] = (1.0,)
    """The weight of each queue, so one more number than `thresholds` has. Only their ratios matter."""
    min_efficiency: Fraction = 0.0
    """An elastic job is capped below the number of GPUs at which its speed-up per GPU falls under this."""
    relax_step: Positive = 0.1
    """While the caps leave part of a queue's share idle, `min_efficiency` is lowered in steps of this size."""
    backfill_depth: Annotated[Integer, Field(ge=0, le=limits.JOBS)] | None = None
    """While GPUs are reserved for a rigid job, the first job of each queue and this many behind it may start early, if
    they are not expected to delay it. The default is 0."""
    teams: Annotated[dict[str, Team], Field(max_length=limits.QUEUES)] | None = None
    """The teams that have a queue of their own, by name. Their jobs do not join the queues by size."""

    @model_validator(mode="after")
    def _queues_agree(self) -> Self:
        if len(self.weights) != len(self.thresholds) + 1:
            count = len(self.thresholds)
            raise KeyedError(("weights",), f"{count} thresholds need {count + 1} weights; got {len(self.weights)}")
        _check_ascending(self.thresholds)
        if (promised := sum(team.min_share for team in (self.teams or {}).values())) > 1 + 1e-9:
            raise KeyedError(("teams",), f"their min_share values add up to {promised:g}, which is more than 1")
        return self


class Fifo(Policy):
    """Serve jobs in the order of their arrival."""

    policy: Literal["fifo"] = "fifo"


class Easy(Policy):
    """Serve jobs in the order of their arrival, but let any rigid job start early if it will not delay the first."""

    policy: Literal["easy"] = "easy"


class Las(Policy):
    """Least attained service, as in Tiresias: serve first the jobs that have done the least work.

    It needs no job sizes. Jobs of equal rank are served in the order of their arrival.
    """

    policy: Literal["las"] = "las"
    thresholds: Annotated[tuple[Seconds, ...], Field(min_length=1, max_length=limits.QUEUES)] = (3600.0,)
    """Amounts of work in GPU-seconds, in ascending order. A job drops in rank as it passes each."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        _check_ascending(self.thresholds)
        return self


class Srsf(Policy):
    """Serve the job with the shortest remaining service first, going by its size or the guess of it."""

    policy: Literal["srsf"] = "srsf"


class Themis(Policy):
    """Serve first the job that is expected to finish latest, relative to its time on a fair share."""

    policy: Literal["themis"] = "themis"
    lease_s: Annotated[Seconds, Field(gt=0)] = 600.0
    """The jobs are ranked again this long after the last event."""


class FairShare(Policy):
    """Give the jobs max-min fair shares of the GPUs."""

    policy: Literal["fair_share"] = "fair_share"


class Afs(Policy):
    """Apathetic Future Share: give whole GPUs, one at a time, to the job that gains the most."""

    policy: Literal["afs"] = "afs"
