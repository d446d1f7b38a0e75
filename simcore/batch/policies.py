"""The batch policies."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from simcore import limits
from simcore.errors import KeyedError
from simcore.models import Count, Fraction, Model, Number, Policy, Positive, Seconds, Seed

Weight = Annotated[Number, Field(ge=-1e6, le=1e6)]
Many = Annotated[Count, Field(le=10**9)]


class Score(Model):
    """Weights on the logarithms of a job's wait, nodes and requested time. The highest sum goes first."""

    wait: Weight = 1.0
    nodes: Weight = 0.0
    requested_time: Weight = -1.0
    front_after_s: Seconds | None = None


class BatchPolicy(Policy):
    priority: Literal["fcfs", "sjf", "saf", "wfp", "score"] = "fcfs"
    score: Score | None = None
    power_knowledge: Literal["exact", "learned"] = "exact"
    margin: Annotated[Positive, Field(le=100)] = 1.0
    alpha: Annotated[Number, Field(gt=0, lt=1)] = 0.05

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        if self.score is not None and self.priority != "score":
            raise KeyedError(("score",), "has no effect without priority: score; add that")
        return self

    def to_dict(self) -> dict[str, Any]:
        return {"policy": self.policy, **self.model_dump(mode="json", exclude_defaults=True)}


class Fcfs(BatchPolicy):
    """Start jobs from the head of the queue while they fit."""

    policy: Literal["fcfs"] = "fcfs"


class Conservative(BatchPolicy):
    """Every waiting job holds a reservation, which can only move earlier."""

    policy: Literal["conservative"] = "conservative"


class Backfilling(BatchPolicy):
    backfill_order: Literal["queue", "sjf"] = "queue"
    backfill_depth: Many | None = None


class Easy(Backfilling):
    """Start later jobs too, if they do not delay the head of the queue."""

    policy: Literal["easy"] = "easy"


class Selector(Backfilling):
    """Starts a subset of the first `window` jobs, then serves the rest of the queue."""

    backfill: Literal["easy", "none"] = "easy"
    window: Annotated[Count, Field(le=limits.WINDOW)] = 20
    starvation_limit: Many = 50


class Optimiser(Selector):
    solver: Literal["auto", "exact", "genetic"] = "auto"
    population: Annotated[Count, Field(ge=2, le=1000)] = 20
    generations: Annotated[Count, Field(le=100_000)] = 500
    mutation_rate: Fraction = 0.05
    seed: Seed = 0


class Bbsched(Optimiser):
    """Chooses from the Pareto set of nodes and burst buffer (and local SSD) used."""

    policy: Literal["bbsched"] = "bbsched"
    decision_factor: Annotated[Number, Field(ge=0)] = 2.0


class Weighted(Optimiser):
    """Maximises a weighted sum of node and burst-buffer utilisation."""

    policy: Literal["weighted"] = "weighted"
    node_weight: Fraction = 0.5


class Constrained(Optimiser):
    """Maximises one resource; the others only limit."""

    policy: Literal["constrained"] = "constrained"
    maximize: Literal["nodes", "bb"] = "nodes"


class PowerAware(Optimiser):
    """Starts the most nodes that the power budget allows."""

    policy: Literal["power_aware"] = "power_aware"
    power_knowledge: Literal["exact", "learned"] = "learned"


class BinPacking(Selector):
    """Repeatedly starts the job whose demand best lines up with what is free."""

    policy: Literal["bin_packing"] = "bin_packing"
