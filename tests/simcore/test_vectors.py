"""Vectors against NumPy, to the bit."""

import numpy as np

from simcore.kernel.jit import kernel
from simcore.kernel.vectors import LANES, load, store, total, where, zeros


@kernel
def _compute(table, at, number):
    one, other = load(table, 0, at), load(table, 1, at)
    store(table, 2, at, (one * other + number) / (3 - other))
    store(table, 3, at, where(one < other, one, number))
    return one < other, number <= one, total(where(zeros() < one, 1.0, zeros()))


def mask(flags):
    return sum(1 << lane for lane in np.flatnonzero(flags).tolist())


def test_vectors_equal_numpy_and_touch_only_their_lanes():
    for seed in range(50):
        rng = np.random.default_rng(seed)
        table, at, number = rng.normal(size=(4, 3 * LANES)), int(rng.integers(2 * LANES + 1)), rng.normal()
        table[0, at + rng.integers(LANES, size=2)] = np.nan, number
        expected = table.copy()
        one, other = expected[:2, at : at + LANES]
        expected[2:, at : at + LANES] = (one * other + number) / (3 - other), np.where(one < other, one, number)
        assert _compute(table, at, number) == (mask(one < other), mask(number <= one), (one > 0).sum())
        np.testing.assert_array_equal(table, expected)
