"""The model against what a real Slurm did. Nothing in it is fitted to these."""

from functools import cache

import numpy as np
import pytest

import simcore
from benchmarks.sites import job_errors, mean_waits, waits
from simcore.site.audit.summary import audit
from tests.support import RECORDINGS

SCENARIOS = sorted({path.name.rpartition("-")[0] for path in RECORDINGS.iterdir()})


@cache
def replays(scenario):
    return [waits(path, shakes=3) for path in sorted(RECORDINGS.glob(f"{scenario}-*"))]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_mean_wait_is_near_that_of_the_real_repeats(scenario):
    real, error, model = mean_waits(replays(scenario))["all"]
    assert abs(model - real) <= max(0.2 * real, 2 * error)


def test_waits_are_unbiased_and_a_job_is_as_close_as_slurm_is_to_itself():
    means = [mean_waits(replays(scenario))["all"] for scenario in SCENARIOS]
    assert abs(np.mean([model / real - 1 for real, _, model in means])) < 0.07
    ours, theirs = np.sum([job_errors(replays(scenario)) for scenario in SCENARIOS], axis=0)
    assert ours <= 1.3 * theirs


@pytest.mark.parametrize("path", sorted(RECORDINGS.glob("*-[12]")), ids=lambda path: path.name)
def test_the_audit_explains_the_starts_and_the_priorities(path):
    found = audit(simcore.read_workload(path), lambda *_: None)
    assert found["share"] >= 0.95
    compared, equal = found["priorities"]["compared"], found["priorities"]["equal"]
    assert (compared > 0) == path.name.endswith("-1")
    # Classic fair-share depends on the order in which Slurm visits jobs, and billing on fractions of a second.
    assert equal >= compared * {"linear-1": 0.1, "billing-1": 0.95}.get(path.name, 1)
