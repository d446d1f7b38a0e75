"""How much of this machine may be used."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """Those that the process is allowed on, or fewer if its container has a quota of CPU time."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """In CPUs, of this process's control group and each above it, under either version of the kernel's interface."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            own = Path(group.lstrip("/"))
            for folder in (
                root / "sys/fs/cgroup" / ("cpu" if controllers else "") / one for one in (own, *own.parents)
            ):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    quota, period = map(int, " ".join((folder / file).read_text() for file in files).split())
                    yield from [quota / period] * (quota > 0)
