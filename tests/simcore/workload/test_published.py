"""Public traces in their publishers' layouts. Every sample here is made up."""

import io
import json
import tarfile

import pytest

import simcore
from simcore.workload.table import is_rigid


@pytest.fixture
def read(tmp_path):
    """Write some files, given by name, and read the first."""

    def read(files, **options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return simcore.read_workload(tmp_path / next(iter(files)), **options)

    return read


def rows(workload, *columns):
    assert is_rigid(workload).all() and "elastic" in workload
    return workload.jobs[list(columns)].values.tolist()


def attempt(start, end, *servers):
    start, end = (f"2017-10-07 {time}:00" if time and time != "None" else time for time in (start, end))
    detail = [{"ip": "m1", "gpus": [f"gpu{number}" for number in range(count)]} for count in servers]
    return {"start_time": start, "end_time": end, "detail": detail}


@pytest.mark.parametrize("write", [json.dumps, lambda jobs: "\n".join(map(json.dumps, jobs))], ids=["list", "lines"])
def test_philly_adds_up_a_jobs_attempts(read, write):
    attempts = {
        "retried": [attempt("01:05", "01:15", 8, 8), attempt("01:30", "02:00", 8, 8)],
        "badly logged": [attempt(None, None), attempt("01:10", "None", 2), attempt("01:20", "01:21", 2)],
        "running": [attempt("01:00", "01:10", 1), attempt("01:20", None, 1)],
        "also running": [attempt("01:20", "None", 1)],
        "never ran": [],
    }
    common = {"status": "Pass", "vc": "v1", "user": "u", "submitted_time": "2017-10-07 01:00:00"}
    workload = read({"cluster_job_log": write([common | {"jobid": k, "attempts": v} for k, v in attempts.items()])})
    assert rows(workload, "job_id", "wait", "runtime", "max_gpus", "group") == [
        ["retried", 300, 2400, 16, "v1"],
        ["badly logged", 600, 60, 2, "v1"],
    ]
    assert (workload.format, workload.dropped) == ("philly", {"not ended": 2, "no positive run time": 1})


def test_phillys_table_has_its_cluster_as_the_team(read):
    workload = read({"log": "timestamp,duration,num_gpus,gpu_time,cluster\n2017-10-09 07:01:55,60.0,4,240.0,11e048\n"})
    assert rows(workload, "runtime", "max_gpus", "group") == [[60, 4, "11e048"]]


def test_openb_has_shares_of_gpus(read):
    text = "name,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time\n"
    text += "a,1,250,T4|P100,BE,Failed,0,410,10\nb,8,1000,,LS,Running,5,105,5\nc,0,0,,LS,Running,6,9,6\n"
    workload = read({"pods.csv": text + "d,1,500,,BE,Pending,7,30,\n"})
    assert rows(workload, "job_id", "wait", "max_gpus", "size") == [["a", 10, 1, 100], ["b", 0, 8, 800]]
    assert (sum(workload.dropped.values()), "1 job asks for a share" in workload.notices[0]) == (2, True)


TASKS = """\
aa,ps,2.0,Terminated,105.0,900.0,600.0,29.3,,
aa,worker,3.0,Terminated,110.0,210.0,400.0,29.3,50.0,T4
aa,evaluator,1.0,Terminated,120.0,210.0,400.0,29.3,25.0,T4
bb,tensorflow,1.0,Running,130.0,,600.0,29.3,100.0,V100
cc,tensorflow,1.0,Failed,140.0,150.0,600.0,29.3,,
dd,worker,10.0,Terminated,160.0,170.0,600.0,29.3,10.0,MISC
"""
JOBS = "aa,i1,ann,Terminated,100.0,900.0\nbb,i2,ann,Running,125.0,\ndd,i4,bob,Terminated,158.0,170.0\n"
TASK_HEADER = "job_name,task_name,inst_num,status,start_time,end_time,plan_cpu,plan_mem,plan_gpu,gpu_type\n"


def archived(**files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


@pytest.mark.parametrize(
    "files",
    [
        {"pai_task_table.csv": TASKS, "pai_job_table.csv": JOBS},
        {"pai_job_table.csv": JOBS, "pai_task_table.csv": TASK_HEADER + TASKS},
        {"pai_task_table.csv": "\ufeff" + TASKS.replace("\n", "\r\n").replace(",", ";"), "pai_job_table.csv": JOBS},
        {"pai_task_table.tar.gz": archived(tasks=TASKS), "pai_job_table.tar.gz": archived(jobs=JOBS)},
    ],
    ids=["tasks", "jobs, and tasks with a header", "from Windows", "archives"],
)
def test_pai_makes_one_job_of_its_tasks(read, files):
    workload = read(files)
    assert rows(workload, "job_id", "submit", "wait", "runtime", "max_gpus", "size", "user") == [
        ["aa", 0, 10, 100, 2, 175, "ann"],
        ["dd", 58, 2, 10, 1, 10, "bob"],
    ]
    assert workload.dropped == {"not ended": 1, "asks for nothing": 1}


def test_pais_tasks_alone_and_its_simulators_sample(read):
    alone = read({"tasks": TASKS})
    assert (rows(alone, "submit"), "put pai_job_table beside" in alone.notices[0]) == ([[0], [50]], True)
    text = "job_id,num_inst,submit_time,num_cpu,num_gpu,gpu_type,duration,user\n0,1,0,6,0.25,T4,80,u\n"
    assert rows(read({"sample": text + "1,12,9,72,3.0,MISC,10,u\n"}), "max_gpus", "size") == [[1, 20], [3, 30]]


SUPERCLOUD = """\
id_job,id_user,nodes_alloc,cpus_req,constraints,partition,timelimit,time_submit,time_eligible,time_start,time_end,tres_alloc
11,7,2,40,\\N,normal,720,1610000000,1610000100,1610000160,1610003760,"1=40,2=1002,4=2,1002=4"
12,8,1,20,xeon,normal,4294967295,1610000200,0,1610000200,1610000300,"1=20,4=1"
13,8,1,20,xeon,normal,60,1610000300,1610000300,1610000300,0,"1=20,4=1,1001=1"
"""


def test_supercloud_has_limits_in_minutes_and_gpus_among_its_resources(read):
    workload = read({"slurm-log.csv": SUPERCLOUD})
    assert rows(workload, "job_id", "wait", "requested_time", "nodes", "gpus") == [
        [11, 60, 43200, 2, 4],
        [12, 0, 100, 1, 0],
    ]
    assert workload.dropped == {"not ended": 1}
    for unit, counts in (("gpus", [4]), ("cpus", [40, 20]), ("nodes", [2, 1])):
        assert read({"slurm-log.csv": SUPERCLOUD}, unit=unit)["nodes"].tolist() == counts
    mapped = read({"slurm-log.csv": SUPERCLOUD}, columns={"submit": "time_submit", "requested_time": "timelimit"})
    assert (mapped["wait"][0], mapped["requested_time"][0]) == (160, 43200)


@pytest.mark.parametrize(
    ("limits", "unit"), [([90, 60, 5000], "minutes"), ([1, 2, 1], "hours"), ([3590, 3000, 60], None)]
)
def test_a_log_whose_jobs_outran_their_requests_is_suspected_of_another_unit(read, limits, unit):
    text = "submit,runtime,nodes,limit\n" + "".join(f"{k},3600,1,{limit}\n" for k, limit in enumerate(limits))
    notices = read({"log": text}, columns={"requested_time": "limit"}).notices
    assert [f"column limit, which is read as seconds; if it is in {unit}" in one for one in notices] == [True] * bool(
        unit
    )


THROUGHPUTS = json.dumps({"v100": {"('Net (batch size 8)', 1)": {"null": 4}, "('Net (batch size 8)', 2)": {"null": 5}}})


@pytest.mark.parametrize(
    "line",
    [
        "Net (batch size 8)\tcd %s && python3 train.py\t--steps\t1\t1000\t{arrival}\t{gpus}\n",
        "Net (batch size 8)\tpython3 train.py\tnet\t-n\t0\t1000\t{gpus}\t1\t-1.000000\t{arrival}\n",
    ],
    ids=["seven fields", "ten fields"],
)
def test_gavel_divides_steps_by_throughput(read, line):
    trace = "".join(line.format(arrival=f"{10 * gpus}.000000", gpus=gpus) for gpus in (1, 2, 4))
    workload = read({"traces/msr/seed=0/a.trace": trace, "simulation_throughputs.json": THROUGHPUTS})
    assert rows(workload, "submit", "max_gpus", "runtime") == [[0, 1, 250], [10, 2, 200], [30, 4, 100]]
    assert "for 1 job that throughput is scaled" in workload.notices[0]


SIA = "name,time,application,num_replicas,batch_size\nnet-0,5,net,1,32\nnet-1,9.5,net,2,128\nnet-2,20,net,8,192\n"
PROFILE = {
    "traces/net/validation-32.csv": "progress,iteration\n1,500\n2,1000\n",
    "traces/net/validation-128.csv": "progress,iteration\n1,200\n2,400\n",
    "traces/net/validation-256.csv": "progress,iteration\n1,100\n2,200\n",
    "traces/net/placements-aws.csv": "placement,local_bsz,step_time,sync_time\n1,32,1,0\n2,32,1.5,0.5\n11,32,9,8\n",
    "traces/net/scalability-aws.csv": "num_nodes,num_replicas,local_bsz,step_time,sync_time\n2,8,16,2,1\n2,8,32,3,1\n",
}


def test_sia_multiplies_steps_by_the_time_of_one(read):
    workload = read({"workloads/philly/workload-1.csv": SIA, **PROFILE})
    # The second job needs two passes for each step. The third's steps and their time are both interpolated.
    assert rows(workload, "max_gpus", "runtime") == [[1, 1000 * 1], [2, 400 * (1.5 + 1)], [8, 300 * 2.5]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a/b/c/d/log": SIA}, "copy Sia's sia-simulator/traces"),
        (
            {"log": SIA, **PROFILE, "traces/net/scalability-aws.csv": "a,b\n1,2\n"},
            "scalability-aws.csv: is not a profile",
        ),
        ({"a/b/c/d/log": "Net\tpython\t-n\t1\t10\t0.0\t1\n"}, "simulation_throughputs.json beside it"),
        (
            {"log": "Net\tpython\t-n\t1\t10\t0.0\t1\n", "simulation_throughputs.json": THROUGHPUTS},
            "line 1.*no throughput",
        ),
        ({"log": "Net\tpython\t-n\t1\t10\t0.0\t1\n", "simulation_throughputs.json": "[1]"}, "is not Gavel's table"),
        ({"log": '[{"submitted_time": 0, "attempts": [{"start_time": "7 Oct"}]}]'}, "attempt has the time '7 Oct'"),
        ({"pai_job_table.csv": JOBS}, "put pai_task_table beside it"),
        ({"log": TASKS + "ee,worker,many,Failed,1.0,2.0,1.0,1.0,1.0,T4\n"}, "line 7, column inst_num"),
        ({"log": archived(one=TASKS, two=JOBS)}, "does not hold just one file"),
    ],
)
def test_what_is_missing_is_named(read, files, message):
    with pytest.raises(simcore.InputError, match=message):
        read(files)


@pytest.mark.parametrize(
    ("log", "jobs", "gpu_hours", "teams"), [("openb-pods", 6203, 51_471, 0), ("philly-teams", 82_247, 978_079, 15)]
)
def test_the_real_traces(data, log, jobs, gpu_hours, teams):
    workload = simcore.read_workload(data / f"gpu/{log}.csv.gz")
    assert (len(workload), len(workload.labels.get("group", ()))) == (jobs, teams)
    assert workload["size"].sum() / 3600 == pytest.approx(gpu_hours, abs=1)
