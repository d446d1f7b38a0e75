"""Our changes to Numba's compiler keep the meaning that the same code has in Python."""

from typing import NamedTuple

import numpy as np
import pytest

from simcore.kernel.jit import kernel, record, records, routine, step
from simcore.kernel.references import by_reference


class Inner(NamedTuple):
    scale: float
    cube: np.ndarray


class Outer(NamedTuple):
    pairs: np.ndarray
    inner: Inner


@step
def _doubled(number):
    return number + number


@routine
def _shuffle(outer, at):
    cube, pairs = outer.inner.cube, outer.pairs
    pairs[0] = pairs[at]
    pairs[at] = pairs[at]
    cube[at, 1, 2] = cube[1][at][-1] * outer.inner.scale + cube[at, 2].shape[0]
    return _doubled(pairs[-1].small) + _doubled(3)


@kernel
def shuffle(outer, at):
    return _shuffle(by_reference(outer), at)


@kernel
def extremes(one, other, whole):
    return min(one, other), max(one, other), min(whole, one, 2), max(whole, 7)


def test_items_are_read_and_written_through_a_reference():
    cube = np.arange(60.0).reshape(3, 4, 5)
    pairs = records(record(large="f8", small="i4"), 4, large=[0.5, 1.5, 2.5, 3.5], small=[1, 2, 3, 2**31 - 1])
    expected = cube.copy()
    expected[2, 1, 2] = cube[1, 2, 4] * 0.5 + 5
    assert shuffle(Outer(pairs, Inner(0.5, cube)), 2) == 2**32 + 4
    assert pairs.tolist() == [(2.5, 3), (1.5, 2), (2.5, 3), (3.5, 2**31 - 1)]
    assert cube.tolist() == expected.tolist()


@pytest.mark.parametrize("numbers", [(1.5, -2.0, 9), (np.nan, 1.0, -3), (1.0, np.nan, 7), (-np.inf, np.inf, 2**60 + 1)])
def test_min_and_max_are_pythons(numbers):
    np.testing.assert_equal(extremes(*numbers), extremes.py_func(*numbers))
