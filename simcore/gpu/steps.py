"""A GPU replay in steps: after each arrival and each completion, a decision says how many GPUs each job holds."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np

from simcore.gpu.allocation.problem import INSTANT, NO_GPU, NO_WORK, Problem
from simcore.gpu.jobs import can_be_stopped, trials_of
from simcore.gpu.settings import GpuCluster
from simcore.inputs.errors import InputError, shown
from simcore.metrics.measures import Replay
from simcore.model.own_policy import distinct_ids, hidden, refuse_settings, texts_of
from simcore.model.steps import IllegalDecision, Steps, View, listed_ids, not_an_id
from simcore.workload.table import Workload, is_rigid, team_column

_ROUNDING = 1e-6  # GPUs by which a sum of shares may pass a limit


def _speed(curve: tuple[float, ...], gpus: float) -> float:
    whole = int(gpus)
    return curve[whole] + (gpus - whole) * (curve[whole + 1] - curve[whole])


def _believed_left(estimate: float, done: float) -> float:
    """Return the work that a job is believed to have left. A guess that it has outlived is doubled until it holds."""
    while estimate - done < NO_WORK:
        estimate *= 2
    return estimate - done


@dataclass(slots=True, eq=False)
class Job:
    """What a policy knows of a GPU job. Work is in GPU-seconds, and the replay keeps its own copy of each figure."""

    id: Any
    submit: float
    max_gpus: int  # for a rigid job, its exact number
    size_estimate: float
    is_elastic: bool
    is_preemptible: bool
    user: str | None
    team: str | None
    model: str | None
    _curve: tuple[float, ...] = field(repr=False)
    _size: float | None = field(repr=False)
    gpus: float = 0  # held at present
    done: float = 0.0
    start: float | None = None

    def speedup(self, gpus: float) -> float:
        """Return the work that the job does in a second on so many GPUs."""
        return _speed(self._curve, min(max(gpus, 0), self.max_gpus))

    @property
    def remaining(self) -> float:
        return _believed_left(self.size_estimate, self.done)

    @property
    def size(self) -> float:
        if self._size is None:
            raise hidden("size")
        return self._size

    # With the next three, a policy that was written for a batch cluster runs here too.

    @property
    def nodes(self) -> int:
        return self.max_gpus

    @property
    def requested_time(self) -> float:
        return (self.done + self.remaining) / self.speedup(self.max_gpus)

    @property
    def runtime(self) -> float:
        if self._size is None:
            raise hidden("runtime")
        return self._size / self.speedup(self.max_gpus)


class GpuView(View):
    """A view that also has `jobs`: all that are waiting or running, in order of arrival."""

    __slots__ = ("jobs",)

    def __init__(self, now: float, capacity: int, free: float, jobs: list[Job]) -> None:
        waiting, running = [job for job in jobs if not job.gpus], [job for job in jobs if job.gpus]
        super().__init__(now, capacity, free, waiting, running)
        self.jobs = jobs


@dataclass(slots=True)
class _Task:
    """The replay's own record of a job. The fields from `start` on are as in the kernels' `HISTORY`."""

    job: Job
    position: int
    width: int
    curve: tuple[float, ...]
    is_rigid: bool
    can_be_stopped: bool
    left: float
    done: float = 0.0
    held: float = 0
    rate: float = 0.0
    start: float = math.inf
    gained: float = 0.0
    lost: float = math.inf
    counted: float = math.inf
    ready: float = 0.0
    preemptions: int = 0


def check_cluster(workload: Workload, cluster: GpuCluster, is_whole: bool) -> None:
    """Refuse a cluster or jobs that the built-in policies would replay under rules that a replay in steps lacks."""
    has_nodes = (cluster.gpus_per_node or cluster.gpus) < cluster.gpus
    refuse_settings(["gpus_per_node"] * has_nodes, "a policy of your own takes GPUs from one pool, and not from nodes")
    if is_whole and trials_of(workload).any():
        raise InputError("a policy of your own cannot place trials on whole GPUs; remove the gpu_trials column")


class GpuSteps(Steps):
    """The `Steps` of the GPU family.

    A decision maps jobs' ids to their GPUs. It may instead list the ids of jobs to start on all their GPUs, while the
    others keep what they have. `expected` has the sizes that playouts give the jobs.
    """

    def __init__(
        self,
        workload: Workload,
        cluster: GpuCluster,
        problem: Problem,
        is_whole: bool,
        oracle: bool,
        expected: np.ndarray,
    ) -> None:
        self._workload, self._cluster, self._is_whole, self._expected = workload, cluster, is_whole, expected
        curves, rigid = list(map(tuple, problem.speedup.tolist())), is_rigid(workload)
        stoppable = can_be_stopped(workload)
        owners = zip(*(texts_of(workload, column) for column in ("user", team_column(workload), "model")))
        rows = problem.jobs[["submit", "size", "estimate", "width", "model"]].tolist()
        self._ids, self._submit = distinct_ids(workload), [*workload["submit"].tolist(), math.inf]
        self._tasks: list[_Task] = []
        for position, (submit, size, estimate, width, model) in enumerate(rows):
            is_fixed, can_stop, curve = bool(rigid[position]), bool(stoppable[position]), curves[model]
            (user, team, name), truth = next(owners), size if oracle else None
            job = Job(
                self._ids[position], submit, width, estimate, not is_fixed, can_stop, user, team, name, curve, truth
            )
            self._tasks.append(_Task(job, position, width, curve, is_fixed, can_stop, size))
        self.now, self.present, self.arrived = self._submit[0], 0, 0
        self._next_arrival = self._submit[0]
        self._present: dict[Any, _Task] = {}  # by id, in order of arrival
        self._running: dict[Any, _Task] = {}
        self._ends: dict[int, float] = {}  # by position in the workload

    def advance(self, alarm: float = math.inf) -> bool:
        now, first, soonest = self.now, None, math.inf
        for task in self._running.values():
            if (end := max(now, task.ready) + task.left / task.rate) < soonest:
                first, soonest = task, end
        if (then := min(soonest, self._next_arrival, alarm)) == math.inf:
            return False
        before = self.present
        for job_id, task in list(self._running.items()):
            work = task.rate * max(then - max(now, task.ready), 0.0)
            task.left -= work
            task.job.done = task.done = task.done + work
            if task.left < NO_WORK or (task is first and soonest == then):
                self._ends[task.position] = then
                del self._running[job_id], self._present[job_id]
                self.present -= 1
        self.now = then
        if self.present == before and then == self._next_arrival:  # at equal times, completions come first
            self._present[self._ids[self.arrived]] = self._tasks[self.arrived]
            self.present, self.arrived = self.present + 1, self.arrived + 1
            self._next_arrival = self._submit[self.arrived]
        return True

    def view(self) -> GpuView:
        free = max(round(self._cluster.gpus - sum(task.held for task in self._running.values()), 9), 0)
        return GpuView(self.now, self._cluster.gpus, free, [task.job for task in self._present.values()])

    def apply(self, decision: Any) -> None:
        wanted = {job_id: task.held for job_id, task in self._running.items() if not task.can_be_stopped}
        if isinstance(decision, Mapping):
            wanted |= {job_id: self._checked(job_id, gpus) for job_id, gpus in decision.items()}
        else:
            wanted = {job_id: task.held for job_id, task in self._running.items()}
            for job_id in listed_ids(decision):
                width = self._task(job_id).width
                if job_id in wanted:
                    raise IllegalDecision(f"started job {shown(job_id)}, which it had already started")
                wanted[job_id] = width
        if (total := sum(wanted.values())) > self._cluster.gpus + _ROUNDING:
            raise IllegalDecision(
                f"gave out {total:.10g} GPUs, counting those of the jobs that keep running, and the cluster has "
                f"{self._cluster.gpus}"
            )
        for job_id, task in self._running.items():
            if job_id not in wanted:
                self._resize(task, 0)
        self._running = {}
        for job_id, gpus in wanted.items():
            if gpus != (task := self._present[job_id]).held:
                self._resize(task, gpus)
            if gpus:
                self._running[job_id] = task

    def _task(self, job_id: Any) -> _Task:
        try:
            return self._present[job_id]
        except (KeyError, TypeError):
            raise not_an_id(job_id, "waiting or running") from None

    def _checked(self, job_id: Any, gpus: Any) -> float:
        """Return the GPUs that a job is given, without rounding errors, or say why it cannot have them."""
        task, problem = self._task(job_id), None
        if not (type(gpus) in (int, float) or isinstance(gpus, Real)) or not gpus >= -_ROUNDING:
            problem = "that is not a number from 0 up"
        elif gpus > task.width + _ROUNDING:
            problem = f"it can use at most {task.width}"
        elif not self._is_whole:
            return min(float(gpus), task.width) if gpus > NO_GPU else 0
        elif abs(gpus - (whole := round(gpus))) > _ROUNDING:
            problem = "this cluster gives out only whole GPUs"
        elif task.is_rigid and whole not in (0, task.width):
            problem = f"it is rigid, and runs on exactly {task.width}"
        elif task.held and not whole and not task.can_be_stopped:
            problem = "it is running, and is not preemptible"
        if problem:
            raise IllegalDecision(f"gave job {shown(job_id)} {shown(gpus)} GPUs, but {problem}")
        return int(whole)

    def _resize(self, task: _Task, gpus: float) -> None:
        """Give a job another number of GPUs. Losing and regaining them in one instant is not a preemption."""
        now, has_run_a_while = self.now, task.gained < self.now - INSTANT
        if not gpus:
            task.lost = now if has_run_a_while else task.lost
        elif task.held:
            task.ready = now + self._cluster.restart_s if self._is_whole and has_run_a_while else task.ready
        elif task.lost == math.inf:
            task.gained, task.start = now, min(task.start, now)
            task.job.start = task.start
        elif task.lost < now - INSTANT:
            task.gained, task.ready = now, now + self._cluster.restart_s
            task.preemptions += task.counted != task.lost
            task.counted = task.lost
        task.job.gpus, task.held, task.rate = gpus, gpus, _speed(task.curve, gpus)

    @property
    def is_idle(self) -> bool:
        return not self._running and self._next_arrival == math.inf

    def fork(self) -> tuple[Self, dict[int, Any]]:
        twin, stand_ins = copy.copy(self), dict[int, Any]()
        twin._present = {job_id: copy.copy(task) for job_id, task in self._present.items()}
        for task in twin._present.values():
            task.job = stand_ins.setdefault(id(task.job), copy.copy(task.job))
            task.left = _believed_left(self._expected.item(task.position), task.done)
        twin._running = {job_id: twin._present[job_id] for job_id in self._running}
        twin._ends, twin._next_arrival = {}, math.inf
        return twin, stand_ins

    def awaited_time(self, position: int) -> float | None:
        return self._ends.get(position)

    def replay(self, predictions: list[float]) -> Replay:
        start, preemptions = np.array([(task.start, task.preemptions) for task in self._tasks]).T
        end = np.array([self._ends[position] for position in range(len(start))])
        extra = {"predicted_end": np.array(predictions), "expected": self._expected, "preemptions": preemptions}
        return Replay(self._workload, self._cluster, start, end, extra)
