"""What would limit a host with many cores, as far as a small one can measure it."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import loaders
from benchmarks.common import image_files, machine, print_table, without_head_starts
from benchmarks.contenders import Job
from benchmarks.datasets import repeated
from benchmarks.gil import gil_us_per_image
from benchmarks.profiler import CROP
from loaders import transforms as T
from loaders.settings.load import ORDERS

BATCH_SIZE = 256
TINY_CROP = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()]


def records_of(job: Job, samples: int) -> Path:
    """A record file of the job's images, over and over."""
    once = loaders.write(job, job.path(".once"), write_mode=job.write_mode, progress=False).path
    return repeated(once, samples)


def cpu_us_per_image(loader: loaders.Loader, clock=time.process_time) -> float:
    start_s = clock()
    images = sum(len(labels) for _, labels in loader)
    return (clock() - start_s) / images * 1e6


def print_serial_share(photos: Path, tiny: Path, scratch: Path, rounds: int) -> None:
    """Tiny images come as fast as photographs would on many cores, so caches stay warm."""

    def caller_us(loader: loaders.Loader) -> float:
        return statistics.median(cpu_us_per_image(loader, time.thread_time) for _ in range(rounds))

    rows = []
    for order in ORDERS:
        options = {"order": order, "num_workers": 1}
        slow = loaders.Loader(photos, BATCH_SIZE, transforms=CROP, **options)
        fast = loaders.Loader(tiny, BATCH_SIZE, transforms=TINY_CROP, **options)
        gil_us = gil_us_per_image(slow, 10 * rounds, scratch / "samples.txt")
        rows.append([order, *(f"{us:.1f}" for us in (gil_us, caller_us(slow), caller_us(fast)))])
    print_table(["µs per image", "The GIL", "The caller's thread", "The same, tiny images"], rows)


def print_cost_of_workers(path: Path, rounds: int) -> None:
    by_workers = {
        workers: loaders.Loader(
            path, BATCH_SIZE, transforms=TINY_CROP, order="random", num_workers=workers
        )
        for workers in (2, 16, 64)
    }
    runs = [
        {workers: cpu_us_per_image(loader) for workers, loader in by_workers.items()}
        for _ in range(3 * rounds + 1)
    ][1:]
    rows = []
    for workers, loader in by_workers.items():
        ratios = [run[workers] / run[2] for run in runs]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        cpu_us = statistics.median(run[workers] for run in runs)
        rows.append([workers, f"{cpu_us:.1f}", spread, f"{next_iter_ms(loader):.1f}"])
    print_table(["Workers", "CPU µs per tiny image", "Against 2", "The next iter(), ms"], rows)


def next_iter_ms(loader: loaders.Loader) -> float:
    """The caller's CPU time in `iter()`, right after an epoch."""
    cpu_us_per_image(loader)
    start_s = time.thread_time()
    batches = iter(loader)
    spent_s = time.thread_time() - start_s
    del batches
    return spent_s * 1e3


@without_head_starts()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="an image folder")
    parser.add_argument("--samples", type=int, default=122_880, help="photographs in an epoch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", default=["serial", "workers"])
    options = parser.parse_args()
    files = image_files(options.images)
    print(f"On {machine()}, with batches of {BATCH_SIZE}.")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tiny = records_of(Job(files, len(files), BATCH_SIZE, 0, scratch, "raw", 32), 204_800)
        if "serial" in options.parts:
            photos = records_of(Job(files, len(files), BATCH_SIZE, 0, scratch), options.samples)
            print_serial_share(photos, tiny, scratch, options.rounds)
        if "workers" in options.parts:
            print_cost_of_workers(tiny, options.rounds)


if __name__ == "__main__":
    main()
