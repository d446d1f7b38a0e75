"""Writes the generated histories of the demos: `python -m benchmarks.demo_data`.

The Slurm site's jobs start when schedfront's own simulator starts them. So its audit passes by construction, and says
nothing about how well the simulator follows a real Slurm.
"""

import gzip
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from ClusterShell.NodeSet import NodeSet

import simcore
from simcore.site.engine.loop import advance
from simcore.site.engine.records import Machine, Setup, State

EXAMPLES = Path(__file__).parents[1] / "examples"
_NODES, _CORES, _ACCOUNTS = 64, 32, ("physics", "chemistry", "biology", "climate", "materials", "economics")
# Size outweighs all else, and backfill looks at few jobs, seldom: settings that suited a much shorter queue.
_SETTINGS = {
    **{"ClusterName": "demo", "SchedulerType": "sched/backfill", "SelectType": "select/cons_tres"},
    **{"SelectTypeParameters": "CR_Core", "AccountingStorageEnforce": "associations,limits,qos"},
    **{"PriorityType": "priority/multifactor", "PriorityWeightAge": 1000, "PriorityWeightFairshare": 1000},
    **{"PriorityWeightJobSize": 10_000, "SchedulerParameters": "bf_interval=300,bf_max_job_test=10"},
}
_MACHINE = (f"NodeName=c[01-{_NODES}] CPUs={_CORES}", "PartitionName=batch Nodes=ALL Default=YES MaxTime=1-00:00:00")
_SHARES_OF_TEAMS = {"vision": 0.32, "nlp": 0.38, "speech": 0.13, "ads": 0.17}


def sacct_table(jobs: pd.DataFrame) -> pd.DataFrame:
    """Lay out jobs as sacct does. Their times are whole seconds from the start of 2025."""
    start, text = jobs["submit"] + jobs["wait"], jobs.astype("str")
    submit, start, end = (
        np.datetime_as_string(np.datetime64("2025-01-01T00:00:00") + times.to_numpy())
        for times in (jobs["submit"], start, start + jobs["runtime"])
    )
    tres = "cpu=" + text["cpus"] + ",node=" + text["nodes"]
    columns = {
        **{"JobID": jobs["job_id"], "User": jobs["user"], "Account": jobs["account"]},
        **{"Partition": "batch", "QOS": "normal", "Submit": submit, "Eligible": submit, "Start": start, "End": end},
        **{"TimelimitRaw": jobs["minutes"], "State": "COMPLETED", "ReqTRES": tres, "AllocTRES": tres},
        "SubmitLine": "sbatch -N" + text["nodes"] + " -n" + text["cpus"] + " job.sh",
    }
    return pd.DataFrame(columns)


def _site_jobs() -> pd.DataFrame:
    workload = {"synthetic": {"kind": "hpc", "jobs": 8000, "load": 0.8}}
    drawn = simcore.build_workload(workload, {"nodes": _NODES}).jobs
    account = drawn["user"].astype("str").str.removeprefix("user").astype(int) % len(_ACCOUNTS)
    jobs = drawn[["submit", "runtime", "nodes"]].astype(int)
    jobs = jobs.assign(job_id=drawn.index + 1, user=drawn["user"], account=np.take(_ACCOUNTS, account))
    return jobs.assign(cpus=_CORES * jobs["nodes"], minutes=(drawn["requested_time"] // 60).astype(int), wait=0)


def _node_lists(folder: Path, starts: np.ndarray) -> list[str]:
    """Find the nodes that the simulator gives each job, by replaying again and pausing after every start."""
    nodes: dict[int, str] = {}

    def in_steps(setup: Setup, state: State, machine: Machine, until: int) -> None:
        for time in [*np.unique(starts), until]:
            advance(setup, state, machine, time)
            held = machine.allocations[: machine.tally["allocations"][0]]
            for job in set(held["job"].tolist()) - nodes.keys():
                nodes[job] = str(NodeSet.fromlist(f"c{node + 1:02}" for node in held["node"][held["job"] == job]))

    with mock.patch("simcore.site.simulator.advance", in_steps):
        simcore.simulate(simcore.read_workload(folder), {}, "current")
    return [nodes[job] for job in range(len(starts))]


def write_site(folder: Path) -> None:
    jobs = _site_jobs()
    members = jobs[["account", "user"]].drop_duplicates().astype("str").sort_values(["account", "user"]).to_numpy()
    associations = ["Account|User|ParentName|Share|QOS", "root|||1|normal"]
    associations += [f"{account}||root|1|normal" for account in _ACCOUNTS]
    associations += [f"{account}|{user}||1|normal" for account, user in members]
    lines = {
        "slurm.conf": [*(f"{key}={value}" for key, value in _SETTINGS.items()), *_MACHINE],
        "scontrol-config.txt": [
            f"{key} = {value}" for key, value in (_SETTINGS | {"SLURM_VERSION": "24.11.5"}).items()
        ],
        "scontrol-nodes.txt": [
            f"NodeName=c{node + 1:02} CPUTot={_CORES} RealMemory=1 Weight=1 State=IDLE\n" for node in range(_NODES)
        ],
        "scontrol-partitions.txt": [
            _MACHINE[1].replace("ALL", f"c[01-{_NODES}]") + " State=UP DefMemPerNode=UNLIMITED"
        ],
        "scontrol-reservations.txt": ["No reservations in the system"],
        "sacctmgr-qos.psv": ["Name|Priority", "normal|0"],
        "sacctmgr-assoc.psv": associations,
        "sacctmgr-assoc-tree.psv": associations,
        "sacctmgr-reservation.psv": ["Cluster|Name|TRES|TimeStart|TimeEnd"],
        "sacctmgr-events.psv": ["Cluster|NodeName|TimeStart|TimeEnd|State|User|Reason"],
    }
    folder.mkdir(exist_ok=True)
    for name, own in lines.items():
        (folder / name).write_text("\n".join([*own, ""]))

    def write_jobs(table: pd.DataFrame) -> None:
        table = table.assign(
            Constraints="", Reservation="", SubmitLine=table.pop("SubmitLine").str.replace("job.sh", "--wrap=solve")
        )
        (folder / "sacct.psv.gz").write_bytes(gzip.compress(table.to_csv(sep="|", index=False).encode(), mtime=0))

    write_jobs(sacct_table(jobs))
    replayed = simcore.simulate(simcore.read_workload(folder), {}, "current").jobs
    jobs = jobs.assign(wait=replayed.sort_values("job_id")["wait"].to_numpy(int))
    table = sacct_table(jobs)
    write_jobs(table.assign(NodeList=_node_lists(folder, table["Start"].to_numpy("datetime64[s]").astype(int))))


def write_kueue_jobs(path: Path) -> None:
    """Write the jobs of four teams, which together keep their 96 GPUs busy for three quarters of the time."""
    jobs = simcore.build_workload({"synthetic": {"kind": "gangs", "jobs": 6000, "load": 0.75}}, {"gpus": 96}).jobs
    jobs = jobs.assign(gpus=jobs["max_gpus"]).query("gpus <= 16")
    teams = np.random.default_rng(0).choice(list(_SHARES_OF_TEAMS), len(jobs), p=list(_SHARES_OF_TEAMS.values()))
    jobs[["submit", "runtime", "gpus"]].astype(int).assign(team=teams).to_csv(path, index=False)


if __name__ == "__main__":
    write_site(EXAMPLES / "site")
    write_kueue_jobs(EXAMPLES / "kueue/jobs.csv")
