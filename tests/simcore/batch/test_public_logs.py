"""Agreement with pyss, and with the known facts of the public logs."""

import numpy as np
import pandas as pd
import pytest

import simcore

KTH, THETA = "KTH-SP2-1996-2.1-cln.swf.gz", "theta_2022.swf.gz"


@pytest.mark.parametrize(
    ("log", "kept", "capacity"),
    [
        (KTH, 28_467, 100),
        ("SDSC-BLUE-2000-4.2-cln.swf.gz", 232_536, 1152),
        ("RICC-2010-2.swf.gz", 447_784, 8192),
        ("NASA-iPSC-1993-3.1-cln.swf.gz", 18_066, 128),
        ("METACENTRUM-2009-2.swf.gz", 99_944, None),
        (THETA, 23_911, 4360),
        ("theta_2023.swf.gz", 8_401, 4360),
    ],
)
def test_kept_counts(data, log, kept, capacity):
    workload = simcore.read_workload(data / "batch" / log)
    assert (workload.format, len(workload), workload.capacity) == ("swf", kept, capacity)


@pytest.mark.parametrize(
    ("log", "nodes", "golden"),
    [
        (KTH, 100, "kth.fcfs"),
        ("golden/kth-untied.csv.gz", 100, "kth-untied.easy"),
        ("golden/kth-untied.csv.gz", 100, "kth-untied.conservative"),
        ("golden/theta-untied.csv.gz", 4360, "theta-untied.easy"),
    ],
)
def test_golden_starts(data, log, nodes, golden):
    jobs = simcore.simulate(simcore.read_workload(data / "batch" / log), {"nodes": nodes}, golden.split(".")[1]).jobs
    expected = pd.read_csv(data / f"batch/golden/{golden}.csv.gz", index_col="job_id")["start"]
    assert len(jobs) == len(expected)
    np.testing.assert_allclose(jobs["start"], expected[jobs["job_id"]] - expected.min(), rtol=0, atol=1e-5)


@pytest.mark.parametrize(("log", "wait"), [(KTH, 6837.49), (THETA, 43817.66)])
def test_easy_mean_wait(data, log, wait):
    schedule = simcore.simulate(simcore.read_workload(data / "batch" / log), {"nodes": "from_log"}, "easy")
    assert schedule.metric("wait.avg") == pytest.approx(wait, abs=0.005)
