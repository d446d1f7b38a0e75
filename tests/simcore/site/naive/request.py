"""A job in one of its partitions: what each node can give it, and what it then holds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

YEAR = 365 * 86400


class Share(NamedTuple):
    """Part of a node."""

    cpus: int
    mem: int
    gpus: dict


@dataclass(eq=False)
class Run:
    request: "Request"
    start: int
    end: int
    shares: dict  # by node
    stopped: bool = False
    again: bool = False

    @property
    def job(self):
        return self.request.job

    @property
    def due(self):
        return self.start + self.request.limit

    def amounts(self):
        shares = self.shares.values()
        gpus = sum(sum(share.gpus.values()) for share in shares)
        return self.request.billed(sum(s.cpus for s in shares), sum(s.mem for s in shares), len(shares), gpus)


def free_of(site, nodes, runs):
    free = {node: Share(site.nodes[node].cpus, site.nodes[node].mem, site.nodes[node].gpus) for node in nodes}
    for run in runs:
        for node in run.shares.keys() & nodes:
            had, taken = free[node], run.shares[node]
            gpus = {kind: count - taken.gpus.get(kind, 0) for kind, count in had.gpus.items()}
            free[node] = Share(had.cpus - taken.cpus, had.mem - taken.mem, gpus)
    return free


def round_up(value, unit):
    return math.ceil(value / unit) * unit


class Request:
    def __init__(self, site, job, partition):
        self.site, self.job, self.partition = site, job, partition
        self.limit = job.limit or partition.max_time or YEAR
        self.cpus = job.tasks * job.cpus_per_task
        self.min_nodes, self.max_nodes = job.nodes or 1, min(job.nodes or job.tasks, len(site.nodes))
        self.cpus_per_node = self.cpus // job.nodes if job.evenly and job.nodes > 1 else 0
        self.exclusive = job.exclusive or site.linear or partition.exclusive
        self.has_default_memory = job.mem is None and job.mem_per_cpu is None
        self.mem, self.mem_per_cpu = site.default_memory if self.has_default_memory else (job.mem, job.mem_per_cpu)
        idle = self.offers({node for node in partition.nodes if self._may_use(node)}, [])
        largest = sorted(idle.values(), reverse=True)
        others = ((job.nodes or job.tasks) - 1) * max(largest, default=0)
        self.nodes = {node for node, cpus in idle.items() if cpus + others >= self.cpus}
        counts = range(self.min_nodes, min(self.max_nodes, len(self.nodes)) + 1)
        self.fewest = next((count for count in counts if sum(largest[:count]) >= self.cpus), None)

    def _may_use(self, node):
        job, has = self.job, self.site.nodes[node]
        return (
            node in (job.only_on or {node}) - job.not_on
            and (not job.features or any(feature in has.features for feature in job.features))
            and (self.site.counts_memory or has.mem >= (job.mem or job.mem_per_cpu or 0))
        )

    def threads(self, node):
        return self.site.nodes[node].threads if self.site.by_core else 1

    def _memory(self, node, cpus):
        if not self.site.counts_memory:
            return 0
        return self.mem_per_cpu * cpus if self.mem_per_cpu else self.mem or self.site.nodes[node].mem

    def _gpus(self, free):
        taken = {}
        for kind, count in free.gpus.items():
            if self.job.gpu_type in ("", kind):
                taken[kind] = min(count, self.job.gpus - sum(taken.values()))
        return taken

    def _usable(self, node, free):
        if self.exclusive and free.cpus < self.site.nodes[node].cpus:
            return 0
        if sum(self._gpus(free).values()) < self.job.gpus:
            return 0
        cpus = free.cpus
        while cpus > 0 and self._memory(node, cpus) > free.mem:
            cpus -= self.threads(node)
        if self.cpus_per_node:
            return self.cpus_per_node if cpus >= self.cpus_per_node else 0
        return cpus - cpus % self.job.cpus_per_task

    def offers(self, nodes, runs):
        """How many of its CPUs each node could take beside these runs, where that is any."""
        usable = {node: self._usable(node, free) for node, free in free_of(self.site, nodes, runs).items()}
        return {node: usable[node] for node in sorted(nodes) if usable[node]}

    def shares(self, picks, runs):
        """From the CPUs that it wants on each node to all that it takes there."""
        shares = {}
        for node, free in free_of(self.site, set(picks), runs).items():
            cpus = free.cpus if self.exclusive else round_up(picks[node], self.threads(node))
            gpus = free.gpus if self.exclusive else self._gpus(free)
            shares[node] = Share(cpus, min(self._memory(node, cpus), free.mem), gpus)
        return shares

    def billed(self, cpus, mem, nodes, gpus):
        amounts = {"cpu": cpus, "mem": mem, "node": nodes, "gres/gpu": gpus}
        costs = [weight * amounts[what] for what, weight in (self.partition.billing or {"cpu": 1}).items()]
        billing = max(costs) if "MAX_TRES" in self.site.flags else sum(costs)
        return amounts | {"jobs": 1, "billing": billing, f"gres/gpu:{self.job.gpu_type}": gpus}

    def asked(self):
        """As ReqTRES has it."""
        each = self.mem or self.site.nodes[min(self.nodes)].mem
        mem = self.mem_per_cpu * self.cpus if self.mem_per_cpu else each * self.min_nodes
        amounts = self.billed(self.cpus, mem, self.min_nodes, self.job.gpus * self.min_nodes)
        return amounts | {"billing": self.least()["billing"]}

    def least(self):
        """The least that it can hold, wherever it goes."""
        threads, nodes = min(map(self.threads, self.nodes)), [self.site.nodes[node] for node in self.nodes]
        if self.cpus_per_node:
            cpus = round_up(self.cpus_per_node, threads) * self.min_nodes
        else:
            cpus = max(round_up(self.cpus, threads), threads * self.min_nodes)
        if self.exclusive:
            cpus = max(cpus, self.fewest * min(node.cpus for node in nodes))
        if self.mem_per_cpu:
            mem = self.mem_per_cpu * self.cpus
        else:
            mem = self.mem * self.min_nodes if self.mem else self.fewest * min(node.mem for node in nodes)
        return self.billed(cpus, mem * self.site.counts_memory, self.fewest, self.job.gpus * self.min_nodes)
