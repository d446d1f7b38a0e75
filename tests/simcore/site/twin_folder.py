"""Writing one of the twin's sites as Slurm would show it, and replaying that with the kernel."""

from datetime import UTC, datetime

import simcore
from tests.simcore.site.naive.replay import simulate


def _time(seconds):
    return "None" if seconds is None else datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def _hosts(nodes):
    return ",".join(f"n{node}" for node in sorted(nodes))


def _pairs(values, separator=","):
    return separator.join(f"{key}={value}" for key, value in values.items() if value not in (None, ""))


def _table(rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([row.get(name) for name in names] for row in rows)]
    return "".join("|".join("" if value is None else str(value) for value in line) + "\n" for line in lines)


def _settings(site):
    unit = "CR_Core" if site.by_core else "CR_CPU"
    return {
        "AccountingStorageEnforce": "limits" if site.enforces_limits else "associations",
        "SelectType": "select/linear" if site.linear else "select/cons_tres",
        "SelectTypeParameters": unit + "_Memory" * site.counts_memory,
        "DefMemPerNode": site.default_memory[0],
        "DefMemPerCPU": site.default_memory[1],
        "SchedulerParameters": _pairs(site.scheduler).replace("=True", ""),
        "PriorityType": "priority/multifactor",
        **{f"PriorityWeight{name}": weight for name, weight in site.weights.items()},
        "PriorityWeightTRES": _pairs(site.tres_weights),
        "PriorityFlags": ",".join(site.flags),
        "PriorityFavorSmall": "YES" if site.favor_small else "NO",
        "PriorityMaxAge": site.max_age // 60,
        "PriorityDecayHalfLife": site.half_life // 60,
        "PriorityCalcPeriod": site.period // 60,
        "PriorityUsageResetPeriod": "DAILY" if site.resets_daily else "NONE",
        "FairShareDampeningFactor": site.damping,
        "PreemptType": f"preempt/{site.preempt_type}",
        "PreemptMode": site.preempt_mode.upper(),
        "JobRequeue": int(site.requeues),
    }


def _node(number, node):
    return {
        "NodeName": f"n{number}",
        "CPUs": node.cpus,
        "ThreadsPerCore": node.threads,
        "RealMemory": node.mem,
        "Gres": ",".join(f"gpu:{kind}:{count}" for kind, count in node.gpus.items()),
        "Features": ",".join(node.features),
        "Weight": node.weight,
    }


def _partition(partition):
    return {
        "PartitionName": partition.name,
        "Nodes": _hosts(partition.nodes),
        "PriorityTier": partition.tier,
        "PriorityJobFactor": partition.priority,
        "MaxTime": partition.max_time and partition.max_time // 60,
        "OverSubscribe": "EXCLUSIVE" if partition.exclusive else "NO",
        "QOS": partition.qos,
        "AllowQos": ",".join(partition.allow_qos),
        "PreemptMode": partition.preempt_mode,
        "TRESBillingWeights": _pairs({what: f"{weight:.10f}" for what, weight in partition.billing.items()}),
    }


def _limits(limits):
    by_key = {key: {what: most for (own, what), most in limits.items() if own == key} for key, _ in limits}
    return {key: amounts.get("jobs") or _pairs(amounts) for key, amounts in by_key.items()}


def _qos(qos):
    return {
        "Name": qos.name,
        "Priority": qos.priority,
        "Preempt": ",".join(qos.preempts),
        "PreemptMode": qos.preempt_mode or "cluster",
        "Flags": ",".join(qos.flags),
        "UsageFactor": qos.usage_factor,
    } | _limits(qos.limits)


def _association(one):
    return {"Account": one.account, "User": one.user, "Share": one.shares}


def _submit_line(job):
    options = {
        "partition": ",".join(partition.name for partition in job.partitions),
        "nodes": job.nodes,
        **({"ntasks-per-node": job.tasks // job.nodes} if job.evenly else {"ntasks": job.tasks}),
        "cpus-per-task": job.cpus_per_task,
        "mem": job.mem,
        "mem-per-cpu": job.mem_per_cpu,
        "gres": ":".join(filter(None, ("gpu", job.gpu_type, str(job.gpus)))) if job.gpus else None,
        "constraint": "|".join(job.features),
        "nodelist": _hosts(job.only_on),
        "exclude": _hosts(job.not_on),
        "nice": job.nice,
        "array": f"0-9%{job.throttle}" if job.throttle else None,
        "dependency": ",".join(map(":".join, job.after)),
    }
    switches = {"exclusive": job.exclusive, "requeue": job.requeues, "no-requeue": job.requeues is False}
    return " --".join(["sbatch", _pairs(options, " --"), *filter(switches.get, switches)]) + " job.sh"


def _run(row, job, site):
    """A recorded start after the period opens must not matter, so any will do."""
    start, nodes = job.recorded or (None if job.cancel else site.opens + 5000, ())
    return {
        "JobID": job.id,
        "JobIDRaw": job.number if job.task is None else 1000 + row,
        "User": job.association.user,
        "Account": job.association.account,
        "Partition": job.partitions[0].name,
        "QOS": job.qos.name,
        "Submit": _time(job.submit),
        "Eligible": _time(job.submit + job.hold),
        "Start": _time(start),
        "End": _time(job.cancel or start + job.runtime),
        "TimelimitRaw": job.limit // 60 if job.limit else "Partition_Limit",
        "State": "CANCELLED" if job.cancel else "COMPLETED",
        "ReqTRES": _pairs({"cpu": job.tasks * job.cpus_per_task, "node": job.nodes or 1}),
        "NodeList": _hosts(nodes),
        "Reservation": job.reservation and job.reservation.name,
        "SubmitLine": _submit_line(job),
    }


def write_folder(site, folder):
    lines = [
        _pairs(_settings(site), "\n"),
        *(_pairs(_node(number, node), " ") for number, node in enumerate(site.nodes)),
        *(_pairs(_partition(partition), " ") for partition in site.partitions),
    ]
    files = {
        "slurm.conf": "\n".join(lines) + "\n",
        "collected.txt": f"since = {_time(site.opens)}\n",
        "scontrol-config.txt": "SLURM_VERSION = {}.{:02}.1\nBOOT_TIME = {}\n".format(*site.version, _time(site.booted)),
        "sacct.psv": _table([_run(row, job, site) for row, job in enumerate(site.jobs)]),
        "sacctmgr-qos.psv": _table([_qos(qos) for qos in site.qos.values()]),
        "sacctmgr-assoc.psv": _table(
            [_association(one) | {"Priority": one.priority} | _limits(one.limits) for one in site.associations]
        ),
        "sacctmgr-assoc-tree.psv": _table(
            [
                _association(one) | {"ParentName": one.parent.account if one.parent and not one.user else None}
                for one in site.associations
            ]
        ),
    }
    if site.reservations:
        files["sacctmgr-reservation.psv"] = _table(
            [
                {"Name": name, "TimeStart": _time(begin), "TimeEnd": _time(end), "Nodes": _hosts(nodes)}
                for name, begin, end, nodes in site.reservations
            ]
        )
    if site.outages:
        files["sacctmgr-events.psv"] = _table(
            [
                {"NodeName": f"n{node}", "TimeStart": _time(begin), "TimeEnd": _time(end)}
                | {"State": "DOWN" if kills else "DRAIN"}
                for node, begin, end, kills in site.outages
            ]
        )
    for name, text in files.items():
        (folder / name).write_text(text)


def replay_both(site, folder):
    """The kernel's scored jobs, by id and on the site's clock, and the twin's final state.

    The twin is told what the reader only estimates: earlier usage, and how long a cancelled job would have run.
    """
    write_folder(site, folder)
    workload = simcore.read_workload(folder)
    runtimes = workload.site.jobs.set_index("job_id")["runtime"]
    for job in site.jobs:
        job.runtime = int(runtimes[job.id]) if job.cancel else job.runtime
    site.usage = {one[:2]: used for one, used in workload.site.usage.items()}
    jobs = simcore.simulate(workload, {"family": "site", "epilog_s": site.epilog}, "current").jobs
    jobs = jobs.set_index(jobs["job_id"].astype(str))
    jobs[["start", "end"]] += workload.origin
    return jobs, simulate(site)
