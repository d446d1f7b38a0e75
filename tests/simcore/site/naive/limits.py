"""The limits of QOS and associations, added up afresh from the running jobs."""

from typing import NamedTuple


class Limit(NamedTuple):
    owner: tuple  # jobs count together if their limits have the same
    key: str
    what: str
    most: int


def limits_of(request):
    """All that the job counts against, and whether each holds it: the first QOS to set a limit overrides the rest."""
    site, job, found = request.site, request.job, {}
    user, ordered = job.association, [site.qos.get(request.partition.qos), job.qos]
    if not site.enforces_limits:
        return {}
    said = set()
    for qos in filter(None, ordered[::-1] if "OverPartQOS" in job.qos.flags else ordered):
        for (key, what), most in qos.limits.items():
            who = {"PU": user.user, "PA": user.account}.get(key[-2:])
            found.setdefault(Limit((qos, who), key, what, most), (key, what) not in said)
            said.add((key, what))
    for above in user.lineage():
        for (key, what), most in above.limits.items():
            if key != "MaxJobs":
                found[Limit((above,), key, what, most)] = (key, what) not in said
    if inherited := [
        above.limits["MaxJobs", "jobs"] for above in user.lineage() if ("MaxJobs", "jobs") in above.limits
    ]:
        found[Limit((user,), "MaxJobs", "jobs", inherited[0])] = ("MaxJobsPU", "jobs") not in said
    return found


def is_barred(request):
    """Whether Slurm would never start it."""
    partition, asked = request.partition, request.asked()
    return (
        request.job.qos.name not in (partition.allow_qos or [request.job.qos.name])
        or request.limit > (partition.max_time or request.limit)
        or any(
            holds and limit.key != "GrpTRESRunMins" and asked.get(limit.what, 0) > limit.most
            for limit, holds in limits_of(request).items()
        )
    )


def is_held(state, request, run=None, has_no_room=False):
    """Before it is placed, as `run`, or once it has found no room. A limit that nothing counts against holds nobody."""
    amounts = run.amounts() if run else request.least()
    for limit, holds in limits_of(request).items():
        if not holds or limit.what not in amounts:
            continue
        others = [other for other in state.runs if limit in limits_of(other.request)]
        most, more = limit.most, int(amounts[limit.what])
        if limit.key == "GrpTRESRunMins":
            left = {other: max(other.due - max(other.start, state.last_tick), 0) for other in others}
            used = sum(int(other.amounts().get(limit.what, 0)) * left[other] for other in others)
            most, more = 60 * most, more * request.limit
        elif limit.what == "node":
            nodes = {node for other in others for node in other.shares}
            used = len(nodes)
            more = len(run.shares.keys() - nodes) if run else more * (has_no_room or request.exclusive)
        else:
            used = sum(int(other.amounts().get(limit.what, 0)) for other in others)
        if used and used + more > most:
            state.seen[f"held by {limit.key}"] += 1
            return True
    return False
