"""The YAML, Python and commands that the docs show."""

import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest

import search
import simcore
from search.cli import app
from search.experiment.yamlfile import Document
from search.samplers.registry import SAMPLERS
from search.spaces.registry import SPACES
from simcore.model.registry import all_families, family_of_policy, parse_cluster, parse_policy
from tests.search.collect.made_up import ANSWERS, Site
from tests.simcore.site.folders import CONF, job, read, starts, toy
from tests.support import RECORDINGS, ROOT, sacct_log, schedfront

PAGES = {str(path.relative_to(ROOT / "docs")): path.read_text() for path in sorted((ROOT / "docs").rglob("*.md"))}
AT_THE_ROOT = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")
PAGES |= {name: (ROOT / name).read_text() for name in AT_THE_ROOT}


def blocks(language):
    found = [
        (page, block)
        for page, text in PAGES.items()
        for block in re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
        if "search.live" not in block  # `search/live/test_serving.py` runs that, with a controller
    ]
    return pytest.mark.parametrize("block", [block for _, block in found], ids=[page for page, _ in found])


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, registries):
    monkeypatch.chdir(tmp_path)


@blocks("yaml")
def test_yaml(block):
    data = Document(block, "docs").data
    if "workload" in data:
        assert len(search.run(data, executor="threads", progress=False).evaluations())
    elif "cluster" in data:
        assert parse_cluster(data["cluster"]).capacity
    else:
        assert parse_policy(data, family_of_policy(data)).policy == data["policy"]


@blocks("python")
def test_python(block, capsys):
    exec(block, {"__name__": "docs"})
    assert capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("page", ["slurm.md", "sites.md", "forecasts.md"])
def test_commands(page, tmp_path):
    sacct_log(tmp_path / "jobs.sacct")
    simcore.build_workload({"synthetic": "automl", "limit": 200}, {"gpus": 64}).jobs.to_csv("jobs.csv", index=False)
    (tmp_path / "slurm.conf").write_text("PriorityType=priority/basic\n")
    (tmp_path / "proposed.conf").write_text("PriorityWeightJobSize=20000\n")
    shutil.copytree(RECORDINGS / "gpus-2", "site")
    commands = re.findall(r"^schedfront (?!collect|serve)([^>\n]*)", PAGES[page], re.MULTILINE)  # those need a cluster
    assert commands
    for arguments in (shlex.split(command, comments=True) for command in commands):
        shutil.rmtree("runs", ignore_errors=True) if arguments[0] == "run" else None
        result = schedfront(*arguments, *["--executor", "threads", "--set", "budget=16"] * (arguments[0] == "run"))
        assert result.code == 0, (arguments, result.err)


def one_node_site(folder, conf, week):
    """Make the files of a site whose 600 jobs of that week started when the model starts them under `conf`."""
    rng = np.random.default_rng(week)
    submits = (week * 7 * 86400 + rng.exponential(600, 600).cumsum()).astype(int).tolist()
    asked = list(zip(submits, rng.integers(60, 2400, 600).tolist(), rng.choice([1, 2, 4, 12], 600), strict=True))

    def files(times):
        jobs = [
            job(number, submit, start, run, cpus, Timelimit=f"00:{run // 60 + 2:02}:00", JobIDRaw=number)
            for number, (start, (submit, run, cpus)) in enumerate(zip(times, asked, strict=True), 1)
        ]
        return toy(*jobs, conf=conf) | {"sshare.psv": ANSWERS["sshare"]}

    replayed = starts(read(folder, files(submits)))
    return files([submits[0] + round(replayed[str(number)]) for number in range(1, 601)])


@pytest.mark.slow
def test_from_collect_to_verify(tmp_path, monkeypatch):
    """Stand-ins answer for a site that runs without backfill in its first week, and as patched in its second."""
    site = Site(tmp_path, monkeypatch)
    etc = site.etc
    conf = CONF.replace("n[1-2]", "n1").replace("CPUs=4", "CPUs=16") + "SchedulerType=sched/builtin\n"
    site.serve(one_node_site(tmp_path, conf, week=0))
    commands = re.findall(r"^(?:schedfront|sh) .*", PAGES["advice.md"], re.MULTILINE)
    printed = {}
    for program, *arguments in (shlex.split(command.replace("/etc/slurm", str(etc)), True) for command in commands):
        if program == "sh":
            assert subprocess.run([program, *arguments]).returncode == 0
            printed[arguments[0]] = (etc / "slurm.conf").read_text()
            continue
        if "later" in arguments:
            site.serve(one_node_site(tmp_path, printed["change/apply.sh"], week=1))
        if arguments[0] == "compare":  # its example moves nodes between two partitions
            arguments[1] = RECORDINGS / "billing-1"
        extra = {"run": ["--executor", "threads", "--set", "budget=32"], "collect": site.period}
        result = schedfront(*arguments, *extra.get(arguments[0], []))
        assert result.code == 0, (arguments, result.err)
        printed[arguments[0]] = result.out
    assert "Verdict: change " in printed["run"]
    assert "=sched/backfill" in printed["change/apply.sh"] and "=sched/builtin" in printed["change/rollback.sh"]
    assert "still fits" in printed["verify"] and "a real gain" in printed["verify"]


def test_every_name_is_documented():
    text = "\n".join(PAGES.values())
    names = [*SPACES, *SAMPLERS]
    for family in all_families().values():
        names += [*family.policies, *family.quantities, *family.cluster.model_fields]
        names += [key for policy in family.policies.values() for key in policy.model_fields]
    assert [name for name in names if not re.search(rf"`{re.escape(name)}[`:]|\b{name}: ", text)] == []


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", text):
            path = (ROOT if page in AT_THE_ROOT else (ROOT / "docs" / page).parent) / target
            assert path.exists(), (page, target)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text().lower().replace("-", " "), (
                page,
                anchor,
            )


def test_every_command_has_an_example_in_its_help():
    commands = [[command.callback.__name__] for command in app.registered_commands]
    for group in app.registered_groups:
        commands += [
            [group.name, command.name or command.callback.__name__]
            for command in group.typer_instance.registered_commands
        ]
    for command in commands:
        assert f"Example: schedfront {' '.join(command)}" in schedfront(*command, "--help").out
