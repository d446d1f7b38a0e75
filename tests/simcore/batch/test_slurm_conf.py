"""Reading a slurm.conf as the `slurm` policy, and writing one back."""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

import search
import simcore
from search.spaces.registry import make_space
from simcore.batch import Slurm
from simcore.batch.slurm.conf_file import read_slurm_conf, slurm_lines, slurm_patch, towards
from simcore.model.scenario import Scenario
from tests.support import RECORDINGS, sacct_log, schedfront

SITE = """\
ClusterName=demo  # PriorityWeightAge=1
prioritytype=priority/multifactor
PriorityWeightAge=1000 PriorityWeightQOS=500
PriorityMaxAge=1-12
PriorityDecayHalfLife=90
PriorityWeightTRES=CPU=1000
PriorityFlags=ACCRUE_ALWAYS,small_relative_to_time
SchedulerParameters=bf_continue,bf_window=2880,\\
bf_resolution=9999,bf_interval=60
PartitionName=main Nodes=n[1-4] PriorityTier=2
Include more.conf
"""


def read(text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "slurm.conf").write_text(text)
        return read_slurm_conf(Path(folder, "slurm.conf"))


def own_keys(policy):
    return Slurm(**policy).model_dump(exclude={"conf", "version"})


def test_the_policys_own_keys_take_what_they_can_and_conf_takes_the_rest():
    site = read(SITE)
    factors = {"weight_age": 1000, "weight_qos": 500, "max_age_s": 129600, "half_life_s": 5400}
    assert site["policy"] == {
        "policy": "slurm",
        "priority": "multifactor",
        "multifactor": factors | {"small_relative_to_time": True},
        "bf_window": 2880,
        "bf_interval": 60,
        "conf": {
            "PriorityWeightTRES": "CPU=1000",
            "PriorityFlags": "ACCRUE_ALWAYS",
            "SchedulerParameters": "bf_continue",
            "PartitionName": {"main": {"Nodes": "n[1-4]", "PriorityTier": "2"}},
        },
    }
    assert [text.split()[0] for text in site["not_modelled"]] == ["more.conf,", "SchedulerParameters"]
    assert "bf_resolution=9999 (out of range" in site["not_modelled"][1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("PriorityMaxAge=week", "line 1, PriorityMaxAge"),
        ("\nPriorityWeightAge=-1", "line 2"),
        ("Foo=bar", "no line that bears"),
        ("PriorityType=priority/multifator", "is not one of multifactor, basic"),
    ],
)
def test_bad_values_are_named(text, message):
    with pytest.raises(simcore.InputError, match=message):
        read(text)


def test_every_export_imports_back_to_the_same_policy():
    site = read(SITE)
    scenario = Scenario(simcore.build_workload({"synthetic": "hpc"}, {"nodes": 64}), {"nodes": 64})
    space = make_space("slurm", scenario, {}, site["policy"])
    others = [{"policy": "slurm"}, {"policy": "slurm", "backfill": False, "priority": "multifactor"}]
    for policy in [*others, *map(space.decode, np.random.default_rng(0).random((100, space.dimensions)))]:
        assert own_keys(read(slurm_lines(policy, site))["policy"]) == own_keys(policy)


def test_an_export_marks_changes_and_keeps_what_is_not_modelled():
    site = read(SITE)
    text = slurm_lines(site["policy"] | {"multifactor": site["policy"]["multifactor"] | {"weight_age": 7}}, site)
    assert [line for line in text.splitlines() if "changed" in line] == ["PriorityWeightAge=7  # changed from 1000"]
    assert all(word in text for word in ("bf_continue", "ACCRUE_ALWAYS", "slurmdbd"))
    with pytest.raises(simcore.InputError, match="simulated as `slurm`"):
        slurm_lines({"policy": "easy"}, site)


TUNED = """\
PriorityCalcPeriod=2 PriorityUsageResetPeriod=Weekly
SchedulerParameters=default_queue_depth=0,Sched_Interval=20,defer,batch_sched_delay=3,bf_node_space_size=1
"""


@pytest.mark.parametrize(("version", "priority"), [("22.05.8", "fcfs"), ("23.11.1", "multifactor")])
def test_defaults_follow_the_version_that_scontrol_shows(version, priority):
    assert Slurm(**read(f"SLURM_VERSION = {version}\nPriorityWeightAge = 10\n")["policy"]).priority == priority


def test_what_a_real_scontrol_showed_reads_and_exports_as_its_slurm_conf_does():
    written, shown = (
        read(gzip.decompress((RECORDINGS / "tree-1" / name).read_bytes()).decode())
        for name in ("slurm.conf.gz", "scontrol-config.txt.gz")
    )
    assert own_keys(shown["policy"]) == own_keys(written["policy"])
    change = {"bf_window": 2880}
    assert (
        slurm_patch(shown["policy"] | change, shown).changes == slurm_patch(written["policy"] | change, written).changes
    )
    assert "(null)" not in slurm_lines(shown["policy"], shown)


def test_timers_and_a_depth_of_0_are_read():
    site = read("PriorityType=priority/multifactor\n" + TUNED)
    assert site["policy"] == {
        "policy": "slurm",
        "priority": "multifactor",
        "multifactor": {"calc_period_s": 120, "usage_reset": "weekly"},
        "default_queue_depth": 0,
        "sched_interval": 20,
        "bf_node_space_size": 500,
        "conf": {"SchedulerParameters": "defer"},
    }
    assert [item.split()[1] for item in site["not_modelled"]] == ["bf_node_space_size=1"]


def test_an_export_names_rarer_settings_only_where_the_site_or_the_policy_does():
    site = read("PriorityType=priority/multifactor\n" + TUNED)
    same = slurm_lines(site["policy"], site)
    assert "default_queue_depth=0,Sched_Interval=20,defer,batch_sched_delay=3,bf_node_space_size=1\n" in same
    assert "PriorityCalcPeriod=2\nPriorityUsageResetPeriod=Weekly\n" in same
    plain = {"policy": "slurm", "priority": "multifactor"}
    assert not any(word in slurm_lines(plain, None) for word in ("sched_", "space", "reserve", "Period"))
    for policy in (plain, plain | {"sched_interval": 5, "bf_node_space_size": 9}):
        for current in (site, None):
            assert own_keys(read(slurm_lines(policy, current))["policy"]) == own_keys(policy)


def test_an_export_from_a_run_that_did_not_model_a_parameter_keeps_it():
    stored = {
        "policy": {"policy": "slurm"},
        "other_parameters": ["sched_interval=20"],
        "other_flags": [],
        "not_modelled": [],
    }
    assert "default_queue_depth=100,sched_interval=20\n" in slurm_lines({"policy": "slurm"}, stored)


@pytest.mark.parametrize(("storage", "kept"), [("none", {}), ("slurmdbd", {"weight_age": 7, "weight_fairshare": 8})])
def test_age_and_fair_share_weigh_nothing_without_slurmdbd(storage, kept):
    weights = "PriorityWeightAge=7 PriorityWeightFairshare=8 PriorityWeightQOS=9"
    site = read(f"AccountingStorageType=accounting_storage/{storage}\n{weights}")
    assert site["policy"]["multifactor"] == kept | {"weight_qos": 9}
    assert sum("not slurmdbd" in line for line in site["not_modelled"]) == 2 - len(kept)


def test_a_patch_changes_only_what_the_policy_does():
    site = read("PriorityType=priority/multifactor\nSchedulerParameters=bf_continue,bf_max_job_assoc=4\n")
    patch = slurm_patch(site["policy"] | {"bf_window": 2880, "bf_max_job_user": 7}, site)
    assert patch.changes == [{"key": "bf_window", "before": "1440", "after": "2880"}]
    assert "+SchedulerParameters=bf_continue,bf_max_job_assoc=4,bf_window=2880\n" in patch.diff


def test_a_half_life_of_0_stays_when_multifactor_priority_is_turned_on():
    site = read("PriorityType=priority/basic\nPriorityDecayHalfLife=0\nPriorityUsageResetPeriod=MONTHLY\n")
    policy = site["policy"] | {"priority": "multifactor", "multifactor": {"weight_age": 10}}
    assert [one["key"] for one in slurm_patch(policy, site).changes] == ["PriorityType", "PriorityWeightAge"]


def test_going_back_to_an_earlier_file_undoes_its_flags_and_nodes():
    machine = "PriorityType=priority/multifactor\nNodeName=n[1-4] CPUs=8\nPartitionName=a Nodes=n[1-{}]\n"
    old, new = read(machine.format(4)), read(machine.format(2) + "PriorityWeightTRES=CPU=5\n")
    changes = slurm_patch(Slurm(**towards(new, old)).to_dict(), new).changes
    assert {one["key"]: one["after"] for one in changes} == {
        "PriorityWeightTRES": "unset",
        "PartitionName=a Nodes": "n[1-4]",
    }


@pytest.mark.slow
def test_from_an_sacct_log_to_slurm_conf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sacct_log("jobs.sacct")
    (tmp_path / "slurm.conf").write_text(SITE)
    assert "does not match the log" in schedfront("simulate", "jobs.sacct", "--nodes", 64, "--policy", "slurm.conf").err
    assert schedfront("calibrate", "jobs.sacct", "--policy", "slurm.conf", "--out", "site.yaml").code == 0
    replay = schedfront("simulate", "jobs.sacct", "--cluster", "site.yaml", "--policy", "site.yaml", "--json")
    assert json.loads(replay.out)[0]["fidelity"][0]["jobs"] == 400
    assert schedfront("init", "jobs.sacct").code == 0
    settings = ("--set", "cluster=site.yaml", "--set", "current=slurm.conf", "--set", "budget=24")
    settings += ("--set", "searches.default.space=slurm", "--set", "constraints=[]")
    run = schedfront("run", "experiment.yaml", "--out", "run", "--executor", "threads", *settings)
    assert "Verdict: " in run.out and "(point patch)" in run.out, run.err
    assert "more.conf" in run.err and "replayed on 44 identical nodes" in run.err
    assert "Recorded waits, and the replay under the current settings" in (tmp_path / "run/report.html").read_text()
    exported = schedfront("pick", "run", "--format", "slurm", "--as-found").out
    as_found = json.loads(schedfront("pick", "run", "--as-found", "--json").out)["policy"]
    assert search.open_run("run").slurm_conf(as_found) in exported
    assert "# changed from" in exported
    assert own_keys(read(exported)["policy"]) == own_keys(as_found)


def test_a_site_model_carries_its_unit_and_policy_to_other_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{k}|{1700000000 + k}|{1700000000 + k}|{1700000900 + k}|1|{1 + k % 9}\n" for k in range(120))
    (tmp_path / "jobs").write_text("JobID|Submit|Start|End|NNodes|NCPUS\n" + rows)
    (tmp_path / "site.yaml").write_text(
        "policy: {policy: easy, priority: sjf}\nworkload: {unit: cpus}\ncluster: {nodes: 8}\n"
    )
    assert "13 larger than the cluster" in schedfront("init", "jobs", "--cluster", "site.yaml").err
    run = schedfront("run", "experiment.yaml", "--executor", "threads", "--set", "budget=4")
    assert ("13 larger than the cluster" in run.err, "baseline site" in run.out) == (True, True)
