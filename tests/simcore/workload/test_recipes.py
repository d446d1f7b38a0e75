import numpy as np
import pytest

import simcore

GPUS = {"gpus": 32}


@pytest.mark.parametrize("kind", ["gpu", "training", "automl"])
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


@pytest.mark.parametrize("seed", range(3))
def test_training_jobs_make_shortest_first_as_unpredictable_as_the_philly_traces_do(seed):
    """On seven of the eight whole traces, its mean prediction error is from 11% to 88%."""
    workload = simcore.build_workload(
        {"synthetic": {"kind": "training", "jobs": 3000, "load": 1.2, "seed": seed}}, {"gpus": 64}
    )
    assert 11 < simcore.simulate(workload, {"gpus": 64}, "srsf").metric("pred_error.avg") < 88


def test_size_error_makes_even_fifo_mispredict():
    exact, rough = (simcore.build_workload({"synthetic": "gpu", "limit": 200, "size_error": e}, GPUS) for e in (0, 0.3))
    assert 0.25 < np.abs(rough["size_estimate"] / rough["size"] - 1).max() <= 0.3
    first, second = (simcore.simulate(workload, GPUS, "fifo") for workload in (exact, rough))
    assert first.metric("pred_error.max") == 0 < second.metric("pred_error.avg")
    assert first.metric("jct.avg") == second.metric("jct.avg")


def test_queue_window_and_load(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("submit,runtime,nodes,queue\n" + "".join(f"{60 * k},32,1,{'ab'[k % 2]}\n" for k in range(10)))
    workload = simcore.build_workload({"trace": str(path), "partition": "a", "window": ["2m", "7m"], "load": 0.5}, GPUS)
    assert workload.jobs[["job_id", "submit"]].values.tolist() == [[2, 0], [4, 3], [6, 6]]
    assert workload.dropped == {"in another partition": 5, "outside the time window": 2}
    with pytest.raises(simcore.InputError, match="write partition:"):
        simcore.build_workload({"trace": str(path), "queue": "a"}, GPUS)


def hpc(jobs=20_000, **transforms):
    return simcore.build_workload({"synthetic": {"kind": "hpc", "jobs": jobs}, **transforms}, {"nodes": 48_000})


def test_the_hpc_mix_has_a_daily_cycle_and_overestimates():
    workload = hpc()
    by_quarter = np.bincount((workload["submit"] % 86400 // 21600).astype(int))
    assert by_quarter.max() > 1.8 * by_quarter.min()
    assert np.median(workload["requested_time"] / workload["runtime"]) > 2


@pytest.mark.parametrize(
    ("scenario", "share", "least"), [("S1", 0.5, 5e3), ("S2", 0.75, 5e3), ("S3", 0.5, 20e3), ("S4", 0.75, 20e3)]
)
def test_burst_buffer_scenarios(scenario, share, least):
    asked = hpc(burst_buffer=scenario)["bb_gb"]
    assert (asked > 0).mean() == pytest.approx(share, abs=0.01)
    assert (asked[asked > 0].min(), asked.max()) == pytest.approx((least, 285e3), rel=0.01)


def test_one_transform_does_not_disturb_another():
    both = hpc(2000, burst_buffer="S1", ssd={"large_share": 0.2})
    assert (both["bb_gb"] == hpc(2000, burst_buffer="S1")["bb_gb"]).all()
    assert (both["bb_gb"] != hpc(2000, burst_buffer="S1", seed=1)["bb_gb"]).any()
    assert (both["ssd_gb"] > 128).mean() == pytest.approx(0.2, abs=0.03)


def test_power_matches_mira(tmp_path):
    rows = "".join(f"{k},1,1,{k % 4000},{k % 4000}\n" for k in range(40_000))
    (tmp_path / "log.csv").write_text("submit,runtime,nodes,user,group\n" + rows)
    kilowatts = (
        simcore.build_workload({"trace": str(tmp_path / "log.csv"), "power": True}, {"nodes": 48})["power_w"] / 1000
    )
    found = [kilowatts.mean(), kilowatts.std(), *np.percentile(kilowatts, [5, 95])]
    assert found == pytest.approx([65.67, 6.18, 56.60, 74.57], abs=0.4)
    assert 36.48 <= kilowatts.min() < kilowatts.max() <= 160.60


def test_a_contended_burst_buffer_is_offered_its_load():
    recipe, cluster = {"synthetic": "hpc", "burst_buffer": {"mix": "S4", "load": 0.9}}, {"nodes": 512, "bb_gb": 1e6}
    jobs = simcore.build_workload(recipe, cluster)
    assert jobs["bb_gb"] @ jobs["runtime"] / (1e6 * jobs.span) == pytest.approx(0.9, rel=1e-3)
    assert jobs["bb_gb"].max() <= 1e6
    with pytest.raises(simcore.InputError, match=r"burst_buffer\.load: needs a cluster with bb_gb"):
        simcore.build_workload(recipe, {"nodes": 512})
