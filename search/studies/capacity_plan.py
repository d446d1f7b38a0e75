"""The record of a capacity plan, which `capacity.py` works out and `search/report/capacity.py` puts in words."""

from dataclasses import dataclass, field
from typing import Any

from search.studies.decision import Reason, Verdict
from search.studies.paired import Difference, GroupChange


@dataclass(frozen=True)
class Purchase:
    """A purchase that was tried. `metrics` has the mean of its replays for each target, or None if jobs cannot run."""

    add: dict[str, int]
    cost: float
    metrics: dict[str, float] | None
    meets_targets: bool
    replays: int
    replays_meeting: int  # how many of those met every target


@dataclass(frozen=True)
class Target:
    """One target, and its metric's mean today, with nothing bought, and with the purchase (or else the largest)."""

    target: str
    metric: str
    unit: str
    limit: float
    today: float
    without: float | None
    value: float
    range: tuple[float, float]  # of `value`, over the shaken replays
    is_met: bool


@dataclass(frozen=True)
class HeldOut:
    """The purchase that the earlier jobs alone call for, and how it does on the later jobs."""

    jobs: int
    add: dict[str, int]
    cost: float
    metrics: dict[str, float]
    meets_targets: bool
    differences: dict[str, Difference]


@dataclass(frozen=True)
class Binding:
    """Something other than the priced nodes that holds jobs back, with the outcome of a remedy and no purchase."""

    cause: str
    what: str
    share: float | None  # of the waiting that is left with the largest purchase
    remedy: str
    policy: dict[str, Any]
    metrics: dict[str, float] | None
    meets_targets: bool


@dataclass(frozen=True)
class Fit:
    """How well the model matches the site's record: the share of starts that the audit explains, and mean waits."""

    explained: float | None
    recorded_wait: float | None
    replayed_wait: float | None


@dataclass(frozen=True)
class CapacityPlan:
    """The answer of `plan`. docs/plan.md explains each field."""

    verdict: Verdict
    reason: Reason
    add: dict[str, int]
    cost: float | None
    meets_targets: bool
    targets: list[Target]
    frontier: list[Purchase]
    nodes: dict[str, str]
    units: dict[str, str]
    most: dict[str, int]
    removed: list[str]
    load: float
    jobs: int
    replays: int
    purchases_tried: int
    fit: Fit
    policy: dict[str, Any] | None = None
    replays_meeting: int = 0
    lowest_untried_cost: float | None = None
    safer: Purchase | None = None
    differences: dict[str, Difference] = field(default_factory=dict)
    who_pays: list[GroupChange] = field(default_factory=list)
    held_out: HeldOut | None = None
    binds: list[Binding] = field(default_factory=list)
