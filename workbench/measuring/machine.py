"""Describing the machine and the storage that a measurement was made on."""

import contextlib
import datetime
import os
import platform
from importlib import metadata
from pathlib import Path

import psutil

from loaders.cores import cgroup_values, usable_cores
from loaders.imaging import turbo
from loaders.storage.locations import Location
from loaders.storage.remote import Url
from workbench.results.base import Machine, Place

_PACKAGES = ("loader-workbench", "torch", "torchvision", "numba", "pillow")


def timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC")


def this_machine() -> Machine:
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
        decoder=turbo.describe(turbo.find_library()),
        versions=versions,
    )


def usable_memory_bytes() -> int:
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


def place_of(path: Location) -> Place:
    if isinstance(path, Url):
        return Place(path=path, mount=path.bucket, file_system=path.partition(":")[0])
    real = Path(os.path.realpath(path))
    mounts = {p.mountpoint: p.fstype for p in psutil.disk_partitions(all=True)}
    mount = next((str(folder) for folder in (real, *real.parents) if str(folder) in mounts), "/")
    return Place(path=str(path), mount=mount, file_system=mounts.get(mount, "unknown"))
