"""`calibrate` finds the rules that made a log, and no others."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml

import simcore
from simcore.calibration.history import History
from tests.support import RECORDINGS, schedfront

NODES = {"nodes": 64}
PER_USER = {"limits": [{"per": "user", "jobs": 2}]}


def jobs_of(count=1500, load=0.5, seed=0):
    jobs = simcore.build_workload({"synthetic": {"kind": "hpc", "jobs": count, "load": load, "seed": seed}}, NODES).jobs
    jobs["queue"] = np.random.default_rng(seed).choice(["a", "b"], count, p=[0.7, 0.3])
    return replace(simcore.read_workload(jobs), origin=1.7e9)


def recorded(site, policy="easy", **jobs):
    return simcore.simulate(jobs_of(**jobs), NODES | site, policy).as_recorded()


def rules(log, cluster=NODES, policy="easy"):
    return {key: value for key, value in simcore.calibrate(log, cluster, policy).cluster.items() if key != "nodes"}


@pytest.mark.parametrize(
    ("site", "jobs"),
    [
        (PER_USER, {}),
        ({"limits": [{"of": {"queue": ["b"]}, "per": "all", "jobs": 2}]}, {}),
        ({"tiers": [{"of": {"queue": ["b"]}, "tier": 1}]}, {"load": 0.9, "count": 4000}),
        ({"start_hours": [{"of": {"queue": ["b"]}, "weekdays": [[0, 6], [18, 24]]}]}, {"count": 4000}),
    ],
)
def test_a_hidden_rule_is_found_and_explains_the_log(site, jobs):
    result = simcore.calibrate(recorded(site, **jobs), NODES, "easy")
    assert result.cluster == NODES | site
    assert [found.key for found in result.findings] == list(site)
    model = result.scores["held_out"]["model"][0]
    assert model["replayed"] == pytest.approx(model["recorded"])
    assert result.verdict.explained


@pytest.mark.parametrize("policy", ["easy", "fcfs", "conservative", {"policy": "easy", "priority": "sjf"}])
def test_a_site_without_rules_is_given_none_and_its_own_policy(policy):
    result = simcore.calibrate(recorded({}, policy, load=0.8), NODES)
    assert result.cluster == NODES
    assert result.policy == (policy if isinstance(policy, dict) else {"policy": policy})


def test_jobs_that_their_owners_held_make_no_rule_and_a_poor_verdict():
    jobs, rng = jobs_of(), np.random.default_rng(1)
    holds = np.where(rng.random(len(jobs)) < 0.3, rng.exponential(40_000, len(jobs)), 0)
    released = jobs.jobs.assign(submit=jobs["submit"] + holds, hold=holds).sort_values("submit")
    replay = simcore.simulate(simcore.read_workload(released.drop(columns="hold")), NODES, "easy").as_recorded()
    log = released.assign(submit=released["submit"] - released["hold"], wait=replay["wait"] + released["hold"])
    result = simcore.calibrate(simcore.read_workload(log.drop(columns="hold")), NODES, "easy")
    assert result.findings == []
    assert "too poorly explained" in str(result.verdict)


def test_a_limit_that_was_lifted_is_not_a_rule():
    limited, free = recorded(PER_USER), recorded({})
    assert rules(limited.with_columns(wait=np.r_[limited["wait"][:500], free["wait"][500:]])) == {}


def test_held_out_waits_choose_nothing():
    log = recorded(PER_USER)
    spoiled = log.with_columns(wait=np.r_[log["wait"][:1050], log["wait"][1050:] + 1e6])
    before, after = (simcore.calibrate(one, NODES, "easy") for one in (log, spoiled))
    assert (before.cluster, before.findings) == (after.cluster, after.findings)
    assert (before.verdict.explained, after.verdict.explained) == (True, False)


def test_downtime_among_held_out_jobs_is_told_but_not_used():
    arrivals = jobs_of()["submit"]
    outages = [[arrivals[job], arrivals[job] + 90_000] for job in (500, 1300)]
    result = simcore.calibrate(replace(recorded({"downtime": outages}), origin=None), NODES, "easy")
    ((_, end),), (unused,) = result.cluster["downtime"], result.later_downtime
    assert [end, unused.rule[1]] == pytest.approx([outage[1] for outage in outages])
    assert result.cluster["drain"]


def test_jobs_that_outran_their_requests_are_not_taken_for_downtime():
    log = recorded({}, load=0.8)
    assert "downtime" not in rules(log.with_columns(requested_time=log["runtime"] / 10))


def test_a_pause_at_the_same_hour_each_day_is_not_downtime():
    def outages(period):
        ends = period * np.arange(1, 13)
        submit = np.r_[0, np.repeat(ends - 1000, 5), np.full(40, 20 * period)]
        wait = np.r_[0, np.full(60, 1000), np.zeros(40)]
        log = pd.DataFrame({"submit": submit, "wait": wait, "runtime": 100, "nodes": 1})
        return len(rules(simcore.read_workload(log)).get("downtime", ()))

    assert (outages(86_400), outages(100_000)) == (0, 12)


def test_a_rule_that_is_given_is_kept_and_not_found_again():
    given = {"limits": [{"per": "user", "jobs": 5}]}
    assert rules(recorded(PER_USER), NODES | given) == given


def test_chances_equal_their_plain_statement():
    log = recorded(PER_USER, count=120, load=0.9)
    history, found = History(log, 64), set()
    nodes, planned = log["nodes"], history.start + log["requested_time"]
    for job, wait in enumerate(np.minimum(history.start, history.until) - log["submit"]):
        for time in log["submit"][job] + wait / 64 * (np.arange(64) + 0.5) if wait >= 60 else ():
            running = (history.start <= time) & (time < history.end)
            idle = 64 - nodes[running].sum()
            blocked = nodes[(log["submit"] <= time) & (time < history.start) & (nodes > idle)]
            freed = nodes[running & (planned < time + log["requested_time"][job])].sum()
            if nodes[job] <= idle and (blocked > idle + freed).all():
                found.add((job, time))
    chances = history.chances()
    assert found
    assert set(zip(chances.job, chances.time)) == found


@pytest.mark.parametrize("name", ["gpus-1", "threads-1", "wide-1", "linear-1"])
def test_a_real_slurm_without_limits_is_given_none(name):
    assert rules(simcore.read_workload(RECORDINGS / name / "sacct.psv.gz"), None) == {}


@pytest.mark.parametrize("name", ["c-1", "c-2"])
def test_a_real_slurms_limits_and_maintenance_are_found(data, name):
    found = rules(simcore.read_workload(data / "sites" / name / "sacct.psv.gz"), None)
    assert sorted(found["limits"], key=str) == [
        {"of": {"group": ["ml"]}, "per": "all", "nodes": 8},
        {"of": {"qos": ["normal"]}, "per": "user", "jobs": 3},
    ]
    assert len(found["downtime"]) == 1


def test_a_partition_is_sized_unless_that_would_drop_a_later_job():
    site, jobs = {"partitions": {"b": {"nodes": 8}}}, jobs_of()
    jobs = jobs.with_columns(nodes=np.where(jobs.among("queue", ("b",)), np.minimum(jobs["nodes"], 4), jobs["nodes"]))
    log = simcore.simulate(jobs, NODES | site, "easy").as_recorded()
    assert rules(log) == site
    nodes = log["nodes"].copy()
    nodes[np.flatnonzero(log.among("queue", ("b",)))[-1]] = 9
    assert rules(log.with_columns(nodes=nodes)) == {"limits": [{"of": {"queue": ["b"]}, "per": "all", "nodes": 8}]}


@pytest.mark.parametrize("changes", [{"submit": 0}, {"wait": [0] * 70 + [None] * 30}])
def test_a_log_that_cannot_be_scored_says_so(changes):
    table = pd.DataFrame({"submit": np.arange(100) * 10, "runtime": [5] * 100, "nodes": 1, "wait": 0} | changes)
    assert "held-out jobs have recorded waits" in simcore.calibrate(simcore.read_workload(table)).verdict.reason


def test_the_command_gives_the_evidence_everywhere(tmp_path):
    recorded(PER_USER).jobs.to_csv(log := tmp_path / "log.csv", index=False)
    done = schedfront("calibrate", log, "--nodes", 64, "--policy", "easy", "--out", tmp_path / "site.yaml", "--json")
    result, text = json.loads(done.out), (tmp_path / "site.yaml").read_text()
    (found,) = result["findings"]
    assert yaml.safe_load(text)["cluster"] == result["cluster"] == NODES | PER_USER
    assert result["verdict"]["explained"]
    for output in (done.err, " ".join(text.replace("#", "").split())):
        assert found["evidence"] in output
        assert "explained well enough to advise on" in output
