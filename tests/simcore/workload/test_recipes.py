import numpy as np
import pytest

import simcore

GPUS = {"gpus": 32}


@pytest.mark.parametrize("kind", ["gpu", "automl"])
def test_generators_are_seeded_and_hit_their_load(kind):
    first, again, other = (
        simcore.build_workload({"synthetic": {"kind": kind, "jobs": 500, "load": 0.7, "seed": seed}}, GPUS)
        for seed in (1, 1, 2)
    )
    assert first.fingerprint() == again.fingerprint() != other.fingerprint()
    assert (len(first), first.format) == (500, "synthetic")
    assert first.load(32) == pytest.approx(0.7)


def test_automl_jobs_have_1_to_20_trials():
    assert set(simcore.build_workload({"synthetic": "automl"}, GPUS)["max_gpus"]) == set(range(1, 21))


def test_size_error_makes_even_fifo_mispredict():
    exact, rough = (simcore.build_workload({"synthetic": "gpu", "limit": 200, "size_error": e}, GPUS) for e in (0, 0.3))
    assert 0.25 < np.abs(rough["size_estimate"] / rough["size"] - 1).max() <= 0.3
    first, second = (simcore.simulate(workload, GPUS, "fifo") for workload in (exact, rough))
    assert first.metric("pred_error.max") == 0 < second.metric("pred_error.avg")
    assert first.metric("jct.avg") == second.metric("jct.avg")


def test_queue_window_and_load(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("submit,runtime,nodes,queue\n" + "".join(f"{60 * k},32,1,{'ab'[k % 2]}\n" for k in range(10)))
    workload = simcore.build_workload({"trace": str(path), "queue": "a", "window": ["2m", "7m"], "load": 0.5}, GPUS)
    assert workload.jobs[["job_id", "submit"]].values.tolist() == [[2, 0], [4, 3], [6, 6]]
    assert workload.dropped == {"in another queue": 5, "outside the time window": 2}
