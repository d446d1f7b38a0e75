"""Multifactor priority, with Fair Tree or classic fair-share."""

import math

from tests.simcore.site.naive.request import round_up


def parent_of(one):
    """An account whose share is `parent` hands its children up."""
    return next(above for above in one.lineage()[1:] if above.shares != "parent")


def children_of(site, account):
    members = [one for one in site.associations[1:] if one.user or one.shares != "parent"]
    return [one for one in members if parent_of(one) is account]


def fair_tree(site, usage):
    def level(one):
        if one.shares == 0:
            return 0
        return math.inf if one.shares == "parent" or usage[one] == 0 else one.shares / usage[one]

    def walk(account, tied):
        """Each user in turn, and whether it ties with the one before."""
        children = sorted(children_of(site, account), key=lambda one: (-level(one), not one.user))
        for place, child in enumerate(children):
            ties = level(child) == level(children[place - 1]) if place else tied
            yield from [(child, ties)] if child.user else walk(child, ties)

    users = list(walk(site.associations[0], False))
    factors, rank = {}, len(users)
    for place, (user, tied) in enumerate(users):
        rank = rank if tied else len(users) - place
        factors[user] = rank / len(users)
    return factors


def classic(site, earlier, usage):
    """Accounts are judged by the `earlier` usage, from before the running jobs were charged."""
    root = site.associations[0]

    def standing(one):
        """Its portion of the machine, and its effective usage."""
        if one is root:
            return 1.0, 1.0
        parent, known = parent_of(one), usage if one.user else earlier
        portion, effective = standing(parent)
        if one.shares == "parent":
            return portion, effective
        share = one.shares / (sum(other.shares for other in children_of(site, parent) if other.shares != "parent") or 1)
        used = min(known[one] / known[root], 1.0) if known[root] else 0.0
        return portion * share, used if parent is root else used + (effective - used) * share

    standings = {one: standing(one) for one in site.associations if one.user}
    return {one: 2 ** (-used / part / site.damping) if part else 0.0 for one, (part, used) in standings.items()}


def _size(request, cpus):
    site, nodes = request.site, request.min_nodes
    all_nodes, all_cpus = len(site.nodes), sum(node.cpus for node in site.nodes)
    if "SMALL_RELATIVE_TO_TIME" in site.flags:
        size = max(nodes * all_cpus / all_nodes, cpus) / (round_up(request.limit, 60) // 60) / all_cpus
        size = 1 - size if site.favor_small else size
    elif site.favor_small:
        size = ((all_nodes - nodes) / all_nodes + (all_cpus - cpus) / all_cpus) / 2
    else:
        size = (nodes / all_nodes + cpus / all_cpus) / 2
    return min(max(size, 0), 1)


def _steady(request, cpus):
    site, job, total = request.site, request.job, 0.0
    inherited = next((one.priority for one in job.association.lineage() if one.priority is not None), 0)
    for name, own, everyone in (
        ("Assoc", inherited, site.associations),
        ("Partition", request.partition.priority, site.partitions),
        ("QOS", job.qos.priority, site.qos.values()),
    ):
        most = 1 if "NO_NORMAL_ALL" in site.flags else max(one.priority or 1 for one in everyone)
        total += site.weights.get(name, 0) * (own / most)
    for what, weight in site.tres_weights.items():
        nodes = [site.nodes[node] for node in request.partition.nodes]
        has = sum({"cpu": node.cpus, "mem": node.mem, "gres/gpu": sum(node.gpus.values())}[what] for node in nodes)
        has = 1 if "NO_NORMAL_ALL" in site.flags else has
        total += weight * (request.asked()[what] / has if has else 0)
    return total + site.weights.get("JobSize", 0) * _size(request, cpus) - job.nice


def priority(request, age, factor):
    """A job's size counts whole cores and nodes only once it has an age."""
    site = request.site
    total = site.weights.get("Age", 0) * min(age / site.max_age, 1.0) + site.weights.get("Fairshare", 0) * factor
    return int(min(max(total + _steady(request, request.least()["cpu"] if age else request.cpus), 1), 2**32 - 1))
