"""Describing the machine and the storage that a measurement was made on."""

import contextlib
import datetime
import os
import platform
from importlib import metadata
from pathlib import Path

import psutil

from loaders.cores import cgroup_values, usable_cores
from loaders.introspection import decoder_name
from loaders.storage import Location, Url
from workbench.results.base import Machine, Storage

_PACKAGES = ("loader-workbench", "torch", "torchvision", "numba", "pillow")


def timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def this_machine() -> Machine:
    """Describes this host, as far as this process may use it."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return Machine(
        host=platform.node(),
        cpu=_cpu_name(),
        cores=usable_cores(),
        memory_bytes=usable_memory_bytes(),
        system=f"{platform.system()} {platform.machine()}",
        decoder=decoder_name(),
        versions=versions,
    )


def usable_memory_bytes() -> int:
    """The host's memory, or a container's limit if that is lower."""
    limits = [
        *cgroup_values("memory", "memory.max"),
        *cgroup_values("memory", "memory.limit_in_bytes"),
    ]
    return int(min([psutil.virtual_memory().total, *(limit for (limit,) in limits)]))


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def storage_of(path: Location) -> Storage:
    """Finds the mount or the bucket that a path is on."""
    if isinstance(path, Url):
        return Storage(path=path, mount=path.bucket, file_system=path.partition(":")[0])
    real = Path(os.path.realpath(path))
    mounts = {disk.mountpoint: disk.fstype for disk in psutil.disk_partitions(all=True)}
    mount = next((str(folder) for folder in (real, *real.parents) if str(folder) in mounts), "/")
    return Storage(path=str(path), mount=mount, file_system=mounts.get(mount, "unknown"))
