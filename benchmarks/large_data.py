"""The quasi-random order: its use of slow storage, its mix of classes, and its memory."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import loaders
from benchmarks.common import image_files, machine, print_table, without_head_starts
from benchmarks.datasets import slow_mount
from loaders import transforms as T
from loaders.introspection import source_of

MB_PER_S = 40
LATENCY_MS = 5
SHUFFLE_BYTES = 128e6
CROP = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
_PEAK_OF_AN_EPOCH = """
import sys, loaders, psutil
loader = loaders.Loader(sys.argv[1], 256, order="quasi_random", shuffle_bytes=128e6, os_cache=False)
print(max(psutil.Process().memory_info().rss for _ in loader) / 1e6)
"""


def in_class_order(files: list[Path], count: int, path: Path) -> Path:
    """A class per photograph."""
    once = loaders.Dataset(loaders.write(files, path, max_resolution=500, progress=False).path)
    stored = [source_of(once).read("image", n) for n in range(len(files))]
    samples = ((stored[label], label) for n in range(count) for label in [n * len(files) // count])
    types = {"image": loaders.fields.Image(), "label": loaders.fields.Int()}
    return loaders.write(samples, path, write_mode="original", fields=types, progress=False).path


def slow_storage(path: Path, tool: Path, rounds: int) -> None:
    stage = path.parent.with_name("stage")
    cases = {
        "random": {"order": "random"},
        "quasi_random": {"order": "quasi_random"},
        "quasi_random, os_cache=False": {"order": "quasi_random", "os_cache": False},
        "quasi_random, staging": {"order": "quasi_random", "stage_to": stage},
        "quasi_random, staged": {"order": "quasi_random", "stage_to": stage},
    }
    rates: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        subprocess.run(["rm", "-rf", stage], check=True)
        for name, options in cases.items():
            with slow_mount(tool, path.parent, MB_PER_S, LATENCY_MS) as mount:  # New, so cold.
                start_s = time.perf_counter()
                loader = loaders.Loader(
                    mount / path.name, 64, transforms=CROP, shuffle_bytes=SHUFFLE_BYTES, **options
                )
                sum(1 for _ in loader)
                rates[name].append(path.stat().st_size / 1e6 / (time.perf_counter() - start_s))
                del loader
    rows = [
        (name, f"{rate:.1f}", f"{rate / MB_PER_S:.0%}")
        for name in cases
        for rate in [statistics.median(rates[name])]
    ]
    print_table(
        (f"A whole epoch at {MB_PER_S} MB/s and {LATENCY_MS} ms", "MB/s", "Of the bandwidth"), rows
    )


def class_mix(path: Path) -> None:
    def distinct(batch_size: int, order: str) -> float:
        loader = loaders.Loader(
            path,
            batch_size,
            fields=["label"],
            order=order,
            shuffle_bytes=SHUFFLE_BYTES,
            drop_last=True,
        )
        return float(np.mean([len(labels.unique()) for (labels,) in loader]))

    counts = {
        size: (distinct(size, "random"), distinct(size, "quasi_random")) for size in (64, 256, 1024)
    }
    rows = [(size, f"{a:.1f}", f"{b:.1f}", f"{b / a:.0%}") for size, (a, b) in counts.items()]
    print_table(("Batch size", "Classes, random", "quasi_random", "Share"), rows)


def memory(path: Path) -> None:
    tiny = b"\x89RAW" + np.array([32, 32, 3], "<u4").tobytes() + bytes(32 * 32 * 3)
    print()
    for count in (100_000, 1_000_000):
        loaders.write(
            ((tiny, n) for n in range(count)),
            path,
            write_mode="original",
            num_workers=0,
            progress=False,
        )
        peak_mb = float(subprocess.check_output([sys.executable, "-c", _PEAK_OF_AN_EPOCH, path]))
        print(f"An epoch of {count:,} samples of 3 kB peaks at {peak_mb:,.0f} MB, with torch.")


@without_head_starts()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--slow-mount", type=Path, required=True, help="see datasets.slow_mount")
    parser.add_argument("--samples", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = in_class_order(
            image_files(options.images), options.samples, Path(scratch, "data", "a.records")
        )
        print(
            f"{options.samples:,} samples, {path.stat().st_size / 1e6:,.0f} MB, "
            f"{SHUFFLE_BYTES / 1e6:.0f} MB to shuffle in, on {machine()}."
        )
        class_mix(path)
        slow_storage(path, options.slow_mount, options.rounds)
        memory(path)


if __name__ == "__main__":
    main()
