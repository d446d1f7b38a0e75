"""From a policy to what its pass of the kernel takes."""

from typing import Any

import numpy as np

from simcore.batch.backfill.conservative import Reserving
from simcore.batch.backfill.easy import Backfill
from simcore.batch.backfill.partitioned import SiteBackfill
from simcore.batch.engine.state import GONE
from simcore.batch.resources import Machine
from simcore.batch.rules.checks import NoRules, SiteRules
from simcore.batch.selection.selector import make_selection
from simcore.batch.settings.policies import Backfilling, BatchPolicy, Conservative, Selector, Slurm
from simcore.batch.slurm.cycle import Cycle
from simcore.batch.slurm.main_scheduler import Bars, MainScheduler
from simcore.batch.slurm.planner import Planner
from simcore.batch.slurm.quotas import make_quotas
from simcore.batch.slurm.slices import Slices
from simcore.batch.slurm.timers import Timers
from simcore.workload.table import Workload


def make_rule(policy: BatchPolicy, workload: Workload, machine: Machine, site: SiteRules | NoRules) -> Any:
    free = np.empty_like(machine.capacity)
    if isinstance(policy, Conservative):
        return Reserving(free, np.empty(len(workload)))
    if isinstance(policy, Slurm):
        return _planner(policy, workload, site, free)
    depth, shortest_first = 0, False
    if isinstance(policy, Backfilling) and getattr(policy, "backfill", "easy") == "easy":
        depth, shortest_first = policy.backfill_depth or GONE, policy.backfill_order == "sjf"
    backfill: Any = Backfill(
        depth=depth, shortest_first=shortest_first, extra=free, candidates=np.empty(len(workload), np.int64)
    )
    if isinstance(site, SiteRules):
        heads = site.partitions - int((site.partition_of < site.partitions - 1).all())
        backfill = SiteBackfill(
            depth=depth,
            shortest_first=shortest_first,
            heads=np.empty(heads, np.int64),
            shadows=np.empty(heads),
            extras=np.empty((heads, len(free)), np.int64),
            candidates=backfill.candidates,
        )
    return make_selection(machine, policy, backfill) if isinstance(policy, Selector) else backfill


def _planner(policy: Slurm, workload: Workload, site: SiteRules | NoRules, free: np.ndarray) -> Planner:
    most_slices = policy.bf_node_space_size or policy.bf_max_job_test
    room = min(most_slices, 2 * len(workload)) + 2
    bars = Bars(
        age=float(policy.bf_min_age_reserve),
        # Under priority/basic, priorities count down from near the largest there is.
        priority=float(policy.bf_min_prio_reserve if policy.multifactor else 0),
    )
    return Planner(
        timers=Timers(
            # Slurm looks at its timers once a second.
            sched_interval=np.inf if policy.sched_interval < 0 else float(max(policy.sched_interval, 1)),
            batch_sched_delay=float(policy.batch_sched_delay),
            bf_interval=float(policy.bf_interval) if policy.backfill else np.inf,
        ),
        main=MainScheduler(depth=policy.default_queue_depth + 1, bars=bars, closed=np.zeros(site.partitions, np.bool_)),
        cycle=Cycle(
            most_tested=policy.bf_max_job_test,
            most_slices=most_slices,
            resolution=float(policy.bf_resolution),
            window=60.0 * policy.bf_window,
            bars=bars,
            looks=make_quotas(
                workload,
                {
                    ("user",): 0 if policy.bf_max_job_assoc else policy.bf_max_job_user,
                    ("user", "group"): policy.bf_max_job_assoc,
                    ("queue",): policy.bf_max_job_part,
                    ("user", "queue"): policy.bf_max_job_user_part,
                },
            ),
            reservations=make_quotas(workload, {("queue",): policy.bf_job_part_count_reserve}),
            slices=Slices(begins=np.empty(room), unpromised=np.empty((room, len(free)), np.int64)),
            least=free,
        ),
    )
