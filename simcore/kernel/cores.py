"""How much of this machine may be used."""

import os


def usable_cores() -> int:
    """Those that the process is allowed on, which in a batch allocation are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
