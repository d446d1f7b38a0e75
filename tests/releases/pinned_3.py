"""The experiments and questions behind the pins of release 3. `store` wrote those pins, which are never rewritten."""

import gzip
import json
import shutil

import pytest
import yaml

import search
import simcore
from search.live import Client
from tests.releases import pinned_2
from tests.search.collect.made_up import Site
from tests.search.live.virtual import Virtual
from tests.simcore.kueue.test_collect import Cluster
from tests.simcore.site.folders import recorded
from tests.support import ROOT, schedfront

FOLDERS = ("collected", "collected-kueue")


def experiments(folder):
    """Return the pinned experiments by name. `folder` holds the files that they read."""
    earlier = pinned_2.experiments(folder)
    depth = {"low": 2, "high": 20, "step": 2, "integer": True}
    return {
        "site": earlier["site"],
        "workloads": earlier["workloads"],
        "kueue": {"workload": {"trace": str(folder / "collected-kueue")}, "objectives": ["wait.avg", "wait.p99"]},
        "gangs": {
            "workload": {"synthetic": {"kind": "gangs", "jobs": 300}},
            "cluster": {"gpus": 32, "whole_gpus": True, "gpus_per_node": 8},
            "objectives": ["jct.avg", "range_width.avg"],
            "baselines": ["fifo"],
        },
        "noisy": {
            "evaluator": f"{folder}/own.py:noisy",
            "parameters": {
                "x": {"low": 0, "high": 1},
                "deep": [True, False],
                "depth": depth | {"when": {"deep": True}},
            },
            "objectives": ["loss"],
            "baselines": {"today": {"x": 0.9, "deep": False}},
            "budget": 32,
        },
        "policy": {
            "workload": {"synthetic": pinned_2.HPC},
            "cluster": {"nodes": 64},
            "policy": f"{folder}/own.py:first_that_fits",
            "parameters": {"depth": depth},
            "objectives": ["wait.avg"],
            "baselines": ["fcfs"],
        },
    }


def facts_of(folder):
    workload = simcore.read_workload(folder)
    return {"jobs": len(workload), "recorded_wait": workload.jobs["wait"].sum(), "runtime": workload["runtime"].sum()}


def _collect(folder, scratch):
    with pytest.MonkeyPatch.context() as patches:
        site = Site(scratch, patches)
        site.serve(recorded("threads-1", 200))
        assert site.collect().code == 0
        recording, cluster = ROOT / "tests/simcore/kueue/recordings/reclaim-1", Cluster(site.bin)
        workloads = json.loads(gzip.decompress((recording / "workloads.json.gz").read_bytes()))
        queues = yaml.safe_load_all(gzip.decompress((recording / "queues.yaml.gz").read_bytes()))
        items = [one for document in queues for one in document.get("items", [document])]
        (site.bin / "queues.json").write_text(json.dumps({"kind": "List", "items": items}, default=str))
        (site.bin / "workloads.json").write_text(json.dumps(workloads))
        assert schedfront("collect", "--kueue", "--out", cluster.out).code == 0
    for name, made in zip(FOLDERS, (site.out, cluster.out)):
        (folder / name).mkdir()
        for path in made.iterdir():
            is_packed = path.suffix == ".gz" or path.name.startswith(".")
            content = path.read_bytes() if is_packed else gzip.compress(path.read_bytes(), mtime=0)
            (folder / name / (path.name + ".gz" * (not is_packed))).write_bytes(content)


def store(folder, scratch):
    """Write every pin into `folder`, which holds own.py."""
    _collect(folder, scratch)
    expected = {"folders": {name: facts_of(folder / name) for name in FOLDERS}, "runs": {}}
    for name, experiment in experiments(folder).items():
        run = search.run({"budget": 12} | experiment, folder / name, executor="threads", progress=False)
        frontier = [point["trial"] for point in pinned_2.as_json("frontier", run.path)]
        expected["runs"][name] = {"frontier": frontier, "diff": run.advice().get("patch", {}).get("diff")}
        for unpinned in ("report.html", "run.log", ".lock"):
            (run.path / unpinned).unlink(missing_ok=True)
    (scratch / "state").mkdir()
    cluster = Virtual(scratch / "state", [2, 2], pinned_2.WFQ)
    for shape in ({"size": 10, "max_gpus": 2}, {"gpus": 4, "time": 600, "team": "ads"}, {"size": 40, "trials": 2}):
        cluster.submit(**shape)
    cluster.advance(cluster.now + 100)
    cluster.close()
    expected["jobs"] = Client(shutil.copytree(scratch / "state", folder / "state")).jobs()
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
