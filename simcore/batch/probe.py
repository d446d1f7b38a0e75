"""Solving one window on its own, to compare the solvers with each other and with brute force."""

import numpy as np

from simcore.batch.exact import solve_exactly
from simcore.batch.genetic import Genetics, make_genetics, solve_genetically
from simcore.batch.policies import Bbsched
from simcore.batch.resources import Machine
from simcore.batch.selection import goal_of
from simcore.batch.state import CLOCK
from simcore.batch.window import Window, make_window
from simcore.jit import kernel, records
from simcore.limits import UNLIMITED


def pareto_set(
    machine: Machine, jobs: list[int], room: np.ndarray, policy: Bbsched
) -> dict[tuple[int, ...], tuple[float, float]]:
    """The subsets of `jobs` that the policy's solver finds for `room`, each with its two numbers."""
    window = make_window(machine, goal_of(machine, policy), len(jobs))
    window.candidates["job"][:-1], window.rooms[0] = jobs, room
    window.candidates["power"][:-1] = machine.extras["power"][jobs] if len(machine.extras) else 0
    genetics = make_genetics(policy.population, policy.generations, policy.mutation_rate, len(jobs))
    points = _solve(machine, window, genetics, records(CLOCK, 1, random=policy.seed), policy.solver == "genetic")
    return {tuple(np.array(jobs)[window.subsets[k]].tolist()): window.points[k].tolist() for k in range(points)}


@kernel
def _solve(machine: Machine, window: Window, genetics: Genetics, clocks: np.ndarray, genetic: bool) -> int:
    if genetic:
        return solve_genetically(machine, window, genetics, clocks[0], len(window.chosen), 0)
    return solve_exactly(machine, window, len(window.chosen), UNLIMITED)[0]
