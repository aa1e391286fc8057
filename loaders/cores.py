"""How many cores this process may really use."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The smaller of the affinity mask and any container quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *cgroup_values("cpu", "cpu.max"),
        *cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    limits = [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    return min([cores or 1, *limits])


def default_workers() -> int:
    """The usable cores, shared among the ranks that torchrun started on this host."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(usable_cores() // max(int(ranks) if ranks.isdecimal() else 1, 1), 1)


def cgroup_values(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's cgroup and each above it that sets them."""
    try:
        lines = _MEMBERSHIP.read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):  # Version 2 names none.
            own = Path(group.lstrip("/"))
            for folder in (_CGROUPS / controllers / level for level in (own, *own.parents)):
                with contextlib.suppress(OSError, ValueError):  # "max" sets no limit.
                    yield [int(n) for name in files for n in (folder / name).read_text().split()]
