"""The bases of every family's policies and cluster."""

from collections.abc import Mapping
from typing import Any, Self, TypeAlias

from simcore.inputs.models import Model


class Policy(Model):
    """A scheduler and its settings. The name in `policy` decides the family."""

    policy: str


class Cluster(Model):
    """The machine that a family schedules."""

    @property
    def capacity(self) -> int:
        """How many units (GPUs, nodes or slots) can be busy at once; 0 until `sized` if the log is to say."""
        raise NotImplementedError

    def sized(self, capacity: int | None) -> Self:
        """This cluster, with a size left to the log filled in from `capacity`."""
        return self


ClusterLike: TypeAlias = Cluster | Mapping[str, Any]
PolicyLike: TypeAlias = Policy | Mapping[str, Any] | str
