"""The settings of a placement cluster and of its policies."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from simcore.inputs import limits
from simcore.inputs.errors import KeyedError
from simcore.inputs.models import Count, Fraction, Model, Number, Seed
from simcore.model.settings import Cluster, Policy

Speed = Annotated[Number, Field(ge=1e-6, le=1e6)]
Price = Annotated[Number, Field(ge=0, le=1e3)]


class Inputs(Model):
    """The settings of the random input blocks that every task is given."""

    blocks: Annotated[Count, Field(le=64)] = 4
    """The number of input blocks that each task reads."""
    block_gb: Annotated[Number, Field(ge=0, le=1e3)] = 1.0
    """The size of a block, in GB."""
    replicas: Annotated[Count, Field(le=8)] = 3
    """The number of copies of each block."""
    seed: Seed = 0
    """The random seed that decides where the copies lie."""


class PlacementCluster(Cluster):
    """A cluster of identical machines in racks. Each machine has `slots` slots, and a slot runs one task."""

    machines: Annotated[Count, Field(le=limits.SLOTS)]
    """The number of machines."""
    slots: Annotated[Count, Field(le=1024)] = 8
    """The number of tasks that one machine can run at once."""
    machines_per_rack: Annotated[Count, Field(le=limits.SLOTS)] = 40
    """The number of machines in each rack."""
    rack_gb_s: Speed = 0.125
    """How fast a task fetches input from another machine in its own rack, in GB per second."""
    core_gb_s: Speed = 0.03125
    """How fast a task fetches input from another rack, in GB per second."""
    inputs: Inputs = Field(default_factory=Inputs)
    """The input data that is generated for each task."""

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.capacity > limits.SLOTS:
            raise KeyedError(("slots",), f"machines x slots may be at most {limits.SLOTS:,}")
        return self

    @property
    def capacity(self) -> int:
        return self.machines * self.slots


class Greedy(Policy):
    """Place one task at a time, in order, on the free slot that fetches its input fastest."""

    policy: Literal["greedy"] = "greedy"


class FlowPolicy(Policy):
    """A policy that places tasks by solving a min-cost flow problem with `solver`."""

    solver: Literal["race", "relaxation", "cost_scaling"] = "race"
    """The min-cost flow algorithm. `race` runs the other two, and takes the one that needs less work."""


class Quincy(FlowPolicy):
    """Weigh the cost of moving data against the cost of waiting, as Quincy does."""

    policy: Literal["quincy"] = "quincy"
    locality_threshold: Fraction = 0.1
    """A task prefers a machine or a rack only if that holds at least this share of its input."""
    rack_cost: Price = 1.0
    """The cost of moving one GB within a rack."""
    core_cost: Price = 2.0
    """The cost of moving one GB between racks."""
    wait_cost: Annotated[Number, Field(ge=1e-4, le=1e3)] = 0.5
    """The cost of leaving a task unscheduled, for each second that it has waited."""
    preemption: bool = False
    """Whether running tasks may be stopped or moved."""


class LoadSpreading(FlowPolicy):
    """Spread tasks evenly: a machine costs more with each task on it."""

    policy: Literal["load_spreading"] = "load_spreading"


class NetworkAware(FlowPolicy):
    """Place tasks only on machines with bandwidth to spare, the least used first."""

    policy: Literal["network_aware"] = "network_aware"
