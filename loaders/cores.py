"""How many cores this process may really use, alone and as one of a host's ranks."""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import torch.distributed

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_LOCAL_RANKS_VARIABLES = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_THIS_HOST = ("127.0.0.1", "localhost", "::1")


def usable_cores(process: int = 0) -> int:
    """The smaller of a process's affinity mask and any container quota. 0 is this process."""
    has_masks = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(process)) if has_masks else os.cpu_count()
    quotas = [
        *cgroup_values("cpu", "cpu.max"),
        *cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    limits = [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    return min([cores or 1, *limits])


def default_workers() -> int:
    """This rank's share of the cores that its job has on this host."""
    own_cores = usable_cores()
    ranks = _ranks_from_launcher()
    # A launcher may bind each rank to cores of its own, which must not be divided again.
    job_cores = max(own_cores, _cores_of_launcher()) if ranks else own_cores
    return max(min(own_cores, job_cores // (ranks or _ranks_from_group())), 1)


def rank_and_world() -> tuple[int, int] | None:
    """This process's rank and the size of the process group, if there is a group now."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return None


def _ranks_from_launcher() -> int:
    """The ranks on this host, as torchrun, Ray, MPI or srun announce them. 0 if none does."""
    for variable in _LOCAL_RANKS_VARIABLES:
        if ranks := _number_in(variable):
            return ranks
    # srun lists the tasks of every node, as in "4(x2),3".
    listed = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    by_node = [int(tasks) for tasks, nodes in listed for _ in range(int(nodes or 1))]
    node = _number_in("SLURM_NODEID")
    tasks = by_node[node] if node < len(by_node) else 0
    return tasks if tasks > 1 else 0  # A single task may start the ranks itself.


def _cores_of_launcher() -> int:
    """The cores that the parent process may use, which are the job's. 0 if it is gone."""
    with contextlib.suppress(OSError):  # The parent may have ended.
        cores = usable_cores(os.getppid())
        return min(cores, _number_in("SLURM_CPUS_ON_NODE") or cores)
    return 0


def _ranks_from_group() -> int:
    """The ranks on this host, under launchers that do not say, such as Lightning's and mp.spawn.

    Asking the other ranks would hang unless all of them made a loader. So a job that may span
    hosts is taken to have a rank for each of this host's GPUs.
    """
    _, world = rank_and_world() or (0, 1)
    if world == 1 or os.environ.get("MASTER_ADDR") in _THIS_HOST:
        return world
    return min(world, torch.cuda.device_count() or world)


def _number_in(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def cgroup_values(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's cgroup and each above it that sets them."""
    try:
        lines = _MEMBERSHIP.read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):  # Version 2 names none.
            own = Path(group.lstrip("/"))
            for level in (own, *own.parents):
                folder = _CGROUPS / controllers / level
                with contextlib.suppress(OSError, ValueError):  # "max" sets no limit.
                    yield [int(n) for name in files for n in (folder / name).read_text().split()]
