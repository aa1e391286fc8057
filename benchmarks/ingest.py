"""Listing a large folder beside torchvision, and the memory that writing takes."""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import loaders
from benchmarks.common import image_files, machine, print_table
from benchmarks.datasets import slow_mount
from loaders.sources.listing import SETTLED_NS
from loaders.storage.cache import VARIABLE

_PARTS = ["memory", "listing"]
_PEAK_OF_A_WRITE = """
import resource, sys, loaders
loaders.write(sys.argv[1], sys.argv[2], max_short_side=64, progress=False)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
"""


def seconds(work: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s


def linked(files: list[Path], folder: Path, count: int, classes: int) -> Path:
    """A tree of `count` names for these files."""
    copies = [folder.with_name(f"{folder.name}-{n}") for n in range(len(files))]
    for file, copy in zip(files, copies, strict=True):
        copy.write_bytes(file.read_bytes())
    for label in range(classes):
        (folder / f"n{label:08}").mkdir(parents=True)
        for n in range(label, count, classes):
            os.link(copies[n % len(copies)], folder / f"n{label:08}/n{label:08}_{n}.JPEG")
    return folder


def span(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def listing(files: list[Path], scratch: Path, tool: Path, rounds: int) -> None:
    from torchvision.datasets import ImageFolder

    rows = []
    os.environ[VARIABLE] = "none"
    for count, classes in ((5_000, 500), (20_000, 200), (20_000, 20)):
        folder = linked(files, scratch / f"tree-{classes}", count, classes)
        times = []
        for opener in (ImageFolder, loaders.Dataset) * rounds:
            with slow_mount(tool, folder, 100, 5) as mount:  # A new mount has nothing cached.
                times.append(seconds(functools.partial(opener, mount)))
        theirs = times[::2]
        ours = times[1::2]
        ratios = [a / b for a, b in zip(theirs, ours, strict=True)]
        rows.append(
            (
                f"{count:,} in {classes}",
                *(f"{statistics.median(t):.2f}" for t in (theirs, ours)),
                span(ratios),
            )
        )
    print_table(("Files in folders", "ImageFolder, s", "loaders, s", "Times as fast"), rows)

    os.environ[VARIABLE] = str(scratch / "cache")
    folder = linked(files, scratch / "million", 1_000_000, 1000)
    time.sleep(SETTLED_NS / 1e9)
    first, *again = (seconds(lambda: loaders.Dataset(folder)) for _ in range(1 + rounds))
    print(f"\nA million local files: {first:.2f} s at first, and {span(again)} s once cached.")


def memory(files: list[Path], scratch: Path) -> None:
    for count in (2_000, 20_000):
        folder = linked(files, scratch / f"growing-{count}", count, 10)
        command = [sys.executable, "-c", _PEAK_OF_A_WRITE, folder, scratch / "a.records"]
        print(
            f"Writing {count:,} images peaks at {float(subprocess.check_output(command)):,.0f} MB."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--slow-mount", type=Path, help="see datasets.slow_mount")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    options = parser.parse_args()
    files = image_files(options.images)
    print(f"On {machine()}; medians of {options.rounds} rounds.")
    with tempfile.TemporaryDirectory() as scratch:
        if "memory" in options.parts:
            memory(files, Path(scratch))
        if "listing" in options.parts and options.slow_mount:
            listing(files, Path(scratch), options.slow_mount, options.rounds)


if __name__ == "__main__":
    main()
