"""One set of jobs, written as each scheduler would write it."""

import json
import time
from typing import NamedTuple

import numpy as np

CORES = 4  # a node
SACCT = "JobID|JobName|Submit|Start|End|ElapsedRaw|TimelimitRaw|State|User|Account|Partition|AllocTRES|NodeList"


class Job(NamedTuple):
    id: int
    submit: int
    start: int
    end: int
    minutes: int
    nodes: int
    user: str
    account: str
    queue: str
    name: str = "fit"

    @property
    def hosts(self):
        return [f"n{self.id}x{k}" for k in range(self.nodes)]


def some_jobs(count=40, first=1_738_569_607):
    rng = np.random.default_rng(0)
    submit = first + np.cumsum(rng.integers(1, 900, count))
    start, ran = submit + rng.integers(0, 5000, count), rng.integers(61, 9000, count)
    numbers = zip(
        *(column.tolist() for column in (submit, start, start + ran, ran // 60 + 5, rng.integers(1, 5, count)))
    )
    return [
        Job(100 + k, *own, f"user{k % 3}", f"lab{k % 2}", ("short", "long")[k % 5 == 0])
        for k, own in enumerate(numbers)
    ]


def stamp(seconds, form="%Y-%m-%dT%H:%M:%S"):
    return time.strftime(form, time.gmtime(seconds))


def clock(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def sacct(jobs, delimiter="|", order=None, written=stamp):
    names, rows = SACCT.split("|"), []
    for job in jobs:
        tres = f"billing=1,cpu={CORES * job.nodes},mem=8G,node={job.nodes}"
        times = *map(written, job[1:4]), job.end - job.start, job.minutes
        rows.append([job.id, job.name, *times, "COMPLETED", *job[6:9], tres, ",".join(job.hosts)])
    return lines(delimiter.join(str(row[k]) for k in order or range(len(names))) for row in [names, *rows])


def sacct_json(jobs, is_new=True):
    def number(value):
        return {"set": value is not None, "infinite": False, "number": value or 0} if is_new else value

    def record(job):
        tres = [{"type": "cpu", "name": "" if is_new else None, "id": 1, "count": CORES * job.nodes}]
        tres.append({"type": "node", "name": "", "id": 4, "count": job.nodes})
        times = {"submission": job.submit, "eligible": job.submit, "start": job.start, "end": job.end, "suspended": 0}
        return {
            **{"job_id": job.id, "name": job.name, "user": job.user, "account": job.account, "partition": job.queue},
            **{"allocation_nodes": job.nodes, "cluster": "north", "nodes": ",".join(job.hosts), "qos": ""},
            **{"array": {"job_id": 0, "task_id": number(None)}, "het": {"job_id": 0, "job_offset": number(None)}},
            "state": {"current": ["COMPLETED"] if is_new else "COMPLETED", "reason": "None"},
            "time": times | {"elapsed": job.end - job.start, "limit": number(job.minutes)},
            "tres": {"allocated": tres, "requested": tres},
            "steps": [{"step": {"id": f"{job.id}.batch"}, "time": {"elapsed": 1}}],
        }

    return json.dumps({"meta": {"plugin": {}}, "errors": [], "jobs": list(map(record, jobs))})


def record(job, written=int):
    times = dict(zip(("submit", "start", "end"), map(written, job[1:4])))
    owner = {"user": job.user, "account": job.account, "partition": job.queue}
    return {"job_id": job.id, **times, "requested_time": 60 * job.minutes, "nodes": job.nodes, **owner}


def table(jobs, written=stamp):
    rows = [record(job, written) for job in jobs]
    return lines("\t".join(map(str, row)) for row in [rows[0], *(row.values() for row in rows)])


def jobcomp(jobs):
    return lines(
        f"JobId={job.id} UserId={job.user}(1000) GroupId=staff(50) Name={job.name} JobState=COMPLETED "
        f"Partition={job.queue} TimeLimit={job.minutes} StartTime={stamp(job.start)} EndTime={stamp(job.end)} "
        f"NodeList={','.join(job.hosts)} NodeCnt={job.nodes} ProcCnt={CORES * job.nodes} WorkDir=/home/my {job.name} "
        f"ReservationName= Tres=cpu=1,node=1 Account={job.account} QOS= WcKey= Cluster=north "
        f"SubmitTime={stamp(job.submit)} EligibleTime={stamp(job.submit)} DerivedExitCode=0:0 ExitCode=0:0 "
        for job in jobs
    )


def pbs(jobs):
    def records(job):
        yield f"{stamp(job.submit, '%m/%d/%Y %H:%M:%S')};Q;{job.id}.head;queue={job.queue}"
        chunks = "+".join(f"{host}/{k}*{CORES // 2}" for host in job.hosts for k in range(2))
        yield (
            f"{stamp(job.end, '%m/%d/%Y %H:%M:%S')};E;{job.id}.head;user={job.user} group=staff "
            f'account="{job.account}" project=_pbs_project_default jobname=fit queue={job.queue} ctime={job.submit} '
            f"qtime={job.submit} etime={job.submit} start={job.start} exec_host={chunks} "
            f"Resource_List.ncpus={CORES * job.nodes} Resource_List.nodect={2 * job.nodes} "
            f"Resource_List.walltime={clock(60 * job.minutes)} end={job.end} Exit_status=0 "
            f"resources_used.walltime={clock(job.end - job.start)}"
        )

    return lines(line for job in jobs for line in records(job))


def sge(jobs, ticks=1):
    def line(job):
        fields = [job.queue, "n1", "staff", job.user, "fit", job.id, "sge", 0, *(ticks * time for time in job[1:4])]
        fields += [0, 0, job.end - job.start, *[0] * 17, job.account, "defaultdepartment", "mpi", CORES * job.nodes, 0]
        return ":".join(map(str, [*fields, 1.5, 0, 0, f"-l h_rt={60 * job.minutes} -pe mpi 4", 0, "NONE", 0, 0, 0]))

    return lines(["# Version: 8.1.9", "# ", *map(line, jobs)])


def sge_json(jobs):
    return lines(
        json.dumps(
            {"job_number": job.id, "task_number": 0, "owner": job.user, "project": job.account, "qname": job.queue}
            | {f"{name}_time": 10**6 * time for name, time in zip(("submission", "start", "end"), job[1:4])}
            | {"slots": CORES * job.nodes, "category": f"-l h_rt={clock(60 * job.minutes)}", "usage": {}}
        )
        for job in jobs
    )


def lsf(jobs, is_short=False):
    def line(job):
        hosts = [f"{CORES}*{host}" for host in job.hosts] if is_short else sorted(job.hosts * CORES)
        fields = ["JOB_FINISH", "10.1", job.end, job.id, 1000, 0, CORES * job.nodes, job.submit, 0, 0, job.start]
        fields += [job.user, job.queue, *[""] * 9, 1, "asked", len(hosts), *hosts, 64, 60.0, job.name, 'echo "a b"']
        fields += [*[-1] * 19, "", job.account, 0, 1, "", "", 0, 2048, 0]
        return " ".join('"{}"'.format(one.replace('"', '""')) if isinstance(one, str) else str(one) for one in fields)

    return lines(map(line, jobs))


def swf(jobs, gap=" "):
    return lines(
        gap.join(
            map(
                str,
                (
                    *(job.id, job.submit, job.start - job.submit, job.end - job.start, job.nodes, -1, -1, job.nodes),
                    *(60 * job.minutes, -1, 1, job.user, job.account, -1, job.queue, -1, -1, -1),
                ),
            )
        )
        for job in jobs
    )


WRITERS = {
    "sacct": sacct,
    **{f"sacct {mark!r}": lambda jobs, mark=mark: sacct(jobs, mark) for mark in ("^|^", ",", ";", "\t", "\x1f", "@@")},
    "sacct, months named": lambda jobs: sacct(jobs, ";", written=lambda at: stamp(at, "%d-%b-%Y %H:%M:%S")),
    "sacct json": sacct_json,
    "sacct json, before 23.02": lambda jobs: sacct_json(jobs, False),
    "sacct json, joined": lambda jobs: sacct_json(jobs[:25]) + sacct_json(jobs[20:]),
    "records": lambda jobs: json.dumps(list(map(record, jobs))),
    "records by line": lambda jobs: lines(json.dumps(record(job, stamp)) for job in jobs),
    "records in a mapping": lambda jobs: json.dumps({"count": 1, "data": list(map(record, jobs))}),
    "columns": lambda jobs: json.dumps({key: [record(job)[key] for job in jobs] for key in record(jobs[0])}),
    "table": table,
    "jobcomp": jobcomp,
    "pbs": pbs,
    "sge": sge,
    "sge, milliseconds": lambda jobs: sge(jobs, 1000),
    "sge json": sge_json,
    "lsf": lsf,
    "lsf, short": lambda jobs: lsf(jobs, True),
    "swf": swf,
    "swf, semicolons": lambda jobs: swf(jobs, ";"),
}
