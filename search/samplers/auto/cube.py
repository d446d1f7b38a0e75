"""The neighbourhood that any space has."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from search.plain import policy_text
from search.samplers.auto.neighbourhood import sobol_points, step_at
from search.spaces.base import Choice, Space


class Cube:
    """Any space, with points of its cube as genomes."""

    def __init__(self, space: Space) -> None:
        self._space = space
        parameters = [space.ranges[name] for name in space.free]
        self._choices = {axis: parameter for axis, parameter in enumerate(parameters) if isinstance(parameter, Choice)}
        self._is_choice = np.isin(np.arange(space.dimensions), list(self._choices))

    def scatter(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        yield from map(np.array, self._space.starts)
        for landmark in self._space.landmarks():
            yield np.array([landmark.get(name, 0.5) for name in self._space.free] or [0.5])
        yield from sobol_points(self._space.dimensions, rng)

    def vary(self, genome: np.ndarray, mate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size, move = len(genome), rng.random()
        if move < 0.15:
            genome = np.where(self._is_choice, genome, genome + rng.uniform(-0.5, 1) * (mate - genome))
        elif move < 0.25:
            genome = np.where(rng.random(size) < 0.5, genome, mate)
        changed = rng.random(size) < (0.7 if move > 0.7 else 0.15) * ~self._is_choice
        changed[int(rng.random() * size)] = True
        moved = np.where(self._is_choice, rng.random(size), genome + step_at(rng.random()) * rng.standard_normal(size))
        return np.where(changed, moved, genome).clip(0, 1)

    def vary_each(
        self, genomes: list[np.ndarray], mates: list[np.ndarray], rng: np.random.Generator
    ) -> list[np.ndarray]:
        points, others = np.array(genomes), np.array(mates)
        move, share, step = rng.random((3, len(points), 1))
        swapped, chance, anew = rng.random((3, *points.shape))
        points = np.where((move < 0.15) & ~self._is_choice, points + (1.5 * share - 0.5) * (others - points), points)
        points = np.where((move >= 0.15) & (move < 0.25) & (swapped < 0.5), others, points)
        changed = chance < np.where(move > 0.7, 0.7, 0.15) * ~self._is_choice
        changed[np.arange(len(points)), rng.integers(points.shape[1], size=len(points))] = True
        moved = np.where(self._is_choice, anew, points + step_at(step) * rng.standard_normal(points.shape))
        return list(np.where(changed, moved, points).clip(0, 1))

    def features(self, genomes: list[np.ndarray]) -> np.ndarray:
        points = np.array(genomes)
        columns = [points[:, ~self._is_choice]]
        for axis, choice in self._choices.items():
            kinds = np.array([choice.options.index(option) for option in choice.options])
            chosen = kinds[np.minimum((points[:, axis] * len(kinds)).astype(int), len(kinds) - 1)]
            columns.append(0.4 * (chosen[:, None] == np.unique(kinds)))
        return np.hstack(columns)

    def niche(self, genome: np.ndarray) -> Hashable:
        return tuple(choice.at(genome[axis]) for axis, choice in self._choices.items())

    def policy(self, genome: np.ndarray) -> dict[str, Any]:
        return self._space.decode(genome)

    def signature(self, policy: dict[str, Any]) -> Hashable:
        return policy_text(policy)
