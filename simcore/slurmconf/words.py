"""What the Slurm settings that a search changes are for."""

import re

_GLOSSES = {
    "PriorityWeightAge": "how much time spent waiting counts",
    "PriorityWeightFairshare": "how much low past usage counts",
    "PriorityWeightJobSize": "how much a job's size counts",
    "PriorityWeightPartition": "how much its partition counts",
    "PriorityWeightQOS": "how much its QOS counts",
    "PriorityFavorSmall": "whether small jobs go before large ones",
    "PriorityMaxAge": "when waiting longer stops counting",
    "PriorityDecayHalfLife": "how fast past usage is forgotten",
    "SMALL_RELATIVE_TO_TIME": "size is judged against the time asked for",
    "SchedulerType": "whether later jobs may fill gaps",
    "bf_interval": "seconds between searches for gaps",
    "bf_window": "minutes that backfill plans ahead",
    "bf_resolution": "how finely backfill plans, in seconds",
    "bf_max_job_test": "jobs that backfill tries each time",
    "bf_max_job_user": "jobs of one user that backfill tries",
    "bf_max_job_assoc": "jobs of one association that backfill tries",
    "default_queue_depth": "jobs tried when one arrives or ends",
}


def gloss(key: str) -> str:
    """Explain a key in brackets, to follow a mention of it. Return "" for a key with no explanation."""
    return next((f" ({_GLOSSES[word]})" for word in re.split("[=, ]", key) if word in _GLOSSES), "")
