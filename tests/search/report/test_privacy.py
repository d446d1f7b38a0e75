"""A report can be forwarded: markers planted in a site, a bare log and an evaluator do not reach it."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import search
from tests.support import ROOT, schedfront

PINNED = ROOT / "tests/releases/2"
CONF = """ClusterName=lab
SlurmctldHost=zqhost
PriorityType=priority/multifactor
PriorityWeightAge=1000
StateSaveLocation=/zqstate/slurm
PriorityWeightFairshare=5000
PartitionName=batch Nodes=ALL AllowGroups=zqgroup AllowAccounts=zqanna
"""


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "home/zqowner/zq project").mkdir(parents=True)
    return folder


def content(path):
    """All of a report but Plotly's own script."""
    return re.sub(r"<script>/\*\*\n\* plotly\.js.*?</script>", "", path.read_text(), flags=re.DOTALL)


def assert_private(run):
    """Returns the page that the run ended with, and the page with names."""
    page = content(run.path / "report.html")
    assert re.findall(r".{0,60}(?:zq|/tmp/|/var/).{0,20}", page, re.IGNORECASE) == []
    assert schedfront("report", run.path, "--with-names").code == 0
    named = content(run.path / "report.html")
    assert "zqowner" in named and content(run.report(with_names=True)) == named
    assert content(run.report()) == page
    return page, named


def run_on_a_log(home, users, **changes):
    """The last of `users` has the most jobs. Each has an account of the same name."""
    rng, names = np.random.default_rng(0), np.repeat(users, np.arange(1, len(users) + 1) * 30)
    jobs = {"submit": np.arange(len(names)) * 60, "runtime": rng.integers(60, 900, len(names))}
    log = pd.DataFrame(jobs | {"nodes": rng.integers(1, 8, len(names)), "user": rng.permutation(names)})
    log.assign(group=log["user"], requested_time=900).to_csv(home / "jobs.csv", index=False)
    experiment = {
        "workload": {"trace": home / "jobs.csv"},
        "cluster": {"nodes": 32},
        "objectives": ["wait.avg", "wait.max"],
        "baselines": ["easy"],
        "budget": 8,
    }
    return search.run(experiment | changes, home / "run", progress=False)


def test_a_bare_log_with_classes_and_a_slurm_conf(home):
    (home / "slurm.conf").write_text(CONF)
    page, named = assert_private(
        run_on_a_log(
            home,
            ["zqanna", "zq.ben", "ZqCarl"],
            name="for zqowner",
            current=str(home / "slurm.conf"),
            baselines=None,
            searches={"zqanna-search": {"space": "slurm-patch"}},
            classes={"zqanna_jobs": {"user": ["zqanna"]}, "lab": {"account": ["zq.ben"]}},
            metrics=["wait.avg@zqanna_jobs", "wait.avg@lab", "wait.max@account:zqanna"],
            constraints=["wait.avg@user:ZqCarl <= 9 * current"],
        )
    )
    assert "Mean wait (user 1)" in page and "user ZqCarl" in named and "PATH-1/jobs.csv" in page
    assert "identical nodes" in page and "PartitionName" not in page and "AllowGroups" not in page
    assert "ClusterName=lab" not in page and "@@" in named


@pytest.mark.parametrize("users", [["max", "wait", "easy"], ["1", "2", "90000"]])
def test_logins_that_are_ordinary_words_or_numbers_change_only_their_own_rows(home, users):
    page, named = assert_private(run_on_a_log(home, users, constraints=[f"wait.max@user:{users[0]}<=90000"]))
    for user, jobs in zip("321", (30, 60, 90)):
        assert re.search(f">user {user}&#39;s jobs</td><td[^>]*>{jobs}</td>", page)
    assert "Longest wait (user 3)" in page

    def without_names(text):
        text = re.sub(
            r"trace: .*|“schedfront pick.*| This copy includes.*?conf\.|<p class=\"soft\">So that.*?</code>\.</p>\n",
            "",
            text,
        )
        return re.sub(r"<p class=\"soft\">So that.*\n.*\n|(user|account)[ :][\w-]+", "", text)

    assert without_names(page).splitlines() == without_names(named).splitlines()


def test_an_evaluators_command_values_and_errors(home):
    (home / "go.sh").write_text("""grep -q broken && { echo "no $PWD for zqsecret"; exit; }; echo '{"a": 1, "b": 2}'""")
    experiment = {
        "evaluator": {"command": ["sh", f"{home}/go.sh", "zquser@zqhost"], "folder": home},
        "parameters": {"data": [f"{home}/a/in.csv", f"{home}/b/in.csv", "--from=/zq data/x", "~zqother/x"]},
        "baselines": {"bad": {"data": "broken"}},
        "objectives": ["a", "b"],
        "budget": 8,
    }
    page, named = assert_private(search.run(experiment, home / "zqowner-run", progress=False))
    assert "“bad” (failed: run.log says why)" in page and "“bad” (failed: the command" in named
    assert len(set(re.findall(r"PATH-\d/in\.csv", page))) == 2


@pytest.mark.parametrize("change", ["setting", "association"])
def test_a_site(home, change):
    """The pinned site's run, in which the users are renamed and one account is named after its user."""
    run = shutil.copytree(PINNED / "site", home / "run")

    def planted(text):
        return re.sub(r"\bu0(\d)\b", r"zquser\1", re.sub(r"\bml\b", "zquser7", text))

    stored = {name: json.loads(planted((run / f"{name}.json").read_text())) for name in ("manifest", "audit", "advice")}
    stored["manifest"]["experiment"]["workload"]["trace"] = str(home / "site")
    stored["manifest"]["workload"]["notices"] += [
        "sshare.psv lacks zquser1, zquser2, so it may be cut short",
        "the reservation zquser3_12 recurs, but only its current occurrence is known",
        "slurm.conf, line 3 includes /zq etc/nodes.conf, which is not in the folder",
        "not modelled: SuspendProgram=/zq/off -P zqsecret; Licenses=zqlicense:4",
    ]
    files = stored["manifest"]["current"]["files"]
    files["slurm.conf"] = files["slurm.conf"].replace("State=UP", "State=UP AllowGroups=zqgroup")
    stored["audit"]["findings"][0]["text"] += ". These jobs waited whenever user zquser7 would have gone over 4 nodes"
    if change == "association":
        policy = {
            "policy": "site",
            "User": {"zquser7/zquser7": {"MaxJobs": 0}},
            "PartitionName": {"batch": {"MaxTime": "02:00:00"}},
        }
        stored["advice"]["policy"] = stored["advice"]["candidate"]["policy"] = policy
    for name, data in stored.items():
        (run / f"{name}.json").write_text(json.dumps(data))
    groups = pd.read_parquet(run / "groups.parquet")
    groups.assign(group=groups["group"].map(planted)).to_parquet(run / "groups.parquet")
    search.open_run(run).report()
    page, named = assert_private(search.open_run(run))
    assert "whenever user 2 would" in page and "accounts user-2, cfd" in page
    assert "Not modelled: SuspendProgram; Licenses." in page
    assert "MailProg" not in page and "AccountingStorageEnforce=" not in page
    if change == "association":
        assert "User=user-2/user-2 MaxJobs" in page and "name=zquser7" not in page
        assert "PartitionName=batch MaxTime: 04:00:00 -&gt; 02:00:00" in page and "zqgroup" in named
    else:
        assert "SchedulerType=sched/backfill" in page and "AccountingStorageEnforce=" in named


def test_accounts_are_labelled_when_the_run_does_not_know_every_user(home):
    run = run_on_a_log(home, ["zqanna", "zqben"], baselines=[], metrics=["wait.avg@account:zqben"])
    assert "account account-1" in assert_private(run)[0]
