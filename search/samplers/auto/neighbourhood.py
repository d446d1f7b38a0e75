"""How `auto` moves about a space: where it starts, what is near what, and which policies are the same."""

from collections.abc import Hashable, Iterator
from typing import Any, Protocol

import numpy as np


class Neighbourhood(Protocol):
    """A *genome* is whatever the neighbourhood finds convenient to vary."""

    def scatter(self, rng: np.random.Generator) -> Iterator[Any]:
        """Genomes without end: known landmarks first, then a spread over the whole space."""

    def vary(self, genome: Any, mate: Any, rng: np.random.Generator) -> Any:
        """A neighbour of `genome`, which may borrow from `mate`."""

    def vary_each(self, genomes: list[Any], mates: list[Any], rng: np.random.Generator) -> list[Any]:
        """The same for many at once. It may draw other random numbers than `vary` would."""

    def features(self, genomes: list[Any]) -> np.ndarray:
        """A row for each genome. Rows that are close should perform alike."""

    def niche(self, genome: Any) -> Hashable:
        """The kind of policy. Small steps seldom lead from one kind to another."""

    def policy(self, genome: Any) -> dict[str, Any]: ...

    def signature(self, policy: dict[str, Any]) -> Hashable:
        """Equal for policies that must give the same replay."""


def sobol_points(dimensions: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    from scipy.stats import qmc  # slow to import

    sequence = qmc.Sobol(dimensions, rng=rng)
    while True:
        yield from sequence.random(64)


def step_at(share: Any) -> Any:
    """Log-uniform from 0.02 to 0.4, so that fine and bold moves are both always on offer."""
    return 0.02 * 20**share
