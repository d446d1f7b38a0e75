"""The batch policies."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from simcore.inputs import limits
from simcore.inputs.code import reference
from simcore.inputs.errors import InputError, KeyedError
from simcore.inputs.models import Count, Fraction, Integer, Model, Number, Positive, Seconds, Seed, parse
from simcore.model.settings import Policy
from simcore.site.settings.policy import SitePolicy
from simcore.slurmconf.defaults import CHECKED_VERSION

Weight = Annotated[Number, Field(ge=-1e6, le=1e6)]
Many = Annotated[Count, Field(le=10**9)]
NoneOrMany = Annotated[Integer, Field(ge=0, le=10**9)]


class Score(Model):
    """Weights on the logarithms of a job's wait, nodes and requested time. The highest sum goes first."""

    wait: Weight = 1.0
    """The weight of `log(1 + wait)`."""
    nodes: Weight = 0.0
    """The weight of `log(nodes)`."""
    requested_time: Weight = -1.0
    """The weight of `log(requested_time)`."""
    front_after_s: Seconds | None = None
    """Jobs that have waited longer than this go to the front of the queue, oldest first."""


def _whole_minutes(seconds: float) -> float:
    if seconds % 60:
        raise InputError("Slurm counts this in whole minutes; round it")
    return seconds


Minutes = Annotated[Seconds, Field(le=3e8), AfterValidator(_whole_minutes)]
SlurmWeight = Annotated[Integer, Field(ge=0, lt=2**32)]


class Multifactor(Model):
    """The settings of Slurm's multifactor priority, with Slurm's defaults. Its periods are whole minutes."""

    weight_age: SlurmWeight = 0
    """The weight of the time that a job has waited (`PriorityWeightAge`)."""
    weight_size: SlurmWeight = 0
    """The weight of a job's size (`PriorityWeightJobSize`)."""
    weight_fairshare: SlurmWeight = 0
    """The weight of the user's fair-share factor (`PriorityWeightFairshare`)."""
    weight_partition: SlurmWeight = 0
    """The weight of the partition's priority (`PriorityWeightPartition`)."""
    weight_qos: SlurmWeight = 0
    """The weight of the QOS's priority (`PriorityWeightQOS`)."""
    max_age_s: Minutes = 7 * 86400.0
    """The wait at which the age factor reaches 1 (`PriorityMaxAge`)."""
    half_life_s: Minutes = 7 * 86400.0
    """The half-life of past usage, or 0 for no decay (`PriorityDecayHalfLife`)."""
    favor_small: bool = False
    """Whether small jobs, rather than large ones, get the higher size factor (`PriorityFavorSmall`)."""
    small_relative_to_time: bool = False
    """Whether a job's size is divided by its time limit (the flag `SMALL_RELATIVE_TO_TIME`)."""
    calc_period_s: Annotated[Minutes, Field(gt=0)] = 300.0
    """The interval at which priorities are computed again (`PriorityCalcPeriod`)."""
    usage_reset: Literal["none", "daily", "weekly", "monthly", "quarterly", "yearly"] = "none"
    """How often past usage is cleared (`PriorityUsageResetPeriod`)."""


class OwnRule(Model):
    """Your own priority rule. The job with the highest result goes first."""

    function: Annotated[str, BeforeValidator(lambda function: reference(function))]
    """A function of a job's features and of the parameters in `values`."""
    values: dict[str, float] = Field(default_factory=dict)
    """The values of its parameters, by name."""

    def __hash__(self) -> int:
        return hash((self.function, *sorted(self.values.items())))


class BatchPolicy(Policy):
    priority: Literal["fcfs", "sjf", "saf", "wfp", "score", "multifactor", "rule"] = "fcfs"
    """The order of the queue. The `slurm` policy takes only `fcfs` and `multifactor`."""
    score: Score | None = None
    """The settings of `priority: score`."""
    multifactor: Multifactor | None = None
    """The settings of `priority: multifactor`."""
    rule: OwnRule | None = None
    """The settings of `priority: rule`."""
    power_knowledge: Literal["exact", "learned"] = "exact"
    """Under a power cap, whether the scheduler knows each job's draw or learns it from earlier jobs."""
    margin: Annotated[Positive, Field(le=100)] = 1.0
    """The factor by which a learned estimate of a job's power draw is multiplied."""
    alpha: Annotated[Number, Field(gt=0, lt=1)] = 0.05
    """The significance level at which a job's power samples are taken to differ from earlier ones, and replace them."""

    @model_validator(mode="before")
    @classmethod
    def _settings_apply(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for name in ("score", "multifactor", "rule"):
                if data.get(name) is not None and data.get("priority") != name:
                    raise KeyedError((name,), f"has no effect without priority: {name}; add that")
                if data.get(name) is None and data.get("priority") == name:
                    return {**data, name: {}}
        return data

    def to_dict(self) -> dict[str, Any]:
        return {"policy": self.policy, **self.model_dump(mode="json", exclude_defaults=True)}


class Fcfs(BatchPolicy):
    """Start jobs from the head of the queue while they fit."""

    policy: Literal["fcfs"] = "fcfs"


class Conservative(BatchPolicy):
    """Conservative backfilling: give every waiting job a reservation, which can only move earlier."""

    policy: Literal["conservative"] = "conservative"


def _in_slurms_names(conf: dict[str, Any]) -> dict[str, Any]:
    policy = parse(SitePolicy, conf)
    for key in policy.history_changes:
        raise KeyedError((key,), "needs a site's folder as the log; `schedfront collect` makes one")
    changes = policy.changes
    for section in changes.keys() & {"QOS", "Account", "User"}:
        raise KeyedError((section,), "is not in slurm.conf; give accounts, QOS and limits as keys of the cluster")
    return changes


class Slurm(BatchPolicy):
    """Slurm's main and backfill schedulers, replayed node by node.

    Most keys have the names, units and defaults of Slurm's `SchedulerParameters`.
    """

    policy: Literal["slurm"] = "slurm"
    backfill: bool = True
    """Whether the backfill scheduler runs."""
    bf_interval: Annotated[Count, Field(le=10_800)] = 30
    """The seconds between backfill cycles."""
    bf_max_job_test: Annotated[Count, Field(le=1_000_000)] = 500
    """The most jobs that one backfill cycle tests."""
    bf_max_job_user: NoneOrMany = 0
    """The most jobs of each user that one backfill cycle looks at, or 0 for no limit."""
    bf_resolution: Annotated[Count, Field(le=3600)] = 60
    """The seconds to which backfill rounds its reservations."""
    bf_window: Annotated[Count, Field(le=43_200)] = 1440
    """How many minutes ahead backfill plans."""
    default_queue_depth: NoneOrMany = 100
    """How many jobs the main scheduler examines in the short pass that follows a submission or a completion."""
    sched_interval: Annotated[Integer, Field(ge=-1, le=10**9)] = 60
    """The seconds between the main scheduler's full passes. -1 turns the main scheduler off."""
    batch_sched_delay: NoneOrMany = 3
    """The fewest seconds from one pass of the main scheduler to the next that a submission causes."""
    bf_node_space_size: Annotated[Integer, Field(ge=2, le=2_000_000)] | None = None
    """The most time slices that backfill's plan may have. The default is `bf_max_job_test`."""
    bf_max_job_assoc: NoneOrMany = 0
    """The most jobs of each user in each account that one backfill cycle looks at, or 0 for no limit."""
    bf_max_job_part: NoneOrMany = 0
    """The most jobs of each partition that one backfill cycle looks at, or 0 for no limit."""
    bf_max_job_user_part: NoneOrMany = 0
    """The most jobs of each user in each partition that one backfill cycle looks at, or 0 for no limit."""
    bf_min_age_reserve: Annotated[Integer, Field(ge=0, le=30 * 86400)] = 0
    """A job that has waited fewer seconds than this may start, but gets no reservation."""
    bf_min_prio_reserve: SlurmWeight = 0
    """A job whose priority is lower than this may start, but gets no reservation."""
    bf_job_part_count_reserve: Annotated[Integer, Field(ge=0, le=100_000)] = 0
    """The most reservations in each partition, or 0 for no limit."""
    conf: Annotated[dict[str, Any], AfterValidator(_in_slurms_names)] = Field(default_factory=dict)
    """The rest of a `slurm.conf`, such as its nodes and partitions, in the keys of the `site` policy."""
    version: tuple[Integer, Integer] = CHECKED_VERSION
    """The version of Slurm whose behaviour is modelled, as in `[24, 11]`."""

    def __hash__(self) -> int:
        return hash(json.dumps(self.to_dict(), sort_keys=True))

    @model_validator(mode="after")
    def _has_a_scheduler(self) -> Self:
        if self.sched_interval == -1 and not self.backfill:
            raise KeyedError(("sched_interval",), "-1 turns the main scheduler off, so without backfill no job starts")
        return self


class Backfilling(BatchPolicy):
    backfill_order: Literal["queue", "sjf"] = "queue"
    """The order in which jobs are tried for backfilling: the queue's order, or shortest requested time first."""
    backfill_depth: Many | None = None
    """The most jobs that one pass tries for backfilling. By default it tries all."""


class Easy(Backfilling):
    """EASY backfilling: start jobs in order, and start later ones early if they do not delay the first waiting job."""

    policy: Literal["easy"] = "easy"


class Selector(Backfilling):
    """Start a subset of the first `window` jobs, then serve the rest of the queue."""

    backfill: Literal["easy", "none"] = "easy"
    """Whether the rest of the queue is backfilled, as by `easy`, after jobs have been selected from the window."""
    window: Annotated[Count, Field(le=limits.WINDOW)] = 20
    """How many jobs, from the head of the queue, the policy selects among."""
    starvation_limit: Many = 50
    """A job that is passed over this many times leads the queue, and selection pauses until it starts."""


class Optimiser(Selector):
    solver: Literal["auto", "exact", "genetic"] = "auto"
    """How the best subset of the window is found. `auto` is exact for up to 50,000 steps, and then turns to the genetic
    algorithm."""
    population: Annotated[Count, Field(ge=2, le=1000)] = 20
    """The population of the genetic algorithm."""
    generations: Annotated[Count, Field(le=100_000)] = 500
    """The number of generations of the genetic algorithm."""
    mutation_rate: Fraction = 0.05
    """The chance that the genetic algorithm flips each bit of a subset."""
    seed: Seed = 0
    """The random seed of the genetic algorithm."""


class Bbsched(Optimiser):
    """BBSched: start the subset of the window that best balances the use of nodes, burst buffer and local SSD."""

    policy: Literal["bbsched"] = "bbsched"
    decision_factor: Annotated[Number, Field(ge=0)] = 2.0
    """A subset that uses fewer nodes is preferred if its gain in burst-buffer utilisation is more than this many times
    its loss in node utilisation."""


class Weighted(Optimiser):
    """Start the subset of the window that maximises a weighted sum of node and burst-buffer utilisation."""

    policy: Literal["weighted"] = "weighted"
    node_weight: Fraction = 0.5
    """The weight of node utilisation. Burst-buffer utilisation has the rest."""


class Constrained(Optimiser):
    """Start the subset of the window that uses the most of one resource. The other resources act only as limits."""

    policy: Literal["constrained"] = "constrained"
    maximize: Literal["nodes", "bb"] = "nodes"
    """The resource to use the most of: nodes, or the burst buffer."""


class PowerAware(Optimiser):
    """Start the subset of the window that uses the most nodes without exceeding the power cap."""

    policy: Literal["power_aware"] = "power_aware"
    power_knowledge: Literal["exact", "learned"] = "learned"
    """Under a power cap, whether the scheduler knows each job's draw or learns it from earlier jobs."""


class BinPacking(Selector):
    """Repeatedly start the job in the window whose demand has the largest dot product with the free resources."""

    policy: Literal["bin_packing"] = "bin_packing"
