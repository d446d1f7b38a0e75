"""From a policy to what its pass of the kernel takes."""

from typing import Any

import numpy as np

from simcore.batch.backfill import Backfill
from simcore.batch.conservative import Reserving
from simcore.batch.policies import Backfilling, BatchPolicy, Conservative, Selector, Slurm
from simcore.batch.resources import Machine
from simcore.batch.selection import make_selection
from simcore.batch.site import OpenSite, Site
from simcore.batch.site_backfill import SiteBackfill
from simcore.batch.slurm import Planner
from simcore.batch.state import GONE
from simcore.workload.table import Workload


def make_rule(policy: BatchPolicy, workload: Workload, machine: Machine, site: Site | OpenSite) -> Any:
    room = np.empty_like(machine.capacity)
    if isinstance(policy, Conservative):
        return Reserving(room)
    if isinstance(policy, Slurm):
        return _planner(policy, workload, site, room)
    depth, shortest_first = 0, False
    if isinstance(policy, Backfilling) and getattr(policy, "backfill", "easy") == "easy":
        depth, shortest_first = policy.backfill_depth or GONE, policy.backfill_order == "sjf"
    backfill: Any = Backfill(depth, shortest_first, room, np.empty(len(workload), np.int64))
    if isinstance(site, Site):
        heads = site.partitions - int((site.partition_of < site.partitions - 1).all())
        scratch = np.empty(heads, np.int64), np.empty(heads), np.empty((heads, len(room)), np.int64)
        backfill = SiteBackfill(depth, shortest_first, *scratch, backfill.candidates)
    return make_selection(machine, policy, backfill) if isinstance(policy, Selector) else backfill


def _planner(policy: Slurm, workload: Workload, site: Site | OpenSite, room: np.ndarray) -> Planner:
    users = workload.codes("user").astype(np.int64) + 1
    return Planner(
        policy.default_queue_depth,
        float(policy.bf_interval),
        policy.bf_max_job_test if policy.backfill else 0,
        policy.bf_max_job_user or GONE,
        float(policy.bf_resolution),
        60.0 * policy.bf_window,
        users,
        np.zeros(users.max() + 1, np.int64),
        np.zeros(site.partitions, np.bool_),
        room,
    )
