"""Start-up, a trainer that hogs the GIL, and the timeline's cost."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numba

import loaders
from benchmarks.common import machine, print_table, warm, without_head_starts
from benchmarks.profiler import CROP
from loaders.introspection import describe
from loaders.native import THREAD_CPU_CLOCK, WALL_CLOCK, clock_ns
from loaders.timeline import BatchTiming, now_ns

_FIRST_BATCH = """
import sys, time, loaders
from loaders import transforms as T
start_s = time.perf_counter()
steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
next(iter(loaders.Loader(sys.argv[1], 128, transforms=steps, order="random")))
print(time.perf_counter() - start_s)
"""


def first_batch_s(path: Path, kernels: Path) -> float:
    environment = os.environ | {"NUMBA_CACHE_DIR": str(kernels)}
    command = [sys.executable, "-c", _FIRST_BATCH, str(path)]
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def kept_beside_busy_python(path: Path) -> float:
    """One worker's rate while the trainer spins in Python, against while it sleeps."""
    loader = loaders.Loader(path, 128, transforms=CROP, num_workers=1)

    def rate(is_busy: bool, step_s: float) -> float:
        start_s = time.perf_counter()
        for number, _ in enumerate(loader, 1):
            end_s = time.perf_counter() + step_s
            while time.perf_counter() < end_s:
                if not is_busy:
                    time.sleep(step_s)
            if number == 15:
                break
        return number / (time.perf_counter() - start_s)

    step_s = 0.9 / rate(False, 0)  # Nearly all of the time that a batch takes.
    return statistics.median(rate(True, step_s) / rate(False, step_s) for _ in range(5))


def gil_us_per_image(path: Path) -> float:
    """At most the caller's CPU time, since the other threads are never in Python."""
    loader = loaders.Loader(path, 128, transforms=CROP, order="random")
    list(map(len, loader))
    start_s = time.thread_time()
    images = sum(len(batch[0]) for _ in range(3) for batch in loader)
    assert not any(timing.jobs["python_calls"].any() for timing in describe(loader).timeline)
    return (time.thread_time() - start_s) / images * 1e6


@numba.njit
def _read_clock(clock: int, times: int) -> int:
    return sum([clock_ns(clock) & 1 for _ in range(times)])


def timeline_share(path: Path, batch_size: int) -> float:
    """Its calls are timed alone and counted, since on and off differ by less than the noise."""
    loader = loaders.Loader(path, batch_size, transforms=CROP, order="random")
    list(map(len, loader))
    start_s = time.process_time()
    list(map(len, loader))
    epoch_cpu_s = time.process_time() - start_s
    jobs = describe(loader).timeline[0].jobs
    wall_s, cpu_s = (
        min(timeit.repeat(lambda c=clock: _read_clock(c, 100_000), number=1)) / 100_000
        for clock in (WALL_CLOCK, THREAD_CPU_CLOCK)
    )
    note = timeit.Timer(lambda: BatchTiming(0, 0, 0, *(now_ns() for _ in range(5)), jobs.copy()))
    per_batch_s = (
        note.timeit(1000) / 1000 + len(jobs) * (4 * wall_s + 2 * cpu_s) + batch_size * 2 * wall_s
    )
    return per_batch_s * len(loader) / epoch_cpu_s


@without_head_starts()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="an image folder")
    images = parser.parse_args().images
    print(f"On {machine()}.")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        count = len(loaders.Dataset(images))
        options = {
            "max_resolution": 500,
            "indices": [n % count for n in range(2048)],
            "progress": False,
        }
        jpg, raw = (
            loaders.write(images, scratch / mode, write_mode=mode, **options).path
            for mode in ("jpg", "raw")
        )
        compiling_s, *cached_s = (first_batch_s(jpg, scratch / "kernels") for _ in range(6))
        warm([jpg, raw])
        rows = [
            ["First batch, compiling the kernels", f"{compiling_s:.1f} s"],
            ["First batch in a new process, median of 5", f"{statistics.median(cached_s):.2f} s"],
            [
                "The timeline's share of CPU time, jpg and raw",
                ", ".join(f"{timeline_share(p, 64):.2%}" for p in (jpg, raw)),
            ],
        ]
        rows.append(["The GIL held per image, at most", f"{gil_us_per_image(jpg):.1f} µs"])
        kept = kept_beside_busy_python(jpg)
        rows.append(["Rate kept beside a trainer busy in Python", f"{kept:.0%}"])
    print_table(["What", "Measured"], rows)


if __name__ == "__main__":
    main()
