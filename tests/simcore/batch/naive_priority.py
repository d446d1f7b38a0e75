"""Multifactor priority and Fair Tree, stated plainly: every period is stepped through, and the tree is recursive.

It gives jobs two more attributes, `accrues` and `priority`.
"""

import math
from collections import Counter


class Multifactor:
    def __init__(self, factors, cluster, jobs):
        self.factors, self.cluster, self.jobs, self.tick = factors, cluster, jobs, 0
        self.accounts = cluster.get("accounts", {})
        self.shares = {(str(job.group), str(job.user)): 1 for job in jobs}  # by account and user
        self.usage = Counter()
        for name, account in self.accounts.items():
            self.usage.update({(name, user): used for user, used in account.get("usage", {}).items()})
            self.shares |= {(name, user): 1 for user in account.get("usage", ())}
            self.shares |= {(name, user): share for user, share in account.get("users", {}).items()}
            named = sum(key[0] == name for key in self.shares)
            self.shares |= {(name, f"~{number}"): 1 for number in range(named, account.get("user_count", 0))}
        parents = {account.get("parent", "root") for account in self.accounts.values()}
        names = {*(name for name, _ in self.shares), *self.accounts, *parents} - {"root"}
        self.parents = {name: self.accounts.get(name, {}).get("parent", "root") for name in sorted(names)}
        self.rank()

    def children(self, account):
        users = sorted(key for key in self.shares if key[0] == account)
        return users + [name for name, parent in self.parents.items() if parent == account]

    def used(self, node):
        return self.usage[node] if node in self.shares else sum(map(self.used, self.children(node)))

    def level(self, node):
        share = self.shares[node] if node in self.shares else self.cluster.get("shares", {}).get(node, 1)
        if share == 0:
            return 0
        return math.inf if share == "parent" or not self.used(node) else float(f"{share / self.used(node):.9g}")

    def walk(self, account, is_tied):
        """Each user from best to worst, and whether they share the rank of the one before."""
        levels = {node: self.level(node) for node in self.children(account)}
        before = None
        for node in sorted(levels, key=lambda node: -levels[node]):
            is_tied, before = is_tied if before is None else levels[node] == before, levels[node]
            yield from [(node, is_tied)] if node in self.shares else self.walk(node, is_tied)

    def rank(self):
        self.fair_share, rank = {}, len(self.shares)
        for ahead, (user, is_tied) in enumerate(self.walk("root", False)):
            rank = rank if is_tied else len(self.shares) - ahead
            self.fair_share[user] = rank / len(self.shares)

    def charge(self, begin, end):
        for user in self.usage:
            self.usage[user] *= (1 - 0.693 / self.factors["half_life_s"]) ** (end - begin)
        for job in self.jobs:
            if job.start is not None:
                rules = [rule for rule in self.cluster.get("billing", ()) if job.nodes >= rule["of"]["nodes"][0]]
                seconds = max(0, min(job.start + job.runtime, end) - max(job.start, begin))
                self.usage[str(job.group), str(job.user)] += job.nodes * math.prod(r["factor"] for r in rules) * seconds

    def accrue(self, queue, now):
        for job in sorted(queue, key=lambda job: job.index):
            mine = [other for other in queue if (other.group, other.user) == (job.group, job.user)]
            places = self.cluster.get("max_jobs_accrue", math.inf) - sum(other.accrues is not None for other in mine)
            if job.accrues is None and places > 0:
                job.accrues = now

    def compute(self, job, now):
        factors, units, per_node = self.factors, self.cluster["nodes"], self.cluster.get("units_per_node", 1)
        shares = job.nodes / units, math.ceil(job.nodes / per_node) / math.ceil(units / per_node)
        size = max(shares) / math.ceil(job.request / 60) if factors["small_relative_to_time"] else sum(shares) / 2
        total = factors["weight_size"] * (1 - size if factors["favor_small"] else size)
        total += factors["weight_age"] * (
            0 if job.accrues is None else min(1, (now - job.accrues) / factors["max_age_s"])
        )
        total += factors["weight_fairshare"] * self.fair_share[str(job.group), str(job.user)]
        job.priority = max(1, math.floor(total))

    def advance(self, queue, newcomers, now):
        period = self.factors["calc_period_s"]
        while self.tick + period <= now:
            self.tick += period
            self.charge(self.tick - period, self.tick)
            self.rank()
            for job in queue:
                self.compute(job, self.tick)
        for job in newcomers:
            job.accrues = None
            self.compute(job, now)
        self.accrue(queue + newcomers, now)
