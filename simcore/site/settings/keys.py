"""The keys of Slurm's that the model reads, in their usual spellings."""

from simcore.slurmconf.conf import Keys

SETTINGS = (
    *("PriorityType", "PriorityWeightAge", "PriorityWeightAssoc", "PriorityWeightFairshare", "PriorityWeightJobSize"),
    *("PriorityWeightPartition", "PriorityWeightQOS", "PriorityWeightTRES", "PriorityFavorSmall", "PriorityFlags"),
    *("PriorityMaxAge", "PriorityDecayHalfLife", "PriorityCalcPeriod", "PriorityUsageResetPeriod"),
    *("FairShareDampeningFactor", "SchedulerType", "SchedulerParameters", "SelectType", "SelectTypeParameters"),
    *("DefMemPerCPU", "DefMemPerNode", "PreemptType", "PreemptMode", "JobRequeue", "AccountingStorageEnforce"),
    "AccountingStorageType",
)
NODE = (
    *("CPUs", "Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore", "CoreSpecCount"),
    *("CpuSpecList", "RealMemory", "MemSpecLimit", "Gres", "Features", "Weight", "State"),
)
PARTITION = (
    *("Nodes", "Default", "MaxTime", "MaxNodes", "MinNodes"),
    *("AllowAccounts", "DenyAccounts", "AllowQos", "DenyQos", "QOS"),
    *("PriorityTier", "PriorityJobFactor", "Priority", "OverSubscribe", "PreemptMode", "TRESBillingWeights"),
    *("DefMemPerCPU", "DefMemPerNode"),
)
_LIMITS = ("Priority", "GrpJobs", "GrpTRES", "GrpTRESRunMins", "MaxTRES", "MaxWall")
QOS = (*_LIMITS, "MaxJobsPU", "MaxJobsPA", "MaxTRESPU", "MaxTRESPA", "UsageFactor", "Preempt", "PreemptMode", "Flags")
ASSOCIATION = (*_LIMITS, "MaxJobs", "Share")
INHERITED = ("MaxJobs", "MaxTRES", "MaxWall", "Priority")  # by an association, from its parent
# sacctmgr takes the first of each pair and shows the second.
SYNONYMS = {
    **{"maxjobsperuser": "maxjobspu", "maxjobsperaccount": "maxjobspa", "maxtresperuser": "maxtrespu"},
    **{"maxtresperaccount": "maxtrespa", "maxtresperjob": "maxtres", "maxwalldurationperjob": "maxwall"},
    **{"fairshare": "share", "shares": "share", "feature": "features", "parentname": "parent", "par name": "parent"},
    "node name": "nodename",
}


def modelled(keys: Keys, among: tuple[str, ...] = SETTINGS) -> dict[str, str]:
    """Those of `keys` that are read, as plain text under their usual spellings."""
    return {name: str(keys[name.lower()]) for name in among if name.lower() in keys}
