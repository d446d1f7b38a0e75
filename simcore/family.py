"""What each family of schedulers offers to the rest of the product."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from simcore.metrics import Quantity, Replay
from simcore.models import Cluster, Policy
from simcore.workload.table import Workload


class Simulator(Protocol):
    """One workload on one cluster, ready to be replayed under any of the family's policies."""

    workload: Workload  # without the jobs that this cluster cannot run

    def check(self, policy: Any) -> None:
        """Raise an input error if the policy needs something that the workload or cluster lacks."""

    def signature(self, policy: Any) -> Hashable:
        """Equal for policies that must give the same replay here."""

    def replay(self, policy: Any, playouts: bool, max_events: int) -> Replay:
        """Raises `WorkLimitError` past `max_events` simulated events, those of playouts included."""


@dataclass(frozen=True)
class Family:
    name: str
    cluster: type[Cluster]
    policies: Mapping[str, type[Policy]]
    quantities: Mapping[str, Quantity]
    simulator: Callable[[Workload, Any], Simulator]
    objectives: tuple[str, ...]  # what `init` proposes
    baselines: Mapping[str, Mapping[str, Any]]  # the first is the one that gains are told against
    summary: tuple[str, ...]  # what `simulate` prints, where it can be measured
    size_column: str  # what makes a job big
    job_columns: tuple[str, ...] = ()  # entries of `Replay.extra` in `Schedule.jobs`
    always_predicts: bool = False


def by_name(*policies: type[Policy]) -> dict[str, type[Policy]]:
    return {policy.model_fields["policy"].default: policy for policy in policies}
