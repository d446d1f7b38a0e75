"""Writing one of the twin's sites as Slurm would show it, and replaying that with the kernel."""

from datetime import UTC, datetime

import simcore
from simcore.site.settings.description import Association
from simcore.site.tables.budgets import SpentBefore
from tests.simcore.site.naive.limits import BUDGETS
from tests.simcore.site.naive.replay import simulate


def _time(seconds):
    return "None" if seconds is None else datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def _duration(seconds):
    return None if seconds is None else f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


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
        "AccountingStorageEnforce": ("safe" if site.safe else "limits") if site.enforces_limits else "associations",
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
        "PreemptMode": ",".join(filter(None, (site.preempt_mode, site.preempt_flag))).upper(),
        "PreemptParameters": _pairs(site.preempt_parameters).replace("=True", ""),
        "PreemptExemptTime": _duration(site.exempt),
        "Licenses": _pairs(site.licenses).replace("=", ":"),
        "TopologyPlugin": site.topology and f"topology/{site.topology}",
        "CompleteWait": site.complete_wait,
        "SuspendTime": site.suspend_time,
        **dict.fromkeys(("SuspendProgram", "ResumeProgram"), site.suspend_time and "/bin/true"),
        "JobRequeue": int(site.requeues),
    }


def _node(number, node):
    others = {"fpga": node.fpgas, node.shared_as: node.shards * sum(node.gpus.values())}
    gres = {f"gpu:{kind}": count for kind, count in node.gpus.items()} | others
    return {
        "NodeName": f"n{number}",
        "CPUs": node.cpus,
        "ThreadsPerCore": node.threads,
        "RealMemory": node.mem,
        "Gres": ",".join(f"{name}:{count}" for name, count in gres.items() if count),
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
        "OverSubscribe": "EXCLUSIVE" if partition.exclusive else f"FORCE:{partition.rows}",
        "MaxCPUsPerNode": partition.cpu_cap,
        "ExclusiveUser": "YES" if partition.exclusive_user else "NO",
        "LLN": "YES" if partition.least_loaded else "NO",
        "GraceTime": partition.grace,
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
        "LimitFactor": qos.limit_factor,
        "GraceTime": _duration(qos.grace),
        "PreemptExemptTime": _duration(qos.exempt),
    } | _limits(qos.limits)


def _association(one):
    return {"Account": one.account, "User": one.user, "Share": one.shares}


def _topology(site):
    if site.topology == "block":
        lines = [f"BlockName={block.name} Nodes={_hosts(block.nodes)}" for block in site.switches]
        return "\n".join([*lines, f"BlockSizes={','.join(map(str, site.block_sizes))}", ""])
    return "".join(
        f"SwitchName={one.name} "
        + (
            f"Switches={','.join(child.name for child in one.children)}"
            if one.children
            else f"Nodes={_hosts(one.nodes)}"
        )
        + "\n"
        for one in site.switches
    )


def _submit_line(job):
    """It ends in `--wrap`. A script could hide more options, which the reader would then infer from the records."""
    gres = {":".join(filter(None, ("gpu", job.gpu_type))): job.gpus} | job.gres
    options = {
        "partition": ",".join(partition.name for partition in job.partitions),
        "nodes": job.nodes,
        **({"ntasks-per-node": job.tasks // job.nodes} if job.evenly else {"ntasks": job.tasks}),
        "cpus-per-task": job.cpus_per_task,
        "mem": job.mem,
        "mem-per-cpu": job.mem_per_cpu,
        "gres": ",".join(f"{name}:{count}" for name, count in gres.items() if count),
        "licenses": _pairs(job.licenses).replace("=", ":"),
        "exclusive": "user" if job.exclusive_user else None,
        "switches": f"{job.switches}@{_duration(job.switch_wait)}" if job.switches else None,
        "segment": job.segment or None,
        "constraint": "|".join(job.features),
        "nodelist": _hosts(job.only_on),
        "exclude": _hosts(job.not_on),
        "nice": job.nice,
        "array": f"0-9%{job.throttle}" if job.throttle else None,
        "dependency": ",".join(map(":".join, job.after)),
    }
    switches = {"exclusive": job.exclusive, "requeue": job.requeues, "no-requeue": job.requeues is False}
    return " --".join(["sbatch", _pairs(options, " --"), *filter(switches.get, switches)]) + " --wrap=true"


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
    if site.topology:
        files["topology.conf"] = _topology(site)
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
    assert workload.site.jobs["has_options"].all(), "the reader may have inferred options that the twin lacks"
    runtimes = workload.site.jobs.set_index("job_id")["runtime"]
    for job in site.jobs:
        job.runtime = int(runtimes[job.id]) if job.cancel else job.runtime
    site.usage = {one[:2]: used for one, used in workload.site.usage.items()}
    owners = {qos: qos.name for qos in site.qos.values()}
    owners |= {one: Association(one.account, one.user) for one in site.associations}
    spent = SpentBefore(workload.site)
    budgets = [(owner, what) for owner in owners for key, what in owner.limits if key in BUDGETS]
    site.spent = {(owner, what): spent.seconds(owners[owner], what) for owner, what in budgets}
    cluster = {"family": "site", "epilog_s": site.epilog, "resume_s": site.resume}
    jobs = simcore.simulate(workload, cluster, "current").jobs
    jobs = jobs.set_index(jobs["job_id"].astype(str))
    jobs[["start", "end"]] += workload.origin
    return jobs, simulate(site)
