"""How each comparison policy divides the GPUs among the jobs present."""

from typing import NamedTuple

import numpy as np

from simcore.gpu.allocation.problem import NO_GPU, Problem, speed
from simcore.kernel.jit import NONE, Flag, Record, by_type, record, step

TASK = record(
    left="f8",  # true work left; in a playout, the work believed left
    surplus="f8",  # believed less true work left
    believed_size="f8",
    crowd_at_arrival="f8",
    held="f8",
    rate="f8",
)
RANK = record(key="f8", job="i8")
CLOCK = record(
    now="f8",
    crowd="f8",  # the number of jobs present, integrated over time
    present="i8",
    running="i8",
    demand="i8",
    events="i8",
)
BID = record(time="f8", as_short="f8", as_long="f8", job="i8")


class State(NamedTuple):
    """The real cluster or a copy of it."""

    clock: Record
    tasks: np.ndarray  # by job
    order: np.ndarray  # the jobs present, as the policy last ranked them, then newcomers
    running: np.ndarray  # the jobs that hold GPUs
    history: np.ndarray  # by job
    keeps_history: Flag


class SrsfRule(NamedTuple):
    lease: float = np.inf


class ThemisRule(NamedTuple):
    lease: float
    figures: np.ndarray  # scratch for playouts, with a column for each job present
    columns: np.ndarray  # and by job, which that is


class FairShareRule(NamedTuple):
    lease: float = np.inf


class AfsRule(NamedTuple):
    bids: np.ndarray
    superlinear: bool  # whether one more GPU can ever more than double a job's speed
    lease: float = np.inf


def afs_rule(problem: Problem) -> AfsRule:
    superlinear = bool((problem.speedup[:, 2:] > 2 * problem.speedup[:, 1:-1]).any())
    return AfsRule(np.empty(len(problem.jobs), BID), superlinear)


@step
def _believed_left(state: State, job: int) -> float:
    return state.tasks[job].left + state.tasks[job].surplus


@step
def give(state: State, job: int, gpus: float) -> None:
    if state.tasks[job].held == 0:
        state.running[state.clock.running] = job
        state.clock.running += 1
    state.tasks[job].held += gpus


@step
def sort_ranks(order: np.ndarray, count: int, tie_break: int) -> None:
    """Sort by key. Ties go to the earlier arrival (1), to the later (-1), or keep their order (0).

    The order changes little between events, so this insertion sort is nearly linear.
    """
    for index in range(1, count):
        key, job, at = order[index].key, order[index].job, index
        while at > 0 and (
            order[at - 1].key > key or (order[at - 1].key == key and (order[at - 1].job - job) * tie_break > 0)
        ):
            order[at] = order[at - 1]
            at -= 1
        order[at].key, order[at].job = key, job


@step
def _serve_in_order(problem: Problem, state: State) -> None:
    spare = problem.gpus
    for index in range(state.clock.present):
        job = state.order[index].job
        given = min(spare, problem.jobs[job].width)
        give(state, job, float(given))
        spare -= given
        if spare == 0:
            return


@step
def _srsf(rule: SrsfRule, problem: Problem, state: State) -> None:
    for index in range(state.clock.present):
        rank = state.order[index]
        job = problem.jobs[rank.job]
        rank.key = job.max_gpus * _believed_left(state, rank.job) / job.top_speed
    sort_ranks(state.order, state.clock.present, 0)
    _serve_in_order(problem, state)


@step
def themis_key(problem: Problem, state: State, job: int, left: float) -> float:
    """The job's expected unfairness, negated, if it is believed to have `left` to do."""
    clock, entry, task = state.clock, problem.jobs[job], state.tasks[job]
    age = clock.now - entry.submit
    crowd = max((clock.crowd - task.crowd_at_arrival) / age, 1.0) if age > 0 else float(clock.present)
    fair = task.believed_size / speed(problem, entry.model, min(float(entry.width), problem.gpus / crowd))
    unfairness = (age + left / problem.speedup[entry.model, entry.width]) / fair
    # Jobs that have had all they can use tie at exactly 1, and rounding must not settle that tie.
    return -1.0 if abs(unfairness - 1) < 1e-8 else -unfairness


@step
def _themis(rule: ThemisRule, problem: Problem, state: State) -> None:
    for index in range(state.clock.present):
        rank = state.order[index]
        rank.key = themis_key(problem, state, rank.job, _believed_left(state, rank.job))
    sort_ranks(state.order, state.clock.present, 1)
    _serve_in_order(problem, state)


@step
def _fair_share(rule: FairShareRule, problem: Problem, state: State) -> None:
    present, spare = state.clock.present, float(problem.gpus)
    for index in range(present):
        state.order[index].key = problem.jobs[state.order[index].job].width
    sort_ranks(state.order, state.clock.present, 0)
    for index in range(present):
        given = min(state.order[index].key, spare / (present - index))
        if given > NO_GPU:
            give(state, state.order[index].job, given)
            spare -= given


@step
def _price(problem: Problem, state: State, bid: Record) -> None:
    """What one more GPU is worth to a job, as the shorter and as the longer of a pair."""
    model, held = problem.jobs[bid.job].model, int(state.tasks[bid.job].held)
    now, then = problem.speedup[model, held], problem.speedup[model, held + 1]
    bid.time = _believed_left(state, bid.job) / now if held else np.inf
    bid.as_short, bid.as_long = (then - now) / now, (then - now) / then


@step
def _scan(state: State, bids: np.ndarray, count: int) -> int:
    champion = 0
    for challenger in range(1, count):
        short, long = (challenger, champion) if bids[challenger].time < bids[champion].time else (champion, challenger)
        if bids[short].time == np.inf:
            short_wins = _believed_left(state, bids[short].job) < _believed_left(state, bids[long].job)
        else:
            short_wins = bids[short].as_short > bids[long].as_long
        champion = short if short_wins else long
    return champion


@step
def _auction(rule: AfsRule, problem: Problem, state: State, spare: int) -> None:
    """Hand out `spare` GPUs by scans over the jobs that can use more, which must be in arrival order."""
    bids, count = rule.bids, 0
    for index in range(state.clock.present):
        job = state.order[index].job
        if state.tasks[job].held < problem.jobs[job].width:
            bids[count].job = job
            _price(problem, state, bids[count])
            count += 1
    for _ in range(spare):
        winner = _scan(state, bids, count) if count else NONE
        if winner == NONE:
            return
        job = bids[winner].job
        give(state, job, 1.0)
        if state.tasks[job].held < problem.jobs[job].width:
            _price(problem, state, bids[winner])
        else:
            count -= 1
            for at in range(winner, count):
                bids[at] = bids[at + 1]


@step
def _afs(rule: AfsRule, problem: Problem, state: State) -> None:
    # Unless a curve is superlinear, a job with no GPU beats any job with one. The first scans then give
    # one GPU each to the jobs with least work left, the later arrival winning a tie, and need not be run.
    present = state.clock.present
    crowded = present >= problem.gpus and not rule.superlinear
    for index in range(present):
        rank = state.order[index]
        rank.key = _believed_left(state, rank.job) if crowded else rank.job
    sort_ranks(state.order, state.clock.present, -1)
    if state.clock.demand <= problem.gpus:
        _serve_in_order(problem, state)
        return
    served = 0 if rule.superlinear else min(present, problem.gpus)
    for index in range(served):
        give(state, state.order[index].job, 1.0)
    if not crowded:
        _auction(rule, problem, state, problem.gpus - served)


allocate = by_type({SrsfRule: _srsf, ThemisRule: _themis, FairShareRule: _fair_share, AfsRule: _afs})
"""`allocate(rule, problem, state)`: give GPUs to the jobs present, none of which holds any."""
