"""The `kueue` policy, which is a set of changes to a cluster's objects, and the settings of the model itself."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from simcore.inputs import limits
from simcore.inputs.errors import InputError, KeyedError, shown
from simcore.inputs.models import Fraction, Integer, Model, Number, Positive, Seconds
from simcore.model.settings import Cluster, Policy

EVERY = "*"  # in place of a name
UNLIMITED = "unlimited"
MOST_SIZE_QUEUES = 8


def _limit(value: Any) -> Any:
    """Check a limit: a number of GPUs, a percentage of the nominal quota, `unlimited`, or one of those by flavor."""
    if isinstance(value, dict) and not any(isinstance(one, dict) for one in value.values()):
        return {str(flavor): _limit(one) for flavor, one in value.items()}
    if value is None or value == UNLIMITED:
        return UNLIMITED
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,5}%", value):
        return value
    if isinstance(value, bool) or not re.fullmatch(r"[0-9]{1,9}", str(value)):
        raise InputError(f"write a number of GPUs, a share of the quota such as 50%, or unlimited; got {shown(value)}")
    return int(value)


Limit = Annotated[Any, BeforeValidator(_limit)]
Units = Annotated[Integer, Field(ge=0, le=limits.UNITS)]


class QuotaChange(Model):
    """The changes that both a ClusterQueue and a cohort can have. Amounts are GPUs, by flavor."""

    nominalQuota: dict[str, Units] | None = None
    """The guaranteed GPUs of each flavor, or its CPUs if it has no GPUs. The flavor's other resources follow in
    proportion."""
    borrowingLimit: Limit = None
    """The most that may be borrowed: a number of GPUs, a percentage of the nominal quota, or `unlimited`. Give one
    value for every flavor, or a mapping by flavor."""
    lendingLimit: Limit = None
    """The most that may be lent to others, written as `borrowingLimit` is."""
    weight: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    """The weight in fair sharing."""


class CohortChange(QuotaChange):
    """The changes to one cohort. A key that is left out keeps its present value."""

    parentName: str | None = None
    """The cohort above this one."""


class QueueChange(QuotaChange):
    """The changes to one ClusterQueue. A key that is left out keeps its present value."""

    cohortName: str | None = None
    """The cohort within which the queue borrows and lends, or `""` for none."""
    queueingStrategy: Literal["BestEffortFIFO", "StrictFIFO"] | None = None
    """Whether a Workload that does not fit blocks those behind it (`StrictFIFO`) or lets them pass."""
    withinClusterQueue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] | None = None
    """Which Workloads of the same ClusterQueue a pending one may preempt."""
    reclaimWithinCohort: Literal["Never", "LowerPriority", "Any"] | None = None
    """Which Workloads of borrowing ClusterQueues may be preempted to get this queue's quota back."""
    borrowWithinCohort: Literal["Never", "LowerPriority"] | None = None
    """Which Workloads of other ClusterQueues may be preempted by one that itself needs to borrow."""
    maxPriorityThreshold: Annotated[Integer, Field(ge=-(2**31), lt=2**31)] | None = None
    """The highest priority that `borrowWithinCohort` may preempt."""
    whenCanBorrow: Literal["MayStopSearch", "TryNextFlavor"] | None = None
    """Whether a Workload takes a flavor in which it would have to borrow, or first tries the next flavor."""
    whenCanPreempt: Literal["MayStopSearch", "TryNextFlavor"] | None = None
    """Whether a Workload takes a flavor in which it would have to preempt, or first tries the next flavor."""
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None
    """Whether borrowing or preempting is preferred, when each flavor needs one of them."""


class SizeQueues(Model):
    """How the jobs of a ClusterQueue or a cohort are divided among new ClusterQueues by size."""

    by: Literal["gpu_time", "gpus"] = "gpu_time"
    """What a job's size is: its GPUs times its run time, or its GPUs alone."""
    thresholds: Annotated[tuple[Annotated[Seconds, Field(gt=0)], ...], Field(min_length=1)]
    """The largest size of each queue but the last, in ascending order."""
    shares: Annotated[tuple[Positive, ...], Field(max_length=MOST_SIZE_QUEUES)]
    """Each queue's share of the quota, so one more number than `thresholds` has."""
    kept: Fraction = 0.0
    """The share of its quota that each queue but the last does not lend."""
    reclaim: bool = False
    """Whether each queue but the last preempts to get back the quota that it has lent."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if list(self.thresholds) != sorted(set(self.thresholds)):
            raise KeyedError(("thresholds",), "must rise from each to the next")
        if len(self.shares) != len(self.thresholds) + 1:
            raise KeyedError(("shares",), f"needs {len(self.thresholds) + 1} numbers, one more than the thresholds")
        return self


class KueuePolicy(Policy):
    """Changes to a cluster's Kueue objects. With none, it is the cluster as it is."""

    policy: Literal["kueue"] = "kueue"
    objects: tuple[dict[str, Any], ...] | None = None
    """Whole manifests of ClusterQueues, Cohorts and ResourceFlavors. They are put in place before the other changes."""
    clusterQueues: dict[str, QueueChange] | None = None
    """Changes to ClusterQueues, by name. The name `"*"` stands for every ClusterQueue."""
    cohorts: dict[str, CohortChange] | None = None
    """Changes to cohorts, by name."""
    fairSharing: bool | None = None
    """Turns Kueue's fair sharing on or off."""
    sizeQueues: dict[str, SizeQueues] | None = None
    """Divides jobs among queues by size. Each name is a ClusterQueue, a cohort, or `"*"` for each ClusterQueue."""


class KueueCluster(Cluster):
    """What the model needs to know that Kueue's objects do not say."""

    units: Integer | None = Field(None, exclude=True)
    """The GPUs of all quotas together, or else their CPUs. It is read from the folder, and `load` refers to it."""
    speeds: dict[str, Annotated[Number, Field(ge=0.001, le=1000)]] = Field(default_factory=dict)
    """The relative speed of each flavor's GPUs, as in `{h100: 2.2}`. A flavor that is not listed has 1."""
    stop_s: Annotated[Seconds, Field(le=86_400)] | None = None
    """How long a preempted Workload keeps its quota. By default this is measured from the history if one delay stands
    out, and is otherwise 30 seconds."""
    slowdown_bound_s: Annotated[Seconds, Field(gt=0)] = 10.0
    """The shortest run time that `bounded_slowdown` divides by."""

    @property
    def capacity(self) -> int:
        return self.units or 0

    def sized(self, capacity: int | None) -> "KueueCluster":
        if self.units not in (None, capacity):
            raise KeyedError(("units",), f"the quotas add up to {capacity}; to try others, give a policy")
        return self.model_copy(update={"units": capacity})

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)
