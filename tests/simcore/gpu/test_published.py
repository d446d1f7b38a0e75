"""Agreement with the PCS authors' simulator."""

import json

import numpy as np
import pandas as pd

import simcore


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def philly(data, trace, limit):
    return simcore.read_workload(data / "gpu" / trace, curves=data / "gpu/speedup-curves.csv", limit=limit)


def test_golden_cases(data):
    cases = lines(data / "gpu/golden/cases.jsonl")
    assert cases
    for case in cases:
        jobs = simcore.simulate(philly(data, case["trace"], case["limit"]), {"gpus": case["gpus"]}, case["policy"]).jobs
        expected = pd.read_csv(data / "gpu/golden" / case["expected"])
        np.testing.assert_allclose(jobs, expected[jobs.columns], rtol=0, atol=0.05, err_msg=case["expected"])


def test_published_frontiers(data):
    published = pd.DataFrame(lines(data / "gpu/published-frontiers.jsonl"))
    assert len(published)
    for (trace, limit, gpus), points in published.groupby(["trace", "limit", "gpus"]):
        values = simcore.evaluate(
            philly(data, trace, limit), {"gpus": gpus}, points["policy"], ["jct.avg", "pred_error.avg"]
        )
        np.testing.assert_allclose(values["jct.avg"], points["jct.avg"], rtol=1e-4)
        np.testing.assert_allclose(values["pred_error.avg"], points["pred_error.avg"], rtol=0, atol=0.01)
