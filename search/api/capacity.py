"""`plan`: the cheapest nodes with which a site meets its targets."""

from collections.abc import Mapping, Sequence
from typing import Any

from search.driver.listeners import to_stderr
from search.execution.threads import local_dispatcher
from search.plain import plain, policy_text
from search.report.capacity import answer, uncertainty
from search.studies.capacity import Need, Planner
from search.studies.capacity_plan import CapacityPlan
from search.studies.paired import checked_shakes
from search.studies.what_if import Side
from simcore.inputs.errors import InputError, at
from simcore.inputs.models import parse
from simcore.model.family import Terms
from simcore.model.registry import terms_of
from simcore.model.scenario import Scenario
from simcore.model.settings import PolicyLike
from simcore.workload.table import Workload, as_workload


def plan(
    workload: Workload,
    targets: Sequence[str],
    prices: Mapping[str, float],
    *,
    load: float | str | None = None,
    new_nodes: Mapping[str, Mapping[str, Any]] | None = None,
    remove: Sequence[str] = (),
    most: Mapping[str, int] | None = None,
    policy: PolicyLike = "current",
    shakes: int | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Find the cheapest nodes with which a site meets targets, and return what `schedfront plan --json` prints.

    Args:
        workload: A site's folder, as read by `simcore.read_workload`.
        targets: Ceilings such as `wait.p95 <= 4h`.
        prices: The price of one node, by partition or by a name in `new_nodes`.
        load: How much faster jobs will arrive, as in 1.3 or "+30%".
        new_nodes: By name, the `partition` that a new kind of node joins, and Slurm's keys for it, such as `CPUs`.
        remove: Nodes that are retired first, as in "c[1-4]" or "batch=4".
        most: The most nodes of each kind to consider.
        policy: Changes to the site's settings that are made along with any purchase.
        shakes: How many replays with shaken arrivals are added to each plain one.
        progress: Whether to show a progress bar.

    Example:
        >>> import pathlib, search, simcore
        >>> (site := pathlib.Path("small")).mkdir()
        >>> _ = (site / "slurm.conf").write_text("NodeName=n1 CPUs=1\\nPartitionName=batch Nodes=n1")
        >>> rows = [f"{k}|2025-03-03T00:00:00|2025-03-03T0{k}:00:00|2025-03-03T0{k + 1}:00:00|1|1" for k in range(4)]
        >>> _ = (site / "sacct.psv").write_text("\\n".join(["JobID|Submit|Start|End|NCPUS|NNodes", *rows, ""]))
        >>> search.plan(simcore.read_workload(site), ["wait.max <= 90m"], {"batch": 5000}, shakes=2)["add"]
        {'batch': 1}
    """
    need = {"targets": targets, "prices": prices, "load": load, "new_nodes": new_nodes, "remove": remove, "most": most}
    return as_json(capacity_plan(workload, need, policy, shakes, progress), terms_of(workload))


def capacity_plan(
    workload: Workload, need: Mapping[str, Any], policy: PolicyLike, shakes: int | None, progress: bool
) -> CapacityPlan:
    """Make the plan as a record. `need` has the keys of `Need`."""
    wanted = parse(Need, need)
    scenario = Scenario(workload, {}) if as_workload(workload).site else None
    if scenario is None or scenario.family.market is None:
        raise InputError("plan needs a site's folder, which `schedfront collect` makes; for a log, use `compare`")
    with at("policy"):
        base = Side(scenario, policy_text(scenario.policy(policy).to_dict()))
    with local_dispatcher("planning", progress) as dispatcher:
        return Planner(base, wanted, checked_shakes(shakes, len(scenario.workload)), dispatcher, to_stderr).plan()


def as_json(found: CapacityPlan, terms: Terms) -> dict[str, Any]:
    return plain(found) | {"summary": " ".join([*answer(found, terms), *uncertainty(found)])}
