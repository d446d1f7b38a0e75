"""Every setting is modelled, harmless or named, and so is every resource that accounting does not record."""

import json

import pytest

import search
import simcore
from simcore.site.family import FAMILY
from simcore.site.settings import parameters
from simcore.slurmconf import known
from tests.simcore.site.folders import CONF, job, read, recorded, said, toy, write
from tests.support import schedfront


def named(tmp_path, files):
    notices = [notice for notice in read(tmp_path, files).notices if notice.startswith("not modelled: ")]
    return [what for notice in notices for what in notice.removeprefix("not modelled: ").split("; ")]


@pytest.mark.parametrize("recording", ["gpus-1", "outages-1"])
def test_what_a_stock_slurm_shows_needs_no_notice(tmp_path, recording):
    assert named(tmp_path, recorded(recording, 20)) == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("KeyOfALaterSlurm=secret", ["KeyOfALaterSlurm"]),
        ("KeyOfALaterSlurm=no", []),
        ("MailProg=/bin/true OverTimeLimit=0 TopologyPlugin=topology/tree MCSPlugin=mcs/none", []),
        ("SuspendTime=60\nNodeName=n3 SuspendTime=60", []),
        ("NodeName=n3 SuspendTime=60", ["SuspendTime of nodes"]),
        ("OverTimeLimit=5", ["OverTimeLimit=5"]),
        ("TopologyPlugin=topology/3d_torus", ["TopologyPlugin=topology/3d_torus"]),
        ("TopologyParam=TopoOptional,Dragonfly", ["TopologyParam Dragonfly"]),
        ("PriorityFlags=MAX_TRES,LATER_FLAG", ["PriorityFlags LATER_FLAG"]),
        ("SchedulerParameters=partition_job_depth=0,bf_max_time=9", []),
        ("SchedulerParameters=partition_job_depth=5", ["SchedulerParameters partition_job_depth=5"]),
        ("SlurmctldParameters=enable_configless,api_token=secret", ["SlurmctldParameters api_token"]),
        ("PreemptParameters=strict_order,reclaim_licenses", ["PreemptParameters reclaim_licenses"]),
        ("NodeName=n3 Later=1 RestrictedCoresPerGPU=2", ["Later of nodes", "RestrictedCoresPerGPU=2 of nodes"]),
        ("PartitionName=batch Nodes=ALL Exclusive=TOPO", ["Exclusive TOPO in the partition batch (100.0% of jobs)"]),
        ("PowerAction=off Program=/bin/true\nPartitionName=unused Nodes=ALL Later=1", []),
        (
            "PreemptMode=GANG\nPartitionName=batch Nodes=ALL OverSubscribe=FORCE:2",
            ["time slicing (GANG) in the partition batch (100.0% of jobs)"],
        ),
    ],
)
def test_a_line_of_slurm_conf_is_accounted_for_or_named(tmp_path, line, expected):
    assert named(tmp_path, toy(conf=f"{CONF}{line}\n")) == expected


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("gres.conf", "Name=gpu File=/dev/nvidia0 Flags=nvidia_gpu_env,explicit\n", "Flags explicit in gres.conf"),
        ("scontrol-licenses.txt", "LicenseName=cfd@db\n  Total=2 Remote=yes\n", "Remote=yes of the licence cfd@db"),
        ("topology.conf", "RingName=r Nodes=n[1-2]\n", "RingName in the topology"),
        ("sacctmgr-qos.psv", "Name|Priority|MaxLater|MaxSubmitPU\nnormal|0|4|4\n", "MaxLater in the QOS normal"),
        ("sacctmgr-qos.psv", "Name|Priority|Flags\nnormal|0|NoDecay,UsageFactorSafe\n", "Flags UsageFactorSafe in"),
        ("sacctmgr-assoc.psv", "Account|User|MinPrioThres|Def QOS\nlab||9|normal\n", "MinPrioThres of accounts"),
    ],
)
def test_what_the_other_files_set_is_named(tmp_path, file, text, expected):
    (found,) = named(tmp_path, toy() | {file: text})
    assert found.startswith(expected)


def test_a_reservations_unknown_flag_is_named(tmp_path):
    table = "Name|TimeStart|TimeEnd|NodeNames|Flags\nr|2025-03-04T00:00:00|2025-03-05T00:00:00|n1|MAINT,LATER\n"
    workload = read(tmp_path, toy() | {"sacctmgr-reservation.psv": table})
    assert "the reservation r is taken as a plain one, though it has LATER" in workload.notices


def test_every_key_that_the_model_reads_is_declared_as_modelled():
    read_keys = [
        (parameters.SETTINGS, known.SETTINGS),
        (parameters.NODE, known.NODE),
        (parameters.PARTITION, known.PARTITION),
        ((*parameters.QOS, *parameters.ASSOCIATION), known.LIMITS),
    ]
    assert [name for names, keys in read_keys for name in names if not keys[name.lower()].is_modelled] == []


WITH_GPUS = f"{CONF}NodeName=g[1-2] CPUs=4 RealMemory=8000 Gres=gpu:a100:2\nPartitionName=gpu Nodes=g[1-2]\n"
SCRIPT = f"Batch Script for 2\n{'-' * 80}\n"


def on_gpus(job_id=2, **fields):
    return job(job_id, Partition="gpu", NodeList="g1", **fields)


@pytest.mark.parametrize(
    ("files", "is_named", "unrecorded"),
    [
        (toy(job(1), on_gpus(), conf=WITH_GPUS), True, ("gpu",)),
        (toy(job(1), on_gpus(), conf=f"{WITH_GPUS}PartitionName=all Nodes=ALL\n"), True, ("gpu", "all")),
        (toy(job(1), on_gpus(options="--gres=gpu:1"), conf=WITH_GPUS), True, ()),
        (toy(job(1), on_gpus(), conf=WITH_GPUS) | {"sacct-scripts.txt": f"{SCRIPT}#!/bin/sh\n"}, True, ()),
        (toy(job(1), on_gpus(), conf=WITH_GPUS) | {"sacct-scripts.txt": f"{SCRIPT}NONE\n"}, True, ("gpu",)),
        (toy(job(1), on_gpus(), conf=f"{WITH_GPUS}AccountingStorageTRES=gres/gpu\n"), False, ()),
        (toy(job(1), on_gpus(AllocTRES="cpu=4,gres/gpu=1,node=1"), conf=WITH_GPUS), False, ()),
    ],
)
def test_gpus_that_accounting_does_not_record(tmp_path, files, is_named, unrecorded):
    workload = read(tmp_path, files)
    assert ("AccountingStorageTRES" in said(workload), workload.site.unrecorded) == (is_named, unrecorded)


def test_other_resources_that_accounting_does_not_record_are_named(tmp_path):
    conf = f"{CONF}NodeName=f1 Gres=fpga:2,nic:1\nLicenses=cfd:2,cad\nAccountingStorageTRES=gres/nic,license/cad\n"
    assert "Add gres/fpga,license/cfd to AccountingStorageTRES" in said(read(tmp_path, toy(conf=conf)))


def test_no_advice_rests_on_jobs_whose_gpus_are_not_recorded(tmp_path):
    jobs = [job(1), job(2, NodeList="n2"), job(3, start=600), on_gpus(4), on_gpus(5, start=3000, cpus=1)]
    conf = WITH_GPUS.replace("gpu Nodes=g[1-2]", "gpu Nodes=g1") + "PartitionName=spare Nodes=g2\n"
    site, reasons = write(tmp_path, toy(*jobs, conf=conf)), {}
    for name, workload in {"whole": {}, "batch": {"partition": "batch"}}.items():
        experiment = tmp_path / f"{name}.yaml"
        assert schedfront("init", site, "--out", experiment).code == 0
        overrides = {"budget": 2, **{f"workload.{key}": value for key, value in workload.items()}}
        run = search.run(experiment, tmp_path / name, executor="threads", overrides=overrides, progress=False)
        reasons[name] = json.loads(schedfront("pick", run.path, "--json").out)
    assert (reasons["whole"]["verdict"], reasons["whole"]["policy"]) == ("poor fit", {"policy": "site"})
    assert "AccountingStorageTRES" in reasons["whole"]["decision"]["next_step"]
    assert reasons["batch"]["verdict"] == "too little data"
    workload = simcore.read_workload(site)
    dials = FAMILY.folders.dials(workload)
    assert [name for name in dials.amounts if name.startswith("PartitionName")] == []
