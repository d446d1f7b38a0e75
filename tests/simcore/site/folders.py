"""Small folders of Slurm's output, written by hand, and the recorded ones as text that can be changed."""

import gzip
from datetime import datetime, timedelta
from pathlib import Path

import simcore

RECORDINGS = Path(__file__).parent / "recordings"
ZERO = datetime(2025, 3, 3, 8)
SCONTROL = ("scontrol-config.txt", "scontrol-nodes.txt", "scontrol-partitions.txt")

CONF = """\
ClusterName=toy
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=limits
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SchedulerParameters=bf_continue,bf_window=600
PriorityType=priority/multifactor
PriorityWeightAge=1000
NodeName=n[1-2] CPUs=4 RealMemory=8000
PartitionName=batch Nodes=n[1-2] Default=YES MaxTime=2:00:00
"""
ASSOC = """\
Account|User|ParentName|Share|GrpTRES|MaxJobs
root|||1||
lab||root|1||
lab|ann||1||
lab|bob||1||
"""
QOS = "Name|Priority|MaxJobsPU|MaxTRESPU\nnormal|0||\n"


def stamp(seconds):
    return "Unknown" if seconds is None else (ZERO + timedelta(seconds=seconds)).isoformat()


def job(job_id, submit=0, start=0, run=600, cpus=4, options="", **fields):
    """A row of sacct's. Times are seconds from `ZERO`, and None has not come."""
    return {
        **{"JobID": job_id, "User": "ann", "Account": "lab", "Partition": "batch", "QOS": "normal"},
        **{"Submit": stamp(submit), "Eligible": stamp(submit), "Start": stamp(start)},
        **{"End": stamp(None if start is None or run is None else start + run), "ElapsedRaw": run or 0},
        **{"Timelimit": "01:00:00", "State": "COMPLETED", "ReqMem": "", "ReqTRES": f"cpu={cpus},node=1"},
        **{"AllocTRES": f"cpu={cpus},node=1", "NodeList": "n1", "Reservation": "", "JobName": "work"},
        **{"Constraints": "", "SubmitLine": f"sbatch {options} job.sh"},
    } | fields


def sacct(jobs, without=()):
    names = [name for name in jobs[0] if name not in without]
    return "".join("|".join(map(str, row)) + "\n" for row in [names, *([one[name] for name in names] for one in jobs)])


def toy(*jobs, conf=CONF):
    """Two nodes of four CPUs. By default, three jobs that each fill one for ten minutes."""
    jobs = jobs or (job(1), job(2, NodeList="n2"), job(3, start=600, User="bob"))
    return {
        **{"slurm.conf": conf, "sacct.psv": sacct(jobs), "sacctmgr-qos.psv": QOS},
        **{"sacctmgr-assoc.psv": ASSOC, "sacctmgr-assoc-tree.psv": ASSOC},
    }


def recorded(name, rows=None):
    """With only the first `rows` of sacct's."""
    files = {path.stem: gzip.decompress(path.read_bytes()).decode() for path in (RECORDINGS / name).glob("*.gz")}
    return files | {"sacct.psv": "".join(files["sacct.psv"].splitlines(True)[: rows and rows + 1])}


def without(files, *names):
    return {name: text for name, text in files.items() if name not in names}


def replaced(files, name, old, new):
    assert old in files[name]
    return files | {name: files[name].replace(old, new, 1)}


def write(parent, files):
    """A new folder under `parent`."""
    folder = parent / f"site{len(list(parent.iterdir()))}"
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def read(parent, files, **options):
    return simcore.read_workload(write(parent, files), **options)


def starts(workload, policy="current"):
    """By job id, in seconds."""
    jobs = simcore.simulate(workload, {}, policy).jobs
    return dict(zip(map(str, jobs["job_id"]), jobs["start"].tolist()))


def minutes(workload, policy="current"):
    """The starts to the nearest minute, which hides the scheduler's own few seconds."""
    return {job_id: round(start / 60) for job_id, start in starts(workload, policy).items()}


def said(workload):
    return "\n".join(workload.notices)
