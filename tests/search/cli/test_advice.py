"""From a site to a small patch, and weighing a change before and after it is made."""

import gzip
import json
import shutil

import pandas as pd
import pytest

import search
import simcore
from tests.support import RECORDINGS, sacct_log, schedfront

SITE = RECORDINGS / "threads-1"


def as_json(*arguments):
    result = schedfront(*arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


def edited(folder, old, new):
    """The site, as its slurm.conf alone describes it, with one thing set otherwise."""
    shutil.copytree(SITE, folder, ignore=shutil.ignore_patterns("scontrol-*"))
    conf = gzip.decompress((folder / "slurm.conf.gz").read_bytes()).decode()
    assert old in conf
    (folder / "slurm.conf.gz").write_bytes(gzip.compress(conf.replace(old, new).encode()))
    return folder


def advised(site, out, **changes):
    assert schedfront("init", site, "--out", out.with_suffix(".yaml")).code == 0
    return search.run(out.with_suffix(".yaml"), out, executor="threads", overrides=changes, progress=False)


@pytest.fixture(scope="module")
def without_backfill(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advice")
    return advised(edited(folder / "site", "sched/backfill", "sched/builtin"), folder / "run", budget=32)


def test_a_badly_set_site_gets_a_small_patch_that_was_replayed(without_backfill, tmp_path):
    run, out = without_backfill, tmp_path / "change"
    advice = as_json("pick", run.path, "--out", out, "--force")  # its jobs did backfill, so the model does not fit
    changes, gain = advice["patch"]["changes"], advice["test"]["differences"]["wait.avg"]
    assert (advice["verdict"], run.pick()) == ("poor fit", {"policy": "site"})
    assert {"key": "SchedulerType", "before": "sched/builtin", "after": "sched/backfill"} in changes
    assert len(changes) <= 3 and advice["candidate"]["kept"] >= 0.8
    assert gain["expected"][0] < gain["interval"][0] < gain["change"] < gain["interval"][1] < 0
    assert advice["test"]["jobs"] == 114
    (replayed,) = as_json("simulate", run.path, "--policy", out / "change.conf", "--shakes", 0)
    assert replayed["metrics"]["wait.avg"] == advice["metrics"]["wait.avg"]
    assert "+SchedulerType=sched/backfill" in (out / "change.diff").read_text()
    assert "Backfill would give slurmctld more work" in " ".join(advice["decision"]["hazards"])
    assert advice["decision"]["headline"] in (run.path / "report.html").read_text()
    for by in ("account", "user", "partition", "qos", "size"):
        assert sum(row["jobs"] for row in advice["who_pays"] if row["by"] == by) == 380


@pytest.mark.slow
def test_a_gain_within_the_noise_is_no_reason_to_change(tmp_path):
    kept = dict.fromkeys(("PriorityWeightAge", "PriorityWeightFairshare", "PriorityWeightJobSize"), False)
    kept |= {"PriorityFavorSmall": False, "SMALL_RELATIVE_TO_TIME": False, "bf_max_job_user": False}
    run = advised(SITE, tmp_path / "run", budget=24, constraints=[], **{"searches.default.params": kept})
    advice = run.advice()
    assert (advice["verdict"], advice["policy"], advice["patch"]["changes"]) == (
        "too little data",
        {"policy": "site"},
        [],
    )
    assert advice["candidate"]["changes"]
    printed = schedfront("pick", run.path, "--format", "slurm", "--out", tmp_path / "change")
    assert printed.out.startswith("# Change nothing yet: there is too little") and not (tmp_path / "change").exists()
    assert all(line.startswith("#") for line in printed.out.splitlines())


@pytest.mark.slow
@pytest.mark.parametrize("space", [None, "slurm"])
def test_no_search_around_a_slurm_conf_changes_a_half_life_of_0(space, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sacct_log(tmp_path / "jobs.sacct")
    (tmp_path / "slurm.conf").write_text(
        "PriorityType=priority/multifactor\nPriorityDecayHalfLife=0\nPriorityWeightAge=1000\nPriorityWeightQOS=5000\n"
    )
    experiment = {"workload": {"trace": "jobs.sacct", "load": 0.9}, "cluster": {"nodes": 64}, "current": "slurm.conf"}
    experiment |= {"objectives": ["bounded_slowdown.avg"], "budget": 16, "baselines": []}
    experiment |= {"searches": {"default": {"space": space}}} if space else {}
    run = search.run(experiment, "run", executor="threads", progress=False)
    assert run.manifest["experiment"]["searches"]["default"]["space"] == (space or "slurm-patch")
    assert {json.loads(policy)["multifactor"]["half_life_s"] for policy in run.evaluations()["policy"]} == {0}
    advice = as_json("pick", "run", "--force")
    assert advice["patch"]["hazards"] == []
    assert advice["policy"]["multifactor"]["half_life_s"] == 0
    assert max(value for key, value in advice["policy"]["multifactor"].items() if "weight" in key) == 5000


@pytest.mark.slow
def test_compare_gives_what_the_same_changes_give_by_hand():
    site = RECORDINGS / "billing-1"
    by_hand = {
        ("--add-nodes", "gpu=1"): "{NodeName: {g3: {CPUs: 16, RealMemory: 128000, Gres: 'gpu:4', Weight: 10}}, "
        "PartitionName: {gpu: {Nodes: 'g[1-3]'}}}",
        ("--move", "c6=gpu"): "{PartitionName: {batch: {Nodes: 'c[1-5]'}, gpu: {Nodes: 'c6,g[1-2]'}}}",
        ("--user-jobs", "1"): "{QOS: {normal: {MaxJobsPU: 1}, cheap: {MaxJobsPU: 1}, premium: {MaxJobsPU: 1}}}",
    }
    for change, policy in by_hand.items():
        written, asked = as_json("compare", site, "--policy", policy, *change, "--shakes", 2)
        assert asked["differences"] == written["differences"] and asked["differences"]["wait.avg"]["change"]
    (found,) = as_json("compare", site, "--load", "+20%")
    assert found["differences"]["wait.avg"]["verdict"] == "worse"
    assert "The mean wait rises most for" in schedfront("compare", site, "--load", "1.2", "--shakes", 2).out


def test_compare_on_pooled_units_is_the_mean_of_plain_replays():
    log = pd.DataFrame({"submit": [0, 100, 200] * 1, "runtime": 1000, "nodes": 2, "user": "ann"})
    changes = {"more": {"add_nodes": 2}, "fewer": {"add_nodes": -2}, "one": {"user_jobs": 1}}
    found = search.compare(simcore.read_workload(log), {"nodes": 4}, "easy", changes)
    waits = [one["differences"]["wait.avg"] for one in found]
    assert [one["after"] for one in waits] == pytest.approx([0, 900, 900], abs=3)
    assert {(round(one["before"], -1), one["verdict"]) for one in waits} == {(270, "too few jobs")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "give a change"),
        (("--add-nodes", "gpus=2"), "unknown partition"),
        (("--add-nodes", "two"), "PARTITION=NUMBER"),
        (("--add-nodes", "-9"), "only 8 nodes"),
        (("--add-nodes", "-7"), "could never start"),
        (("--load", "20%"), "with its sign"),
        (("--move", "x1=batch"), "unknown node"),
        (("--load", "1.1", "--load", "1.2", "--together"), "each other option once"),
    ],
)
def test_a_wrong_question_is_refused(arguments, message):
    result = schedfront("compare", SITE, *arguments)
    assert (result.code, message in result.err) == (2, True), result.err


def test_verify_finds_the_change_its_gain_and_whether_the_model_fits(without_backfill, tmp_path):
    """The recording really ran with backfill, as if the advice had been taken."""
    found = as_json("verify", SITE, "--before", without_backfill.path, "--since", "2025-03-03")
    assert found["changes"] == [{"key": "SchedulerType", "before": "sched/builtin", "after": "sched/backfill"}]
    assert (found["fits"], found["jobs"], found["differences"]["wait.avg"]["verdict"]) == (True, 380, "better")
    assert found["predicted"]["change"] < 0 and found["recorded_change"] < 0
    unfit = as_json(
        "verify",
        edited(tmp_path / "claimed", "sched/backfill", "sched/builtin"),
        "--before",
        SITE,
        "--since",
        "2025-03-03",
    )
    assert unfit["fits"] is False and "does not fit" in unfit["summary"]


def test_verify_scores_only_the_jobs_since_the_earlier_collection(tmp_path):
    earlier = shutil.copytree(SITE, tmp_path / "earlier")
    lines = gzip.decompress((SITE / "sacct.psv.gz").read_bytes()).splitlines(keepends=True)
    (earlier / "sacct.psv.gz").write_bytes(gzip.compress(b"".join(lines[:281])))
    found = as_json("verify", SITE, "--before", earlier, "--shakes", 2)
    assert (found["jobs"], found["changes"]) == (100, []) and "Was the change applied?" in found["summary"]
    assert 100 <= found["audit"]["starts"] < 150
    assert "no job came after the change" in schedfront("verify", SITE, "--before", SITE).err
