"""The intervals of a difference, on made-up replays whose truth is known."""

from itertools import pairwise

import numpy as np
import pytest

from search.evaluation.protocol import Result
from search.frontier.objectives import MetricInfo
from search.studies.paired import differences, widened, worst_hit

WAIT = MetricInfo("wait.avg", "s", log_scale=True, more_is_better=False)


def replays(blocks):
    """From a row of the blocks' means for each shake."""
    return [
        Result((row.mean(),), groups={("without", k): (np.delete(row, k).mean(),) for k in range(8)}) for row in blocks
    ]


def period(rng, ratio):
    load = rng.lognormal(6, 0.7, 8)
    sides = (load * share * rng.lognormal(-0.02, 0.2, 8) * rng.lognormal(-0.02, 0.2, (11, 8)) for share in (1, ratio))
    return differences(*map(replays, sides), [WAIT], 800)["wait.avg"]


@pytest.mark.parametrize("ratio", [1.0, 0.5])
def test_intervals_cover_the_truth_and_the_next_period(ratio):
    rng = np.random.default_rng(0)
    found = [period(rng, ratio) for _ in range(300)]
    assert 0.91 < np.mean([one["interval"][0] <= ratio - 1 <= one["interval"][1] for one in found]) < 0.99
    assert np.mean([a["expected"][0] <= b["change"] <= a["expected"][1] for a, b in pairwise(found)]) > 0.93
    better = np.mean([one["verdict"] == "better" for one in found])
    assert better < 0.05 if ratio == 1 else better > 0.9


def test_nothing_is_claimed_of_equal_replays_or_of_a_few_jobs():
    same = replays(np.arange(24.0).reshape(3, 8))
    assert differences(same, same, [WAIT], 800)["wait.avg"]["verdict"] == "no change"
    assert differences(same, replays(np.zeros((3, 8))), [WAIT], 39)["wait.avg"]["verdict"] == "too few jobs"


def test_the_worst_hit_is_the_largest_rise_beyond_chance():
    rows = [
        {"by": "user", "group": name, "before": 100, "after": after, "noise": noise}
        for name, after, noise in (("lucky", 50, 1), ("hit", 200, 10), ("noisy", 900, 500), ("grazed", 130, 1))
    ]
    assert [row["group"] for row in worst_hit(rows)] == ["hit"]


def test_the_range_to_expect_also_lies_around_an_earlier_periods_change():
    later = {"expected": [-0.9, -0.6]}  # a factor of two either side of -80%
    assert widened(later, 100, 40)["expected"] == pytest.approx([-0.9, -0.2])
    assert widened(later, 100, 20)["expected"] == pytest.approx([-0.9, -0.6])
