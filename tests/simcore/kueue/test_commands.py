"""The commands that all families with folders share, on a Kueue folder."""

import csv
import json
import shlex

import pandas as pd
import pytest
import yaml

import search
import simcore
from simcore.kueue.patch.assemble import kueue_patch
from simcore.kueue.settings.objects import title_of
from tests.simcore.kueue.clusters import GPU, RECORDINGS, condition, folder, group, team, workload
from tests.support import ROOT, schedfront


def answer(*arguments):
    result = schedfront(*arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


@pytest.fixture
def fixed(tmp_path):
    """Two teams with fixed quotas. In each of 45 hours, two jobs of ads come at once, and nlp's GPUs stand idle."""
    jobs = [
        workload(f"job-{hour}-{k}-0a1b2", 3600 * hour + k, 3600 * hour + 600 * k, 3600 * hour + 600 * k + 600, gpus=8)
        for hour in range(45)
        for k in range(2)
    ]
    return folder(tmp_path / "fixed", team("ads") + team("nlp"), jobs)


def test_jobs_out_has_each_workloads_last_admission(tmp_path):
    site = RECORDINGS / "priority-1"
    assert (
        schedfront("simulate", site, "--policy", "current", "--shakes", 0, "--jobs-out", tmp_path / "jobs.csv").code
        == 0
    )
    events = pd.read_csv(site / "events.csv.gz")
    last = events[events["event"] == "admit"].groupby("workload")["seconds"].max() - events["seconds"].min()
    with (tmp_path / "jobs.csv").open() as file:
        assert {row["job_id"].split("/")[1]: float(row["start"]) for row in csv.DictReader(file)} == last.to_dict()


def test_from_init_to_a_patch(tmp_path):
    experiment, run, change = tmp_path / "experiment.yaml", tmp_path / "run", tmp_path / "change"
    assert schedfront("init", ROOT / "examples/kueue", "--out", experiment).code == 0
    small = ["--set", "budget=8", "--set", "workload.limit=700", "--executor", "threads", "--workers", 1]
    assert schedfront("run", experiment, "--out", run, *small).code == 0
    decision = answer("pick", run, "--out", change)
    assert decision["verdict"] == "change" and {row["by"] for row in decision["who_pays"]} == {"team", "size"}
    assert {one["spec"]["cohortName"] for one in yaml.safe_load_all((change / "change.yaml").read_text())} == {"shared"}
    assert {path.name for path in change.iterdir()} == {
        "apply.sh",
        "rollback.sh",
        "change.diff",
        "change.yaml",
        "rollback.yaml",
    }
    assert "cohortName of every ClusterQueue" in (run / "report.html").read_text()
    assert "cohortName: shared" in schedfront("pick", run, "--format", "kueue").out
    assert schedfront("pick", run, "--format", "slurm").code == 2


def test_compare_takes_more_quota_moved_quota_and_proposed_objects(fixed, tmp_path):
    (tmp_path / "proposed.yaml").write_text(yaml.safe_dump_all(team("ads", 16)))
    changes = [
        "--add-nodes",
        "ads=8",
        "--move",
        "8:nlp=ads",
        "--policy",
        tmp_path / "proposed.yaml",
        "--add-nodes",
        "nlp=8",
    ]
    found = {
        one["change"]: one["differences"]["wait.avg"]["after"]
        for one in answer("compare", fixed, *changes, "--shakes", 2)
    }
    assert found.pop("--add-nodes nlp=8") == pytest.approx(300, abs=3) and list(found.values()) == [0, 0, 0]
    assert "no limit on the jobs of a user" in " ".join(schedfront("compare", fixed, "--user-jobs", 2).err.split())


def test_verify_compares_the_new_queues_with_the_old(fixed, tmp_path):
    jobs = [
        workload(f"new-{hour}-{k}", 3600 * hour, 3600 * hour, 3600 * hour + 600, gpus=8)
        for hour in range(50, 95)
        for k in range(2)
    ]
    later = folder(tmp_path / "later", team("ads", cohortName="org") + team("nlp", cohortName="org"), jobs)
    found = answer("verify", later, "--before", fixed, "--shakes", 2)
    assert found["fits"] and found["changes"] == [
        {"key": "cohortName of every ClusterQueue", "before": "", "after": "org"}
    ]
    assert [found["differences"]["wait.avg"][side] for side in ("before", "after")] == pytest.approx([300, 0], abs=3)


def sent_to(queue, *arguments, **keys):
    """A finished Workload of the namespace ads, which went through the LocalQueue and ClusterQueue of one name."""
    admission = {"clusterQueue": queue, "podSetAssignments": []}
    return workload(*arguments, queueName=queue, status={"admission": admission}, **keys)


@pytest.mark.parametrize("divided", ["ads", "org"])
def test_verify_sends_the_jobs_of_queues_by_size_back_to_their_team(tmp_path, divided):
    objects = team("nlp", cohortName="org", gpus=0) + team("ads", cohortName="org")
    before = folder(tmp_path / "before", objects, [workload("old", 0, 0, 60)])
    policy = {"policy": "kueue", "sizeQueues": {divided: {"thresholds": [3600], "shares": [1, 1], "kept": 1}}}
    patch = kueue_patch(policy, simcore.read_workload(before).site.current())
    patched = {title_of(one): one for one in (*objects, *yaml.safe_load_all(patch.lines))}
    # Two long jobs and then a short one arrive. Under the old settings, the long ones took all of the quota.
    jobs = [
        sent_to(f"{divided}-size-2", "long-1", 1000, 1000, 4600),
        sent_to(f"{divided}-size-2", "long-2", 1000, 4600, 8200),
        sent_to(f"{divided}-size-1", "short", 1600, 1600, 1660),
    ]
    later = folder(tmp_path / "later", list(patched.values()), jobs)
    found = answer("verify", later, "--before", before, "--shakes", 2)
    assert found["fits"] and patch.changes[0] == found["changes"][0]
    waits = [found["differences"]["wait.avg"][side] for side in ("before", "after")]
    assert waits == pytest.approx([3000 / 3, 3600 / 3], abs=10)
    (file := tmp_path / "old.yaml").write_text(yaml.safe_dump_all(objects))
    assert answer("verify", later, "--before", file, "--shakes", 2) == found


def test_verify_refuses_only_a_new_queue_whose_jobs_had_no_queue_before(fixed, tmp_path):
    objects = team("ads") + team("nlp") + team("new")
    unused = folder(tmp_path / "unused", objects, [workload("one", 0, 0, 60)])
    changes = answer("verify", unused, "--before", fixed, "--shakes", 2)["changes"]
    assert {"key": "nominalQuota in a100 of new", "before": "", "after": f"8 {GPU}"} in changes
    used = folder(tmp_path / "used", objects, [workload("one", 0, 0, 60, team="new")])
    result = schedfront("verify", used, "--before", fixed)
    assert result.code == 2 and "the namespace new had no LocalQueue" in " ".join(result.err.split())


def test_plan_buys_gpus_or_whole_nodes_or_names_what_binds(fixed):
    jobs, target = simcore.read_workload(fixed), ["wait.max <= 1m"]
    found = search.plan(jobs, target, {"ads/a100": 100}, shakes=2)
    assert (found["add"], found["cost"]) == ({"ads/a100": 8}, 800) and "8 ads/a100 GPUs" in found["summary"]
    nodes = {"big": {"partition": "a100", "gpus": 6}}
    assert search.plan(jobs, target, {"big": 5}, new_nodes=nodes, shakes=2)["add"] == {"big": 3}
    (binding,) = search.plan(jobs, target, {"nlp": 100}, shakes=2)["binds"]
    assert "lack of a cohort" in binding["what"] and binding["meets_targets"]


def test_why_names_the_limit_and_takes_a_jobs_name(fixed):
    found = answer("why", fixed, "3-1")
    assert (found["job_id"], found["wait"], found["causes"]["limit"]) == ("ads/job-3-1-0a1b2", 599, 599)
    assert "ads is in no cohort" in found["timeline"][0]["detail"]
    assert "in ClusterQueue ads" in schedfront("why", fixed, "ads/job-3-1-0a1b2").out
    assert schedfront("why", fixed, "nlp/job-3-1-0a1b2").code == 2


def test_why_tells_the_causes_apart(tmp_path):
    evicted = {
        "accumulatedPastExecutionTimeSeconds": 50,
        "schedulingStats": {"evictions": [{"reason": "Preempted", "count": 1}]},
    }
    victim = workload("victim", 1000, 1200, 1300, status=evicted)
    victim["status"]["conditions"].append(condition("Requeued", 1080, reason="Preempted"))
    jobs = [workload("first", 0, 0, 100), workload("wide", 10, 100, 200, gpus=8), workload("behind", 20, 200, 300)]
    path = folder(
        tmp_path, team("ads", queueingStrategy="StrictFIFO"), [*jobs, workload("held", 400, 500, 600), victim]
    )

    def causes(name):
        return {cause: seconds for cause, seconds in search.why(path, name)["causes"].items() if seconds}

    assert causes("wide") == {"resources": 90} and causes("held") == {"unexplained": 100}
    assert causes("behind") == {"priority": 80, "resources": 100}
    assert causes("victim") == {"unexplained": 30, "preempted": 170}


@pytest.mark.parametrize("name", ["strict-1", "tree-1", "flavorspreempt-1", "fairloop-1"])
def test_health_accounts_for_every_recorded_hour(name):
    jobs = simcore.read_workload(RECORDINGS / name)
    found = search.health(jobs)
    assert found["waited"]["hours"] == pytest.approx(jobs["wait"].sum() / 3600)
    assert found["waited"]["causes"]["unexplained"] < 0.02 * found["waited"]["hours"]
    gpus = found["capacity"]["gpu_hours"]
    assert gpus["capacity"] == pytest.approx(jobs.capacity * (jobs.site.now - jobs.origin) / 3600)
    lost = jobs.site.jobs["lost"].to_numpy()[jobs["record"]]
    assert gpus["used"] == pytest.approx(jobs["gpus"] @ (jobs["runtime"] + lost) / 3600, rel=0.01)


def test_the_remedy_that_health_finds_works_and_its_page_is_in_kueues_words(fixed, tmp_path):
    (finding,) = answer("health", fixed, "--out", tmp_path / "health.html")["findings"]
    assert (finding["kind"], finding["share"]) == ("limit", 1)
    (tested,) = answer(*shlex.split(finding["command"])[1:], "--shakes", 2)
    assert tested["differences"]["wait.avg"]["after"] == 0
    page = (tmp_path / "health.html").read_text().partition("</style>")[2]
    assert "by ClusterQueue" in page and not any(word in page for word in ("Slurm", "licence", "QOS"))


def test_the_health_page_names_no_personal_namespace(tmp_path):
    local = team("ads")[1] | {"metadata": {"name": "jobs", "namespace": "jdoe"}}
    jobs = [
        workload("first", 0, 0, 7200, gpus=8),
        workload("second", 0, 7200, 7300, team="jdoe"),
        workload("third", 9, team="jdoe"),
    ]
    search.health(folder(tmp_path / "site", [*team("ads"), local], jobs), out=tmp_path / "health.html")
    page = (tmp_path / "health.html").read_text()
    assert "jdoe" not in page and "third" not in page and "was pending" in page


def test_pending_workloads_get_start_times(tmp_path):
    """Every job so far has run for 1000 s. One is 400 s into its run on the second flavor, which the next must have."""
    on_h100 = {"admission": {"podSetAssignments": [{"name": "main", "flavors": {GPU: "h100"}}]}}
    objects = team("ads", groups=[group(a100={GPU: 4}, h100={GPU: 8})])
    jobs = [workload(f"old-{k}", 1000 * k, 1000 * k, 1000 * k + 1000, gpus=1, priority=-1) for k in range(60)]
    jobs += [workload("running", 60_000, 60_000, status=on_h100), workload("next", 60_100, gpus=8, priority=1)]
    jobs += [workload("huge", 60_200, gpus=64), workload("paused", 60_400, active=False)]
    table = simcore.forecast.pending(folder(tmp_path, objects, jobs), playouts=19).set_index("job_id")
    assert table.loc["ads/next", "start_in"] == pytest.approx(600, abs=1)
    assert table["blocked"].to_dict() == {
        "ads/next": "",
        "ads/huge": "asks for more than its ClusterQueue can ever have",
        "ads/paused": "is deactivated",
    }
    shown = schedfront("forecast", "pending", tmp_path, "--playouts", 19).out
    assert "ClusterQueue" in shown and "Slurm" not in shown
