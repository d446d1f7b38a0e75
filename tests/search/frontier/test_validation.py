import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simcore
from search.frontier.importance import importance
from search.frontier.objectives import MetricInfo
from search.plain import policy_text
from search.studies.intervals import compare, paired_interval
from tests.support import experiment, outcomes, run_on_threads

WAIT = MetricInfo("m", "s", True, False)
YEAR = {"jobs": 10_000, "span": 365 * 86400}


def blocks(differences):
    """A validation table in which `ours` differs from `base` by these amounts in 96 short blocks."""
    rows = []
    for policy, values in (("ours", 100 + differences), ("base", np.full(96, 100.0))):
        rows.append((policy, "holdout", 0, 3600, values.mean()))
        rows += [
            (policy, "blocks", count, 3600, mean)
            for count in (32, 16, 12, 8)
            for mean in values.reshape(count, -1).mean(axis=1)
        ]
    return pd.DataFrame(rows, columns=["policy", "check", "level", "settling_s", "m"])


def verdict(differences, period=YEAR, tests=1):
    return compare(blocks(differences), "ours", "base", "m", period, tests).verdict(WAIT)


def test_the_interval_is_students_with_bonferronis_correction():
    sample = np.random.default_rng(0).normal(1, 2, 12)
    assert paired_interval(sample, 5) == pytest.approx(stats.ttest_1samp(sample, 0).confidence_interval(0.99))


def test_real_differences_are_found_and_chance_ones_seldom():
    rng = np.random.default_rng(0)
    assert (verdict(rng.normal(-5, 5, 96)), verdict(rng.normal(5, 5, 96))) == ("better", "worse")
    assert sum(verdict(rng.normal(0, 5, 96)) in ("better", "worse") for _ in range(100)) <= 10


@pytest.mark.parametrize(
    ("differences", "period", "reason"),
    [
        (np.full(96, -5.0), YEAR | {"span": 7 * 86400}, "too short"),
        (np.full(96, -5.0), YEAR | {"jobs": 100}, "too few"),
        (np.linspace(-50, 0, 96), YEAR, "correlated"),
    ],
)
def test_no_interval_without_eight_independent_blocks(differences, period, reason):
    found = compare(blocks(differences), "ours", "base", "m", period, 1)
    assert found.interval is None
    assert reason in found.why_not


def test_the_search_sees_the_early_jobs_and_the_later_ones_meet_their_backlog(tmp_path):
    settings = experiment()
    run = run_on_threads(tmp_path / "held", validation={"holdout": 0.25, "loads": [0.5]})
    early = run_on_threads(tmp_path / "early", workload=settings["workload"] | {"limit": 90})
    pd.testing.assert_frame_equal(outcomes(run), outcomes(early))
    for check, transform in (("holdout", {}), ("load", {"load": 0.5})):
        workload = simcore.build_workload(settings["workload"] | transform, settings["cluster"])
        held = run.validation().query(f"check == '{check}'").set_index("policy")
        for policy in [*run.frontier()["policy"], *run.baselines()["policy"]]:
            later = simcore.simulate(workload, settings["cluster"], policy).jobs[90:]
            assert held.at[policy, "jct.avg"] == pytest.approx((later["end"] - later["submit"]).mean())


def test_importance_singles_out_the_setting_that_acts():
    rng = np.random.default_rng(0)
    policies = [{"acts": a, "idle": b, "same": 1} for a, b in rng.random((400, 2))]
    table = pd.DataFrame(
        {
            "policy": map(policy_text, policies),
            "m": [(p["acts"] - 0.5) ** 2 for p in policies],
            "status": "ok",
            "repeat": False,
        }
    )
    shares = importance(table, ["m"])["m"].to_dict()
    assert shares == pytest.approx({"acts": 0.95, "idle": 0}, abs=0.05)
